//! The ways in which the core changes the disk.

use serde::{Deserialize, Serialize};

use super::{Fault, Lists, Shared, SharedFile, Stamp};
use crate::tasks::{Attempts, Conversation, Ending, Task};
use crate::text::proactive::Note;
use crate::wire::ids::{ConversationId, LocalId};

/// One change to the disk. Unless a step says otherwise, it survives a power cut only once a later step syncs it.
#[derive(Clone, Debug)]
pub enum Step {
    /// Writes a task's file under its staged name.
    Stage(LocalId, String),
    /// Writes a held ask's file under this name, durably. It goes when the lists no longer name it.
    StageAsk(String, String),
    /// Writes, under hidden names, each list that differs from its file.
    StageLists(Lists),
    /// Syncs files and directories, skipping any that does not exist.
    Sync(Vec<SyncTarget>),
    /// Syncs these files in the results directory, and the directory, as far as that can be done.
    Preserve(Vec<String>),
    /// Writes to the ledger, whole and durably.
    Commit(Changes),
    /// Renames the staged lists into place.
    ReplaceLists,
    /// Renames a staged task into place, where the agent sees it.
    Publish(LocalId),
    /// Removes a staged task, if there is one.
    RemoveStaged(LocalId),
    /// Removes a person's request about a task, durably.
    ClearRequest(LocalId),
    /// Leaves a message in the results directory, durably.
    LeaveNote(LocalId, Note),
    /// Writes the built-in worker's answer as a task's result, whole, unless a file has that name.
    LeaveResult(LocalId, String),
    /// Renames a message, so that no other bridge takes it. It fails with [`Fault::Changed`] unless it is as read.
    Claim {
        /// Its name.
        name: String,
        /// Its new name.
        claimed: String,
        /// What was read.
        stamp: Stamp,
    },
    /// Undoes a claim. If a newer message has the name, this one gets another.
    HandBack {
        /// Its name while claimed.
        claimed: String,
        /// The name that it had.
        name: String,
    },
    /// Writes or removes a file that other programs read, durably if anything relies on it.
    Share(SharedFile, Shared),
    /// Moves finished files.
    PutAway(PutAway),
}

/// Something to sync.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncTarget {
    /// A staged task's content.
    Staged(LocalId),
    /// The content of the staged lists.
    StagedLists,
    /// The content of a file in the results directory.
    Result(String),
    /// The names in the tasks directory.
    Tasks,
    /// The names in its archive.
    TaskArchive,
    /// The names in the results directory.
    Results,
    /// The names in its archive.
    ResultArchive,
    /// The names in `undelivered/`.
    Undelivered,
    /// The names in the state directory.
    State,
}

/// What one commit changes in the ledger.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Records to write. One whose phase no longer needs its text loses that.
    pub tasks: Vec<Task>,
    /// Tasks as they were served, for those that only the ledger has.
    pub texts: Vec<(LocalId, String)>,
    /// Answers that are under review, and the messages of tasks that wait for their turn.
    pub kept_texts: Vec<(LocalId, String)>,
    /// Records to remove.
    pub withdrawn: Vec<LocalId>,
    /// Records of conversations to write, or with `None` to remove.
    pub conversations: Vec<(ConversationId, Option<Conversation>)>,
    /// Records of messages to write.
    pub messages: Vec<MessageRecord>,
    /// The claimed names of messages to forget.
    pub finished_messages: Vec<String>,
}

/// The ledger's record of a claimed message. It counts only while a file has that name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageRecord {
    /// Its name while claimed.
    pub claimed: String,
    /// What has been sent of it.
    pub attempts: Attempts,
    /// What became of it.
    pub ending: Option<Ending>,
}

/// The files of something that has ended.
///
/// The task moves first, so that a worker never sees it queued without its result. Doing it again is harmless.
#[derive(Clone, Debug)]
pub struct PutAway {
    /// The task whose file goes to the archive, under whichever name a worker gave it. A result that was set aside
    /// before, and that a person has put back to be sent again, stays.
    pub task: Option<LocalId>,
    /// The result or message.
    pub file: Option<FileMove>,
}

/// A result or message that leaves the results directory.
#[derive(Clone, Debug)]
pub struct FileMove {
    /// Its name.
    pub name: String,
    /// What its new name starts with.
    pub stem: String,
    /// What was read, if it was. Another file of that name stays where it is.
    pub stamp: Option<Stamp>,
    /// Where it goes.
    pub ending: Ending,
    /// The text that was sent, for the archive to have should the file have been replaced since.
    pub sent: Option<String>,
}

/// What came of a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepResult {
    /// The step was done.
    Done,
    /// The step failed, perhaps halfway.
    Failed(Fault),
    /// The step relied on an earlier one that failed.
    Skipped,
}

impl StepResult {
    pub(crate) fn into_fault(self) -> Option<Fault> {
        match self {
            Self::Failed(fault) => Some(fault),
            Self::Done | Self::Skipped => None,
        }
    }
}

impl Step {
    /// Whether the steps after it rely on it. One bad file must not hold up all the others.
    fn is_relied_on(&self) -> bool {
        !matches!(
            self,
            Self::Preserve(_)
                | Self::RemoveStaged(_)
                | Self::LeaveNote(..)
                | Self::LeaveResult(..)
                | Self::Claim { .. }
                | Self::HandBack { .. }
                | Self::Share(..)
                | Self::PutAway(_)
        )
    }
}

/// Has `act` do each step in order, until one fails that the rest rely on.
pub fn perform(
    steps: Vec<Step>,
    mut act: impl FnMut(&Step) -> Result<(), Fault>,
) -> Vec<(Step, StepResult)> {
    let mut has_stopped = false;
    let perform_one = |step: Step| {
        if has_stopped {
            return (step, StepResult::Skipped);
        }
        let result = act(&step).map_or_else(StepResult::Failed, |()| StepResult::Done);
        has_stopped = result != StepResult::Done && step.is_relied_on();
        (step, result)
    };
    steps.into_iter().map(perform_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_stops_the_later_steps_only_if_they_rely_on_it() {
        let steps = vec![
            Step::Preserve(Vec::new()),
            Step::Commit(Changes::default()),
            Step::ReplaceLists,
        ];
        let done = perform(steps, |_| Err(Fault::Changed));
        let results: Vec<_> = done.into_iter().map(|(_, result)| result).collect();
        let failed = StepResult::Failed(Fault::Changed);
        assert_eq!(results, [failed.clone(), failed, StepResult::Skipped]);
    }
}
