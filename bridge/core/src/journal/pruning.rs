//! When the daily prune runs.

use std::time::Duration;

use crate::time::{Instant, Moment};

const DAY_S: f64 = 24.0 * 3600.0;
/// The steady clock may stand still during sleep, so the day is counted on the wall clock, which is read this often.
const LOOK_EVERY: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(crate) struct Pruning {
    /// `None` while a prune is under way, before the ledger is made, or if there is to be none.
    next_look: Option<Instant>,
    has_begun: bool,
    /// When the last one succeeded, in Unix seconds.
    done_at: Option<f64>,
}

impl Pruning {
    /// The ledger has been written, so it has the tasks in flight.
    pub fn begin(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.next_look = Some(now);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_look
    }

    /// Whether a prune is to start now. Its end is reported to [`Self::handle_end`].
    pub fn start_if_due(&mut self, now: Moment) -> bool {
        if self.next_look.is_none_or(|due| now.steady < due) {
            return false;
        }
        let is_due = self.done_at.is_none_or(|at| (now.wall - at).abs() >= DAY_S);
        self.next_look = (!is_due).then_some(now.steady + LOOK_EVERY);
        is_due
    }

    pub fn handle_end(&mut self, succeeded: bool, now: Moment) {
        self.done_at = succeeded.then_some(now.wall);
        self.next_look = Some(now.steady + LOOK_EVERY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_daily_by_the_wall_clock_and_hourly_after_a_failure() {
        let at = |awake_h: u32, wall_h: u32| Moment {
            steady: Instant::ORIGIN + LOOK_EVERY * awake_h,
            wall: f64::from(wall_h * 3600),
        };
        let mut pruning = Pruning::default();
        pruning.begin(Instant::ORIGIN);
        assert!(pruning.start_if_due(at(0, 0)) && !pruning.start_if_due(at(1, 1)));
        pruning.handle_end(false, at(1, 1));
        assert!(pruning.start_if_due(at(2, 2)));
        pruning.handle_end(true, at(2, 2));
        assert!(!pruning.start_if_due(at(3, 25)) && pruning.start_if_due(at(4, 26)));
    }

    #[test]
    fn the_wall_clock_is_read_each_hour_until_a_whole_day_has_passed() {
        let hour = |count: u64| Instant::ORIGIN + Duration::from_secs(3600 * count);
        let at = |steady, wall| Moment { steady, wall };
        let mut pruning = Pruning::default();
        pruning.handle_end(true, at(hour(1), 0.0));
        assert_eq!(pruning.next_deadline(), Some(hour(2)));
        assert!(!pruning.start_if_due(at(hour(2), 86_399.0)));
        assert_eq!(pruning.next_deadline(), Some(hour(3)));
        assert!(pruning.start_if_due(at(hour(3), 86_400.0)));
    }
}
