//! Takes over what the last process left, whether it was ours or the Python bridge, and however it ended.

use super::files::Kind;
use super::{Action, Bridge, Life, News};
use crate::conditions::Code;
use crate::disk::{Fault, MessageRecord, SharedFile, Step, Survey};
use crate::sends::{FileId, Lane, Send, Subject};
use crate::tasks::{Ack, Ending, Import, Notice, Occasion, Phase, Reason, Save, Task};
use crate::text::proactive;
use crate::text::trust::Origin;
use crate::time::Moment;
use crate::wire::ids::LocalId;
use crate::wire::request::Batch;

impl Bridge {
    /// It needs no write, so that answers go out on a full disk too.
    pub(super) fn handle_survey(&mut self, outcome: Result<Survey, Fault>, now: Moment) {
        self.job = None;
        let survey = match outcome {
            _ if self.life == Life::Leaving => return,
            Ok(survey) => survey,
            Err(fault) => {
                let not_before = self.retry_disk_work(
                    Code::Storage,
                    "take over the workspace's tasks",
                    &fault,
                    now,
                );
                self.life = Life::Loading { not_before };
                return;
            }
        };
        self.life = Life::Running;
        self.agent_id = survey.agent_id;
        self.owner.upgrade = survey.upgrade;
        self.clear(Code::Storage, now);
        // A kill may have come between a task's rename and the sync.
        self.intake.doubt_queue();
        self.backlog.hasten(now.steady);

        survey
            .tasks
            .into_iter()
            .for_each(|task| self.tasks.load(task));
        survey
            .import
            .into_iter()
            .for_each(|import| self.import(import, &survey.staged, now));
        for id in survey.staged {
            match self.tasks.get(id.as_str()).map(|task| &task.phase) {
                Some(Phase::Publishing(_)) => self.unpublish(&id),
                _ => self.backlog.add(Step::RemoveStaged(id)),
            }
        }
        let mut tasks: Vec<_> = self
            .tasks
            .iter()
            .map(|task| (task.story.began(), task.id.clone()))
            .collect();
        tasks.sort_by(|a, b| a.0.total_cmp(&b.0));
        tasks.iter().for_each(|(_, id)| self.resume_task(id, now));
        self.resume_holds(now);
        self.resume_messages(survey.abandoned, survey.messages, now);
        self.sends
            .queue(&Subject::Heartbeat, Send::unordered(Lane::Other, now));
    }

    fn import(&mut self, import: Import, staged: &[LocalId], now: Moment) {
        let mut count = 0;
        for listed in import.listed {
            // Never published, so never acknowledged: the gateway serves it again.
            if listed.recorded.as_ref().is_none_or(Task::is_stand_in)
                && listed.held.is_none()
                && staged.contains(&listed.id)
                && !listed.files.show_publication()
            {
                self.tasks.withdraw(&listed.id);
                continue;
            }
            let task = listed.into_task(import.predecessor, &self.settings.instance, now.wall);
            count += usize::from(!task.phase.has_ended());
            self.tasks.insert(task);
        }
        for review in import.reviews {
            self.import_review(review, now);
        }
        for (id, is_notice) in import.consumed {
            let local = self.settings.instance.local_id(&id);
            if self.tasks.get(local.as_str()).is_none() {
                let notice = is_notice.then_some(Notice::NotApplied);
                self.consume(&id, Origin::default(), notice, now);
            }
        }
        if count > 0 {
            self.tell(News::Imported(count));
        }
        self.handle_batch(
            Batch {
                tasks: import.held,
                ..Batch::default()
            },
            now,
        );
    }

    fn resume_task(&mut self, id: &LocalId, now: Moment) {
        let Some(task) = self.tasks.change(id, Save::Soon) else {
            return;
        };
        if matches!(task.phase, Phase::Publishing(_)) {
            task.phase = Phase::QUEUED;
        }
        if task.lease.ack == Ack::Due && !matches!(task.phase, Phase::Fetching(_)) {
            task.lease.ack = Ack::Settled;
        }
        task.chores.wake &= self.settings.has_hook
            && matches!(task.phase, Phase::Fetching(_) | Phase::Queued { .. });
        if task.chores.share {
            self.sharing.mark(SharedFile::Task(id.clone()));
        }
        match task.phase {
            Phase::Queued { .. } if task.chores.wake => {
                self.actions.push_back(Action::Wake(id.clone()))
            }
            Phase::Sending(occasion) => {
                self.notice(id.file_name(), None, now);
                self.backlog.extend(
                    (occasion != Occasion::Recovered).then(|| Step::ClearResend(id.clone())),
                );
            }
            _ => self.take_up_chores(id, None),
        }
        self.queue_lease_request(id, now);
        self.pursue_review(id, now);
    }

    fn resume_holds(&mut self, now: Moment) {
        let turn = |phase: &Phase| match phase {
            Phase::Fetching(hold) => Some(hold.turn),
            _ => None,
        };
        let mut held: Vec<_> = self
            .tasks
            .iter()
            .filter_map(|task| {
                Some((
                    turn(&task.phase)?,
                    task.id.clone(),
                    task.room().map(str::to_owned),
                ))
            })
            .collect();
        held.sort();
        held.iter()
            .for_each(|(turn, id, room)| self.holds.add(id, *turn, room.as_deref(), now.steady));
        held.iter().for_each(|(_, id, _)| self.pursue_hold(id, now));
    }

    fn resume_messages(
        &mut self,
        abandoned: Vec<String>,
        mut records: Vec<MessageRecord>,
        now: Moment,
    ) {
        for (name, number) in abandoned.into_iter().zip(0..) {
            let Some(stem) = proactive::parse_claim(&name).map(|(stem, _)| stem.to_owned()) else {
                continue;
            };
            let record = records
                .iter()
                .position(|record| record.claimed == name)
                .map(|at| records.swap_remove(at));
            let ending = match record {
                Some(MessageRecord {
                    ending: Some(ending),
                    ..
                }) => ending,
                // It is claimed afresh before its next request, so that no other bridge takes it for abandoned.
                Some(record) if !record.attempts.message_started => {
                    let record = MessageRecord {
                        attempts: record.attempts,
                        ..MessageRecord::new(&stem, self.settings.pid, FileId(number), now)
                    };
                    self.follow(
                        name,
                        Kind::Message {
                            stem,
                            record: Some(Box::new(record)),
                        },
                        None,
                        now,
                    );
                    continue;
                }
                _ => {
                    self.tell(News::SettingAside);
                    Ending::SetAside(Reason::PerhapsPosted(
                        "its sender ended while posting it".to_owned(),
                    ))
                }
            };
            self.put_away(name, stem, None, ending);
        }
        records
            .into_iter()
            .for_each(|record| self.backlog.forget_message(record.claimed));
    }
}
