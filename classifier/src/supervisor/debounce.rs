//! A dialog that flashes past should wake nobody.

use super::{Report, State};

/// Reports a blocked state only once the same screen has come on several ticks in a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Debounce {
    stable: u32,
    prompt: Option<String>,
    count: u32,
}

impl Debounce {
    /// The usual number of ticks.
    pub const DEFAULT_STABLE: u32 = 2;

    /// Wants the same screen on `stable` ticks. With 1, nothing is held back.
    pub fn new(stable: u32) -> Self {
        Self {
            stable,
            prompt: None,
            count: 0,
        }
    }

    /// Takes a tick's report, and gives the one to publish. Other states are never delayed.
    pub fn settle(&mut self, report: Report) -> Report {
        if !matches!(report.state, State::BlockedHuman | State::BlockedKnown) {
            *self = Self::new(self.stable);
            return report;
        }
        self.count = if self.prompt == report.prompt {
            self.count.saturating_add(1)
        } else {
            1
        };
        self.prompt.clone_from(&report.prompt);
        if self.count >= self.stable {
            report
        } else {
            Report::plain(State::Running)
        }
    }
}
