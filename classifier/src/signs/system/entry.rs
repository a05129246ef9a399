//! One row of the process table.

#[derive(Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// The group that its terminal sends keys to.
    pub foreground_group: u32,
    /// The letter that `ps` shows.
    pub state: char,
    /// In Unix seconds, and never later than the truth.
    pub started: f64,
    /// The same, as Claude Code writes it in `procStart`.
    pub start_mark: String,
    pub args: Vec<String>,
}

impl Process {
    pub fn is_stopped(&self) -> bool {
        self.state == 'T'
    }

    /// macOS shows `I` once a process has slept for 20 seconds.
    pub fn is_asleep(&self) -> bool {
        matches!(self.state, 'S' | 'I')
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }

    pub fn is_in_foreground(&self) -> bool {
        self.group == self.foreground_group
    }
}
