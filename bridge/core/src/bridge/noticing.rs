//! Finds the files that are ours to send, and waits until their writers have finished.
//!
//! An event from the watch is only a cue to look. A periodic scan stands behind it.

use std::time::Duration;

use super::files::{Kind, Stage};
use super::scans::ROLL_CALL_EVERY;
use super::{Action, Bridge, DISK_RETRY, Life};
use crate::conditions::Code;
use crate::disk::{Activity, SETTLE, Sight, Stamp};
use crate::sends::{FileId, Subject};
use crate::tasks::{Ending, Happening, Occasion, Phase, Reason, Save};
use crate::text::proactive;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl Bridge {
    /// Takes note of a name in the results directory. `activity` is `None` for one that a scan found.
    pub(super) fn notice(&mut self, name: String, activity: Option<Activity>, now: Moment) {
        if self.life != Life::Running || self.backlog.is_moving(&name, activity.is_some()) {
            return;
        }
        if let Some(id) = self.files.find(&name) {
            return match activity {
                Some(activity) => self.handle_activity(id, activity, now),
                None => self.files.look_again_if_unfinished(id, now.steady),
            };
        }
        if activity.is_none() && self.scans.is_passed_over(&name, now.steady) {
            return;
        }
        self.scans.take_up(&name);
        // Other bridges and local jobs share the directory, so most names are nobody's business here.
        let Some(stem) = name.strip_suffix(".txt") else {
            return;
        };
        let kind = match self
            .tasks
            .get(stem)
            .map(|task| (task.id.clone(), &task.phase))
        {
            Some((id, Phase::Queued { .. } | Phase::Sending(_))) => Kind::Answer(id, None),
            Some((id, Phase::Publishing(_))) => {
                let known = self.scans.early.entry(id).or_default();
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
                return self
                    .settings
                    .instance
                    .parse_possible(stem)
                    .into_iter()
                    .for_each(|id| self.questions.ask_about_stray(id, activity));
            }
        };
        self.follow(name, kind, activity, now);
    }

    /// Starts to follow a file.
    pub(super) fn follow(
        &mut self,
        name: String,
        kind: Kind,
        activity: Option<Activity>,
        now: Moment,
    ) {
        let id = self
            .files
            .add(name, kind, activity.unwrap_or(Activity::Present));
        self.files.look_at(id, Some(now.steady));
        // Events come in the order of writing, but a scan's names in any.
        self.files.hold(id, activity.is_none().then_some(0));
    }

    fn handle_activity(&mut self, id: FileId, activity: Activity, now: Moment) {
        let Some(file) = self.files.get_mut(id) else {
            return;
        };
        let is_news = file.activity.advance(activity);
        file.is_touched |= is_news;
        file.was_renamed =
            activity == Activity::Renamed || file.was_renamed && activity != Activity::Writing;
        file.unchanged.take_if(|_| activity == Activity::Closed);
        // One that waits for its turn is read afresh then.
        if is_news
            && matches!(file.stage, Stage::Waiting)
            && !self.sends.contains(&Subject::File(id))
        {
            self.files.look_at(id, Some(now.steady));
        }
    }

    /// Takes note that a task is published, so that its result is to come.
    pub(super) fn expect_result(&mut self, id: &LocalId, now: Moment) {
        self.scans.quicken(self.settings.scan_every, now.steady);
        self.scans.take_up(&id.file_name());
    }

    /// Takes up the early results, now that it is known which tasks were published.
    pub(super) fn notice_early_results(&mut self, now: Moment) {
        for (id, activity) in std::mem::take(&mut self.scans.early) {
            self.notice(id.file_name(), activity, now);
            if let Some(file) = self.files.find(&id.file_name()) {
                self.files.hold(file, Some(0));
            }
        }
    }

    pub(super) fn next_look(&self) -> Option<Instant> {
        (self.files.next_deadline()).filter(|_| self.scans.early.is_empty())
    }

    pub(super) fn start_looks(&mut self, now: Moment) {
        if self.next_look().is_some_and(|due| due <= now.steady) {
            let looks = self.files.begin_looks(now.steady);
            self.actions.push_back(Action::Look(looks));
        }
    }

    pub(super) fn handle_sights(&mut self, sights: Vec<Sight>, now: Moment) {
        for (id, sight) in self.files.end_looks().into_iter().zip(sights) {
            if self.life == Life::Running
                && self
                    .files
                    .get(id)
                    .is_some_and(|file| matches!(file.stage, Stage::Waiting))
            {
                self.handle_sight(id, sight, now);
            }
        }
        if self.files.unreadable.is_empty() {
            self.clear(Code::UnreadableResult, now);
        }
    }

    fn handle_sight(&mut self, id: FileId, sight: Sight, now: Moment) {
        if matches!(sight, Sight::Skipped) {
            return self.files.look_at(id, Some(Instant::ORIGIN));
        }
        self.files.hold(id, None);
        self.files.unreadable.remove(&id);
        if let Some(Kind::Answer(task, _)) = self.files.get(id).map(|file| &file.kind) {
            let is_blank = matches!(&sight, Sight::Text(_, text) if text.trim().is_empty());
            self.watch.note_result(task, is_blank, now.steady);
        }
        // A blank line after the last part would otherwise stay for ever.
        let is_more = self.earlier_parts(id).is_some();
        match sight {
            Sight::Text(stamp, text) if is_more || !text.trim().is_empty() => {
                self.handle_whole(id, stamp, now);
                self.handle_text(id, stamp, text, now);
            }
            Sight::TooLarge(stamp) => self.refuse(id, stamp, Reason::TooLarge, now),
            Sight::NotAFile(stamp) => self.refuse(id, stamp, Reason::NotAFile, now),
            Sight::Unfinished(stamp, wait) => {
                self.look_later(id, wait.min(LOOK_AGAIN), now);
                self.files
                    .hold(id, (wait <= SETTLE).then_some(stamp.modified));
                if let Some(file) = self.files.get_mut(id) {
                    file.unchanged = file
                        .unchanged
                        .filter(|(old, _)| *old == stamp)
                        .or(Some((stamp, now.steady)));
                }
            }
            Sight::Unreadable(fault) => {
                self.files.unreadable.insert(id);
                self.retry_disk_work(Code::UnreadableResult, "read a result", &fault, now);
                self.look_later(id, DISK_RETRY, now);
            }
            Sight::Text(..) | Sight::Absent | Sight::Skipped => self.handle_nothing(id, now),
        }
    }

    /// Takes a file out of the scheduler until another look.
    pub(super) fn look_later(&mut self, id: FileId, wait: Duration, now: Moment) {
        self.sends.remove(&Subject::File(id));
        self.end_waits(id);
        let is_touched = self.files.get(id).is_some_and(|file| file.is_touched);
        self.files.look_at(
            id,
            Some(if is_touched {
                now.steady
            } else {
                now.steady + wait
            }),
        );
    }

    fn handle_whole(&mut self, id: FileId, stamp: Stamp, now: Moment) {
        self.files.look_at(id, None);
        let Some(file) = self.files.get_mut(id) else {
            return;
        };
        if !file.is_touched {
            // What was seen of this content says nothing of the next.
            file.activity = Activity::Present;
        }
        if file.finished.replace(stamp) != Some(stamp) {
            self.backlog.preserve_later(id, now.steady);
        }
        if let Kind::Answer(id, _) = &file.kind
            && self
                .tasks
                .get(id.as_str())
                .is_some_and(|task| matches!(task.phase, Phase::Queued { .. }))
            && let Some(task) = self.tasks.change(id, Save::Soon)
        {
            task.phase = Phase::Sending(Occasion::Answer);
            task.story.add(Happening::AnswerFound, now.wall);
            if let Some(ask) = &mut task.ask {
                ask.sending_from_ms = Some(self.watch.time_ms(now.steady));
            }
        }
    }

    /// The file is gone or blank.
    fn handle_nothing(&mut self, id: FileId, now: Moment) {
        if self.files.get(id).is_some_and(|file| file.is_touched) {
            return self.look_later(id, Duration::ZERO, now);
        }
        let Some(file) = self.drop_file(id) else {
            return;
        };
        match file.kind {
            Kind::Answer(id, _)
                if self
                    .tasks
                    .get(id.as_str())
                    .is_some_and(|task| matches!(task.phase, Phase::Sending(_))) =>
            {
                if let Some(task) = self.tasks.change(&id, Save::Soon) {
                    task.phase = (task.earlier_parts())
                        .map_or(Phase::QUEUED, |parts| Phase::Closed(parts.end));
                }
            }
            Kind::Message {
                record: Some(record),
                ..
            } => self.backlog.forget_message(record.claimed),
            _ => {}
        }
    }

    /// Sets aside a file that cannot be sent whatever it says.
    fn refuse(&mut self, id: FileId, stamp: Stamp, reason: Reason, now: Moment) {
        self.handle_whole(id, stamp, now);
        match self.files.get(id) {
            Some(file) if self.is_anothers(file, stamp.modified, now) => {
                self.leave_for_now(id, stamp.modified, now)
            }
            _ => self.end_file(id, Ending::SetAside(reason), None, now),
        }
    }

    pub(super) fn leave_to_another(&mut self, id: FileId, now: Moment) {
        if let Some(file) = self.drop_file(id) {
            self.scans
                .pass_over(file.name, now.steady + ROLL_CALL_EVERY);
        }
    }
}
