//! The lines of a config file. Each is understood or refused, since one that is skipped may be what confines the agent.

use super::env_file::{COMMANDS, FAMILIES, TOKEN_NAMES, is_fence, without_comment};

/// What an editor for prose puts in place of quotes and of `--`.
const TYPOGRAPHIC: [char; 7] = ['“', '”', '„', '‘', '’', '–', '—'];

/// A line, with those that a `\` joins to it.
pub(super) struct Line<'a> {
    number: usize,
    /// As they stand in the file.
    pub written: Vec<&'a str>,
}

/// The lines of a text, whichever system's line breaks it has.
pub(super) fn lines(text: &str) -> Vec<Line<'_>> {
    let mut lines: Vec<Line> = Vec::new();
    let all = (text.split_terminator('\n'))
        .flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'));
    for (written, number) in all.zip(1..) {
        match lines.last_mut().filter(|line| line.goes_on()) {
            Some(line) => line.written.push(written),
            None => lines.push(Line {
                number,
                written: vec![written],
            }),
        }
    }
    lines
}

/// The text with each setting on one line, and every line at its old number.
pub(super) fn joined(text: &str) -> String {
    let joined = |line: &Line| line.joined() + &"\n".repeat(line.written.len());
    lines(text).iter().map(joined).collect()
}

/// What is wrong with the first line that cannot be understood. It quotes nothing, since a line may hold a secret.
pub(super) fn first_fault(text: &str) -> Option<String> {
    lines(text)
        .iter()
        .find_map(|line| Some(format!("line {} {}", line.number, line.fault()?)))
}

impl Line<'_> {
    fn first(&self) -> &str {
        self.written[0].trim().trim_start_matches('\u{feff}')
    }

    fn says_nothing(&self) -> bool {
        let first = self.first();
        first.is_empty() || first.starts_with(['#', ';']) || is_fence(first)
    }

    fn goes_on(&self) -> bool {
        let last = self.written.last();
        !self.says_nothing() && last.is_some_and(|last| before_backslash(last).is_some())
    }

    fn joined(&self) -> String {
        let parts = self.written.iter().filter(|_| !self.says_nothing());
        parts
            .map(|part| before_backslash(part).unwrap_or(part))
            .collect()
    }

    /// The name that it sets.
    pub fn name(&self) -> Option<&str> {
        name_in(self.first())
    }

    fn fault(&self) -> Option<&'static str> {
        if self.says_nothing() {
            return None;
        }
        let Some(name) = self.name() else {
            return Some(
                "is not NAME=value: write it so, or start it with #. If it is the rest of the line above, join the two",
            );
        };
        let joined = self.joined();
        let value = joined.split_once('=')?.1.trim();
        match COMMANDS.contains(&name) {
            true => self.fault_in_joints().or_else(|| fault_in_command(value)),
            false if before_backslash(self.first()).is_some() => {
                Some("ends in \\, and only a command can go on to another line")
            }
            false => fault_in_value(name, value),
        }
    }

    fn fault_in_joints(&self) -> Option<&'static str> {
        const UNFINISHED: &str = "has a \\ that is not followed by more of its command";
        let in_joint = |pair: &[&str]| {
            let (before, next) = (before_backslash(pair[0])?, pair[1].trim());
            let is_ours = |name: &str| FAMILIES.iter().any(|start| name.starts_with(start));
            if next.is_empty() || name_in(next).is_some_and(is_ours) {
                Some(UNFINISHED)
            } else if next.starts_with('#') || without_comment(before) != before {
                Some("has a # among its lines, which would end its command: move the comment above")
            } else {
                let has_gap =
                    before.ends_with([' ', '\t', '=']) || pair[1].starts_with([' ', '\t']);
                (!has_gap)
                    .then_some("has a \\ that would make one word of two: put a space before it")
            }
        };
        (self.written.windows(2).find_map(in_joint)).or(self.goes_on().then_some(UNFINISHED))
    }
}

/// Spaces after the `\` cannot be seen, so they do not count.
fn before_backslash(line: &str) -> Option<&str> {
    line.trim_end().strip_suffix('\\')
}

fn name_in(line: &str) -> Option<&str> {
    let (before, _) = line.split_once('=')?;
    let name = match before.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    let is_a_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_a_name.then_some(name)
}

const UNCLOSED: &str = "has a quote that does not close at its end";
const CURLY: &str =
    "has a curly quote or a long dash, as a word processor writes: type \", ' or -- instead";

