//! Each task's life.
//!
//! The ledger has every task. Only those with something still to be done are also in memory.

mod ask;
mod attempts;
mod chores;
mod ending;
mod hold;
mod import;
mod lease;
mod parts;
mod phase;
mod pruning;
mod readings;
mod reask;
mod review;
mod review_record;
mod story;
mod task;
mod turn;
mod unreadable;

use std::collections::{BTreeMap, BTreeSet};

pub use self::ask::{Ask, ManifestEntry};
pub use self::attempts::{Attempts, Form, Upload};
pub use self::chores::{Chores, Leftovers};
pub use self::ending::{End, Ending, Notice, Reason, SECOND_RESULT, WITHHELD_RESULT};
pub use self::hold::{Attachment, HeldFile, Hold};
pub(crate) use self::hold::{attached, attachments_of};
pub use self::import::{Import, Listed, Predecessor, TaskFiles};
pub use self::lease::{Ack, Lease};
pub use self::parts::Parts;
pub use self::phase::{Occasion, Phase, ReviewStage};
pub use self::reask::{Reask, SourceFile};
pub use self::review::{Decision, Question, Review};
pub(crate) use self::review_record::INTERRUPTED;
pub use self::review_record::{FoundReview, ReviewRecord, ShellRequest};
pub use self::story::{Exit, Happening, Step, Story};
pub use self::task::Task;
pub use self::turn::{Conversation, Post, Turn};
pub use self::unreadable::Unreadable;
use crate::wire::ids::LocalId;

/// How soon a change must reach the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Save {
    /// A crash would lose nothing by it, so it can wait for company.
    Soon,
    /// Something waits for it.
    Now,
}

/// The tasks in memory, and how they differ from the ledger.
#[derive(Debug, Default)]
pub(crate) struct Tasks {
    /// Boxed, since a map's nodes are half empty.
    open: BTreeMap<LocalId, Box<Task>>,
    unsaved: BTreeMap<LocalId, Save>,
    is_urgent: bool,
    /// The tasks in the commit that is under way.
    saving: BTreeMap<LocalId, Save>,
    /// Tasks that the ledger may list although they were never published.
    withdrawn: BTreeSet<LocalId>,
    has_changed: bool,
}

impl Tasks {
    pub fn get(&self, id: &str) -> Option<&Task> {
        self.open.get(id).map(Box::as_ref)
    }

    /// A task that only the ledger has, with what it waits for.
    pub fn held(&self, id: &LocalId) -> Option<(&Task, &Hold)> {
        let task = self.get(id.as_str())?;
        match task.phase() {
            Phase::Fetching(hold) => Some((task, hold)),
            _ => None,
        }
    }

