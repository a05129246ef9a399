//! From a poll reply to a durable task file, in an order that survives a crash or a power cut at any step.
//!
//! 1. Each task is written under its staged name and synced, with the directory.
//! 2. The ledger and the lists gain the tasks. Any earlier, a crash would leave a record with nothing to show that it
//!    was never published; any later, an agent could be working on a task that no record knows.
//! 3. Each task is renamed into place.
//! 4. Both directories are synced. Only then may the gateway be told.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::control::{Addressee, review_named_by};
use super::{Action, Bridge, Job, Life, News};
use crate::conditions::Code;
use crate::disk::{Fault, Findings, Known, Lists, Lookup, Place, Step, StepResult};
use crate::link::PollYield;
use crate::retry::Streak;
use crate::tasks::{End, Happening, Hold, Phase, Save, Task};
use crate::text::task_file;
use crate::text::tier::Tier;
use crate::text::trust::Origin;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;
use crate::wire::request::Batch;
use crate::wire::served::Served;

/// A large batch is stored in rounds, so that its first acks and answers go out while the rest is written. The first
/// is just enough to keep the link busy. Each costs syncs, so they double up to the usual size.
const FIRST_ROUND: usize = 32;
const USUAL_ROUND: usize = 128;
/// Each round also rewrites the lists, so it takes at least this share of what is left.
const SHARES: usize = 32;
/// Past this many, polling waits for the disk.
const WAITING_BATCHES: usize = 2;
/// Ids remembered in order to notice a gateway that serves the same tasks over and over.
const RECENT_IDS: usize = 1024;
/// One more is dropped, unacknowledged, and the gateway serves it again.
const MOST_PARKED: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Intake {
    waiting: VecDeque<Arrival>,
    batches: usize,
    /// Those that the job under way is about.
    round: Vec<Arrival>,
    /// The size of the last round, if it left any waiting.
    last_round: usize,
    /// Messages that may be for the bridge, which will be known in a moment.
    parked: Vec<(LocalId, Served)>,
    /// That moment has come. They go first in the next round.
    is_unparking: bool,
    not_before: Instant,
    /// Tasks that must not be acknowledged yet.
    unsynced: BTreeSet<LocalId>,
    /// Until it is synced, the ledger must not hear that a task is published.
    is_queue_unsynced: bool,
    recent_ids: BTreeSet<LocalId>,
    skips: Streak,
}

#[derive(Debug)]
enum Arrival {
    Served(LocalId, Served),
    /// One that was held, and is to be published now.
    Released(LocalId),
}

/// What a round is to write.
#[derive(Default)]
struct Round {
    files: Vec<(LocalId, String)>,
    texts: Vec<(LocalId, String)>,
    /// The files of the asks among those.
    asks: Vec<Step>,
}

impl Arrival {
    fn id(&self) -> &LocalId {
        match self {
            Self::Served(id, _) | Self::Released(id) => id,
        }
    }
}

impl Intake {
    pub fn has_room(&self) -> bool {
        self.batches < WAITING_BATCHES
    }

    pub fn may_acknowledge(&self, id: &LocalId) -> bool {
        !self.unsynced.contains(id)
    }

    pub fn note_queue_synced(&mut self) {
        self.is_queue_unsynced = false;
    }

    pub fn is_queue_unsynced(&self) -> bool {
        self.is_queue_unsynced
    }

    pub fn doubt_queue(&mut self) {
        self.is_queue_unsynced = true;
    }

    pub fn release(&mut self, id: LocalId) {
        self.waiting.push_back(Arrival::Released(id));
    }

    /// Has the parked messages judged again.
    pub fn unpark(&mut self) {
        self.is_unparking = !self.parked.is_empty();
    }

    /// Whether a parked message could decide a review.
    pub fn has_parked_decision(&self) -> bool {
        (self.parked.iter()).any(|(_, served)| review_named_by(served).is_some())
    }