fn fault_in_command(value: &str) -> Option<&'static str> {
    let words = match shell_words::split(value).as_deref() {
        Ok([whole]) => shell_words::split(whole).unwrap_or_default(),
        Ok(words) => words.to_vec(),
        Err(_) => return Some(UNCLOSED),
    };
    (words.iter().any(|word| word.starts_with(TYPOGRAPHIC))).then_some(CURLY)
}

fn fault_in_value(name: &str, value: &str) -> Option<&'static str> {
    let bare = without_comment(value).trim_end();
    let is_second_setting = |word| name_in(word).is_some_and(|name| name == name.to_uppercase());
    if value.trim_start_matches('"').starts_with('$') && !TOKEN_NAMES.contains(&name) {
        Some(
            "has a value that starts with $, and nothing is expanded: write it out, or use ~ for your home",
        )
    } else if let Some(quote) = value.chars().next().filter(|c| ['"', '\''].contains(c)) {
        let ends = |rest: &str| rest.trim_start().starts_with('#') || rest.is_empty();
        let mut quotes = value.match_indices(quote).skip(1);
        (!quotes.any(|(at, _)| ends(&value[at + 1..]))).then_some(UNCLOSED)
    } else if value.starts_with(TYPOGRAPHIC) {
        Some(CURLY)
    } else if bare.ends_with(';') || bare.split_whitespace().skip(1).any(is_second_setting) {
        Some("goes on after its value: give each setting a line, with no ; at its end")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::env_file::EnvFile;
    use super::*;

    #[test]
    fn a_command_keeps_its_later_flags_however_it_is_continued() {
        for written in [
            "agent -p \\\n  --read-only",
            "agent \\\r\n-p \\  \r\n--read-only # safe\r",
            "\\\r  agent -p\\\r\t--read-only",
            "\"agent -p \\\n  --read-only\"",
            "'agent -p \\\n  --read-only'",
        ] {
            let text =
                format!("# why \\\n; A=0\nexport REMOTE_BRIDGE_EXEC={written}\nA='1' # it's\n");
            assert_eq!(first_fault(&text), None, "{written}");
            let file = EnvFile::parse(&joined(&text));
            let words = shell_words::split(file.get(&["REMOTE_BRIDGE_EXEC"]).unwrap());
            assert_eq!(words.unwrap(), ["agent", "-p", "--read-only"], "{written}");
            assert_eq!(file.get(&["A"]), Some("1"));
        }
    }

    #[test]
    fn a_line_that_could_be_misread_is_refused_by_its_number_and_not_quoted() {
        for (written, start) in [
            ("A: hidden", "line 2 is not NAME=value"),
            ("A: hidden=1", "line 2 is not"),
            ("A hidden", "line 2 is not"),
            ("set A=hidden", "line 2 is not"),
            ("[hidden]", "line 2 is not"),
            ("https://gateway.example|hidden=", "line 2 is not"),
            ("EXEC=hidden\n  --read-only", "line 3 is not"),
            ("EXEC=hidden \\\n -p\n  --mode=read", "line 4 is not"),
            ("EXEC=hidden \\", "line 2 has a \\ that is not"),
            ("EXEC=hidden \\\n\n--x", "line 2 has a \\ that is not"),
            ("EXEC=hidden \\\nEXEC_JOBS=2", "line 2 has a \\ that is not"),
            ("EXEC=hidden -p\\\n--x", "line 2 has a \\ that would"),
            ("EXEC=hidden \\\n# -p \\\n--x", "line 2 has a #"),
            ("EXEC=hidden # why \\\n--x", "line 2 has a #"),
            ("EXEC=\"hidden\n--x\"", "line 2 has a quote"),
            ("EXEC='hidden —read-only'", "line 2 has a curly"),
            ("A=“hidden”", "line 2 has a curly"),
            ("A=\"hidden", "line 2 has a quote"),
            ("A=\"hidden\";", "line 2 has a quote"),
            ("A=hidden \\\nB=1", "line 2 ends in"),
            ("A=hidden B=1", "line 2 goes on"),
            ("A=hidden;", "line 2 goes on"),
            ("A=\"$HOME/hidden\"", "line 2 has a value"),
        ] {
            let text =
                format!("B=/my files # C=1\n{written}\n").replace("EXEC", "REMOTE_BRIDGE_EXEC");
            let fault = first_fault(&text).unwrap_or_default();
            assert!(
                fault.starts_with(start) && !fault.contains("hidden"),
                "{written}: {fault}"
            );
        }
    }
}
