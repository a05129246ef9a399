//! Writes down what has happened, and then moves the files that it finished.
//!
//! The ledger comes first. Until it has an ending, the result stays at its name, so that a crash only means that it is
//! posted again, which the gateway ignores. Once it has, a restart finishes whatever was left.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::files::Stage;
use super::{Action, Bridge, Job, Life};
use crate::conditions::Code;
use crate::disk::{
    Activity, Changes, Fault, Lists, MessageRecord, Place, PutAway, RESULT_LIMIT, SharedFile, Step,
    StepResult,
};
use crate::sends::FileId;
use crate::tasks::{Ending, Phase, Save};
use crate::text::proactive;
use crate::time::{Instant, Moment};

/// How long changes that nothing waits for are gathered, so that a burst costs few writes.
const GATHER: Duration = Duration::from_millis(250);
/// A worker seldom syncs its answer, and a power cut would empty one that is still here after this long.
const PRESERVE_AFTER: Duration = Duration::from_millis(250);
/// New tasks wait for the job under way, so none may be long.
const ERRANDS_AT_ONCE: usize = 256;
/// A ledger that is lost this often, each time within this long of the last, is not mended by replacing it.
const LOSSES_IN_A_ROW: (u32, Duration) = (3, Duration::from_secs(30));

/// What is to be written, apart from the changes to tasks.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Steps that follow the next commit.
    errands: VecDeque<Step>,
    /// Those that failed, and when they are tried again.
    failed: Option<(Instant, Vec<Step>)>,
    /// The names of files that are being put away, and whether each has been touched since.
    moving: BTreeMap<String, bool>,
    /// The bytes of sent text that errands hold.
    sent_bytes: usize,
    /// By claimed name. `None` is for a record to be removed.
    messages: BTreeMap<String, Option<MessageRecord>>,
    has_urgent_message: bool,
    /// Files whose next request waits for a commit.
    unrecorded: Vec<FileId>,
    recording: Vec<FileId>,
    unpreserved: VecDeque<(Instant, FileId)>,
    /// Results that are to be set aside. The ledger must not say so while a power cut could still empty them.
    to_be_kept: Vec<String>,
    /// When the gathered changes and the lists are written.
    gathered_until: Option<Instant>,
    not_before: Instant,
    /// How often the ledger has been lost in a row, and when it last was.
    ledger_losses: (u32, Instant),
}

impl Backlog {
    pub fn add(&mut self, mut step: Step) {
        if let Step::PutAway(PutAway {
            file: Some(file), ..
        }) = &mut step
        {
            self.moving.entry(file.name.clone()).or_default();
            if matches!(file.ending, Ending::SetAside(_)) {
                self.to_be_kept.push(file.name.clone());
            }
            file.sent
                .take_if(|sent| (self.sent_bytes + sent.len()) as u64 > RESULT_LIMIT);
            self.sent_bytes += file.sent.as_ref().map_or(0, String::len);
        }
        let is_queued = |step: &Step| match step {
            Step::RemoveStaged(id) => self
                .errands
                .iter()
                .any(|other| matches!(other, Step::RemoveStaged(same) if same == id)),
            Step::ClearResend(id) => self
                .errands
                .iter()
                .any(|other| matches!(other, Step::ClearResend(same) if same == id)),
            _ => false,
        };
        // A disk that keeps failing would add these again each second.
        if !is_queued(&step) {
            self.errands.push_back(step);
        }
    }

    pub fn extend(&mut self, steps: impl IntoIterator<Item = Step>) {
        steps.into_iter().for_each(|step| self.add(step));
    }

    /// Whether the file of this name is being put away. If it was touched, it is noticed again afterwards.
    pub fn is_moving(&mut self, name: &str, is_touched: bool) -> bool {
        self.moving
            .get_mut(name)
            .map(|touched| *touched |= is_touched)
            .is_some()
    }

    pub fn save_message(&mut self, record: &MessageRecord) {
        self.messages
            .insert(record.claimed.clone(), Some(record.clone()));
        self.has_urgent_message = true;
    }

    pub fn forget_message(&mut self, claimed: String) {
        self.messages.insert(claimed, None);
    }

    pub fn await_record(&mut self, file: FileId) {
        self.unrecorded.push(file);
    }

    pub fn preserve_later(&mut self, file: FileId, now: Instant) {
        self.unpreserved.push_back((now + PRESERVE_AFTER, file));
    }

    /// True if the ledger keeps being lost.
    pub fn note_ledger_loss(&mut self, now: Instant) -> bool {
        let ((count, last), (most, within)) = (self.ledger_losses, LOSSES_IN_A_ROW);
        let earlier = if now - last < within { count } else { 0 };
        self.ledger_losses = (earlier.saturating_add(1), now);
        self.ledger_losses.0 >= most
    }

