//! Results whose task is not in flight, claims that a finished task's answer covers another's, late steps in a
//! finished task's story, and withheld answers. Only the ledger knows what to make of these.

use std::collections::BTreeMap;
use std::time::Duration;

use super::files::Kind;
use super::{Action, Bridge, Job, Life, News};
use crate::conditions::Code;
use crate::disk::{Activity, Fault, Findings, Known, Lookup, Step};
use crate::sends::FileId;
use crate::tasks::{End, Ending, Happening, Occasion, Phase, Reason, Task};
use crate::text::trust::Origin;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// By now the bridge that a result belongs to would have taken it.
const STRAY_AFTER: Duration = Duration::from_secs(10 * 60);
/// An answer this late would only puzzle the room.
const TOO_OLD: Duration = Duration::from_secs(24 * 3600);
const QUESTIONS_AT_ONCE: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Questions {
    waiting: BTreeMap<(LocalId, Asker), Option<Activity>>,
    asked: Vec<((LocalId, Asker), Option<Activity>)>,
    /// What has happened to tasks that had left memory, and when.
    late_steps: BTreeMap<LocalId, Vec<(Happening, f64)>>,
    not_before: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Asker {
    /// The task's own result.
    Stray,
    /// Another task's, which names it.
    Claimant(FileId),
    /// A step to be added to its story.
    LateStep,
    /// Its review, which needs the text.
    Review,
    /// A person who has decided that review from a shell.
    Shell,
}

impl Questions {
    pub fn ask_about_stray(&mut self, id: LocalId, activity: Option<Activity>) {
        let known = self.waiting.entry((id, Asker::Stray)).or_default();
        if let Some(activity) = activity {
            known.get_or_insert(activity).advance(activity);
        }
    }

    pub fn ask_about_holder(&mut self, claimant: FileId, holder: LocalId) {
        self.waiting
            .insert((holder, Asker::Claimant(claimant)), None);
    }

    pub fn ask_for_withheld_text(&mut self, id: LocalId) {
        self.waiting.insert((id, Asker::Review), None);
    }

    pub fn ask_about_decision(&mut self, id: LocalId) {
        self.waiting.insert((id, Asker::Shell), None);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then_some(self.not_before)
    }
}

impl Bridge {
    /// Adds a step to a task's story, even if only the ledger has the task by now.
    pub(super) fn add_to_story(&mut self, id: LocalId, what: Happening, now: Moment) {
        if self.tasks.get(id.as_str()).is_some() {
            return self.tasks.note(&id, what, now.wall);
        }
        let questions = &mut self.questions;
        questions
            .waiting
            .insert((id.clone(), Asker::LateStep), None);
        questions
            .late_steps
            .entry(id)
            .or_default()
            .push((what, now.wall));
    }

    pub(super) fn start_asking(&mut self, now: Moment) {
        let questions = &mut self.questions;
        if questions
            .next_deadline()
            .is_some_and(|due| due <= now.steady)
        {
            questions.asked = std::iter::from_fn(|| questions.waiting.pop_first())
                .take(QUESTIONS_AT_ONCE)
                .collect();
            let ids = questions
                .asked
                .iter()
                .map(|((id, _), _)| id.clone())
                .collect();
            self.start_job(Job::Ask, Action::LookUp(Lookup(ids, Vec::new())));
        }
    }

    pub(super) fn handle_answers(&mut self, outcome: Result<Findings, Fault>, now: Moment) {
        let asked = std::mem::take(&mut self.questions.asked);
        let findings = match outcome {
            _ if self.life != Life::Running => return,
            Ok(findings) => findings,
            Err(fault) => {
                self.questions.waiting.extend(asked);
                self.questions.not_before =
                    self.retry_disk_work(Code::Record, "read the records", &fault, now);
                return self.backlog.hasten(self.questions.not_before);
            }
        };
        self.agent_id = findings.agent_id;
        for (((id, asker), activity), known) in asked.into_iter().zip(findings.known) {
            let task = self
                .tasks
                .get(id.as_str())
                .cloned()
                .or_else(|| self.known_task(&id, &known, now));
            match asker {
                Asker::Stray => self.handle_stray(id, task, &known, activity, now),
                Asker::Claimant(file) => self.handle_holder(file, id, task, now),
                Asker::LateStep => self.add_late_steps(&id, known.task),
                // `outbox rm` has deleted the text, which is not to be reported as lost.
                Asker::Review if known.text.is_none() && known.decision.is_some() => {
                    self.handle_shell_request(&id, task, known.decision, now);
                    self.handle_review_text(&id, None, now);
                }
                Asker::Review => self.handle_review_text(&id, known.text, now),
                Asker::Shell => self.handle_shell_request(&id, task, known.decision, now),
            }
        }
    }

    pub(super) fn add_late_steps(&mut self, id: &LocalId, recorded: Option<Task>) {
        let Some(steps) = self.questions.late_steps.remove(id) else {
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

    fn handle_stray(
        &mut self,
        id: LocalId,
        task: Option<Task>,
        known: &Known,
        activity: Option<Activity>,
        now: Moment,
    ) {
        let name = id.file_name();
        let Some((stamp, age)) = known.files.result else {
            return;
        };
        if self.files.find(&name).is_some() || self.backlog.is_moving(&name, true) {
            return;
        }
        if self
            .tasks
            .get(id.as_str())
            .is_some_and(|task| !task.phase.has_ended())
        {
            return self.notice(name, activity, now);
        }
        if task
            .as_ref()
            .is_some_and(|task| task.chores.leftovers.is_some())
        {
            // Were it taken back now, the step that puts its files away would still come. A later scan finds it.
            return self.scans.hasten(now.steady + super::scans::SCAN);
        }
        if known.is_resend_asked {
            self.backlog.add(Step::ClearResend(id.clone()));
            if task.as_ref().is_none_or(Task::may_be_resent) {
                return self.resend(id, task, now);
            }
        }
        // Other bridges and local jobs use the same directories, and their answers must not go to this gateway.
        let Some(mut task) = task.filter(|task| task.origin.is_some()) else {
            // Were an old one to prove ours after all, it would only be set aside.
            let pause = if age > TOO_OLD { TOO_OLD } else { STRAY_AFTER };
            return self.scans.pass_over(name, now.steady + pause);
        };
        if age <= TOO_OLD && task.goes_on_in(stamp, activity) {
            task.phase = Phase::Sending(Occasion::More);
            task.story.add(Happening::MoreFound, now.wall);
            self.tasks.insert(task);
            self.notice(name, activity, now);
        } else if task.phase != Phase::Closed(End::Unknown) {
            self.follow(name, Kind::Second(id), activity, now);
        } else if age > TOO_OLD {
            self.tasks.insert(task);
            self.tell(News::SettingAside);
            self.end_task(
                &id,
                Ending::SetAside(Reason::Stale),
                Some((stamp, None)),
                now,
            );
        } else if age >= STRAY_AFTER {
            task.phase = Phase::Sending(Occasion::Recovered);
            task.story.add(Happening::AnswerFound, now.wall);
            self.tasks.insert(task);
            self.notice(name, activity, now);
        } else {
            self.scans.pass_over(name, now.steady + (STRAY_AFTER - age));
        }
    }

    fn resend(&mut self, id: LocalId, task: Option<Task>, now: Moment) {
        let unknown = || {
            Task::new(
                id.clone(),
                self.settings.instance.gateway_id(&id),
                Phase::Closed(End::Unknown),
                Happening::Imported,
                now.wall,
            )
        };
        let mut task = task.unwrap_or_else(unknown);
        // Whoever set it aside may have closed its lease since.
        task.lease.spent |= task.phase == Phase::Closed(End::Unknown);
        // A person has read it and wants it sent. It is still guarded as a guest's.
        task.origin.get_or_insert_with(Origin::default);
        task.attempts.forget_text();
        task.parts = None;
        task.phase = Phase::Sending(Occasion::Resend);
        task.story.add(Happening::ResendAsked, now.wall);
        self.tasks.insert(task);
        self.notice(id.file_name(), Some(Activity::Renamed), now);
    }
}
