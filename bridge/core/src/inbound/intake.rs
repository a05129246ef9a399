//! Stores a round of tasks, in an order that survives a crash or a power cut at any step.
//!
//! 1. Each task is written under its staged name and synced, with the directory.
//! 2. The ledger and the lists gain the tasks. Any earlier, a crash would leave a record with nothing to show that it
//!    was never published; any later, an agent could be working on a task that no record knows.
//! 3. Each task is renamed into place.
//! 4. Both directories are synced. Only then may the gateway be told.

use std::collections::BTreeMap;

use super::arrivals::{Arrival, Arrivals};
use super::holds;
use crate::conditions::Code;
use crate::context::Context;
use crate::disk::{Fault, Findings, Lists, Step, SyncTarget};
use crate::host::OwnerActivity;
use crate::journal::Journal;
use crate::limits::Usage;
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::owner::{Owner, cards, reviews};
use crate::sends::Sends;
use crate::tasks::{End, Phase, Save, Task};
use crate::text::task_file;
use crate::time::Moment;
use crate::turns;
use crate::wire::ids::LocalId;

/// The intake, with what it borrows. It needs the owner's parts and the worker, since a new message may be for one.
pub(crate) struct Intake<'a> {
    pub arrivals: &'a mut Arrivals,
    pub holds: &'a mut holds::State,
    pub owner: &'a mut Owner,
    pub cards: &'a mut cards::State,
    pub reviews: &'a mut reviews::State,
    pub turns: &'a mut turns::State,
    pub activity: &'a mut OwnerActivity,
    pub journal: &'a mut Journal,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub context: &'a Context,
    pub now: Moment,
}

/// What a round is to write.
#[derive(Default)]
pub(crate) struct Round {
    /// The tasks that were served again while the agent has them, so that a result may be waiting.
    pub repeated: Vec<LocalId>,
    /// One of the served tasks was recorded for the first time.
    pub(super) has_new_task: bool,
    /// The task files to publish.
    pub(super) files: Vec<(LocalId, String)>,
    /// The tasks that are held, as they were served.
    pub(super) texts: Vec<(LocalId, String)>,
    /// The files of the voice asks among the held tasks.
    pub(super) asks: Vec<Step>,
    /// How many tasks each sender has waiting, with those of this round.
    pub(super) waiting: Usage,
    /// The same for tasks that have ended, and whose leases are still to be closed.
    pub(super) closing: Usage,
}

