//! The job that writes down what has happened, and then moves the files that it finished.

use std::time::Duration;

use super::Journal;
use crate::conditions::Code;
use crate::disk::{Activity, Fault, Lists, PutAway, SharedFile, Step, StepResult, SyncTarget};
use crate::monitor::Monitor;
use crate::tasks::{Ending, Phase, Save};
use crate::text::proactive;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// How long changes that nothing waits for are gathered, so that a burst costs few writes.
const GATHER: Duration = Duration::from_millis(250);
/// New tasks wait for the job under way, so none may be long.
const ERRANDS_AT_ONCE: usize = 256;

/// What the files on their way out need of the job.
#[derive(Debug, Default)]
pub(crate) struct FileSteps {
    /// The results that have waited long enough to be worth a sync.
    pub preserve: Vec<String>,
    /// The renames that claim messages.
    pub claims: Vec<Step>,
    /// The claimed names of the messages that are about to go. An earlier job may have claimed them.
    pub claimed: Vec<String>,
}

/// What a step has done that another part must know.
#[derive(Debug)]
pub(crate) enum Done {
    /// A commit succeeded. These tasks are saved, and still in memory.
    Saved(Vec<LocalId>),
    /// These results could not be synced.
    Unpreserved(Vec<String>),
    Shared(SharedFile, StepResult),
    /// A message was renamed from the first name to the second, or was not.
    Claimed(String, String, StepResult),
    /// The results directory has a file of this name that is yet to be looked at.
    FileSeen(String, Option<Activity>),
    /// The built-in worker's answer to this task is in the results directory.
    ResultLeft(LocalId),
    /// A task's result could not be written, and is tried again.
    ResultUnwritten(LocalId, String),
    /// A file has gone to `undelivered/`. If it is named, another has come in its place.
    SetAside(Option<String>),
}

/// How the job went as a whole.
#[derive(Debug, Default)]
pub(crate) struct RecordOutcome {
    /// The commit is made, and the errands that were done survive a power cut.
    pub is_synced: bool,
    pub errand_fault: Option<Fault>,
    record_fault: Option<Fault>,
    failed: Vec<Step>,
}

impl RecordOutcome {
    pub fn of(results: &[(Step, StepResult)]) -> Self {
        let from_commit = results
            .iter()
            .skip_while(|(step, _)| !matches!(step, Step::Commit(_)));
        let mut syncs = from_commit.filter(|(step, _)| matches!(step, Step::Sync(_)));
        Self {
            is_synced: syncs
                .next()
                .is_some_and(|(_, result)| *result == StepResult::Done),
            ..Self::default()
        }
    }
}

impl Journal {
    /// When the job is next due. `for_files` is when the files on their way out need it.
    pub fn next_record_deadline(&self, for_files: Option<Instant>) -> Option<Instant> {
        let backlog = &self.backlog;
        let timers = [
            (self.tasks.is_urgent() || backlog.is_urgent() || !self.conversations.is_empty())
                .then_some(Instant::ORIGIN),
            backlog.gathered_until,
            for_files,
            backlog.failed.as_ref().map(|(due, _)| *due),
            self.shared.next_deadline(),
        ];
        Some(timers.into_iter().flatten().min()?.max(backlog.not_before))
    }

    /// Sets a time for the changes that nothing waits for.
    pub fn gather_changes(&mut self, is_stopping: bool, now: Instant) {
        if self.tasks.take_has_changed() || self.backlog.has_messages() {
            let until = if is_stopping { now } else { now + GATHER };
            self.backlog.gathered_until.get_or_insert(until);
        }
    }

    /// Whether that time has come, so that the job about to start writes the lists too.
    pub fn end_gathering(&mut self, now: Instant) -> bool {
        (self.backlog.gathered_until)
            .take_if(|until| *until <= now)
            .is_some()
    }

