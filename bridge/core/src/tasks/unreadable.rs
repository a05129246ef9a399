//! What stands in for a record that cannot be read, so that no other task is affected.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{End, Happening, Phase, Story, Task};
use crate::wire::ids::{Instance, LocalId};

/// A row of the ledger whose record is no [`Task`].
#[derive(Debug)]
pub struct Unreadable {
    /// The task's id.
    pub id: LocalId,
    /// Something was still to be done for the task.
    pub is_open: bool,
    /// The task came to this bridge, and has not been pruned.
    pub is_ours: bool,
    /// When the bridge first knew of it, in Unix seconds.
    pub began: f64,
    /// The record, if it is JSON at all.
    pub record: Value,
}

impl Unreadable {
    /// A task that has ended, so that a replay is not run. An import takes it up again if its files show it in flight.
    pub fn into_task(self, instance: &Instance) -> Task {
        let phase = match self.field("phase") {
            Some(phase @ (Phase::Closed(_) | Phase::SetAside(_))) if !self.is_open => phase,
            _ => Phase::Closed(End::Unknown),
        };
        let wire_id = (self.field("wire_id")).unwrap_or_else(|| instance.gateway_id(&self.id));
        let mut task = Task::new(
            self.id.clone(),
            wire_id,
            phase,
            Happening::Imported,
            self.began,
        );
        task.origin = self.field("origin");
        task.attempts = self.field("attempts").unwrap_or_default();
        task.downloads = self.field("downloads").unwrap_or_default();
        if !self.is_open {
            task.review = self.field("review");
            task.spend_lease();
        }
        if let Some(story) = self.field::<Story>("story") {
            task.story = story;
        }
        // A step of ours would claim another program's task, and `prune` would then remove its files.
        if self.is_ours || self.is_open {
            let at = task.story.steps().last().map_or(self.began, |step| step.at);
            task.story.add(Happening::Unreadable, at);
        }
        task
    }

    fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(&self.record[name]).ok()
    }
}

impl Task {
    /// Whether it stands in for a record that cannot be read.
    pub fn is_stand_in(&self) -> bool {
        (self.story.steps().last()).is_some_and(|step| step.what == Happening::Unreadable)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tasks::{Listed, Predecessor, TaskFiles};
    use crate::text::trust::Origin;

    fn stand_in(is_open: bool, is_ours: bool, record: Value) -> Task {
        let row = Unreadable {
            id: "task-1".to_owned().try_into().unwrap(),
            is_open,
            is_ours,
            began: 100.0,
            record,
        };
        row.into_task(&Instance::default())
    }

    #[test]
    fn a_finished_task_keeps_the_fields_that_can_be_read() {
        let task = stand_in(false, true, json!({"phase": {"closed": "answered"}}));
        assert!(*task.phase() == Phase::Closed(End::Answered) && task.is_stand_in());
        assert!(task.is_settled() && task.story.began() == 100.0);
    }

    #[test]
    fn another_programs_task_does_not_become_ours() {
        assert!(!stand_in(false, false, Value::Null).is_ours());
    }

    #[test]
    fn one_in_flight_keeps_its_trust_whatever_its_file_says() {
        let mut origin = Origin::default();
        origin.trust.owner_mentioned = true;
        let task = stand_in(true, true, json!({"phase": "later", "origin": origin}));
        let files = TaskFiles {
            is_queued: true,
            origin: Some(Origin::default()),
            ..TaskFiles::default()
        };
        let listed = Listed::new(task.id.clone(), Some(task), files);
        let task = listed.into_task(Predecessor::Other, &Instance::default(), 200.0);
        assert!(!task.is_stand_in());
        assert_eq!(
            (task.phase().clone(), task.origin),
            (Phase::QUEUED, Some(origin))
        );
    }
}
