//! What came of a task's wake hook, which may end long after its task has left memory.

use crate::conditions::Code;
use crate::journal::Journal;
use crate::monitor::Monitor;
use crate::tasks::{Exit, Happening, Save};
use crate::time::Moment;
use crate::wire::ids::LocalId;

/// What came of starting the wake hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookStart {
    /// A process runs. Its end is reported too, unless the bridge stops first.
    Started,
    /// A worker has deleted the task's file, so there is nobody to wake.
    TaskGone,
    /// No process could be started, for this reason of the system's.
    Failed(String),
}

/// Writes those ends in the task's story, and keeps their conditions.
pub(crate) struct Hooks<'a> {
    pub journal: &'a mut Journal,
    pub monitor: &'a mut Monitor,
    pub now: Moment,
}

impl Hooks<'_> {
    pub fn handle_start(&mut self, id: LocalId, start: HookStart) {
        // This is saved at once, since a restart before then runs the hook again.
        if let Some(task) = self.journal.tasks.change(&id, Save::Now) {
            task.chores.wake = false;
        }
        match start {
            HookStart::Started => self
                .journal
                .add_to_story(id, Happening::HookStarted, self.now),
            HookStart::Failed(why) => self.handle_failure(id, Happening::HookNotStarted(why)),
            HookStart::TaskGone => {}
        }
    }

    pub fn handle_end(&mut self, id: LocalId, exit: Exit) {
        if exit.is_failure() {
            self.handle_failure(id, Happening::HookFailed(exit));
        } else if exit == Exit::Code(0) {
            self.monitor.clear(Code::HookFailing);
        }
    }

    fn handle_failure(&mut self, id: LocalId, what: Happening) {
        self.monitor.find(
            Code::HookFailing,
            Some(format!("for {id}, {what}")),
            self.now,
        );
        self.journal.add_to_story(id, what, self.now);
    }
}