    /// The job's steps. Each result is reported to [`Self::handle_step`], and then the whole to [`Self::end_record`].
    pub fn record_steps(
        &mut self,
        shared: Vec<Step>,
        files: FileSteps,
        has_lists: bool,
        now: Instant,
    ) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.backlog.preserve_step(files.preserve));
        if self.is_queue_unsynced {
            steps.push(Step::Sync(vec![SyncTarget::Tasks]));
        }
        steps.push(Step::Commit(self.begin_commit()));
        steps.extend(shared);

        let (backlog, mut errands) = (&mut self.backlog, files.claims);
        let retried = backlog.failed.take_if(|(due, _)| *due <= now);
        backlog
            .errands
            .extend(retried.into_iter().flat_map(|(_, steps)| steps));
        // An answer that was sent from memory is not to be found again.
        backlog.errands.retain(|step| match step {
            Step::LeaveResult(id, _) => self
                .tasks
                .get(id.as_str())
                .is_some_and(|task| !task.phase().has_ended()),
            _ => true,
        });
        errands.extend(
            backlog
                .errands
                .drain(..backlog.errands.len().min(ERRANDS_AT_ONCE)),
        );
        // A message that is set aside after a power cut must still have its text.
        let claimed = files
            .claimed
            .into_iter()
            .flat_map(|name| [SyncTarget::Result(name), SyncTarget::Results]);
        let mut targets = Vec::new();
        for target in claimed.chain(errands.iter().flat_map(changed_by)) {
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        steps.extend(errands);
        steps.push(Step::Sync(targets));
        if has_lists {
            steps.extend([
                Step::StageLists(Lists::of(self.tasks.iter())),
                Step::Sync(vec![SyncTarget::StagedLists]),
                Step::ReplaceLists,
            ]);
        }
        steps
    }

    /// Takes in what came of one step.
    pub fn handle_step(
        &mut self,
        mut step: Step,
        result: StepResult,
        outcome: &mut RecordOutcome,
    ) -> Option<Done> {
        self.backlog.drop_sent_text(&mut step);
        let is_done = result == StepResult::Done;
        let (fault, done) = match step {
            Step::Commit(changes) => {
                self.is_queue_unsynced &= !is_done;
                let saved = self.handle_commit(&changes, is_done);
                (
                    &mut outcome.record_fault,
                    is_done.then_some(Done::Saved(saved)),
                )
            }
            Step::Sync(_) | Step::StageLists(_) | Step::ReplaceLists => {
                (&mut outcome.record_fault, None)
            }
            Step::Preserve(names) => return (!is_done).then_some(Done::Unpreserved(names)),
            Step::Share(file, _) => return Some(Done::Shared(file, result)),
            Step::Claim { name, claimed, .. } => return Some(Done::Claimed(name, claimed, result)),
            Step::LeaveResult(id, _) if is_done => return Some(Done::ResultLeft(id)),
            Step::LeaveResult(id, text) => {
                let is_open = self
                    .tasks
                    .get(id.as_str())
                    .is_some_and(|task| !task.phase().has_ended());
                outcome
                    .failed
                    .extend(is_open.then(|| Step::LeaveResult(id.clone(), text.clone())));
                (
                    &mut outcome.record_fault,
                    is_open.then_some(Done::ResultUnwritten(id, text)),
                )
            }
            errand if is_done && outcome.is_synced => return self.handle_errand(errand),
            errand => {
                let fault = match errand {
                    Step::ClearRequest(_) => &mut outcome.record_fault,
                    _ => &mut outcome.errand_fault,
                };
                outcome.failed.push(errand);
                (fault, None)
            }
        };
        *fault = fault.take().or(result.into_fault());
        done
    }

    /// Reports the job's faults. Gives the time at which what failed is tried again.
    pub fn end_record(
        &mut self,
        outcome: RecordOutcome,
        monitor: &mut Monitor,
        now: Moment,
    ) -> Instant {
        let (backlog, mut retry_at) = (&mut self.backlog, now.steady);
        match &outcome.record_fault {
            Some(fault) => {
                retry_at = monitor.retry_disk_work(Code::Record, "write the records", fault, now);
                (backlog.not_before, backlog.gathered_until) = (retry_at, Some(retry_at));
            }
            None if backlog.gathered_until.is_none() => monitor.clear(Code::Record),
            None => {}
        }
        match &outcome.errand_fault {
            Some(fault) => {
                retry_at = monitor.retry_disk_work(Code::PutAway, "put away a file", fault, now)
            }
            None if outcome.failed.is_empty() && backlog.failed.is_none() => {
                monitor.clear(Code::PutAway)
            }
            None => {}
        }
        if !outcome.failed.is_empty() {
            backlog
                .failed
                .get_or_insert((retry_at, Vec::new()))
                .1
                .extend(outcome.failed);
        }
        retry_at
    }

    fn handle_errand(&mut self, step: Step) -> Option<Done> {
        match step {
            Step::LeaveNote(id, note) => {
                if let Some(task) = self.tasks.change(&id, Save::Now) {
                    task.chores.note = None;
                }
                Some(Done::FileSeen(note.name, Some(Activity::Renamed)))
            }
            Step::HandBack { claimed, .. } => {
                self.backlog.forget_message(claimed);
                None
            }
            Step::PutAway(files) => self.handle_put_away(files),
            _ => None,
        }
    }

    fn handle_put_away(&mut self, PutAway { task, file }: PutAway) -> Option<Done> {
        if let Some(id) = task
            && let Some(task) = self.tasks.change(&id, Save::Soon)
        {
            task.chores.leftovers = None;
            // The owner decided before the answer had reached `undelivered/`, so it has yet to leave that again.
            if task.review.is_some() && matches!(task.phase(), Phase::Closed(_)) {
                self.share_task(&id);
            }
        }
        let file = file?;
        let (is_touched, is_message) = (
            self.backlog.end_move(&file.name),
            proactive::parse_claim(&file.name).is_some(),
        );
        if is_message {
            self.backlog.forget_message(file.name.clone());
        }
        let successor = (is_touched && !is_message).then_some(file.name);
        match file.ending {
            Ending::SetAside(_) => Some(Done::SetAside(successor)),
            Ending::Closed(_) => successor.map(|name| Done::FileSeen(name, None)),
        }
    }
}

fn changed_by(step: &Step) -> Vec<SyncTarget> {
    match step {
        Step::HandBack { .. } => vec![SyncTarget::Results],
        Step::PutAway(PutAway { task, file }) => {
            let of_task = task
                .iter()
                .flat_map(|_| [SyncTarget::TaskArchive, SyncTarget::Tasks]);
            let of_file = file.iter().flat_map(|file| match file.ending {
                Ending::Closed(_) => [SyncTarget::ResultArchive, SyncTarget::Results],
                Ending::SetAside(_) => [SyncTarget::Undelivered, SyncTarget::Results],
            });
            of_task.chain(of_file).collect()
        }
        _ => Vec::new(),
    }
}