    /// Has everything written now that would have waited.
    pub fn hasten(&mut self, now: Instant) {
        self.gathered_until = Some(now);
    }
}

impl Bridge {
    pub(super) fn next_record_deadline(&self) -> Option<Instant> {
        let backlog = &self.backlog;
        let is_urgent = self.tasks.is_urgent()
            || backlog.has_urgent_message
            || !backlog.errands.is_empty()
            || !backlog.unrecorded.is_empty();
        let timers = [
            is_urgent.then_some(Instant::ORIGIN),
            backlog.gathered_until,
            backlog.unpreserved.front().map(|(due, _)| *due),
            backlog.failed.as_ref().map(|(due, _)| *due),
            self.sharing.next_deadline(),
        ];
        Some(timers.into_iter().flatten().min()?.max(backlog.not_before))
    }

    pub(super) fn gather_changes(&mut self, now: Moment) {
        let is_stopping = self.life == Life::Stopping;
        if is_stopping {
            self.hand_back_messages();
            self.backlog
                .unpreserved
                .iter_mut()
                .for_each(|(due, _)| *due = now.steady);
        }
        if self.tasks.take_has_changed() || !self.backlog.messages.is_empty() {
            self.backlog
                .gathered_until
                .get_or_insert(now.steady + if is_stopping { Duration::ZERO } else { GATHER });
        }
        while self
            .backlog
            .unpreserved
            .front()
            .is_some_and(|(_, file)| self.files.get(*file).is_none())
        {
            self.backlog.unpreserved.pop_front();
        }
    }

    /// The Python bridge may be the next to run, and it knows a message only by its own name.
    fn hand_back_messages(&mut self) {
        let is_untouched = |record: &MessageRecord| record.attempts == Default::default();
        let waiting = self.files.iter().filter(|(_, file)| {
            matches!(file.stage, Stage::Waiting) && file.record().is_some_and(is_untouched)
        });
        for id in waiting.map(|(id, _)| id).collect::<Vec<_>>() {
            if let Some(file) = self.drop_file(id)
                && let Some((stem, _)) = proactive::parse_claim(&file.name)
            {
                self.backlog.add(Step::HandBack {
                    name: format!("{stem}.txt"),
                    claimed: file.name,
                });
            }
        }
    }

    pub(super) fn begin_commit(&mut self) -> Changes {
        let mut changes = self.tasks.begin_commit();
        changes.withheld = Vec::from_iter(std::mem::take(&mut self.reviews.texts));
        self.backlog.has_urgent_message = false;
        for (claimed, record) in std::mem::take(&mut self.backlog.messages) {
            match record {
                Some(record) => changes.messages.push(record),
                None => changes.finished_messages.push(claimed),
            }
        }
        changes
    }

    pub(super) fn handle_commit(&mut self, changes: &Changes, is_done: bool, now: Moment) {
        if is_done && self.settings.prune_after.is_some() {
            self.upkeep.begin(now.steady);
        }
        for id in self.tasks.handle_commit(is_done) {
            self.queue_lease_request(&id, now);
            self.pursue_review(&id, now);
            if self.is_held_in_file(&id) {
                self.pursue_hold(&id, now);
            }
        }
        if !is_done {
            for (id, text) in &changes.withheld {
                let task = self.tasks.get(id.as_str());
                if task.is_some_and(|task| task.phase.needs_text()) {
                    self.reviews.texts.entry(id.clone()).or_insert(text.clone());
                }
            }
            let records = changes
                .messages
                .iter()
                .map(|record| (&record.claimed, Some(record)));
            for (claimed, record) in records.chain(
                changes
                    .finished_messages
                    .iter()
                    .map(|claimed| (claimed, None)),
            ) {
                self.backlog
                    .messages
                    .entry(claimed.clone())
                    .or_insert(record.cloned());
            }
        }
    }

