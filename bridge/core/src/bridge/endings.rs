//! Ends a file or a task, and has what it leaves put away.

use super::files::Kind;
use super::{Bridge, News};
use crate::disk::{FileMove, MessageRecord, PutAway, Stamp, Step};
use crate::sends::FileId;
use crate::tasks::{Attempts, End, Ending, Happening, Leftovers, Note, Phase, Reason, Save};
use crate::text::proactive;
use crate::time::Moment;
use crate::wire::ids::LocalId;

impl Bridge {
    /// Ends a file, and has those told who wait for it in vain.
    pub(super) fn end_file(
        &mut self,
        id: FileId,
        ending: Ending,
        sent: Option<String>,
        now: Moment,
    ) {
        if let (Some(task), Ending::SetAside(reason)) = (self.task_of(id), &ending) {
            self.report_answer(&task, reason);
        }
        self.retire_file(id, ending, sent, now);
    }

    pub(super) fn retire_file(
        &mut self,
        id: FileId,
        ending: Ending,
        sent: Option<String>,
        now: Moment,
    ) {
        let Some(file) = self.drop_file(id) else {
            return;
        };
        if matches!(ending, Ending::SetAside(_)) {
            self.tell(News::SettingAside);
        }
        let stem = match file.kind {
            Kind::Answer(task, _) => {
                let mut ending = ending;
                if let (Some(task), Ending::Closed(end)) =
                    (self.tasks.change(&task, Save::Now), &mut ending)
                {
                    if let Some(parts) = task.earlier_parts().and(file.reading.as_ref()) {
                        *end = parts.end;
                    }
                    task.parts = file.reading.map(|mut parts| {
                        (parts.sent_at, parts.was_renamed) = (now.wall, file.was_renamed);
                        parts
                    });
                }
                self.end_task(&task, ending, file.finished.map(|stamp| (stamp, sent)), now);
                // What was written since it was read is a second result.
                self.backlog.is_moving(&file.name, file.is_touched);
                return;
            }
            Kind::Second(task) => task.to_string(),
            Kind::Message { stem, record } => {
                if let Some(record) = record {
                    self.backlog.forget_message(record.claimed.clone());
                    if proactive::parse_claim(&file.name).is_some() {
                        self.backlog.save_message(&MessageRecord {
                            claimed: file.name.clone(),
                            ending: Some(ending.clone()),
                            ..*record
                        });
                    }
                }
                stem
            }
        };
        self.put_away(file.name, stem, file.finished, ending);
    }

    /// Has a file put away that is no task's answer.
    pub(super) fn put_away(
        &mut self,
        name: String,
        stem: String,
        stamp: Option<Stamp>,
        ending: Ending,
    ) {
        let file = FileMove {
            name,
            stem,
            stamp,
            ending,
            sent: None,
        };
        self.report_message(&file);
        self.backlog.add(Step::PutAway(PutAway {
            task: None,
            file: Some(file),
        }));
    }

    /// Ends a task. `result` is the file that ended it, and the text that was sent.
    pub(super) fn end_task(
        &mut self,
        id: &LocalId,
        ending: Ending,
        result: Option<(Stamp, Option<String>)>,
        now: Moment,
    ) {
        if self.tasks.get(id.as_str()).is_some() {
            // A command that a crash cut short is reported before its task is loaded.
            self.add_late_steps(id, None);
        }
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        let ending = match ending {
            Ending::Closed(End::Answered) if task.story.has_notice_for_answer() => {
                Ending::Closed(End::Failed)
            }
            ending => ending,
        };
        let (phase, happening) = match ending {
            Ending::Closed(end) => (Phase::Closed(end), Happening::Closed(end)),
            Ending::SetAside(reason) => {
                (Phase::SetAside(reason.clone()), Happening::SetAside(reason))
            }
        };
        if matches!(phase, Phase::Closed(_)) {
            task.attempts = Attempts::default();
        }
        let (stamp, sent) = result.unzip();
        task.story.add(happening, now.wall);
        let has_files = !matches!(task.phase, Phase::Fetching(_));
        (task.phase, task.chores.wake) = (phase, false);
        task.chores.leftovers = has_files.then_some(Leftovers { result: stamp });
        let news = match &task.phase {
            Phase::SetAside(Reason::Withheld(_)) => News::Withheld(id.clone()),
            phase => News::Ended(id.clone(), phase.state()),
        };
        self.tell(news);
        self.take_up_chores(id, sent.flatten());
    }

    /// Has the disk do what is still owed for a task that has ended.
    pub(super) fn take_up_chores(&mut self, id: &LocalId, sent: Option<String>) {
        let Some(task) = self.tasks.get(id.as_str()) else {
            return;
        };
        let ending = match &task.phase {
            Phase::Closed(end) => Ending::Closed(*end),
            Phase::SetAside(reason) => Ending::SetAside(reason.clone()),
            Phase::HeldForOwner(_) => {
                let why = task.review.iter().map(|review| &*review.reason).collect();
                Ending::SetAside(Reason::Withheld(why))
            }
            _ => return,
        };
        let note: Option<Note> = task.chores.note.as_deref().cloned();
        self.backlog
            .extend(note.map(|note| Step::LeaveNote(id.clone(), note)));
        self.backlog
            .extend(task.chores.leftovers.map(|Leftovers { result }| {
                let file = result.map(|stamp| FileMove {
                    name: id.file_name(),
                    stem: id.to_string(),
                    stamp: Some(stamp),
                    ending,
                    sent,
                });
                Step::PutAway(PutAway {
                    task: Some(id.clone()),
                    file,
                })
            }));
    }
}
