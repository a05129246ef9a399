//! Looks for the trouble that no failure announces: a disk that hangs, a task that nobody answers, polls that bring
//! nothing usable. Then has a person fetched for whatever lasts.

use std::collections::BTreeMap;
use std::time::Duration;

use gateway_status::State;

use super::asks::{self, LateAsks};
use super::episodes::{Alert, Episodes};
use super::inspection::Inspection;
use super::tasks;
use crate::conditions::Code;
use crate::context::{Context, Settings};
use crate::disk::DISK_RETRY;
use crate::link::Report;
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::tasks::Tasks;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::reply::Batch;

/// With [`HUNG_AFTER`], an idle bridge finds a hung disk within 30 s.
const INSPECT_EVERY: Duration = Duration::from_secs(10);
const HUNG_AFTER: Duration = Duration::from_secs(18);
/// A round of checks reads every open task, so a flood of events causes no more than one in this long.
const ROUND_EVERY: Duration = Duration::from_secs(1);
/// The link ticks more often, so a longer gap means that the process stood still, and not the disk.
const LONGEST_GAP: Duration = Duration::from_secs(8);
/// How long a bad poll or a refusal stays a condition. By then a gateway has given up a task that it serves in vain.
const EVENT_STANDS: Duration = Duration::from_secs(30 * 60);
/// A portal causes one bad reply after a good poll. A task that cannot be read causes one each time it is served.
const BAD_REPLIES: u32 = 3;

/// The conditions that a restart does not end. The others are met again at once if they still hold.
const INHERITED: [Code; 15] = [
    Code::LedgerDamaged,
    Code::LowDisk,
    Code::PollTooLarge,
    Code::PollUnreadable,
    Code::TierMap,
    Code::HookFailing,
    Code::CommandFailing,
    Code::HealthFailing,
    Code::TaskOverdue,
    Code::TaskFileMissing,
    Code::AskHeld,
    Code::BlankResult,
    Code::MisnamedResult,
    Code::LimitReached,
    Code::SetAside,
];

/// What one process hands to the next, by the status file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    /// The workspace's own clock: how long the machine has been awake since a bridge first ran here.
    pub watched: Duration,
    /// The conditions that are news.
    pub conditions: Vec<gateway_status::Condition>,
    /// What a person has been told, or may have to be.
    pub episodes: Vec<gateway_status::Episode>,
    /// The voice asks that have been held for too long.
    pub unresolved_asks: Vec<String>,
    /// The results for asks that have waited too long to be accepted.
    pub retrying_results: Option<gateway_status::Retrying>,
    /// What the built-in worker's agent is doing.
    pub agent: Option<gateway_status::Agent>,
}

#[derive(Debug, Default)]
pub(crate) struct Watch {
    episodes: Episodes,
    /// When the last round of checks was, and the link's state then.
    last_round: Option<(Instant, State)>,
    next_inspection: Instant,
    /// When each piece of disk work that is under way began.
    busy: BTreeMap<DiskWork, Instant>,
    /// How many unreadable replies have followed a good poll, and when the last did.
    bad_replies: (u32, Instant),
    late_asks: LateAsks,
    set_aside: Option<usize>,
}

/// A kind of disk work. One of each runs at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DiskWork {
    Job,
    Scan,
    Look,
    Cards,
    RoomChecks,
    Inspection,
}

impl Watch {
    /// Goes on from what the last process recorded.
    pub fn inherit(
        &mut self,
        past: &Outlook,
        settings: &Settings,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        self.episodes = Episodes::resume(&past.episodes, past.watched);
        let can_apply = |code: &Code| match code {
            Code::HookFailing => settings.has_hook,
            Code::CommandFailing => settings.worker.is_some(),
            // The agent's trouble may outlast a restart, and the owner is not to be told of it twice.
            Code::AgentSignedOut | Code::AgentLimited | Code::AgentOverloaded => {
                settings.worker.is_some()
            }
            Code::HealthFailing => settings.has_health_command,
            _ => INHERITED.contains(code),
        };
        for condition in &past.conditions {
            if let Some(code) = Code::named(&condition.code).filter(can_apply) {
                let since = Moment {
                    wall: condition.since as f64,
                    ..now
                };
                monitor
                    .conditions
                    .raise(code, condition.message.clone().into(), since);
            }
        }
    }

    /// What the status file should say besides the link's report.
    pub fn outlook(&self, context: &Context, monitor: &Monitor, now: Instant) -> Outlook {
        Outlook {
            agent: None,
            watched: context.clock.at(now),
            conditions: monitor.conditions.news(now),
            episodes: self.episodes.records(),
            unresolved_asks: self.late_asks.unresolved.clone(),
            retrying_results: (self.late_asks.retrying)
                .map(|(count, wait)| gateway_status::Retrying::new(count as u64, wait.as_secs())),
        }
    }

    /// How many files lay set aside at the last inspection, if that is known.
    pub fn set_aside(&self) -> Option<usize> {
        self.set_aside
    }

    pub fn is_notifying(&self) -> bool {
        self.episodes.is_notifying()
    }

    pub fn note_begun(&mut self, work: DiskWork, now: Instant) {
        self.busy.insert(work, now);
    }

    pub fn note_ended(&mut self, work: DiskWork) {
        self.busy.remove(&work);
    }

    pub fn inspect_by(&mut self, time: Instant) {
        self.next_inspection = self.next_inspection.min(time);
    }

