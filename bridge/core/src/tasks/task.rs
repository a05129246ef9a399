//! One task, and every way in which its phase or its lease can change. No other file can write either.
//!
//! ```text
//! served ─▶ Fetching ─▶ Publishing ─▶ Queued ─▶ (Running) ─▶ Sending ─▶ Closed
//!                                                               ▲  ├─▶ HeldForOwner ─▶ Closed
//!                                                     (resend)  └──┴─▶ SetAside
//! ```
//!
//! A task is also the ledger's record, as JSON. A new field needs a default, and no stored name may change.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ask::{Ask, ManifestEntry};
use super::attempts::Attempts;
use super::chores::{Chores, Leftovers};
use super::ending::{End, Ending, Notice};
use super::hold::Hold;
use super::is_default;
use super::lease::{Ack, Lease};
use super::parts::Parts;
use super::phase::{Occasion, Phase, ReviewStage};
use super::reask::Reask;
use super::review::Review;
use super::story::{Happening, Story};
use super::turn::Turn;
use crate::stamp::Stamp;
use crate::text::prose::Flaw;
use crate::text::trust::Origin;
use crate::wire::ids::{GatewayId, LocalId};

/// A task, from when it is served until its files are put away, and in the ledger ever after.
///
/// What few tasks have is boxed, since thousands may be in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Its id in the workspace.
    pub id: LocalId,
    /// The id under which it is answered. A task that is reasked has the first's.
    pub wire_id: GatewayId,
    /// As it was at intake, whatever has happened to its file. `None` if it was imported without its headers.
    pub origin: Option<Origin>,
    /// Where it stands.
    phase: Phase,
    /// What the gateway is owed for it.
    #[serde(default, skip_serializing_if = "is_default")]
    lease: Lease,
    /// What has been sent for it that is not safe to repeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: Attempts,
    /// What is still to be done for it on this machine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chores: Chores,
    /// Since when it has waited for an answer, on the workspace's clock, which leaves out sleep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits_from_ms: Option<u64>,
    /// The attachments that were fetched for it, which go when it is pruned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub downloads: Vec<PathBuf>,
    /// The owner's review of its answer, if that was withheld.
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: Option<Box<Review>>,
    /// The digest of the file that the agent was given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// Set if it reasks another task.
    #[serde(default, rename = "again", skip_serializing_if = "is_default")]
    pub reask: Option<Box<Reask>>,
    /// Set if it is a voice ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ask: Option<Box<Ask>>,
    /// Its answer is for another room than its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_redirected: bool,
    /// What has been sent of its answer, should more be written. Until the gateway confirms it, its first try.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Option<Box<Parts>>,
    /// Set while the built-in worker has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: Option<Box<Turn>>,
    /// What has happened to it.
    pub story: Story,
}

/// What can be read of a task.
impl Task {
    /// Where it stands.
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// What the gateway is owed for it.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }
}

/// On the way to the agent.
impl Task {
    /// A task of which nothing is known but this, and what first happened to it.
    pub(crate) fn new(
        id: LocalId,
        wire_id: GatewayId,
        phase: Phase,
        first: Happening,
        at: f64,
    ) -> Self {
        let mut story = Story::default();
        story.add(first, at);
        Self {
            id,
            wire_id,
            origin: None,
            phase,
            lease: Lease::default(),
            attempts: Attempts::default(),
            chores: Chores::default(),
            waits_from_ms: None,
            downloads: Vec::new(),
            review: None,
            digest: None,
            reask: None,
            ask: None,
            is_redirected: false,
            parts: None,
            turn: None,
            story,
        }
    }

    /// A message that the agent is not given. Its lease is to be closed with `notice`, or in silence.
    pub(crate) fn closed(
        id: LocalId,
        wire_id: GatewayId,
        origin: Origin,
        end: End,
        notice: Option<Notice>,
        at: f64,
    ) -> Self {
        let mut task = Self::new(id, wire_id, Phase::Closed(end), Happening::Served, at);
        task.story.add(Happening::Closed(end), at);
        (task.origin, task.lease.notice) = (Some(origin), notice);
        task
    }

