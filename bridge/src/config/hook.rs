//! A command that a setting names.

/// The most hooks at once, however old. Each costs a descriptor, and macOS allows a process 256.
pub const MOST_HOOKS: usize = 128;

/// A program and its first arguments. No shell is involved.
#[derive(Clone)]
pub struct Hook {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
}

impl Hook {
    /// Splits a command by the shell's quoting rules. The error does not quote it.
    pub fn parse(command: &str) -> Result<Self, String> {
        let mut words = shell_words::split(command)
            .map_err(|error| error.to_string())?
            .into_iter();
        let program = words
            .next()
            .filter(|program| !program.is_empty())
            .ok_or("it names no program")?;
        Ok(Self {
            program,
            arguments: words.collect(),
        })
    }
}

/// Leaves out the arguments, which may hold a secret.
impl std::fmt::Debug for Hook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Hook")
            .field("program", &self.program)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_but_not_expanded() {
        let hook = Hook::parse(r#"'/my tools/wake' --to "$HOME; x" a\ b"#).unwrap();
        assert_eq!(hook.program, "/my tools/wake");
        assert_eq!(hook.arguments, ["--to", "$HOME; x", "a b"]);
    }

    #[test]
    fn a_bad_command_is_refused_with_the_cause() {
        assert_eq!(
            Hook::parse("wake 'oops").unwrap_err(),
            "missing closing quote"
        );
        assert_eq!(Hook::parse(" ").unwrap_err(), "it names no program");
    }
}