    pub fn next_deadline(
        &self,
        context: &Context,
        monitor: &Monitor,
        now: Instant,
    ) -> Option<Instant> {
        let round = self.next_urgent_round(context, monitor, now);
        self.inspection_due().into_iter().chain(round).min()
    }

    /// Whether an inspection is to start now.
    pub fn start_inspection(&mut self, now: Instant) -> bool {
        let is_due = self.inspection_due().is_some_and(|due| due <= now);
        if is_due {
            self.next_inspection = now + INSPECT_EVERY;
        }
        is_due
    }

    pub fn handle_inspection(
        &mut self,
        found: Inspection,
        settings: &Settings,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        if found.unusable.is_some() || found.agent_fault.is_some() {
            self.inspect_by(now.steady + DISK_RETRY);
        }
        self.set_aside = found.set_aside;
        found.report(settings, monitor, now);
    }

    /// Runs a round of checks if one is due. On true, [`Self::end_round`] must follow.
    pub fn begin_round(
        &mut self,
        link: State,
        tasks: &mut Tasks,
        context: &Context,
        monitor: &mut Monitor,
        now: Moment,
    ) -> bool {
        let (last, last_state) = *self.last_round.get_or_insert((now.steady, link));
        let gap = now.steady - last;
        let is_urgent = (self.next_urgent_round(context, monitor, now.steady))
            .is_some_and(|due| due <= now.steady);
        if gap < ROUND_EVERY && link == last_state && !is_urgent {
            return false;
        }
        if gap > LONGEST_GAP {
            self.busy.values_mut().for_each(|began| *began = now.steady);
        }
        let is_hung = self
            .busy
            .values()
            .any(|began| now.steady - *began >= HUNG_AFTER);
        let detail = || {
            format!(
                "the disk has not answered for over {} s",
                HUNG_AFTER.as_secs()
            )
        };
        monitor.find(Code::DiskHung, is_hung.then(detail), now);
        for code in [Code::PollTooLarge, Code::PollUnreadable, Code::LimitReached] {
            if (monitor.conditions.get(code))
                .is_some_and(|it| now.steady - it.last_seen >= EVENT_STANDS)
            {
                monitor.clear(code);
            }
        }
        if context.is_running() {
            tasks::check_overdue(tasks, context, monitor, now);
            tasks::check_missing_files(tasks, monitor, now);
            self.late_asks = asks::check(tasks, context.clock, monitor, now);
        }
        true
    }

    /// Takes in how the link stands after the checks. Gives what the notify command is to be told.
    pub fn end_round(
        &mut self,
        link: &Report,
        context: &Context,
        monitor: &Monitor,
        now: Instant,
    ) -> Option<Alert> {
        let time = context.clock.at(now);
        self.last_round = Some((now, link.state));
        self.episodes.observe(link, &monitor.conditions, now, time);
        context
            .settings
            .has_notify
            .then(|| self.episodes.next_alert(time))?
    }

    pub fn handle_notified(
        &mut self,
        outcome: Result<(), String>,
        context: &Context,
        monitor: &mut Monitor,
        now: Instant,
    ) {
        let count = self
            .episodes
            .handle_end(outcome.is_ok(), context.clock.at(now));
        monitor.log(match outcome {
            Ok(()) => LogEvent::Notified,
            Err(why) => LogEvent::NotifyFailed(why, count),
        });
    }

    /// Empty polls go on completing while every one with tasks in it fails, so the link cannot show that.
    pub fn handle_poll(
        &mut self,
        outcome: &Result<Batch, Failure>,
        was_connected: bool,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        match outcome {
            Ok(batch) if !batch.tasks.is_empty() => {
                self.bad_replies.0 = 0;
                monitor.clear(Code::PollTooLarge);
                monitor.clear(Code::PollUnreadable);
            }
            Err(Failure::TooLarge(limit)) => {
                let detail = format!(
                    "a poll's reply was past the limit of {limit} bytes, and no task has come since"
                );
                monitor.find(Code::PollTooLarge, Some(detail), now);
            }
            Ok(batch) if batch.skipped > 0 => self.count_bad_reply(monitor, now),
            Err(Failure::BadReply) if was_connected => self.count_bad_reply(monitor, now),
            _ => {}
        }
    }

    fn count_bad_reply(&mut self, monitor: &mut Monitor, now: Moment) {
        let (count, last) = self.bad_replies;
        let earlier = if now.steady - last < EVENT_STANDS {
            count
        } else {
            0
        };
        self.bad_replies = (earlier.saturating_add(1), now.steady);
        if self.bad_replies.0 >= BAD_REPLIES {
            let detail =
                "replies to polls keep coming that cannot be read, and no task has come since";
            monitor.find(Code::PollUnreadable, Some(detail.to_owned()), now);
        }
    }

    fn inspection_due(&self) -> Option<Instant> {
        (!self.busy.contains_key(&DiskWork::Inspection)).then_some(self.next_inspection)
    }

    /// When a round of checks cannot wait for the link's next tick.
    fn next_urgent_round(
        &self,
        context: &Context,
        monitor: &Monitor,
        now: Instant,
    ) -> Option<Instant> {
        let hang = self.busy.values().min().map(|began| *began + HUNG_AFTER);
        let hang = hang.filter(|_| !monitor.holds(Code::DiskHung));
        let alert = self
            .episodes
            .next_deadline()
            .filter(|_| context.settings.has_notify);
        let alert = alert.map(|due| now + due.saturating_sub(context.clock.at(now)));
        hang.into_iter().chain(alert).min()
    }
}
