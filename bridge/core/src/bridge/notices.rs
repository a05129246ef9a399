//! Who hears that a task got no answer, or that a message did not go out.
//!
//! The sender gets a notice, as the close of the lease, and the owner a note. If either fails, nobody is told in
//! turn, so nothing can loop.

use sha2::{Digest, Sha256};

use super::Bridge;
use crate::disk::{FileMove, Step};
use crate::tasks::{End, Ending, Notice, Reason, Save};
use crate::text::flatten::printable;
use crate::text::proactive::{self, NoteKind};
use crate::time::Moment;
use crate::wire::ids::{GatewayId, LocalId};

const SEE_OUTBOX: &str =
    "To read it or send it again, run `remote-gateway-bridge outbox` on my machine.";

impl Bridge {
    /// Ends a task that can get no answer. `why` is for the owner.
    pub(super) fn give_up(&mut self, id: &LocalId, why: &str, now: Moment) {
        if let Some(task) = self.tasks.change(id, Save::Now) {
            (task.lease.owes_close, task.lease.notice) = (true, Some(Notice::NotAnswered));
            let words = format!("I gave up on {id} without answering it: {why}.");
            task.chores.note = Some(NoteKind::Undelivered.note(task.first_id(), &words).into());
        }
        self.end_task(id, Ending::Closed(End::Failed), None, now);
    }

    /// Has the sender and the owner told that a task's answer is set aside.
    pub(super) fn report_answer(&mut self, id: &LocalId, reason: &Reason) {
        let Some(task) = self.tasks.change(id, Save::Now) else {
            return;
        };
        task.lease.notice = match reason {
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
        };
        // With no room known, the lease is the only way left for a resend. The next serve names the sender.
        // One that was served again during a resend has a new lease, however the first ended.
        task.lease.owes_close |=
            task.origin.is_some() && (!task.lease.spent || task.lease.serves > 1);
        let words = format!("I set aside my answer to {id}: {reason}. {SEE_OUTBOX}");
        task.chores.note = Some(NoteKind::Undelivered.note(task.first_id(), &words).into());
    }

    /// Has the owner told if one of the agent's messages is set aside.
    ///
    /// Call it before the file is put away: a restart in between then leaves the same note again.
    pub(super) fn report_message(&mut self, file: &FileMove) {
        let Ending::SetAside(reason) = &file.ending else {
            return;
        };
        if *reason == Reason::Second || proactive::task_of_note(&file.stem).is_some() {
            return;
        }
        // A note's name has a task's id in it, which says whose owner it is for. This one is no task's.
        let digest = hex::encode(&Sha256::digest(&file.name)[..8]);
        let Some(id) = GatewayId::parse(&format!("message-{digest}")) else {
            return;
        };
        let (id, name) = (
            self.settings.instance.local_id(&id),
            printable(&file.stem, 255),
        );
        let words = format!("I set aside my message {name}: {reason}. {SEE_OUTBOX}");
        let note = NoteKind::Undelivered.note(&id, &words);
        self.backlog.add(Step::LeaveNote(id, note));
    }
}