    /// Takes note of a serve. No answer is coming for a task that has ended, so its new lease is to be closed.
    pub(crate) fn handle_serve(&mut self, lease_id: Option<String>) {
        self.lease.id = lease_id;
        if self.phase != Phase::Closed(End::Consumed) {
            self.lease.ack = Ack::Due;
        }
        self.lease.owes_close |= self.phase.has_ended() || self.earlier_parts().is_some();
        self.lease.serves = self.lease.serves.saturating_add(1);
    }

    /// What it waits for, while only the ledger has it.
    pub(crate) fn hold_mut(&mut self) -> Option<&mut Hold> {
        match &mut self.phase {
            Phase::Fetching(hold) => Some(hold),
            _ => None,
        }
    }

    /// A held task's file is about to be staged.
    pub(crate) fn stage(&mut self) {
        if let Phase::Fetching(hold) = &mut self.phase {
            self.phase = Phase::Publishing(Some(std::mem::take(hold)));
        }
    }

    /// Its file is in the queue. True if it had been held.
    pub(crate) fn publish(&mut self, at: f64) -> bool {
        self.story.add(Happening::Published, at);
        std::mem::replace(&mut self.phase, Phase::QUEUED) != Phase::Publishing(None)
    }

    /// Its file did not reach the queue. False if it was never held, so that nothing has its text.
    pub(crate) fn unstage(&mut self) -> bool {
        let Phase::Publishing(Some(hold)) = &mut self.phase else {
            return false;
        };
        self.phase = Phase::Fetching(std::mem::take(hold));
        true
    }

    /// Takes up a task that the last process left. Its staged file, if it had one, is gone.
    pub(crate) fn resume(&mut self) {
        if matches!(self.phase, Phase::Publishing(_)) {
            self.phase = Phase::QUEUED;
        }
        if self.lease.ack == Ack::Due && !matches!(self.phase, Phase::Fetching(_)) {
            self.lease.ack = Ack::Settled;
        }
    }

    /// Says since when no file has shown that anyone works on it, or that one does again.
    pub(crate) fn set_missing_since(&mut self, missing_since: Option<u64>) {
        if matches!(self.phase, Phase::Queued { .. }) {
            self.phase = Phase::Queued { missing_since };
        }
    }
}

/// With the built-in worker.
impl Task {
    /// Its turn is about to start. Once the ledger has this, no restart runs it.
    pub(crate) fn start_turn(&mut self, at: f64) {
        self.phase = Phase::Running;
        self.turn.get_or_insert_default().has_started = true;
        self.story.add(Happening::Started, at);
    }

    /// Its turn did nothing, so it may have another.
    pub(crate) fn undo_turn(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::QUEUED;
            self.turn.get_or_insert_default().has_started = false;
        }
    }
}

/// On the way back.
impl Task {
    /// Its result is whole.
    pub(crate) fn find_answer(&mut self, at: f64) {
        if self.awaits_result() {
            self.phase = Phase::Sending(Occasion::Answer);
            self.story.add(Happening::AnswerFound, at);
        }
    }

    /// Its result has gone or turned blank before it was sent.
    pub(crate) fn lose_answer(&mut self) {
        if matches!(self.phase, Phase::Sending(_)) {
            self.phase = match self.earlier_parts() {
                Some(parts) => Phase::Closed(parts.end),
                None if self.turn.as_ref().is_some_and(|turn| turn.has_started) => Phase::Running,
                None => Phase::QUEUED,
            };
        }
    }

    /// More of its answer was written after it had ended.
    pub(crate) fn find_more(&mut self, at: f64) {
        self.phase = Phase::Sending(Occasion::More);
        self.story.add(Happening::MoreFound, at);
    }

    /// A result was found long after it was written, for a task that no record listed.
    pub(crate) fn recover_answer(&mut self, at: f64) {
        self.phase = Phase::Sending(Occasion::Recovered);
        self.story.add(Happening::AnswerFound, at);
    }

    /// A person has read its result and wants it sent. With no sender known, it is guarded as a guest's.
    pub(crate) fn resend(&mut self, at: f64) {
        // Whoever set it aside may have closed its lease since.
        self.lease.spent |= self.phase == Phase::Closed(End::Unknown);
        self.origin.get_or_insert_with(Origin::default);
        self.attempts.forget_text();
        (self.phase, self.parts) = (Phase::Sending(Occasion::Resend), None);
        self.story.add(Happening::ResendAsked, at);
    }

