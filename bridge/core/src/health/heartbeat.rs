//! When the heartbeat goes, and when the health command runs that gives it its row.

use std::time::Duration;

use crate::conditions::Code;
use crate::context::Settings;
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::retry::Ladder;
use crate::sends::{Lane, Outgoing, Rest, Role, Sends};
use crate::tasks::{Task, Tasks};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::heartbeat::{HealthRow, Presence};
use crate::wire::request::Request;
use crate::wire::subject::Subject;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(60);
/// A row's motion can change with every task.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(60);
const CHECK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Heartbeat {
    /// When the health command runs next. `None` while it runs, or if there is none.
    next_check: Option<Instant>,
    checked_at: Instant,
    /// What the last run gave. One that fails leaves none, since an old row would lie.
    row: Option<HealthRow>,
    /// The row of the last heartbeat, or of the one that has been brought forward.
    announced: Option<HealthRow>,
    /// What the built-in worker's agent is doing, and what of that was last worth an early heartbeat.
    presence: Option<Presence>,
    announced_presence: Option<Presence>,
    /// The earliest time for a heartbeat that is brought forward.
    not_before: Instant,
    /// Whether the last heartbeat has ended well. A new row is no reason to press a gateway that takes none.
    was_taken: bool,
}

impl Heartbeat {
    pub fn new(settings: &Settings) -> Self {
        Self {
            next_check: settings.has_health_command.then_some(Instant::ORIGIN),
            ..Self::default()
        }
    }

    /// Queues the first heartbeat. Each one's end sets the time of the next.
    pub fn begin(sends: &mut Sends, now: Moment) {
        let outgoing = Outgoing::now(Lane::Other, now).with_role(Role::Background);
        sends.queue(&Subject::Heartbeat, outgoing);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_check
    }

    /// If the health command is due, gives how long it may run.
    pub fn next_check(&mut self, now: Instant) -> Option<Duration> {
        self.next_check.take_if(|due| *due <= now)?;
        self.checked_at = now;
        Some(CHECK_PATIENCE)
    }

    /// Brings the heartbeat forward if its row has changed, or the step of a long turn has.
    pub fn follow_row(
        &mut self,
        presence: Option<Presence>,
        tasks: &Tasks,
        sends: &mut Sends,
        now: Instant,
    ) {
        let row = self.row_now(tasks);
        self.presence = presence;
        if self.was_taken
            && (row != self.announced || self.notable_presence() != self.announced_presence)
        {
            (self.announced, self.announced_presence) = (row, self.notable_presence());
            sends.rest(&Subject::Heartbeat, self.not_before.max(now), Rest::InFull);
        }
    }

    /// Takes in what the health command printed, or how it failed.
    pub fn handle_check(
        &mut self,
        outcome: Result<String, String>,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        self.next_check = Some(self.checked_at + CHECK_EVERY);
        let row = outcome.and_then(|output| {
            HealthRow::parse(&output).map_err(|why| format!("printed no valid row: {why}"))
        });
        let fault = (row.as_ref().err()).map(|why| format!("the health command {why}"));
        self.row = row.ok().flatten();
        let last = monitor.conditions.get(Code::HealthFailing);
        if let Some(fault) = &fault
            && last.is_some_and(|last| last.detail.cause != *fault)
        {
            monitor.log(LogEvent::Found(Code::HealthFailing, fault.clone()));
        }
        monitor.find(Code::HealthFailing, fault, now);
    }

    pub fn start(&mut self, tasks: &Tasks, sends: &mut Sends, now: Instant) {
        let (health, in_flight) = (self.row_now(tasks), tasks.in_flight());
        (self.announced, self.not_before) = (health.clone(), now + SHORTEST_GAP);
        (self.was_taken, self.announced_presence) = (false, self.notable_presence());
        let presence = self.presence;
        sends.start(
            Subject::Heartbeat,
            Request::Heartbeat {
                in_flight,
                health,
                presence,
            },
        );
    }

    pub fn handle_reply(
        &mut self,
        outcome: Result<(), Failure>,
        sends: &mut Sends,
        monitor: &mut Monitor,
        now: Instant,
    ) {
        let (mut delay, mut rest) = (HEARTBEAT_EVERY, Rest::InFull);
        self.was_taken = outcome.is_ok();
        if let Err(failure) = outcome {
            let count = sends.count_failure(&Subject::Heartbeat, &failure);
            if failure.is_missing_route() {
                delay = Ladder::MISSING_HEARTBEAT.delay(count, None);
            } else if count == 1 {
                rest = Rest::UntilRecovery;
            }
            if count.is_power_of_two() {
                monitor.log(LogEvent::HeartbeatFailed(failure, count));
            }
        }
        sends.rest(&Subject::Heartbeat, now + delay, rest);
    }

    /// A turn of a few seconds is over before anyone could read of it.
    fn notable_presence(&self) -> Option<Presence> {
        self.presence
            .filter(|it| !matches!(it, Presence::Idle | Presence::Working(None)))
    }

    fn row_now(&self, tasks: &Tasks) -> Option<HealthRow> {
        let is_busy = || tasks.iter().any(Task::is_in_flight);
        Some(self.row.as_ref()?.with_motion(is_busy))
    }
}
