//! What is true of the tasks, what the ledger has yet to hear, and the one disk job that writes it.
//!
//! The ledger comes first. Until it has an ending, the result stays at its name, so that a crash only means that it is
//! posted again, which the gateway ignores. Once it has, a restart finishes whatever was left.

mod backlog;
mod endings;
mod lookups;
mod pruning;
mod record;
mod recover;
mod shared_files;

use std::collections::{BTreeMap, BTreeSet};

use self::backlog::Backlog;
pub(crate) use self::lookups::{Lookups, Need};
pub(crate) use self::pruning::Pruning;
pub(crate) use self::record::{Done, FileSteps, RecordOutcome};
use self::shared_files::SharedFiles;
use crate::context::Context;
use crate::disk::{Changes, Findings, Known, RESULT_LIMIT, Step};
use crate::tasks::{Conversation, Happening, Save, Task, Tasks};
use crate::time::Moment;
use crate::wire::ids::{ConversationId, LocalId};

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub tasks: Tasks,
    pub backlog: Backlog,
    pub shared: SharedFiles,
    pub lookups: Lookups,
    /// Answers under review, and messages that wait for their turn, that the ledger does not have yet.
    pub texts: BTreeMap<LocalId, String>,
    /// Changes to conversations that the ledger does not have yet.
    conversations: BTreeMap<ConversationId, Option<Conversation>>,
    /// Tasks that a power cut could still take, and that must not be acknowledged yet.
    pub unsynced: BTreeSet<LocalId>,
    /// Until the queue's directory is synced, the ledger must not hear that a task is published.
    pub is_queue_unsynced: bool,
    /// What has happened to tasks that had left memory, and when.
    late_steps: BTreeMap<LocalId, Vec<(Happening, f64)>>,
}

/// Work on the ledger and the queue. One runs at a time, so each sees all that came before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiskJob {
    Load,
    /// Finds out what is known of the tasks that have arrived.
    Recognise,
    /// Records and publishes them.
    Store,
    /// Makes that survive a power cut.
    SyncQueue,
    /// Answers the [`Lookups`].
    LookUp,
    /// Records everything else, and moves files.
    Record,
}

impl DiskJob {
    /// The order in which jobs are offered the disk after this one, so that a flood of one kind starves no other.
    pub fn followers(self) -> [Self; 3] {
        match self {
            Self::Recognise | Self::Store | Self::SyncQueue => {
                [Self::Record, Self::LookUp, Self::Recognise]
            }
            Self::Record => [Self::LookUp, Self::Recognise, Self::Record],
            Self::LookUp | Self::Load => [Self::Recognise, Self::Record, Self::LookUp],
        }
    }
}

impl Journal {
    /// Gives what the next commit must hold. Its end is reported to [`Self::handle_commit`].
    pub fn begin_commit(&mut self) -> Changes {
        let (tasks, withdrawn) = self.tasks.begin_commit();
        self.texts
            .retain(|id, _| self.tasks.get(id.as_str()).is_some_and(Task::needs_text));
        let mut changes = Changes {
            tasks,
            withdrawn,
            conversations: Vec::from_iter(std::mem::take(&mut self.conversations)),
            kept_texts: Vec::from_iter(std::mem::take(&mut self.texts)),
            ..Changes::default()
        };
        self.backlog.add_messages_to(&mut changes);
        changes
    }

    /// Gives the tasks that are now saved and still in memory.
    pub fn handle_commit(&mut self, changes: &Changes, is_done: bool) -> Vec<LocalId> {
        let saved = self.tasks.handle_commit(is_done);
        if !is_done {
            for (id, text) in &changes.kept_texts {
                if self.tasks.get(id.as_str()).is_some_and(Task::needs_text) {
                    self.texts.entry(id.clone()).or_insert(text.clone());
                }
            }
            for (id, record) in &changes.conversations {
                self.conversations
                    .entry(id.clone())
                    .or_insert(record.clone());
            }
            self.backlog.take_messages_back(changes);
        }
        saved
    }

    /// Whether more withheld text may wait in memory for a ledger that cannot be written.
    pub fn can_keep_withheld_text(&self) -> bool {
        (self.texts.values().map(String::len).sum::<usize>() as u64) < RESULT_LIMIT
    }

    /// Changes a conversation's record with the next commit.
    pub fn save_conversation(&mut self, id: ConversationId, record: Option<Conversation>) {
        self.conversations.insert(id, record);
    }

    /// A conversation's record, as it is after the changes that the ledger has yet to hear.
    pub fn conversation<'a>(
        &'a self,
        id: &ConversationId,
        findings: &'a Findings,
    ) -> Option<&'a Conversation> {
        (self.conversations.get(id)).map_or(findings.conversations.get(id), Option::as_ref)
    }

    /// The task behind an id that is not in memory.
    pub fn known_task(
        &self,
        id: &LocalId,
        known: &Known,
        context: &Context,
        now: Moment,
    ) -> Option<Task> {
        let recorded = known.task.clone().filter(|_| !self.tasks.is_withdrawn(id));
        let instance = &context.settings.instance;
        Task::from_files(
            id,
            recorded,
            &known.files,
            instance,
            context.agent(),
            now.wall,
        )
    }

    /// Undoes a publication that did not reach its rename. The staged file shows that, so it goes last.
    pub fn unpublish(&mut self, id: &LocalId) {
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        if !task.unstage() {
            self.tasks.withdraw(id);
        }
        self.backlog.add(Step::RemoveStaged(id.clone()));
    }

    /// Adds a step to a task's story, even if only the ledger has the task by now.
    pub fn add_to_story(&mut self, id: LocalId, what: Happening, now: Moment) {
        if self.tasks.get(id.as_str()).is_some() {
            return self.tasks.note(&id, what, now.wall);
        }
        self.lookups.add(id.clone(), Need::LateStep);
        self.late_steps
            .entry(id)
            .or_default()
            .push((what, now.wall));
    }

    /// Adds the steps that waited for the ledger's record of a task.
    pub fn add_late_steps(&mut self, id: &LocalId, recorded: Option<Task>) {
        let Some(steps) = self.late_steps.remove(id) else {
            return;
        };
        if let Some(task) = recorded.filter(Task::is_settled)
            && self.tasks.get(id.as_str()).is_none()
        {
            self.tasks.load(task);
        }
        for (what, at) in steps {
            self.tasks.note(id, what, at);
        }
    }
}
