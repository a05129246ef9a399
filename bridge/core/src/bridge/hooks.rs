//! What came of a task's wake hook or `--exec` command. Either may end long after its task has left memory.

use super::Bridge;
use crate::conditions::Code;
use crate::tasks::{Exit, Happening, Save};
use crate::time::Moment;
use crate::wire::ids::LocalId;

/// What came of [`super::Action::Wake`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookStart {
    /// A process runs. [`super::Event::HookEnded`] follows, unless the bridge stops first.
    Started,
    /// A worker has deleted the task's file, so there is nobody to wake.
    TaskGone,
    /// No process could be started, for this reason of the system's.
    Failed(String),
}

impl Bridge {
    pub(super) fn handle_hook_start(&mut self, id: LocalId, start: HookStart, now: Moment) {
        // At once, since a restart before then runs the hook again.
        if let Some(task) = self.tasks.change(&id, Save::Now) {
            task.chores.wake = false;
        }
        match start {
            HookStart::Started => self.add_to_story(id, Happening::HookStarted, now),
            HookStart::Failed(why) => {
                self.handle_hook_failure(id, Happening::HookNotStarted(why), now)
            }
            HookStart::TaskGone => {}
        }
    }

    pub(super) fn handle_hook_end(&mut self, id: LocalId, exit: Exit, now: Moment) {
        if exit.is_failure() {
            self.handle_hook_failure(id, Happening::HookFailed(exit), now);
        } else if exit == Exit::Code(0) {
            self.clear(Code::HookFailing, now);
        }
    }

    pub(super) fn handle_command_end(&mut self, id: LocalId, failure: Option<String>, now: Moment) {
        let detail = (failure.as_ref()).map(|how| format!("for {id}, the command {how}"));
        self.find(Code::CommandFailing, detail, now);
        if let Some(how) = failure {
            self.handle_command_failure(id, how, now);
        }
    }

    pub(super) fn handle_command_failure(&mut self, id: LocalId, how: String, now: Moment) {
        self.add_to_story(id, Happening::CommandFailed(how), now);
    }

    fn handle_hook_failure(&mut self, id: LocalId, what: Happening, now: Moment) {
        self.find(Code::HookFailing, Some(format!("for {id}, {what}")), now);
        self.add_to_story(id, what, now);
    }
}