    fn park(&mut self, id: &LocalId, served: &Served) {
        self.parked.retain(|(other, _)| other != id);
        if self.parked.len() < MOST_PARKED {
            self.parked.push((id.clone(), served.clone()));
        }
    }

    pub fn hasten(&mut self, now: Instant) {
        self.not_before = self.not_before.min(now);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        (self.is_unparking || !self.waiting.is_empty()).then_some(self.not_before)
    }

    fn put_round_back(&mut self, not_before: Instant) {
        self.round
            .drain(..)
            .rev()
            .for_each(|arrival| self.waiting.push_front(arrival));
        (self.not_before, self.last_round) = (not_before, 0);
    }
}

/// A few that would be left over are not worth a round of their own.
fn round_size(waiting: usize, last_round: usize) -> usize {
    let size = (last_round * 2)
        .clamp(FIRST_ROUND, USUAL_ROUND)
        .max(waiting / SHARES);
    if waiting < size + FIRST_ROUND {
        waiting
    } else {
        size
    }
}

impl Bridge {
    pub(super) fn handle_batch(&mut self, mut batch: Batch, now: Moment) -> PollYield {
        // Asks go first, unless they have a room whose order they must keep.
        batch
            .tasks
            .sort_by_key(|served| !served.ack_first || served.value("channel_id").is_some());
        if batch.skipped > 0
            && let Some(count) = self.intake.skips.extend()
        {
            self.tell(News::Skipped(batch.skipped, count));
        }
        batch
            .unusable
            .into_iter()
            .for_each(|id| self.reject(id, now));
        if self.intake.recent_ids.len() > RECENT_IDS {
            self.intake.recent_ids.clear();
        }
        let mut is_new = false;
        self.intake.batches += usize::from(!batch.tasks.is_empty());
        for served in batch.tasks {
            let id = self.settings.instance.local_id(&served.id);
            is_new |= self.intake.recent_ids.insert(id.clone());
            self.intake.waiting.push_back(Arrival::Served(id, served));
        }
        if is_new {
            PollYield::New
        } else {
            PollYield::Nothing
        }
    }

    pub(super) fn start_recognition(&mut self, now: Moment) {
        let intake = &mut self.intake;
        if intake.next_deadline().is_some_and(|due| due <= now.steady) {
            if std::mem::take(&mut intake.is_unparking) {
                for (id, served) in intake.parked.drain(..).rev() {
                    intake.waiting.push_front(Arrival::Served(id, served));
                }
            }
            let size = round_size(intake.waiting.len(), intake.last_round);
            intake.last_round = if size < intake.waiting.len() { size } else { 0 };
            intake.round = intake.waiting.drain(..size).collect();
            intake.waiting.shrink_to_fit();
            let ids = intake
                .round
                .iter()
                .map(|arrival| arrival.id().clone())
                .collect();
            let reviews = intake.round.iter().filter_map(|arrival| match arrival {
                Arrival::Served(_, served) => review_named_by(served),
                Arrival::Released(_) => None,
            });
            let lookup = Lookup(ids, reviews.collect());
            self.start_job(Job::Recognise, Action::LookUp(lookup));
        }
    }

