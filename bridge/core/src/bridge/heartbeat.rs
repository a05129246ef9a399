//! When the heartbeat goes, and when the health command runs that gives it its row.

use std::time::Duration;

use super::{Action, Bridge, News};
use crate::conditions::Code;
use crate::retry::Ladder;
use crate::sends::{Rest, Subject};
use crate::tasks::Task;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::heartbeat::HealthRow;
use crate::wire::request::{Request, Response};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(60);
/// A row's motion can change with every task.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(60);
const CHECK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Health {
    next_check: Instant,
    is_checking: bool,
    /// What the last run gave. One that fails leaves none, since an old row would lie.
    row: Option<HealthRow>,
    /// The row of the last heartbeat, or of the one that has been brought forward.
    announced: Option<HealthRow>,
    /// The earliest time for a heartbeat that is brought forward.
    not_before: Instant,
    /// Whether the last heartbeat has ended well. A new row is no reason to press a gateway that takes none.
    was_taken: bool,
}

impl Bridge {
    pub(super) fn next_health_check(&self) -> Option<Instant> {
        (self.settings.has_health_command && !self.health.is_checking)
            .then_some(self.health.next_check)
    }

    /// Runs the command if it is due, and brings the heartbeat forward if its row has changed.
    pub(super) fn follow_health(&mut self, now: Moment) {
        if self
            .next_health_check()
            .is_some_and(|due| due <= now.steady)
        {
            (self.health.is_checking, self.health.next_check) = (true, now.steady + CHECK_EVERY);
            self.actions.push_back(Action::CheckHealth(CHECK_PATIENCE));
        }
        let row = self.health_row();
        if self.health.was_taken && row != self.health.announced {
            self.health.announced = row;
            let at = self.health.not_before.max(now.steady);
            self.sends.rest(&Subject::Heartbeat, at, Rest::InFull);
        }
    }

    pub(super) fn handle_health(&mut self, outcome: Result<String, String>, now: Moment) {
        self.health.is_checking = false;
        let row = outcome.and_then(|output| {
            HealthRow::parse(&output).map_err(|why| format!("printed no valid row: {why}"))
        });
        let fault = (row.as_ref().err()).map(|why| format!("the health command {why}"));
        self.health.row = row.ok().flatten();
        let last = self.conditions.get(Code::HealthFailing);
        if let Some(fault) = &fault
            && last.is_some_and(|last| last.detail != *fault)
        {
            self.tell(News::Found(Code::HealthFailing, fault.clone()));
        }
        self.find(Code::HealthFailing, fault, now);
    }

    pub(super) fn start_heartbeat(&mut self, now: Moment) {
        let health = self.health_row();
        (self.health.announced, self.health.not_before) =
            (health.clone(), now.steady + SHORTEST_GAP);
        self.health.was_taken = false;
        let in_flight = self.in_flight().unwrap_or(0);
        self.request(Subject::Heartbeat, Request::Heartbeat { in_flight, health });
    }

    pub(super) fn handle_heartbeat(&mut self, outcome: Result<Response, Failure>, now: Moment) {
        let (mut delay, mut rest) = (HEARTBEAT_EVERY, Rest::InFull);
        self.health.was_taken = outcome.is_ok();
        if let Err(failure) = outcome {
            let count = self.sends.count_failure(&Subject::Heartbeat, &failure);
            if failure.is_missing_route() {
                delay = Ladder::MISSING_HEARTBEAT.delay(count, None);
            } else if count == 1 {
                rest = Rest::UntilRecovery;
            }
            if count.is_power_of_two() {
                self.tell(News::HeartbeatFailed(failure, count));
            }
        }
        self.sends
            .rest(&Subject::Heartbeat, now.steady + delay, rest);
    }

    fn health_row(&self) -> Option<HealthRow> {
        let is_busy = || self.tasks.iter().any(Task::is_in_flight);
        Some(self.health.row.as_ref()?.with_motion(is_busy))
    }
}
