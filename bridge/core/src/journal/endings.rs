//! Ends a task or a message, has its files put away, and has those told who would otherwise wait in vain.
//!
//! The sender gets a notice, as the close of the lease, and the owner a note. If either fails, nobody is told of that,
//! so nothing can loop.

use sha2::{Digest, Sha256};

use super::Journal;
use crate::disk::{FileMove, PutAway, Stamp, Step};
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::tasks::{End, Ending, Leftovers, Notice, Phase, Reason, Save};
use crate::text::flatten::printable;
use crate::text::proactive::{self, NoteKind};
use crate::time::Moment;
use crate::wire::ids::{GatewayId, Instance, LocalId};

const SEE_OUTBOX: &str =
    "To read it or send it again, run `remote-gateway-bridge outbox` on my machine.";

impl Journal {
    /// Ends a task. `result` is the file that ended it, and the text that was sent.
    pub fn end_task(
        &mut self,
        id: &LocalId,
        ending: Ending,
        result: Option<(Stamp, Option<String>)>,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        if self.tasks.get(id.as_str()).is_some() {
            self.add_late_steps(id, None);
        }
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        let (stamp, sent) = result.unzip();
        task.end(ending, stamp, now.wall);
        monitor.log(match task.phase() {
            Phase::SetAside(Reason::Withheld(_)) => LogEvent::Withheld(id.clone()),
            phase => LogEvent::Ended(id.clone(), phase.state()),
        });
        self.take_up_chores(id, sent.flatten());
    }

    /// Ends a task that has no result. The bridge closes its lease, with this notice or in silence.
    pub fn close_task(
        &mut self,
        id: &LocalId,
        end: End,
        notice: Option<Notice>,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        if let Some(task) = self.tasks.change(id, Save::Now) {
            task.owe_close();
            task.set_notice(notice);
        }
        self.end_task(id, Ending::Closed(end), None, monitor, now);
    }

    /// Ends a task that can get no answer. `why` is for the owner.
    pub fn give_up(&mut self, id: &LocalId, why: &str, monitor: &mut Monitor, now: Moment) {
        if let Some(task) = self.tasks.change(id, Save::Now) {
            let words = format!("I gave up on {id} without answering it: {why}.");
            task.chores.note = Some(NoteKind::Undelivered.note(task.first_id(), &words).into());
        }
        self.close_task(id, End::Failed, Some(Notice::NotAnswered), monitor, now);
    }

    /// Has the sender and the owner told that a task's answer is set aside.
    pub fn report_answer(&mut self, id: &LocalId, reason: &Reason) {
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        task.set_notice(match reason {
            // The guard has told the owner, and the others leave nobody waiting.
            Reason::Withheld(_) | Reason::Second | Reason::Stale | Reason::Imported => return,
            Reason::PerhapsPosted(_) | Reason::NotReleased(_) | Reason::SendFailed(_) => None,
            Reason::Refused(_)
            | Reason::TooLarge
            | Reason::TooLong
            | Reason::NotAttached(_)
            | Reason::NotAFile
            | Reason::UnknownSender
            | Reason::NowhereToPost => Some(Notice::NotDelivered),
        });
        // With no sender known the lease stays open, as the only way left for a resend.
        // A task that was served again during a resend has a new lease, however the first ended.
        if task.origin.is_some() && (!task.lease().spent || task.lease().serves > 1) {
            task.owe_close();
        }
        let words = format!("I set aside my answer to {id}: {reason}. {SEE_OUTBOX}");
        task.chores.note = Some(NoteKind::Undelivered.note(task.first_id(), &words).into());
    }

    /// Has the disk do what is still owed for a task that has ended.
    pub fn take_up_chores(&mut self, id: &LocalId, sent: Option<String>) {
        let Some(task) = self.tasks.get(id.as_str()) else {
            return;
        };
        let ending = match task.phase() {
            Phase::Closed(end) => Ending::Closed(*end),
            Phase::SetAside(reason) => Ending::SetAside(reason.clone()),
            Phase::HeldForOwner(_) => {
                let why = task.review.iter().map(|review| &*review.reason).collect();
                Ending::SetAside(Reason::Withheld(why))
            }
            _ => return,
        };
        let note = task.chores.note.as_deref().cloned();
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
                let task = Some(id.clone());
                Step::PutAway(PutAway { task, file })
            }));
    }

    /// Has a file put away that is no task's answer, and the owner told if it is a message that is set aside.
    pub fn put_away(&mut self, file: FileMove, instance: &Instance) {
        // The note goes first, so that a restart in between leaves the same note again.
        self.backlog.extend(note_on(&file, instance));
        let (task, file) = (None, Some(file));
        self.backlog.add(Step::PutAway(PutAway { task, file }));
    }
}

fn note_on(file: &FileMove, instance: &Instance) -> Option<Step> {
    let Ending::SetAside(reason) = &file.ending else {
        return None;
    };
    if *reason == Reason::Second || proactive::task_of_note(&file.stem).is_some() {
        return None;
    }
    // A note's name must hold a task's id, which says whose owner it is for. So this one gets an id that no task has.
    let digest = hex::encode(&Sha256::digest(&file.name)[..8]);
    let id = instance.local_id(&GatewayId::parse(&format!("message-{digest}"))?);
    let name = printable(&file.stem, 255);
    let words = format!("I set aside my message {name}: {reason}. {SEE_OUTBOX}");
    let note = NoteKind::Undelivered.note(&id, &words);
    Some(Step::LeaveNote(id, note))
}