    pub(super) fn handle_recognition(&mut self, outcome: Result<Findings, Fault>, now: Moment) {
        let mut findings = match outcome {
            _ if self.life == Life::Leaving => return,
            Ok(findings) => findings,
            Err(fault) => return self.fail_round(&fault, now),
        };
        // Or the owner's second click could be judged before their first.
        if self.intake.is_unparking {
            return self.intake.put_round_back(now.steady);
        }
        self.agent_id = findings.agent_id.clone();
        if findings.caps.trusts_only_owner() {
            if let Some(until) = self.wait_for_owner(now) {
                return self.intake.put_round_back(until);
            }
            findings.caps.owner = self.owner.id().map(str::to_owned);
        }

        let (arrivals, mut round) = (std::mem::take(&mut self.intake.round), Round::default());
        let successors = self.successors();
        for (arrival, known) in arrivals.iter().zip(std::mem::take(&mut findings.known)) {
            match arrival {
                Arrival::Served(id, served) => {
                    let id = successors.get(id).unwrap_or(id);
                    self.admit(id, served, known, &findings, &mut round, now)
                }
                Arrival::Released(id) => self.admit_released(id, known, &findings, &mut round, now),
            }
        }
        self.intake.round = arrivals;
        for (id, file) in &round.files {
            if let Some(task) = self.tasks.change(id, Save::Now) {
                task.digest = Some(task_file::digest(file));
            }
        }

        let ids: Vec<_> = round.files.iter().map(|(id, _)| id.clone()).collect();
        let mut changes = self.begin_commit();
        (changes.texts, changes.holds_up_acks) = (round.texts, true);
        // The ledger lists those of one moment in the order in which it is given them.
        let turns: BTreeMap<_, _> = self.intake.round.iter().map(Arrival::id).zip(0..).collect();
        (changes.tasks).sort_by_cached_key(|task| turns.get(&task.id).copied());
        let mut steps = Vec::from_iter(self.preserve_step(now.steady));
        steps.extend(round.asks);
        steps.extend(
            round
                .files
                .into_iter()
                .map(|(id, file)| Step::Stage(id, file)),
        );
        steps.extend([
            Step::StageLists(Lists::of(self.tasks.iter())),
            Step::Sync(
                ids.iter()
                    .cloned()
                    .map(Place::Staged)
                    .chain([Place::StagedLists, Place::Tasks])
                    .collect(),
            ),
            Step::Commit(changes),
            Step::ReplaceLists,
        ]);
        steps.extend(ids.into_iter().map(Step::Publish));
        self.start_job(Job::Store, Action::Write(steps));
    }

    fn admit(
        &mut self,
        id: &LocalId,
        served: &Served,
        known: Known,
        findings: &Findings,
        round: &mut Round,
        now: Moment,
    ) {
        if self.tasks.get(id.as_str()).is_none() {
            self.recall(id, known, now);
        }
        let is_unsynced = !self.intake.unsynced.insert(id.clone());
        match self
            .tasks
            .get(id.as_str())
            .filter(|task| task.phase != Phase::Closed(End::Withdrawn))
        {
            None => self.admit_new(id, served, findings, round, now),
            // Its round failed, and is being done again.
            Some(task) if is_unsynced && task.lease.id == served.lease_id => {}
            Some(_) => self.admit_repeat(id, served, findings, now),
        }
        if self
            .tasks
            .get(id.as_str())
            .is_some_and(Task::awaits_consent)
        {
            round.texts.retain(|(other, _)| other != id);
            round.texts.push((id.clone(), served.raw().to_owned()));
            round.asks.extend(self.stage_ask(id, served, findings));
        }
    }

    /// Brings a task that was served before back into memory.
    fn recall(&mut self, id: &LocalId, known: Known, now: Moment) {
        let Some(mut task) = self.known_task(id, &known, now) else {
            return;
        };
        if task.phase == Phase::Closed(End::Unknown)
            && (known.files.is_queued || known.files.result.is_some())
        {
            task.phase = Phase::QUEUED;
            task.origin = task.origin.or(known.files.origin);
        }
        self.tasks.insert(task);
    }

    /// The task behind an id that is not in memory.
    pub(super) fn known_task(&self, id: &LocalId, known: &Known, now: Moment) -> Option<Task> {
        let recorded = known.task.clone().filter(|_| !self.tasks.is_withdrawn(id));
        Task::from_files(
            id,
            recorded,
            &known.files,
            &self.settings.instance,
            self.agent_id.as_deref(),
            now.wall,
        )
    }

    fn admit_repeat(&mut self, id: &LocalId, served: &Served, findings: &Findings, now: Moment) {
        // The cap that it first came under is lost, so the lowest stands in.
        let as_guest = self.origin_of(served, Tier::Guest, findings);
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        task.handle_serve(served.lease_id.clone());
        task.story.add(Happening::ServedAgain, now.wall);
        task.origin.get_or_insert(as_guest);
        if matches!(task.phase, Phase::Queued { .. }) {
            self.expect_result(id, now);
            self.notice(id.file_name(), None, now);
            self.scans.call_roll_soon(now.steady);
        }
        self.tell(News::Repeated(id.clone()));
    }

