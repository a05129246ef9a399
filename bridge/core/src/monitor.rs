//! Where every part reports what people should know: conditions, and lines for the log.

use std::collections::VecDeque;
use std::time::Duration;

use crate::conditions::{Code, Conditions, Detail};
use crate::disk::{DISK_RETRY, Fault};
use crate::limits::{Limit, Told};
use crate::log_events::LogEvent;
use crate::tasks::Task;
use crate::text::trust::Origin;
use crate::time::{Instant, Moment};

/// A lost ledger is replaced at once, so the work needs only to be done again.
const LEDGER_RETRY: Duration = Duration::from_millis(50);
/// A ledger that is lost this often, each time within this long of the last, is not mended by replacing it.
const LOSSES_IN_A_ROW: (u32, Duration) = (3, Duration::from_secs(30));

#[derive(Debug, Default)]
pub(crate) struct Monitor {
    pub conditions: Conditions,
    told: Told,
    log: VecDeque<LogEvent>,
    upsets: VecDeque<Upset>,
    /// How often the ledger has been lost in a row, and when it last was.
    ledger_losses: (u32, Instant),
}

/// A fault that other parts must act on.
#[derive(Debug)]
pub(crate) enum Upset {
    /// Tasks cannot be stored, for this cause; or they can again.
    Storage(Option<String>),
    /// The ledger may lack anything, so all that is in memory must be written again.
    LedgerLost { keeps_happening: bool },
}

impl Monitor {
    pub fn log(&mut self, event: LogEvent) {
        self.log.push_back(event);
    }

    pub fn next_log_event(&mut self) -> Option<LogEvent> {
        self.log.pop_front()
    }

    pub fn next_upset(&mut self) -> Option<Upset> {
        self.upsets.pop_front()
    }

    pub fn holds(&self, code: Code) -> bool {
        self.conditions.get(code).is_some()
    }

    /// Tells the owner that a task has met a limit, and `what` came of that. True if its sender is to be told too.
    pub fn report_limit(&mut self, limit: Limit, task: &Task, what: &str, now: Moment) -> bool {
        let detail = format!("{} {what}, since {}", task.id, limit.why());
        self.find(Code::LimitReached, Some(detail), now);
        task.origin.as_ref().is_some_and(Origin::awaits_answer)
            && self.told.take_turn(task.party(), limit, now.steady)
    }

    /// Raises a condition for work that failed, and that will be tried again.
    pub fn raise(&mut self, code: Code, detail: impl Into<Detail>, now: Moment) {
        let detail = detail.into();
        let words = detail.to_string();
        if let Some(count) = self.conditions.raise(code, detail, now) {
            self.log(LogEvent::Raised {
                code,
                detail: words,
                count,
            });
        }
        self.note_change(code);
    }

    /// Raises or clears a condition that is found by looking, and that no retry can end.
    pub fn find(&mut self, code: Code, detail: Option<String>, now: Moment) {
        let Some(detail) = detail else {
            return self.clear(code);
        };
        if self.conditions.raise(code, detail.clone().into(), now) == Some(1) {
            self.log(LogEvent::Found(code, detail));
        }
        self.note_change(code);
    }

    pub fn clear(&mut self, code: Code) {
        if self.conditions.clear(code) {
            self.log(LogEvent::Cleared(code));
            self.note_change(code);
        }
    }

    /// The one way in which disk work that failed is tried again. Gives the time for that. `what` completes "cannot".
    pub fn retry_disk_work(
        &mut self,
        code: Code,
        what: &str,
        fault: &Fault,
        now: Moment,
    ) -> Instant {
        if *fault == Fault::LedgerLost {
            let ((count, last), (most, within)) = (self.ledger_losses, LOSSES_IN_A_ROW);
            let earlier = if now.steady - last < within { count } else { 0 };
            self.ledger_losses = (earlier.saturating_add(1), now.steady);
            let keeps_happening = self.ledger_losses.0 >= most;
            self.upsets.push_back(Upset::LedgerLost { keeps_happening });
            if !keeps_happening {
                return now.steady + LEDGER_RETRY;
            }
        }
        self.raise(code, Detail::cannot(what, fault), now);
        now.steady + DISK_RETRY
    }

    fn note_change(&mut self, code: Code) {
        if code.stalls_link() {
            let first = self.conditions.iter().find(|(code, _)| code.stalls_link());
            let cause = first.map(|(_, condition)| condition.detail.cause.clone());
            self.upsets.push_back(Upset::Storage(cause));
        }
    }
}

/// Follows the first of several things that a condition is about.
pub(crate) fn and_others(count: usize) -> String {
    match count {
        ..2 => String::new(),
        _ => format!(" (and {} more)", count - 1),
    }
}