    /// The first try at a resend is about to go out, or surely did not after all.
    pub(crate) fn set_resend_started(&mut self, is_started: bool) {
        self.phase = Phase::Sending(if is_started {
            Occasion::Answer
        } else {
            Occasion::Resend
        });
    }

    /// The gateway has its answer, and has yet to say that the room does.
    pub(crate) fn await_delivery(&mut self, at: f64) {
        self.phase = Phase::Sending(Occasion::Accepted);
        self.story.add(Happening::Accepted, at);
    }

    /// Ends it. `result` is the file that did so.
    pub(crate) fn end(&mut self, ending: Ending, result: Option<Stamp>, at: f64) {
        let ending = match (ending, self.turn.take().and_then(|turn| turn.end)) {
            (Ending::Closed(End::Answered), Some(end)) => Ending::Closed(end),
            (ending, _) => ending,
        };
        if matches!(ending, Ending::Closed(_)) {
            self.attempts = Attempts::default();
        }
        let has_files = !matches!(self.phase, Phase::Fetching(_));
        self.chores.leftovers = has_files.then_some(Leftovers { result });
        self.chores.wake = false;
        self.enter_ending(ending, at);
    }

    /// Makes the task that takes this one's place and lease. It is held until the ledger has it.
    pub(crate) fn pass_on(&mut self, flaw: Flaw, at: f64) -> Self {
        let id = self.id.reasked();
        self.story.add(Happening::PassedTo(id.clone()), at);
        let (phase, first) = (
            Phase::Fetching(Hold::default()),
            Happening::TookOver(self.id.clone()),
        );
        Self {
            origin: self.origin.clone(),
            ask: self.ask.clone(),
            lease: std::mem::take(&mut self.lease),
            reask: Some(Box::new(Reask {
                first: self.id.clone(),
                flaw,
                digest: self.digest.clone(),
            })),
            ..Self::new(id, self.wire_id.clone(), phase, first, at)
        }
    }

    fn enter_ending(&mut self, ending: Ending, at: f64) {
        let (phase, happening) = match ending {
            Ending::Closed(end) => (Phase::Closed(end), Happening::Closed(end)),
            Ending::SetAside(reason) => {
                (Phase::SetAside(reason.clone()), Happening::SetAside(reason))
            }
        };
        self.story.add(happening, at);
        self.phase = phase;
    }
}

/// Under review.
impl Task {
    /// Its answer was withheld, and the owner is to decide.
    pub(crate) fn open_review(&mut self, review: Review) {
        self.phase = Phase::HeldForOwner(ReviewStage::Undecided);
        self.review = Some(Box::new(review));
    }

    /// The owner wants its answer posted.
    pub(crate) fn release(&mut self, dedupe_key: String, at: f64) {
        self.phase = Phase::HeldForOwner(ReviewStage::Releasing {
            dedupe_key,
            is_started: false,
        });
        self.story.add(Happening::ReleaseAsked, at);
    }

    /// Records that the post of a released answer is about to go out, or surely did not after all.
    pub(crate) fn set_release_started(&mut self, has_started: bool) {
        if let Phase::HeldForOwner(ReviewStage::Releasing { is_started, .. }) = &mut self.phase {
            *is_started = has_started;
        }
    }

    /// Its review is over. The owner's question, if it was posted, is to show that.
    pub(crate) fn end_review(&mut self, ending: Ending, at: f64) {
        self.chores.edit = self.has_question();
        self.enter_ending(ending, at);
    }
}

/// Its lease.
impl Task {
    /// Its ack failed, so a later process owes it too.
    pub(crate) fn fail_ack(&mut self) {
        self.lease.ack = Ack::Failed;
    }

    /// Its ack was answered, or there is no point in one.
    pub(crate) fn settle_ack(&mut self) {
        self.lease.ack = Ack::Settled;
    }

    /// No result is coming to end its lease, so the bridge must.
    pub(crate) fn owe_close(&mut self) {
        self.lease.owes_close = true;
    }

    /// Says what its sender is to read when the bridge closes the lease.
    pub(crate) fn set_notice(&mut self, notice: Option<Notice>) {
        self.lease.notice = notice;
    }

    /// The gateway may have recorded a result, and would then post no other.
    pub(crate) fn spend_lease(&mut self) {
        self.lease.spent = true;
    }