    fn admit_new(
        &mut self,
        id: &LocalId,
        served: &Served,
        findings: &Findings,
        round: &mut Round,
        now: Moment,
    ) {
        let cap = findings.caps.cap(served.user_id());
        let origin = self.origin_of(served, cap, findings);
        let clicked = match self.judge(id, served, &origin.trust, findings, now) {
            Addressee::Agent => None,
            Addressee::AgentAfterClick => served.as_click(),
            Addressee::Bridge(notice) => return self.consume(&served.id, origin, notice, now),
            Addressee::NotKnownYet => return self.intake.park(id, served),
        };
        let served = clicked.as_ref().unwrap_or(served);
        let phase = match self.hold_for(id, served, origin.trust.room.as_deref(), now) {
            Some(hold) => {
                round.texts.push((id.clone(), served.raw().to_owned()));
                Phase::Fetching(hold)
            }
            None => {
                round
                    .files
                    .push((id.clone(), self.render(id, served, cap, None, findings)));
                self.note_activity(served, &origin.trust, now);
                Phase::Publishing(None)
            }
        };
        let mut task = Task::new(
            id.clone(),
            served.id.clone(),
            phase,
            Happening::Served,
            now.wall,
        );
        task.origin = Some(origin);
        task.chores.wake = self.settings.has_hook;
        task.waits_from_ms = Some(self.watch.time_ms(now.steady));
        task.handle_serve(served.lease_id.clone());
        self.tasks.insert(task);
    }

    fn admit_released(
        &mut self,
        id: &LocalId,
        known: Known,
        findings: &Findings,
        round: &mut Round,
        now: Moment,
    ) {
        if self.holds_back_ask(id, findings, now) {
            return;
        }
        let Some((task, hold)) = self.tasks.held(id) else {
            return;
        };
        if task.source_file().is_some() {
            let (hold, found) = (hold.clone(), known.source.as_deref());
            let (file, why) = match task.again {
                Some(_) => (
                    self.render_again(id, found, findings),
                    "its result wrongly named another's, and its file is gone or changed",
                ),
                None => (
                    self.imported_ask(id, found),
                    "the file in which it was held is gone or changed",
                ),
            };
            let Some(file) = file else {
                return self.give_up(id, why, now);
            };
            round.files.push((id.clone(), file));
            if let Some(task) = self.tasks.change(id, Save::Now) {
                task.phase = Phase::Publishing(Some(hold));
            }
            return;
        }
        let Some(served) = known.text.and_then(|text| Served::parse(&text).ok()) else {
            return self.give_up(id, "its text went with a ledger that was lost", now);
        };
        // The map may have changed while it waited, and only a lower cap counts.
        let first_tier = task
            .origin
            .as_ref()
            .map_or(Tier::Guest, |origin| origin.trust.tier);
        let cap = findings.caps.cap(served.user_id()).min(first_tier);
        round.files.push((
            id.clone(),
            self.render(id, &served, cap, Some(hold), findings),
        ));
        let (origin, hold) = (self.origin_of(&served, cap, findings), hold.clone());
        self.note_activity(&served, &origin.trust, now);
        if let Some(task) = self.tasks.change(id, Save::Now) {
            (task.phase, task.origin) = (Phase::Publishing(Some(hold)), Some(origin));
        }
    }

    pub(super) fn origin_of(&self, served: &Served, cap: Tier, findings: &Findings) -> Origin {
        Origin::of(
            served,
            cap,
            &self.settings.provider,
            findings.agent_id.as_deref(),
        )
    }

