//! Finds the files that are ours to send, and waits until their writers have finished.
//!
//! An event from the watch is only a cue to look. A periodic scan stands behind it.

use std::time::Duration;

use super::files::{Kind, Stage};
use super::{Outbound, State};
use crate::conditions::Code;
use crate::disk::{Activity, DISK_RETRY, Look, SETTLE, Sight, Stamp};
use crate::journal::Need;
use crate::tasks::{Ending, Phase, Reason, Save, Task};
use crate::text::proactive;
use crate::time::Instant;
use crate::wire::ids::{FileId, LocalId};
use crate::wire::subject::Subject;

const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl State {
    /// The looks that are due. Their end is reported to [`Outbound::handle_sights`].
    pub fn next_looks(&mut self, now: Instant) -> Option<Vec<Look>> {
        self.next_look().filter(|due| *due <= now)?;
        Some(self.files.begin_looks(now))
    }

    /// Starts to follow a file.
    pub(super) fn follow(
        &mut self,
        name: String,
        kind: Kind,
        activity: Option<Activity>,
        now: Instant,
    ) {
        let id = self
            .files
            .add(name, kind, activity.unwrap_or(Activity::Present));
        self.files.look_at(id, Some(now));
        // Events come in the order of writing, but a scan's names in any.
        self.files.set_barrier(id, activity.is_none().then_some(0));
    }
}

