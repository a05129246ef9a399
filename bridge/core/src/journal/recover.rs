//! Takes over the tasks that the last process left, whether it was ours or the Python bridge, and however it ended.
//!
//! It needs no write, so that answers go out on a full disk too.

use super::Journal;
use crate::context::Context;
use crate::disk::{SharedFile, Step};
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::tasks::{End, FoundReview, Import, Notice, Occasion, Phase, Save, Task};
use crate::text::trust::Origin;
use crate::time::Moment;
use crate::wire::ids::{GatewayId, Instance, LocalId};
use crate::wire::served::Served;

impl Journal {
    /// Takes in the ledger's open tasks. Gives those that the first release held, which are to be taken as served.
    pub fn load(
        &mut self,
        (tasks, import): (Vec<Task>, Option<Import>),
        staged: Vec<LocalId>,
        context: &Context,
        monitor: &mut Monitor,
        now: Moment,
    ) -> Vec<Served> {
        // A kill may have come between a task's rename and the sync.
        self.is_queue_unsynced = true;
        self.backlog.hasten(now.steady);
        tasks.into_iter().for_each(|task| self.tasks.load(task));
        let instance = &context.settings.instance;
        let held = import.map(|import| self.import(import, &staged, instance, monitor, now));
        for id in staged {
            match self.tasks.get(id.as_str()).map(Task::phase) {
                Some(Phase::Publishing(_)) => self.unpublish(&id),
                _ => self.backlog.add(Step::RemoveStaged(id)),
            }
        }
        held.unwrap_or_default()
    }

    /// The tasks in memory, oldest first.
    pub fn oldest_first(&self) -> Vec<LocalId> {
        let mut tasks = Vec::from_iter(self.tasks.iter());
        let position = |task: &Task| task.turn.as_ref().map(|turn| turn.position);
        tasks.sort_by(|a, b| {
            a.story
                .began()
                .total_cmp(&b.story.began())
                .then(position(a).cmp(&position(b)))
        });
        tasks.into_iter().map(|task| task.id.clone()).collect()
    }

    /// Has the disk do what it still owes for a task that was loaded.
    pub fn resume_task(&mut self, id: &LocalId, has_hook: bool) -> Option<&Task> {
        let task = self.tasks.change(id, Save::Soon)?;
        task.resume();
        task.chores.wake &=
            has_hook && matches!(task.phase(), Phase::Fetching(_) | Phase::Queued { .. });
        if task.chores.share {
            self.shared.mark(SharedFile::Task(id.clone()));
        }
        match task.phase() {
            Phase::Sending(Occasion::Recovered) => {}
            Phase::Sending(_) => self.backlog.add(Step::ClearRequest(id.clone())),
            _ => self.take_up_chores(id, None),
        }
        self.tasks.get(id.as_str())
    }

    /// Records a message that was for the bridge itself, and owes the gateway its result.
    pub fn consume(
        &mut self,
        id: LocalId,
        wire_id: GatewayId,
        origin: Origin,
        notice: Option<Notice>,
        now: Moment,
    ) {
        let mut task = Task::closed(id.clone(), wire_id, origin, End::Consumed, notice, now.wall);
        task.handle_serve(None);
        self.tasks.insert(task);
        self.share_task(&id);
    }

    fn import(
        &mut self,
        import: Import,
        staged: &[LocalId],
        instance: &Instance,
        monitor: &mut Monitor,
        now: Moment,
    ) -> Vec<Served> {
        let mut count = 0;
        for listed in import.listed {
            // A task that was never published was never acknowledged, so the gateway serves it again.
            if listed.recorded.as_ref().is_none_or(Task::is_stand_in)
                && listed.held.is_none()
                && staged.contains(&listed.id)
                && !listed.files.show_publication()
            {
                self.tasks.withdraw(&listed.id);
                continue;
            }
            let task = listed.into_task(import.predecessor, instance, now.wall);
            count += usize::from(!task.phase().has_ended());
            self.tasks.insert(task);
        }
        for review in import.reviews {
            self.import_review(review, instance, now);
        }
        for (wire_id, is_notice) in import.consumed {
            let id = instance.local_id(&wire_id);
            if self.tasks.get(id.as_str()).is_none() {
                let notice = is_notice.then_some(Notice::NotApplied);
                self.consume(id, wire_id, Origin::default(), notice, now);
            }
        }
        if count > 0 {
            monitor.log(LogEvent::Imported(count));
        }
        import.held
    }

    /// Takes over a review's record that the ledger may have missed.
    fn import_review(&mut self, mut found: FoundReview, instance: &Instance, now: Moment) {
        let recorded = found.recorded.take();
        let id = recorded.as_ref().map_or(&found.task, |task| &task.id);
        let known = self.tasks.get(id.as_str()).cloned().or(recorded);
        if let Some((task, text)) = found.into_task(known, instance, now.wall) {
            self.texts.extend(text.map(|text| (task.id.clone(), text)));
            self.tasks.insert(task);
        }
    }
}
