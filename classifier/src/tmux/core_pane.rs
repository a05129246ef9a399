//! Which of a session's panes the agent runs in. The active one may be its owner's shell.

use super::SessionName;

/// The agent's pane.
#[derive(Debug, PartialEq, Eq)]
pub enum CorePane {
    /// It has this pane id, and this terminal if tmux said.
    Living(String, Option<Terminal>),
    /// Its command has ended, and `remain-on-exit` keeps its last screen up.
    Dead,
}

/// What leads from a pane to its processes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Terminal {
    /// The pane's first process, which is a child of the server.
    pub pid: u32,
    pub server_pid: u32,
    pub tty: String,
    /// What the pane was started with, as tmux quotes it.
    pub command: String,
    pub title: String,
}

struct Listed<'a> {
    id: u64,
    dead: bool,
    window: u64,
    command: &'a str,
    terminal: &'a str,
}

impl CorePane {
    /// The `-F` argument whose output [`CorePane::choose`] reads.
    pub const FORMAT: &str = "#{pane_id} #{pane_dead} #{window_index} #{pane_start_command} \
 |terminal| #{pane_pid} #{pid} #{pane_tty} #{pane_title}";

    /// A pane that was started with `--name <session>`, or else the first window's oldest.
    pub fn choose(listing: &str, session: &SessionName) -> Option<Self> {
        let panes = || listing.lines().filter_map(Listed::parse);
        let pane = panes()
            .filter(|pane| pane.is_named(session.as_str()))
            .min_by_key(|pane| (pane.dead, pane.window, pane.id))
            .or_else(|| panes().min_by_key(|pane| (pane.window, pane.id)))?;
        Some(if pane.dead {
            Self::Dead
        } else {
            Self::Living(format!("%{}", pane.id), pane.terminal())
        })
    }
}

impl<'a> Listed<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (line, terminal) = line.split_once(" |terminal| ").unwrap_or((line, ""));
        let mut fields = line.splitn(4, ' ');
        Some(Self {
            id: fields.next()?.strip_prefix('%')?.parse().ok()?,
            dead: fields.next()? == "1",
            window: fields.next()?.parse().ok()?,
            command: fields.next().unwrap_or_default(),
            terminal,
        })
    }

    fn terminal(&self) -> Option<Terminal> {
        let mut fields = self.terminal.splitn(4, ' ');
        Some(Terminal {
            pid: fields.next()?.parse().ok()?,
            server_pid: fields.next()?.parse().ok()?,
            tty: fields.next()?.to_owned(),
            command: self.command.to_owned(),
            title: fields.next().unwrap_or_default().to_owned(),
        })
    }

    /// tmux shows the command quoted, on top of any quotes that its launcher wrote.
    fn is_named(&self, session: &str) -> bool {
        const QUOTES: [char; 3] = ['"', '\'', '\\'];
        let ends_word = |c: char| QUOTES.contains(&c) || matches!(c, ' ' | ';');
        self.command.split("--name").skip(1).any(|after| {
            let value = after.trim_start_matches(QUOTES).strip_prefix([' ', '=']);
            value
                .and_then(|value| {
                    value
                        .trim_start()
                        .trim_start_matches(QUOTES)
                        .strip_prefix(session)
                })
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(ends_word))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(listing: &str) -> Option<CorePane> {
        CorePane::choose(listing, &"core".parse().unwrap())
    }

    fn living(id: &str) -> Option<CorePane> {
        Some(CorePane::Living(id.to_owned(), None))
    }

    #[test]
    fn the_name_must_be_the_whole_value_however_it_is_quoted() {
        for (command, id) in [
            ("claude --name core", "%7"),
            (r#""claude --name core --verbose""#, "%7"),
            (r#""claude --name \"core\"""#, "%7"),
            (r#""claude '--name' 'core'; sleep 1""#, "%7"),
            ("claude --name=core", "%7"),
            ("claude --name core-input", "%1"),
            ("claude --name hardcore", "%1"),
            ("claude --namespace core", "%1"),
        ] {
            let listing = format!("%1 0 0 \n%7 0 3 {command}\n");
            assert_eq!(choose(&listing), living(id), "{command}");
        }
    }

    #[test]
    fn a_living_core_beats_a_dead_one_but_a_shell_does_not() {
        let dead_core = "%1 1 0 claude --name core\n%2 0 0 \n";
        assert_eq!(choose(dead_core), Some(CorePane::Dead));
        let restarted = format!("{dead_core}%3 0 1 claude --name core\n");
        assert_eq!(choose(&restarted), living("%3"));
    }

    #[test]
    fn with_no_name_ids_and_windows_are_compared_as_numbers() {
        assert_eq!(choose("%1 0 10 \n%10 0 2 \n%9 0 2 \n"), living("%9"));
        assert_eq!(choose("%10 0 2 \n%9 1 2 \n"), Some(CorePane::Dead));
        assert_eq!(choose("warning\n"), None);
    }
}