    pub(super) fn start_record(&mut self, now: Moment) {
        if self
            .next_record_deadline()
            .is_none_or(|due| now.steady < due)
        {
            return;
        }
        let gathered = self
            .backlog
            .gathered_until
            .take_if(|until| *until <= now.steady);
        if gathered.is_some() && self.has_activity() && self.owner.has_been_looked_up() {
            self.sharing.mark(SharedFile::Activity);
        }
        let shared = self.sharing_steps(now);
        let mut steps = Vec::from_iter(self.preserve_step(now.steady));
        if self.intake.is_queue_unsynced() {
            steps.push(Step::Sync(vec![Place::Tasks]));
        }
        steps.push(Step::Commit(self.begin_commit()));
        steps.extend(shared);

        self.backlog.recording = std::mem::take(&mut self.backlog.unrecorded);
        let mut errands: Vec<_> = self
            .backlog
            .recording
            .iter()
            .filter_map(|id| self.claim_step(*id))
            .collect();
        let retried = self.backlog.failed.take_if(|(due, _)| *due <= now.steady);
        self.backlog
            .errands
            .extend(retried.into_iter().flat_map(|(_, steps)| steps));
        errands.extend(
            self.backlog
                .errands
                .drain(..self.backlog.errands.len().min(ERRANDS_AT_ONCE)),
        );
        // A message that is set aside after a power cut must be with its text. An earlier job may have claimed it.
        let claimed = self
            .backlog
            .recording
            .iter()
            .filter_map(|id| self.files.get(*id)?.record());
        let claims =
            claimed.flat_map(|record| [Place::Result(record.claimed.clone()), Place::Results]);
        let mut places = Vec::new();
        for place in claims.chain(errands.iter().flat_map(places_changed_by)) {
            if !places.contains(&place) {
                places.push(place);
            }
        }
        steps.extend(errands);
        steps.push(Step::Sync(places));

        if gathered.is_some() {
            let lists = Lists::of(self.tasks.iter());
            steps.extend([
                Step::StageLists(lists),
                Step::Sync(vec![Place::StagedLists]),
                Step::ReplaceLists,
            ]);
        }
        self.start_job(Job::Record, Action::Write(steps));
    }

    /// It comes before every commit.
    pub(super) fn preserve_step(&mut self, now: Instant) -> Option<Step> {
        let is_due = |(due, _): &&(Instant, FileId)| *due <= now;
        let count = self
            .backlog
            .unpreserved
            .iter()
            .take_while(is_due)
            .take(ERRANDS_AT_ONCE)
            .count();
        let mut names = std::mem::take(&mut self.backlog.to_be_kept);
        names.extend(
            self.backlog
                .unpreserved
                .drain(..count)
                .filter_map(|(_, id)| Some(self.files.get(id)?.name.clone())),
        );
        (!names.is_empty()).then_some(Step::Preserve(names))
    }

    pub(super) fn handle_preserved(&mut self, names: &[String], result: &StepResult, now: Moment) {
        for name in names.iter().filter(|_| *result != StepResult::Done) {
            if let Some(id) = self.files.find(name) {
                self.backlog.preserve_later(id, now.steady);
            }
        }
    }

    fn claim_step(&self, id: FileId) -> Option<Step> {
        let file = self.files.get(id)?;
        let claimed = file
            .record()
            .filter(|record| record.claimed != file.name)?
            .claimed
            .clone();
        Some(Step::Claim {
            name: file.name.clone(),
            claimed,
            stamp: file.finished?,
        })
    }

    pub(super) fn handle_recorded(&mut self, results: Vec<(Step, StepResult)>, now: Moment) {
        let commit = results
            .iter()
            .position(|(step, _)| matches!(step, Step::Commit(_)))
            .unwrap_or(0);
        let is_synced = results[commit..]
            .iter()
            .find(|(step, _)| matches!(step, Step::Sync(_)))
            .is_some_and(|(_, result)| *result == StepResult::Done);
        let (mut record_fault, mut errand_fault, mut failed) = (None, None, Vec::new());
        for (mut step, result) in results {
            if let Step::PutAway(PutAway {
                file: Some(file), ..
            }) = &mut step
            {
                self.backlog.sent_bytes -= file.sent.take().map_or(0, |sent| sent.len());
            }
            match (step, result) {
                (Step::Commit(changes), result) => {
                    if result == StepResult::Done {
                        self.intake.note_queue_synced();
                    }
                    self.handle_commit(&changes, result == StepResult::Done, now);
                    record_fault = record_fault.or(result.into_fault());
                }
                (Step::Sync(_) | Step::StageLists(_) | Step::ReplaceLists, result) => {
                    record_fault = record_fault.or(result.into_fault())
                }
                (Step::Preserve(names), result) => self.handle_preserved(&names, &result, now),
                (Step::Share(file, _), result) => self.handle_shared(file, result, now),
                (Step::Claim { name, claimed, .. }, result) => {
                    errand_fault = self
                        .handle_claim(&name, claimed, result, now)
                        .or(errand_fault)
                }
                (step, StepResult::Done) if is_synced => self.handle_errand(step, now),
                (step, result) => {
                    match step {
                        Step::ClearResend(_) => record_fault = record_fault.or(result.into_fault()),
                        _ => errand_fault = errand_fault.or(result.into_fault()),
                    }
                    failed.push(step);
                }
            }
        }

        let mut retry_at = now.steady;
        match &record_fault {
            Some(fault) => {
                retry_at = self.retry_disk_work(Code::Record, "write the records", fault, now);
                (self.backlog.not_before, self.backlog.gathered_until) = (retry_at, Some(retry_at));
            }
            None if self.backlog.gathered_until.is_none() => self.clear(Code::Record, now),
            None => {}
        }
        match &errand_fault {
            Some(fault) => {
                retry_at = self.retry_disk_work(Code::PutAway, "put away a file", fault, now)
            }
            None if failed.is_empty() && self.backlog.failed.is_none() => {
                self.clear(Code::PutAway, now)
            }
            None => {}
        }
        if !failed.is_empty() {
            self.backlog
                .failed
                .get_or_insert((retry_at, Vec::new()))
                .1
                .extend(failed);
        }
        for id in std::mem::take(&mut self.backlog.recording) {
            let is_recorded = is_synced && self.claim_step(id).is_none();
            self.handle_record_of_try(id, (!is_recorded).then_some(retry_at), now);
        }
    }

