//! While the agent cannot work for anyone: tasks wait, their senders are told once, and one turn at a time tries again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::driver::Inability;
use super::{Run, Stage, Turns};
use crate::conditions::Code;
use crate::retry::Ladder;
use crate::tasks::{Save, Task};
use crate::text::display;
use crate::time::Instant;
use crate::wire::ids::LocalId;

/// The condition for each [`Inability`].
pub(super) const CODES: [Code; 4] = [
    Code::AgentSignedOut,
    Code::AgentLimited,
    Code::AgentOverloaded,
    Code::AgentNotStarted,
];
/// The owner may write because they have just mended it, so their message is tried this soon after the last failure.
const SOONEST_RETRY: Duration = Duration::from_secs(2);
/// A command reports nothing until it ends, so one that has not failed in this long is taken to have started.
pub(super) const STARTED_AFTER: Duration = Duration::from_secs(2);
const WAITS: &str =
    "I cannot work just now. Your message is kept, and I will answer it when I can.";

#[derive(Debug)]
pub(super) struct Outage {
    code: Code,
    since: Instant,
    failures: u32,
    failed_at: Instant,
    retry_at: Instant,
    /// The task that failed and the agent's words, until the owner has them.
    for_owner: Option<(LocalId, String)>,
    /// How many tasks waited when their senders were last told.
    told: Option<usize>,
}

impl Outage {
    pub fn may_retry(&self, now: Instant) -> bool {
        self.retry_at <= now
    }

    /// How many turns started before the last failure. They say nothing of whether the agent can work now.
    pub fn turns_from_before(&self, runs: &BTreeMap<LocalId, Run>) -> usize {
        let is_older =
            |run: &&Run| matches!(&run.stage, Stage::Running(it) if it.since < self.failed_at);
        runs.values().filter(is_older).count()
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        [self.retry_at, self.news_at()]
            .into_iter()
            .filter(|at| *at > now)
            .min()
    }

    /// Nobody hears of an outage that is over sooner, as when the program is being upgraded.
    fn news_at(&self) -> Instant {
        self.since + self.code.kind().news_after
    }
}

impl Turns<'_> {
    pub(super) fn begin_outage(&mut self, id: &LocalId, why: Inability, words: String) {
        let (code, ladder, what) = match why {
            Inability::SignedOut => (Code::AgentSignedOut, Ladder::AGENT, "is signed out"),
            Inability::Limited => (Code::AgentLimited, Ladder::AGENT, "has reached its limit"),
            Inability::Overloaded => (
                Code::AgentOverloaded,
                Ladder::AGENT,
                "cannot reach its model",
            ),
            Inability::NotStarted => (Code::AgentNotStarted, Ladder::POLL, "cannot be started"),
        };
        let now = self.now.steady;
        // A condition that was inherited from the last process is an episode that the owner has been told of.
        let is_new = code == Code::AgentNotStarted || !self.monitor.holds(code);
        let earlier = self.state.outage.take().filter(|old| old.code == code);
        let mut outage = earlier.unwrap_or_else(|| Outage {
            code,
            since: now,
            failures: 0,
            failed_at: now,
            retry_at: now,
            for_owner: is_new.then(|| {
                let (block, fix) = (display::code_block(&words), code.kind().fix);
                (
                    id.clone(),
                    format!("The agent {what}, so messages wait.\n{block}\n{fix}"),
                )
            }),
            told: None,
        });
        // Turns that were started together fail together, and count once.
        if outage.may_retry(now) {
            outage.failures = outage.failures.saturating_add(1);
            (outage.failed_at, outage.retry_at) = (now, now + ladder.delay(outage.failures, None));
        }
        outage.told = None;
        self.state.outage = Some(outage);
        for other in CODES.into_iter().filter(|other| *other != code) {
            self.monitor.clear(other);
        }
        let detail = format!("the agent {what}: {words}");
        self.monitor.find(code, Some(detail), self.now);
    }

    /// Takes in a look for the agent's program and directory, so that the status need not wait for a message to fail.
    pub fn handle_inspection(&mut self, fault: Option<&str>) {
        // While tasks wait, their tries tell more than a look does.
        if fault.is_none() && self.state.line.len() == 0 && !self.state.is_busy() {
            self.end_failure_to_start();
        }
        if self.state.outage.is_none() {
            let detail = fault.map(|fault| format!("the agent cannot be started: {fault}"));
            self.monitor.find(Code::AgentNotStarted, detail, self.now);
        }
    }

    /// The agent has shown that it can work.
    pub(super) fn end_outage(&mut self) {
        self.state.outage = None;
        CODES.into_iter().for_each(|code| self.monitor.clear(code));
    }

    /// The agent's program has started, which says nothing of its login or its model.
    pub(super) fn end_failure_to_start(&mut self) {
        (self.state.outage).take_if(|outage| outage.code == Code::AgentNotStarted);
        self.monitor.clear(Code::AgentNotStarted);
    }

    pub(super) fn notice_started_command(&mut self) {
        let Some(outage) = self
            .state
            .outage
            .as_ref()
            .filter(|_| !self.worker.remembers)
        else {
            return;
        };
        let has_started =
            |since| outage.failed_at < since && since + STARTED_AFTER <= self.now.steady;
        if (self.state.running()).any(|(_, running)| has_started(running.since)) {
            self.end_failure_to_start();
        }
    }

    pub(super) fn hasten_retry(&mut self) {
        if let Some(outage) = &mut self.state.outage {
            outage.retry_at = outage.retry_at.min(outage.failed_at + SOONEST_RETRY);
        }
    }

    /// Tells the owner why, and each room that waits that it does.
    pub(super) fn announce_outage(&mut self) {
        let (waiting, now) = (self.state.line.len(), self.now.steady);
        let Some(outage) = (self.state.outage.as_mut()).filter(|it| it.news_at() <= now) else {
            return;
        };
        let (for_owner, told) = (outage.for_owner.take(), outage.told.replace(waiting));
        if let Some((id, words)) = for_owner {
            self.tell_owner(&id, &words);
        }
        if told.is_some_and(|told| told >= waiting) {
            return;
        }
        let place = |task: &Task| {
            (
                task.room().map(str::to_owned),
                task.thread().map(str::to_owned),
            )
        };
        let was_told = |task: &&Task| task.turn.as_ref().is_some_and(|turn| turn.was_told_to_wait);
        let waiters = || self.state.line.ids().filter_map(|id| self.task(id));
        let on_trial = self.state.runs.keys().filter_map(|id| self.task(id));
        let mut places = BTreeSet::from_iter(waiters().chain(on_trial).filter(was_told).map(place));
        let untold = waiters().filter(|task| places.insert(place(task)));
        for id in Vec::from_iter(untold.map(|task| task.id.clone())) {
            self.say_in_room(&id, WAITS);
            if let Some(turn) = self.turn_mut(&id, Save::Soon) {
                turn.was_told_to_wait = true;
            }
        }
    }
}
