//! Keeps the state files that other programs read true to the ledger.
//!
//! A change only marks its file as stale. The content is worked out when it is written, so a write that is tried again
//! never undoes a later one.

use std::collections::BTreeSet;

use super::Journal;
use crate::conditions::Code;
use crate::disk::{Shared, SharedFile, StepResult};
use crate::monitor::Monitor;
use crate::tasks::{End, Phase, Save, Task};
use crate::text::markers::Skip;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// Each costs a sync or two, and new tasks wait for the job.
const FILES_AT_ONCE: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct SharedFiles {
    stale: BTreeSet<SharedFile>,
    /// The files whose last write failed, and which are tried again.
    failed: BTreeSet<SharedFile>,
    retry_at: Option<Instant>,
}

impl SharedFiles {
    pub fn mark(&mut self, file: SharedFile) {
        self.stale.insert(file);
    }

    /// Whether a task's file has yet to be tried. One that cannot be written delays nothing.
    pub fn is_pending(&self, task: &Task) -> bool {
        task.chores.share && !self.failed.contains(&SharedFile::Task(task.id.clone()))
    }

    /// The files to write now. They follow a commit of the same state.
    pub fn take_due(&mut self, now: Instant) -> Vec<SharedFile> {
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            self.stale.extend(self.failed.iter().cloned());
        }
        std::iter::from_fn(|| self.stale.pop_first())
            .take(FILES_AT_ONCE)
            .collect()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let at_once = (!self.stale.is_empty()).then_some(Instant::ORIGIN);
        at_once.or(self.retry_at)
    }
}

impl Journal {
    /// Changes a task in a way that its shared file must follow.
    pub fn share_task(&mut self, id: &LocalId) -> Option<&mut Task> {
        let task = self.tasks.change(id, Save::Now)?;
        task.chores.share = true;
        self.shared.mark(SharedFile::Task(id.clone()));
        Some(task)
    }

    /// What a task's shared file is to hold: its review's record, or the result that a consumed message is owed.
    pub fn shared_content(&self, id: &LocalId) -> Option<Shared> {
        let task = self.tasks.get(id.as_str())?;
        if *task.phase() != Phase::Closed(End::Consumed) {
            return Some(Shared::Review(task.review_record()?));
        }
        let body = match task.notice() {
            Some(notice) => notice.words().to_owned(),
            None => Skip::NoSend.marker(),
        };
        let owed = task.lease().owes_close.then_some(body);
        Some(Shared::OwedResult(task.wire_id.clone(), owed))
    }

    /// Takes in what came of writing a file. Gives its task, if that no longer waits for it.
    pub fn handle_shared(
        &mut self,
        file: SharedFile,
        result: StepResult,
        monitor: &mut Monitor,
        now: Moment,
    ) -> Option<LocalId> {
        let shared = &mut self.shared;
        match result {
            StepResult::Skipped => {
                shared.mark(file);
                return None;
            }
            // The owner's next message writes it again.
            StepResult::Failed(_) if file == SharedFile::Activity => {}
            StepResult::Failed(fault) => {
                let what = "write a file that other programs read";
                shared.retry_at =
                    Some(monitor.retry_disk_work(Code::SharedFile, what, &fault, now));
                shared.failed.insert(file.clone());
            }
            StepResult::Done => _ = shared.failed.remove(&file),
        }
        if shared.failed.is_empty() {
            monitor.clear(Code::SharedFile);
        }
        let (SharedFile::Task(id), false) = (&file, shared.stale.contains(&file)) else {
            return None;
        };
        if !shared.failed.contains(&file)
            && let Some(task) = self.tasks.change(id, Save::Soon)
        {
            task.chores.share = false;
        }
        Some(id.clone())
    }
}