    /// The task that reasks this one, or else this one.
    pub fn latest(&self, id: &str) -> Option<&Task> {
        let again = LocalId::try_from(id.to_owned()).ok()?.reasked();
        self.get(again.as_str()).or_else(|| self.get(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Task> + Clone {
        self.open.values().map(Box::as_ref)
    }

    /// How many are taken and not yet answered.
    pub fn in_flight(&self) -> usize {
        self.iter().filter(|task| task.is_in_flight()).count()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Takes in a task just as the ledger has it.
    pub fn load(&mut self, task: Task) {
        self.open.insert(task.id.clone(), Box::new(task));
    }

    pub fn insert(&mut self, task: Task) {
        let id = task.id.clone();
        self.withdrawn.remove(&id);
        self.load(task);
        self.change(&id, Save::Now);
    }

    pub fn change(&mut self, id: &LocalId, save: Save) -> Option<&mut Task> {
        let task = self.open.get_mut(id)?;
        let wanted = self.unsaved.entry(id.clone()).or_insert(save);
        *wanted = save.max(*wanted);
        self.is_urgent |= save == Save::Now;
        self.has_changed = true;
        Some(task)
    }

    /// Adds a step to a task's story.
    pub fn note(&mut self, id: &LocalId, what: Happening, at: f64) {
        if let Some(task) = self.change(id, Save::Soon) {
            task.story.add(what, at);
        }
    }

    /// Forgets a task that was never published or acknowledged. The gateway serves it again.
    pub fn withdraw(&mut self, id: &LocalId) {
        self.open.remove(id);
        self.unsaved.remove(id);
        self.withdrawn.insert(id.clone());
        self.has_changed = true;
    }

    /// Whether the ledger's record of this id is to be ignored.
    pub fn is_withdrawn(&self, id: &LocalId) -> bool {
        self.withdrawn.contains(id)
    }

    /// Whether the ledger has every change to it that something waits for.
    pub fn is_saved(&self, id: &LocalId) -> bool {
        [&self.unsaved, &self.saving]
            .iter()
            .all(|changes| changes.get(id) != Some(&Save::Now))
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Whether anything has changed since the last call.
    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Counts every task as changed, for a ledger that has lost them.
    pub fn mark_all_unsaved(&mut self) {
        self.unsaved = self.open.keys().map(|id| (id.clone(), Save::Now)).collect();
        (self.is_urgent, self.has_changed) = (true, true);
    }

    /// Gives the records that the next commit must write and remove. Its end is reported to [`Self::handle_commit`].
    pub fn begin_commit(&mut self) -> (Vec<Task>, Vec<LocalId>) {
        self.saving = std::mem::take(&mut self.unsaved);
        self.is_urgent = false;
        let tasks = self
            .saving
            .keys()
            .filter_map(|id| self.get(id.as_str()).cloned());
        (tasks.collect(), self.withdrawn.iter().cloned().collect())
    }

    /// Gives the tasks that are now saved and still in memory. Those that are settled leave it.
    pub fn handle_commit(&mut self, succeeded: bool) -> Vec<LocalId> {
        let mut saved = Vec::new();
        if succeeded {
            self.withdrawn.clear();
        }
        for (id, save) in std::mem::take(&mut self.saving) {
            if !succeeded {
                self.change(&id, save);
            } else if !self.unsaved.contains_key(&id)
                && self.get(id.as_str()).is_some_and(Task::is_settled)
            {
                self.open.remove(&id);
            } else {
                saved.push(id);
            }
        }
        saved
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One task in memory, just as the ledger has it.
    fn loaded() -> (Tasks, LocalId) {
        let (mut tasks, task) = (Tasks::default(), Task::served_as("task-1", Phase::QUEUED));
        let id = task.id.clone();
        tasks.load(task);
        (tasks, id)
    }

    #[test]
    fn the_latest_task_for_an_id_is_the_one_that_asks_it_again() {
        let (mut tasks, id) = loaded();
        assert_eq!(tasks.latest("task-1").unwrap().id, id);
        tasks.load(Task::served_as(id.reasked().as_str(), Phase::QUEUED));
        assert_eq!(tasks.latest("task-1").unwrap().id, id.reasked());
    }

    #[test]
    fn a_step_in_a_story_goes_with_the_next_commit_and_nothing_waits_for_it() {
        let (mut tasks, id) = loaded();
        tasks.note(&id, Happening::Published, 200.0);
        assert!(!tasks.is_urgent() && tasks.is_saved(&id));
        assert!(tasks.take_has_changed());
        assert!(!tasks.take_has_changed());
        let changes = tasks.begin_commit();
        assert_eq!(changes.0[0].story.steps()[1].what, Happening::Published);
    }

    #[test]
    fn an_urgent_change_is_unsaved_until_a_commit_of_it_succeeds() {
        let (mut tasks, id) = loaded();
        tasks.change(&id, Save::Now);
        tasks.change(&id, Save::Soon);
        for succeeds in [false, true] {
            assert!(tasks.is_urgent() && !tasks.is_saved(&id));
            tasks.begin_commit();
            assert!(!tasks.is_urgent() && !tasks.is_saved(&id));
            tasks.handle_commit(succeeds);
        }
        assert!(!tasks.is_urgent() && tasks.is_saved(&id));
    }

    #[test]
    fn a_withdrawn_tasks_record_is_ignored_until_a_commit_removes_it() {
        let (mut tasks, id) = loaded();
        assert!(!tasks.is_empty());
        tasks.withdraw(&id);
        assert!(tasks.is_empty());
        for succeeds in [false, true] {
            assert!(tasks.is_withdrawn(&id));
            assert_eq!(tasks.begin_commit().1, std::slice::from_ref(&id));
            tasks.handle_commit(succeeds);
        }
        assert!(!tasks.is_withdrawn(&id));
    }

    #[test]
    fn a_ledger_that_was_lost_is_given_every_task_at_once() {
        let (mut tasks, id) = loaded();
        tasks.mark_all_unsaved();
        assert!(tasks.is_urgent() && !tasks.is_saved(&id));
        assert_eq!(tasks.begin_commit().0[0].id, id);
    }
}
