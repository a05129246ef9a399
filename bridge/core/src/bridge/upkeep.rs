//! The daily prune.

use std::time::Duration;

use super::{Action, Bridge, News};
use crate::disk::Fault;
use crate::time::{Instant, Moment};

const DAY_S: f64 = 24.0 * 3600.0;
/// The steady clock may stand still during sleep, so the day is counted on the wall clock, which is read this often.
const LOOK_EVERY: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Upkeep {
    /// `None` while a prune is under way, before the ledger is made, or if there is to be none.
    next_look: Option<Instant>,
    has_begun: bool,
    /// When the last one succeeded, in Unix seconds.
    done_at: Option<f64>,
}

impl Upkeep {
    /// The ledger has been written, so it has the tasks in flight.
    pub fn begin(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.next_look = Some(now);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_look
    }

    fn take_turn(&mut self, now: Moment) -> bool {
        if self.next_look.is_none_or(|due| now.steady < due) {
            return false;
        }
        let is_due = self.done_at.is_none_or(|at| (now.wall - at).abs() >= DAY_S);
        self.next_look = (!is_due).then_some(now.steady + LOOK_EVERY);
        is_due
    }

    fn handle_end(&mut self, succeeded: bool, now: Moment) {
        self.done_at = succeeded.then_some(now.wall);
        self.next_look = Some(now.steady + LOOK_EVERY);
    }
}

impl Bridge {
    pub(super) fn start_prune(&mut self, now: Moment) {
        if let Some(age) = self.settings.prune_after
            && self.upkeep.take_turn(now)
        {
            self.actions.push_back(Action::Prune(age));
        }
    }

    pub(super) fn handle_pruned(&mut self, outcome: Result<usize, Fault>, now: Moment) {
        self.upkeep.handle_end(outcome.is_ok(), now);
        self.tell(outcome.map_or_else(News::PruneFailed, News::Pruned));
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
        let mut upkeep = Upkeep::default();
        upkeep.begin(Instant::ORIGIN);
        assert!(upkeep.take_turn(at(0, 0)) && !upkeep.take_turn(at(1, 1)));
        upkeep.handle_end(false, at(1, 1));
        assert!(upkeep.take_turn(at(2, 2)));
        upkeep.handle_end(true, at(2, 2));
        assert!(!upkeep.take_turn(at(3, 25)) && upkeep.take_turn(at(4, 26)));
    }

    #[test]
    fn the_wall_clock_is_read_each_hour_until_a_whole_day_has_passed() {
        let hour = |count: u64| Instant::ORIGIN + Duration::from_secs(3600 * count);
        let at = |steady, wall| Moment { steady, wall };
        let mut upkeep = Upkeep::default();
        upkeep.handle_end(true, at(hour(1), 0.0));
        assert_eq!(upkeep.next_deadline(), Some(hour(2)));
        assert!(!upkeep.take_turn(at(hour(2), 86_399.0)));
        assert_eq!(upkeep.next_deadline(), Some(hour(3)));
        assert!(upkeep.take_turn(at(hour(3), 86_400.0)));
    }
}