    /// A result has ended the leases of the first `serves` serves. A later one is still to be closed.
    pub(crate) fn end_leases(&mut self, serves: u32) {
        self.lease.owes_close = serves != self.lease.serves;
    }
}

/// From a workspace's files, for a ledger that has missed something.
impl Task {
    /// Files show that the agent has it, although its record did not.
    pub(crate) fn import_as_queued(&mut self) {
        self.phase = Phase::QUEUED;
    }

    /// Only a ledger that is lost had its text, so it is to be taken in afresh.
    pub fn import_as_withdrawn(&mut self) {
        self.phase = Phase::Closed(End::Withdrawn);
    }

    /// Files show how it stands, or its review's record does.
    pub(super) fn import_phase(&mut self, phase: Phase) {
        self.phase = phase;
    }

    /// The other bridge's lists give its lease, and whether the ack is still owed.
    pub(super) fn import_lease(&mut self, id: Option<String>, owes_ack: bool) {
        self.lease.id = id;
        self.lease.ack = if owes_ack { Ack::Failed } else { Ack::Settled };
    }

    /// The other bridge's manifest says how a held ask stands.
    pub(super) fn import_held_ask(&mut self, entry: ManifestEntry) {
        self.import_lease(entry.lease_id.clone(), false);
        if entry.refused {
            self.phase = Phase::Closed(End::Withdrawn);
        } else if entry.ending {
            self.phase = Phase::Closed(End::Failed);
            (self.lease.owes_close, self.lease.notice) = (true, Some(Notice::NotAnswered));
        } else {
            if !entry.accepted {
                self.lease.ack = Ack::Due;
            }
            (self.phase, self.chores.wake) = (Phase::Fetching(entry.into_hold()), true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::{Form, Reason, Upload};

    impl Task {
        /// Puts it in any phase, with its lease unspent, as an old or damaged record may have it.
        pub(crate) fn force(&mut self, phase: Phase) {
            (self.phase, self.lease.spent) = (phase, false);
        }

        /// One that was served at Unix time 100.
        pub(crate) fn served_as(id: &str, phase: Phase) -> Self {
            let wire_id = GatewayId::parse(id).unwrap();
            let id = id.to_owned().try_into().unwrap();
            Self::new(id, wire_id, phase, Happening::Served, 100.0)
        }
    }

    #[test]
    fn the_phase_says_whether_a_task_is_in_flight_and_whether_the_ledger_keeps_a_text() {
        for (phase, is_in_flight, needs_text) in [
            (Phase::Fetching(Hold::default()), true, true),
            (Phase::Publishing(Some(Hold::default())), true, true),
            (Phase::Publishing(None), true, false),
            (Phase::QUEUED, true, false),
            (
                Phase::Queued {
                    missing_since: Some(1),
                },
                false,
                false,
            ),
            (Phase::Sending(Occasion::Answer), true, false),
            (Phase::HeldForOwner(ReviewStage::Undecided), false, true),
            (Phase::SetAside(Reason::Stale), false, false),
            (Phase::Closed(End::Answered), false, false),
        ] {
            let task = Task::served_as("task-1", phase);
            let found = (task.is_in_flight(), task.needs_text());
            assert_eq!(found, (is_in_flight, needs_text), "{:?}", task.phase());
        }
    }

    #[test]
    fn forgetting_the_text_keeps_what_became_of_the_files() {
        let sent = |path: &str| (path.to_owned(), Upload::Sent);
        let mut attempts = Attempts {
            uploads: [sent("a.png"), sent(Attempts::OWN_TEXT)].into(),
            message_started: true,
            form: Form::FileAlone,
        };
        attempts.forget_text();
        let expected = Attempts {
            uploads: [sent("a.png")].into(),
            ..Attempts::default()
        };
        assert_eq!(attempts, expected);
    }

    #[test]
    fn a_record_leaves_out_its_defaults_and_reads_back_the_same() {
        let task = Task::served_as("task-1", Phase::Closed(End::Answered));
        let record = serde_json::json!({
            "id": "task-1", "wire_id": "task-1", "origin": null, "phase": {"closed": "answered"},
            "story": [{"at": 100.0, "what": "served"}],
        });
        assert_eq!(serde_json::to_value(&task).unwrap(), record);
        assert_eq!(serde_json::from_value::<Task>(record).unwrap(), task);
    }
}