    pub(super) fn render(
        &self,
        id: &LocalId,
        served: &Served,
        cap: Tier,
        hold: Option<&Hold>,
        findings: &Findings,
    ) -> String {
        let context = task_file::Context {
            id,
            agent_id: findings.agent_id.as_deref(),
            local_time: &findings.local_time,
            provider: &self.settings.provider,
            cap,
            results_dir: &self.settings.results_dir,
            download: None,
        };
        task_file::render_with(served, &context, &self.attached(served, hold))
    }

    pub(super) fn handle_stored(&mut self, results: Vec<(Step, StepResult)>, now: Moment) {
        let mut first_fault = None;
        for (step, result) in results {
            let is_done = result == StepResult::Done;
            match step {
                Step::Commit(changes) => {
                    self.handle_commit(&changes, is_done, now);
                    for (id, _) in changes.texts {
                        if is_done {
                            self.tell_of_arrival(&id)
                        } else {
                            self.tasks.withdraw(&id)
                        }
                    }
                }
                Step::Preserve(names) => self.handle_preserved(&names, &result, now),
                Step::Publish(id) if is_done => self.handle_published(&id, now),
                Step::Publish(id) => self.unpublish(&id),
                _ => {}
            }
            if let StepResult::Failed(fault) = result {
                first_fault.get_or_insert(fault);
            }
        }
        self.notice_early_results(now);
        match first_fault {
            Some(fault) => self.fail_round(&fault, now),
            None => self.start_job(
                Job::SyncQueue,
                Action::Write(vec![Step::Sync(vec![Place::Tasks, Place::State])]),
            ),
        }
    }

    fn handle_published(&mut self, id: &LocalId, now: Moment) {
        self.intake.is_queue_unsynced = true;
        let Some(task) = self.tasks.change(id, Save::Soon) else {
            return;
        };
        let was_held = std::mem::replace(&mut task.phase, Phase::QUEUED) != Phase::Publishing(None);
        task.story.add(Happening::Published, now.wall);
        if task.chores.wake {
            self.actions.push_back(Action::Wake(id.clone()));
        }
        if !was_held {
            self.tell_of_arrival(id);
        }
        self.tell(News::Published(id.clone()));
        self.expect_result(id, now);
    }

    fn tell_of_arrival(&mut self, id: &LocalId) {
        if let Some(origin) = self
            .tasks
            .get(id.as_str())
            .and_then(|task| task.origin.as_ref())
        {
            self.tell(News::Came(id.clone(), origin.trust.tier));
        }
    }

    /// Undoes a publication that did not reach its rename. The staged file shows that, so it goes last.
    pub(super) fn unpublish(&mut self, id: &LocalId) {
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        match std::mem::replace(&mut task.phase, Phase::Fetching(Hold::default())) {
            Phase::Publishing(Some(hold)) => task.phase = Phase::Fetching(hold),
            _ => self.tasks.withdraw(id),
        }
        self.backlog.add(Step::RemoveStaged(id.clone()));
    }

    pub(super) fn handle_queue_synced(&mut self, results: &[(Step, StepResult)], now: Moment) {
        if let [(_, StepResult::Failed(fault))] = results {
            return self.fail_round(fault, now);
        }
        self.intake.is_queue_unsynced = false;
        // In the order served, which is also the order in which answers are likely to come.
        let mut unsynced = std::mem::take(&mut self.intake.unsynced);
        let served: Vec<_> = (std::mem::take(&mut self.intake.round).iter())
            .filter_map(|arrival| unsynced.take(arrival.id()))
            .collect();
        if self.intake.waiting.is_empty() {
            (self.intake.waiting, self.intake.batches) = (VecDeque::new(), 0);
        }
        for id in served.into_iter().chain(unsynced) {
            self.queue_lease_request(&id, now);
            self.pursue_hold(&id, now);
        }
        self.clear(Code::Storage, now);
    }

    fn fail_round(&mut self, fault: &Fault, now: Moment) {
        let what = format!(
            "store {} tasks",
            self.intake.round.len() + self.intake.waiting.len()
        );
        let not_before = self.retry_disk_work(Code::Storage, &what, fault, now);
        self.intake.put_round_back(not_before);
    }
}