impl Intake<'_> {
    /// Decides what each of the round's tasks is. `None` if the round must wait.
    pub fn admit_round(&mut self, mut findings: Findings) -> Option<Round> {
        // Parked messages came earlier, and the owner's second click must not be judged before their first.
        if self.arrivals.is_unparking {
            self.arrivals.put_round_back(self.now.steady);
            return None;
        }
        if findings.caps.trusts_only_owner() {
            if let Some(until) = self.owner.wait_for_name(self.context, self.sends, self.now) {
                self.arrivals.put_round_back(until);
                return None;
            }
            findings.caps.owner = self.owner.id().map(str::to_owned);
        }
        // The gateway serves a task that was reasked under the first one's id.
        let successor = |task: &Task| Some((task.reask.as_ref()?.first.clone(), task.id.clone()));
        let successors: BTreeMap<_, _> = self.journal.tasks.iter().filter_map(successor).collect();
        let (arrivals, mut round) = (std::mem::take(&mut self.arrivals.round), Round::default());
        let in_flight = self.journal.tasks.iter().filter(|task| task.is_in_flight());
        round.waiting = Usage::of(in_flight.map(|task| (task.party(), task.weight())));
        let closing = self
            .journal
            .tasks
            .iter()
            .filter(|task| task.lease().owes_close);
        round.closing = Usage::of(closing.map(|task| (task.party(), 1)));
        for (arrival, known) in arrivals.iter().zip(std::mem::take(&mut findings.known)) {
            match arrival {
                Arrival::Served(id, served) => {
                    self.admit(
                        successors.get(id).unwrap_or(id),
                        served,
                        known,
                        &findings,
                        &mut round,
                    );
                }
                Arrival::Released(id) => self.admit_released(id, known, &findings, &mut round),
            }
        }
        if (arrivals.iter()).any(|arrival| matches!(arrival, Arrival::Served(..))) {
            self.arrivals.is_repeating = !round.has_new_task;
        }
        self.arrivals.round = arrivals;
        Some(round)
    }

    /// The steps that store and publish a round. `preserve` are results that are due a sync.
    pub fn store_steps(&mut self, round: Round, preserve: Vec<String>) -> Vec<Step> {
        for (id, file) in &round.files {
            if let Some(task) = self.journal.tasks.change(id, Save::Now) {
                task.digest = Some(task_file::digest(file));
            }
        }
        let ids = Vec::from_iter(round.files.iter().map(|(id, _)| id.clone()));
        let mut changes = self.journal.begin_commit();
        changes.texts = round.texts;
        // The ledger lists the tasks of one moment in the order in which it is given them.
        let positions: BTreeMap<_, _> = self
            .arrivals
            .round
            .iter()
            .map(Arrival::id)
            .zip(0..)
            .collect();
        (changes.tasks).sort_by_cached_key(|task| positions.get(&task.id).copied());

        let mut steps = Vec::from_iter(self.journal.backlog.preserve_step(preserve));
        steps.extend(round.asks);
        steps.extend(
            round
                .files
                .into_iter()
                .map(|(id, file)| Step::Stage(id, file)),
        );
        let staged = ids.iter().cloned().map(SyncTarget::Staged);
        steps.extend([
            Step::StageLists(Lists::of(self.journal.tasks.iter())),
            Step::Sync(
                staged
                    .chain([SyncTarget::StagedLists, SyncTarget::Tasks])
                    .collect(),
            ),
            Step::Commit(changes),
            Step::ReplaceLists,
        ]);
        steps.extend(ids.into_iter().map(Step::Publish));
        steps
    }

    /// Takes in whether the ledger has the texts of the tasks that are held.
    pub fn handle_texts(&mut self, texts: &[(LocalId, String)], is_done: bool) {
        for (id, _) in texts {
            match is_done {
                true => self.log_arrival(id),
                false => self.journal.tasks.withdraw(id),
            }
        }
    }

    /// Takes note that a task's file is in the queue. True if the wake hook is to be started for it.
    pub fn handle_published(&mut self, id: &LocalId) -> bool {
        self.journal.is_queue_unsynced = true;
        let Some(task) = self.journal.tasks.change(id, Save::Soon) else {
            return false;
        };
        let (was_held, wake) = (task.publish(self.now.wall), task.chores.wake);
        if let Some(message) = self.arrivals.messages.remove(id) {
            task.turn.get_or_insert_default().has_text = true;
            self.journal.texts.insert(id.clone(), message);
        }
        if !was_held {
            self.log_arrival(id);
        }
        self.monitor.log(LogEvent::Published(id.clone()));
        wake
    }

    /// The round has survived any power cut. Gives its tasks in the order served, which may now be acknowledged.
    pub fn end_round(&mut self) -> Vec<LocalId> {
        self.journal.is_queue_unsynced = false;
        self.monitor.clear(Code::Storage);
        let mut unsynced = std::mem::take(&mut self.journal.unsynced);
        let round = self.arrivals.end_round();
        // A round that fails is done again, so its text counts only now.
        for arrival in &round {
            if let Arrival::Served(id, served) = arrival
                && let Some(task) = self.journal.tasks.get(id.as_str())
                && task.lease().serves == 1
                && *task.phase() != Phase::Closed(End::Refused)
            {
                (self.arrivals.days_text).add(task.party(), served.raw().len());
            }
        }
        let mut served = Vec::from_iter(
            round
                .iter()
                .filter_map(|arrival| unsynced.take(arrival.id())),
        );
        served.extend(unsynced);
        served
    }

    pub fn fail_round(&mut self, fault: &Fault) {
        let what = format!("store {} tasks", self.arrivals.len());
        let not_before = self
            .monitor
            .retry_disk_work(Code::Storage, &what, fault, self.now);
        self.arrivals.put_round_back(not_before);
    }

    fn log_arrival(&mut self, id: &LocalId) {
        if let Some(origin) = self
            .journal
            .tasks
            .get(id.as_str())
            .and_then(|task| task.origin.as_ref())
        {
            self.monitor
                .log(LogEvent::Came(id.clone(), origin.trust.tier));
        }
    }
}