    /// Gives the fault, if it is one of the disk.
    fn handle_claim(
        &mut self,
        name: &str,
        claimed: String,
        result: StepResult,
        now: Moment,
    ) -> Option<Fault> {
        let id = self.files.find(name)?;
        let is_touched = self.files.get(id)?.is_touched;
        match result {
            StepResult::Done => {
                self.files.rename(id, claimed);
                if proactive::parse_claim(name).is_some() {
                    self.backlog.forget_message(name.to_owned());
                }
                if is_touched {
                    self.notice(name.to_owned(), None, now);
                }
            }
            // Another bridge took it, or it has been written again.
            StepResult::Failed(Fault::Changed) => {
                self.drop_file(id);
                self.backlog.forget_message(claimed);
                self.scans.hasten(now.steady);
            }
            other => return other.into_fault(),
        }
        None
    }

    fn handle_errand(&mut self, step: Step, now: Moment) {
        match step {
            Step::LeaveNote(id, note) => {
                if let Some(task) = self.tasks.change(&id, Save::Now) {
                    task.chores.note = None;
                }
                self.notice(note.name, Some(Activity::Renamed), now);
            }
            Step::HandBack { claimed, .. } => self.backlog.forget_message(claimed),
            Step::PutAway(PutAway { task, file }) => {
                if let Some(id) = task
                    && let Some(task) = self.tasks.change(&id, Save::Soon)
                {
                    task.chores.leftovers = None;
                    // The owner was quicker than the disk, so the answer has yet to leave the outbox.
                    if task.review.is_some() && matches!(task.phase, Phase::Closed(_)) {
                        self.share_task(&id);
                    }
                }
                let Some(file) = file else { return };
                if matches!(file.ending, Ending::SetAside(_)) {
                    self.watch.inspect_by(now.steady);
                }
                let is_touched = self.backlog.moving.remove(&file.name) == Some(true);
                if proactive::parse_claim(&file.name).is_some() {
                    self.backlog.forget_message(file.name);
                } else if is_touched {
                    self.notice(file.name, None, now);
                }
            }
            _ => {}
        }
    }
}

fn places_changed_by(step: &Step) -> Vec<Place> {
    match step {
        Step::HandBack { .. } => vec![Place::Results],
        Step::PutAway(PutAway { task, file }) => {
            let of_task = task.iter().flat_map(|_| [Place::TaskArchive, Place::Tasks]);
            let of_file = file.iter().flat_map(|file| match file.ending {
                Ending::Closed(_) => [Place::ResultArchive, Place::Results],
                Ending::SetAside(_) => [Place::Undelivered, Place::Results],
            });
            of_task.chain(of_file).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::FileMove;
    use crate::tasks::End;
    use crate::wire::ids::LocalId;

    #[test]
    fn errands_hold_at_most_8_mib_of_sent_text() {
        let mut backlog = Backlog::default();
        backlog.extend([(8 << 20) - 1, 1, 1].map(|length| {
            let file = FileMove {
                name: "task-1.txt".to_owned(),
                stem: "task-1".to_owned(),
                stamp: None,
                ending: Ending::Closed(End::Answered),
                sent: Some("x".repeat(length)),
            };
            Step::PutAway(PutAway {
                task: None,
                file: Some(file),
            })
        }));
        let has_text = backlog.errands.iter().map(|step| {
            matches!(step, Step::PutAway(PutAway { file: Some(file), .. }) if file.sent.is_some())
        });
        assert_eq!(has_text.collect::<Vec<_>>(), [true, true, false]);
    }

    #[test]
    fn a_removal_that_is_asked_for_again_waits_only_once() {
        for removal in [Step::RemoveStaged, Step::ClearResend] {
            let mut backlog = Backlog::default();
            let ids = ["task-1", "task-2", "task-1"];
            backlog.extend(ids.map(|id| removal(LocalId::try_from(id.to_owned()).unwrap())));
            assert_eq!(backlog.errands.len(), 2);
        }
    }
}