impl Outbound<'_> {
    /// Takes note of a name in the results directory. `activity` is `None` for one that a scan found.
    pub fn file_seen(&mut self, name: String, activity: Option<Activity>) {
        let (state, now) = (&mut *self.state, self.now.steady);
        if !self.context.is_running() || self.journal.backlog.is_moving(&name, activity.is_some()) {
            return;
        }
        if let Some(id) = state.files.find(&name) {
            return match activity {
                Some(activity) => self.handle_activity(id, activity),
                None => state.files.look_again_if_unfinished(id, now),
            };
        }
        if activity.is_none() && state.scans.is_passed_over(&name, now) {
            return;
        }
        state.scans.take_up(&name);
        // Other bridges and local jobs share the directory, so most names are nobody's business here.
        let Some(stem) = name.strip_suffix(".txt") else {
            return;
        };
        let kind = match self
            .journal
            .tasks
            .get(stem)
            .map(|task| (task.id.clone(), task.phase()))
        {
            Some((id, Phase::Queued { .. } | Phase::Running | Phase::Sending(_))) => {
                Kind::Answer(id, None)
            }
            Some((id, Phase::Publishing(_))) => {
                let known = state.scans.early.entry(id).or_default();
                if let Some(activity) = activity {
                    known.get_or_insert(activity).advance(activity);
                }
                return;
            }
            Some((_, Phase::Fetching(_))) => return,
            _ if proactive::is_message(&name) => Kind::Message {
                stem: stem.to_owned(),
                record: None,
            },
            _ => {
                if let Some(id) = self.context.settings.instance.parse_possible(stem) {
                    self.journal.lookups.add_unknown_result(id, activity);
                }
                return;
            }
        };
        state.follow(name, kind, activity, now);
    }

    fn handle_activity(&mut self, id: FileId, activity: Activity) {
        let Some(file) = self.state.files.get_mut(id) else {
            return;
        };
        let is_news = file.activity.advance(activity);
        file.is_touched |= is_news;
        file.was_renamed =
            activity == Activity::Renamed || file.was_renamed && activity != Activity::Writing;
        file.unchanged.take_if(|_| activity == Activity::Closed);
        // A file that waits for a place in the scheduler is read afresh when it gets one.
        if is_news
            && matches!(file.stage, Stage::Waiting)
            && !self.sends.contains(&Subject::File(id))
        {
            self.state.files.look_at(id, Some(self.now.steady));
        }
    }

    /// Takes up the built-in worker's answer. `unwritten` is its text if the disk would not take it, to send from memory.
    pub fn handle_answer(&mut self, id: &LocalId, unwritten: Option<String>) {
        let name = id.file_name();
        let is_followed = self.state.files.find(&name).is_some();
        if !is_followed {
            self.file_seen(name.clone(), Some(Activity::Renamed));
        }
        let file = self
            .state
            .files
            .find(&name)
            .and_then(|file| self.state.files.get_mut(file));
        if let Some(file) = file.filter(|_| !is_followed || unwritten.is_none()) {
            file.unwritten =
                unwritten.map(|text| (Stamp::of_unwritten(&text, self.now.nanoseconds()), text));
        }
    }

    /// Takes note that a task is published, so that its result is to come.
    pub fn expect_result(&mut self, id: &LocalId) {
        self.state
            .scans
            .quicken(self.context.settings.scan_every, self.now.steady);
        self.state.scans.take_up(&id.file_name());
    }

    /// The gateway still waits for a task that the agent has. Its result or its own file may have been missed.
    pub fn handle_repeat(&mut self, id: &LocalId) {
        self.expect_result(id);
        self.file_seen(id.file_name(), None);
        self.state.scans.call_roll_soon(self.now.steady);
    }

    /// Takes up the results that came early, now that it is known which tasks were published.
    pub fn take_up_early_results(&mut self) {
        for (id, activity) in std::mem::take(&mut self.state.scans.early) {
            self.file_seen(id.file_name(), activity);
            if let Some(file) = self.state.files.find(&id.file_name()) {
                self.state.files.set_barrier(file, Some(0));
            }
        }
    }

    pub fn handle_sights(&mut self, sights: Vec<Sight>) {
        for (id, sight) in self.state.files.end_looks().into_iter().zip(sights) {
            let is_waiting =
                (self.state.files.get(id)).is_some_and(|file| matches!(file.stage, Stage::Waiting));
            if self.context.is_running() && is_waiting {
                self.handle_sight(id, sight);
            }
        }
        if self.state.files.unreadable.is_empty() {
            self.monitor.clear(Code::UnreadableResult);
        }
    }

    fn handle_sight(&mut self, id: FileId, sight: Sight) {
        let now = self.now.steady;
        if matches!(sight, Sight::Skipped) {
            return self.state.files.look_at(id, Some(Instant::ORIGIN));
        }
        let sight = match self
            .state
            .files
            .get(id)
            .and_then(|file| file.unwritten.clone())
        {
            Some((stamp, text)) => Sight::Text(stamp, text),
            None => sight,
        };
        self.state.files.set_barrier(id, None);
        self.state.files.unreadable.remove(&id);
        let is_blank = matches!(&sight, Sight::Text(_, text) if text.trim().is_empty());
        if let Some(task) = self.task_id_of(id) {
            self.state.suspects.note_result(&task, is_blank, now);
        }
        // A blank line after an answer's last part would otherwise stay for ever.
        let is_more = self.task_of(id).and_then(Task::earlier_parts).is_some();
        match sight {
            Sight::Text(stamp, text) if is_more || !is_blank => {
                self.handle_whole(id, stamp);
                self.handle_text(id, stamp, text);
            }
            Sight::TooLarge(stamp) => self.refuse(id, stamp, Reason::TooLarge),
            Sight::NotAFile(stamp) => self.refuse(id, stamp, Reason::NotAFile),
            Sight::Unfinished(stamp, wait) => {
                // Later files wait for one that is nearly ready, so it is looked at once it is that.
                let is_near = wait <= SETTLE;
                let next_look = if is_near { wait } else { wait - SETTLE };
                self.look_later(id, next_look.min(LOOK_AGAIN));
                (self.state.files).set_barrier(id, is_near.then_some(stamp.modified));
                if let Some(file) = self.state.files.get_mut(id) {
                    file.unchanged = file
                        .unchanged
                        .filter(|(old, _)| *old == stamp)
                        .or(Some((stamp, now)));
                }
            }
            Sight::Unreadable(fault) => {
                self.state.files.unreadable.insert(id);
                self.monitor.retry_disk_work(
                    Code::UnreadableResult,
                    "read a result",
                    &fault,
                    self.now,
                );
                self.look_later(id, DISK_RETRY);
            }
            Sight::Text(..) | Sight::Absent | Sight::Skipped => self.handle_nothing(id),
        }
    }

    /// Takes a file out of the scheduler until another look.
    pub(super) fn look_later(&mut self, id: FileId, wait: Duration) {
        self.sends.cancel(&Subject::File(id));
        let is_touched = self.state.files.get(id).is_some_and(|file| file.is_touched);
        let wait = if is_touched { Duration::ZERO } else { wait };
        self.state.files.look_at(id, Some(self.now.steady + wait));
    }

    fn handle_whole(&mut self, id: FileId, stamp: Stamp) {
        self.state.files.look_at(id, None);
        let Some(file) = self.state.files.get_mut(id) else {
            return;
        };
        if !file.is_touched {
            // How this content was written says nothing of the next.
            file.activity = Activity::Present;
        }
        if file.finished.replace(stamp) != Some(stamp) {
            self.state.preserve_later(id, self.now.steady);
        }
        let (at, time_ms) = (self.now.wall, self.context.clock.ms_at(self.now.steady));
        if self.task_of(id).is_some_and(Task::awaits_result)
            && let Some(task) = self.change_task_of(id, Save::Soon)
        {
            task.find_answer(at);
            if let Some(ask) = &mut task.ask {
                ask.sending_from_ms = Some(time_ms);
            }
        }
    }

    /// The file is gone or blank.
    fn handle_nothing(&mut self, id: FileId) {
        if self.state.files.get(id).is_some_and(|file| file.is_touched) {
            return self.look_later(id, Duration::ZERO);
        }
        if self
            .task_of(id)
            .is_some_and(|task| matches!(task.phase(), Phase::Sending(_)))
        {
            self.change_task_of(id, Save::Soon)
                .into_iter()
                .for_each(Task::lose_answer);
            let is_workers =
                |task: &&Task| self.context.settings.worker.is_some() && !task.phase().has_ended();
            if let Some(task) = self.task_of(id).filter(is_workers) {
                self.journal.lookups.add(task.id.clone(), Need::Unanswered);
            }
        }
        if let Some(record) = self.drop_file(id).as_ref().and_then(|file| file.record()) {
            self.journal.backlog.forget_message(record.claimed.clone());
        }
    }

    /// Sets aside a file that cannot be sent whatever it says.
    fn refuse(&mut self, id: FileId, stamp: Stamp, reason: Reason) {
        self.handle_whole(id, stamp);
        match self.state.files.get(id) {
            Some(file) if self.is_anothers(file, stamp.modified) => {
                self.leave_for_now(id, stamp.modified)
            }
            _ => self.end_file(id, Ending::SetAside(reason), None),
        }
    }
}
