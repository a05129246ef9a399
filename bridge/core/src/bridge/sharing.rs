//! Keeps the state files that other programs read true to the ledger.
//!
//! A change only marks its file as stale. The content is worked out when it is written, so a write that is tried again
//! never undoes a later one.

use std::collections::BTreeSet;

use super::Bridge;
use crate::conditions::Code;
use crate::disk::{Shared, SharedFile, Step, StepResult};
use crate::tasks::{End, Phase, Save, Task};
use crate::text::markers::Skip;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// Each costs a sync or two, and new tasks wait for the job.
const FILES_AT_ONCE: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Sharing {
    stale: BTreeSet<SharedFile>,
    /// Those whose last write failed, and when they are tried again.
    failed: BTreeSet<SharedFile>,
    retry_at: Option<Instant>,
}

impl Sharing {
    pub fn mark(&mut self, file: SharedFile) {
        self.stale.insert(file);
    }

    /// Whether a task's file has yet to be tried. One that cannot be written holds nothing up.
    pub fn is_pending(&self, task: &Task) -> bool {
        task.chores.share && !self.failed.contains(&SharedFile::Task(task.id.clone()))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let at_once = (!self.stale.is_empty()).then_some(Instant::ORIGIN);
        at_once.or(self.retry_at)
    }
}

impl Bridge {
    /// Changes a task in a way that its shared file must follow.
    pub(super) fn share_task(&mut self, id: &LocalId) -> Option<&mut Task> {
        let task = self.tasks.change(id, Save::Now)?;
        task.chores.share = true;
        self.sharing.mark(SharedFile::Task(id.clone()));
        Some(task)
    }

    /// They follow a commit of the same state.
    pub(super) fn sharing_steps(&mut self, now: Moment) -> Vec<Step> {
        let sharing = &mut self.sharing;
        if sharing.retry_at.take_if(|at| *at <= now.steady).is_some() {
            sharing.stale.extend(sharing.failed.iter().cloned());
        }
        let files = std::iter::from_fn(|| sharing.stale.pop_first());
        let mut steps = Vec::new();
        for file in files.take(FILES_AT_ONCE).collect::<Vec<_>>() {
            match self.content_of(&file) {
                Some(content) => steps.push(Step::Share(file, content)),
                None => self.handle_shared(file, StepResult::Done, now),
            }
        }
        steps
    }

    fn content_of(&mut self, file: &SharedFile) -> Option<Shared> {
        let id = match file {
            SharedFile::Activity => return self.take_activity().map(Shared::Activity),
            SharedFile::Routing => return self.owner.routing(),
            SharedFile::Upgrade => return Some(Shared::Upgrade(self.owner.upgrade.clone())),
            SharedFile::Task(id) => id,
        };
        let task = self.tasks.get(id.as_str())?;
        if task.phase != Phase::Closed(End::Consumed) {
            return Some(Shared::Review(task.review.as_ref()?.record(task)));
        }
        let body = match task.notice() {
            Some(notice) => notice.words().to_owned(),
            None => Skip::NoSend.marker(),
        };
        let owed = task.lease.owes_close.then_some(body);
        Some(Shared::OwedResult(task.wire_id.clone(), owed))
    }

    pub(super) fn handle_shared(&mut self, file: SharedFile, result: StepResult, now: Moment) {
        match result {
            StepResult::Skipped => return self.sharing.mark(file),
            // The owner's next message writes it again.
            StepResult::Failed(_) if file == SharedFile::Activity => {}
            StepResult::Failed(fault) => {
                let what = "write a file that other programs read";
                let at = self.retry_disk_work(Code::SharedFile, what, &fault, now);
                self.sharing.retry_at = Some(at);
                self.sharing.failed.insert(file.clone());
            }
            StepResult::Done => _ = self.sharing.failed.remove(&file),
        }
        if self.sharing.failed.is_empty() {
            self.clear(Code::SharedFile, now);
        }
        let SharedFile::Task(id) = &file else { return };
        if self.sharing.stale.contains(&file) {
            return;
        }
        if !self.sharing.failed.contains(&file)
            && let Some(task) = self.tasks.change(id, Save::Soon)
        {
            task.chores.share = false;
        }
        self.watch.inspect_by(now.steady);
        self.pursue_review(id, now);
    }
}
