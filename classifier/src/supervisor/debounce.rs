//! A dialog that flashes past should wake nobody.

use super::{Kind, Report, State};
use crate::screen::{Screen, Steady};

/// Reports a blocked state only once the same dialog has come on several ticks in a row.
///
/// Clocks, counters and spinners do not make it another dialog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Debounce {
    stable: u32,
    run: Option<Run>,
}

/// The ticks in a row that have shown one dialog.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Run {
    /// Readers alert once for each distinct `prompt`, so a clock in it must not reach them.
    first: Report,
    identity: Steady,
    ticks: u32,
}

impl Debounce {
    /// Wants the same dialog on `stable` ticks. With 1, nothing is held back.
    pub fn new(stable: u32) -> Self {
        Self { stable, run: None }
    }

    /// Takes a tick's report, and gives the one to publish. `None` while it is held back.
    pub(super) fn settled(&mut self, report: Report, screen: &Screen) -> Option<Report> {
        if !matches!(report.state, State::BlockedHuman | State::BlockedKnown) {
            self.run = None;
            return Some(report);
        }
        let identity = match report.kind {
            // Each retry words a limit afresh, and it is still the same limit.
            Some(kind) if kind.is_usage_limit() || kind == Kind::TurnRejected => Steady::default(),
            _ => screen.dialog_identity(),
        };
        self.run
            .take_if(|run| run.first.kind != report.kind || run.identity != identity);
        let run = self.run.get_or_insert(Run {
            first: report,
            identity,
            ticks: 0,
        });
        run.ticks = run.ticks.saturating_add(1);
        (run.ticks >= self.stable).then(|| run.first.clone())
    }
}
