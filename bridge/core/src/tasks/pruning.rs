//! Which tasks may be pruned, and what is left of one.

use super::{End, Happening, Phase, Task};

impl Task {
    /// Whether this bridge is known to have had a hand in it. Other programs' ids are in the ledger too.
    pub fn is_ours(&self) -> bool {
        self.origin.is_some() || !self.is_only_imported()
    }

    /// Whether files are all that is known of it.
    pub fn is_only_imported(&self) -> bool {
        let mut steps = self.story.steps().iter();
        steps.all(|step| step.what == Happening::Imported)
    }

    /// Whether it is over, and nothing has happened to it since this time, in Unix seconds.
    pub fn was_over_by(&self, time: f64) -> bool {
        let mut steps = self.story.steps().iter();
        self.is_settled() && steps.all(|step| step.at <= time || step.what == Happening::Pruned)
    }

    /// Whether it was ever pruned. It may have been served again since.
    pub fn was_pruned(&self) -> bool {
        let first = self.story.steps().first();
        first.is_some_and(|step| step.what == Happening::Pruned)
    }

    /// Its id and how it ended, which is enough to close a replay without running it.
    ///
    /// It is made afresh, so that no field survives unless it is named here.
    pub fn pruned(&self, now: f64) -> Self {
        let end = match *self.phase() {
            Phase::Closed(end) => end,
            _ => End::Failed,
        };
        let at = if self.was_pruned() {
            self.story.began()
        } else {
            now
        };
        let mut left = Self::new(
            self.id.clone(),
            self.wire_id.clone(),
            Phase::Closed(end),
            Happening::Pruned,
            at,
        );
        if self.lease().spent {
            left.spend_lease();
        }
        left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answered() -> Task {
        Task::served_as("task-1", Phase::Closed(End::Answered))
    }

    #[test]
    fn a_task_without_an_origin_is_ours_only_if_more_than_its_files_is_known() {
        let Task { id, wire_id, .. } = answered();
        let mut task = Task::new(
            id,
            wire_id,
            Phase::Closed(End::Answered),
            Happening::Imported,
            100.0,
        );
        assert!(!task.is_ours());
        task.story.add(Happening::ServedAgain, 200.0);
        assert!(task.is_ours());
    }

    #[test]
    fn a_task_is_over_from_its_last_step_if_it_is_settled() {
        let mut task = answered();
        task.story.add(Happening::Closed(End::Answered), 200.0);
        assert!(task.was_over_by(200.0) && !task.was_over_by(199.0));
        task.owe_close();
        assert!(!task.was_over_by(200.0));
    }

    #[test]
    fn pruning_does_not_make_a_task_recent_and_a_second_pruning_changes_nothing() {
        let pruned = answered().pruned(500.0);
        assert!(pruned.was_pruned() && !answered().was_pruned());
        assert!(pruned.was_over_by(200.0));
        assert_eq!(pruned.pruned(900.0), pruned);
    }
}
