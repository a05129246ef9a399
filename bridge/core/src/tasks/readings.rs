//! What follows from a task's record. Nothing here changes it.

use super::ask::ManifestEntry;
use super::chores::Chores;
use super::ending::{End, Notice, Reason};
use super::hold::{HeldFile, Hold};
use super::lease::Ack;
use super::parts::Parts;
use super::phase::{Occasion, Phase, ReviewStage};
use super::reask::SourceFile;
use super::task::Task;
use crate::party::Party;
use crate::stamp::{Activity, Stamp};
use crate::text::tier::Tier;
use crate::text::trust::Origin;
use crate::wire::ids::LocalId;

impl Task {
    /// Whether nothing more is to be done for it.
    pub fn is_settled(&self) -> bool {
        matches!(self.phase(), Phase::SetAside(_) | Phase::Closed(_))
            && self.chores == Chores::default()
            && self.lease().ack == Ack::Settled
            && !self.lease().owes_close
    }

    /// Whether it counts as taken and not yet answered.
    pub fn is_in_flight(&self) -> bool {
        !self.phase().has_ended()
            && !matches!(
                self.phase(),
                Phase::Queued {
                    missing_since: Some(_)
                }
            )
    }

    /// Whether a result of its own, put back by a person, could reach whoever asked and tell them something new.
    pub fn may_be_resent(&self) -> bool {
        !self.was_withheld()
            && !matches!(self.phase(), Phase::Closed(End::Answered | End::AskedAgain))
    }

    /// Whether the guard kept its answer from its room.
    pub fn was_withheld(&self) -> bool {
        self.review.is_some() || matches!(self.phase(), Phase::SetAside(Reason::Withheld(_)))
    }

    /// Whether `outbox` can release its answer, or keep it private.
    pub fn may_be_decided_from_a_shell(&self) -> bool {
        matches!(
            self.phase(),
            Phase::HeldForOwner(ReviewStage::Undecided)
                | Phase::SetAside(Reason::Withheld(_) | Reason::NotReleased(_))
        )
    }

    /// What the bridge's close of the lease says to the room, if anything.
    pub fn notice(&self) -> Option<Notice> {
        let may_hear = self.origin.as_ref().is_some_and(Origin::awaits_answer);
        self.lease()
            .notice
            .clone()
            .filter(|_| may_hear && !self.lease().spent)
    }

    /// The room that it came from.
    pub fn room(&self) -> Option<&str> {
        self.origin.as_ref()?.trust.room.as_deref()
    }

    /// Who sent it.
    pub(crate) fn sender(&self) -> Option<&str> {
        self.origin.as_ref()?.trust.sender.as_deref()
    }

    /// Whom the work on it is for.
    pub(crate) fn party(&self) -> Party {
        (self.origin.as_ref()).map_or_else(Party::unknown, |origin| origin.trust.party())
    }

    /// How much it counts among its sender's tasks that wait.
    pub(crate) fn weight(&self) -> u64 {
        let files = match self.phase() {
            Phase::Fetching(hold) => &hold.attachments[..],
            _ => &[],
        };
        1 + files.iter().filter(|file| file.is_wanted()).count() as u64
    }

    /// The thread that it was sent in.
    pub(crate) fn thread(&self) -> Option<&str> {
        self.origin.as_ref()?.thread_root.as_deref()
    }

    /// Its tier. With no sender known, that is a guest's.
    pub(crate) fn tier(&self) -> Tier {
        self.origin
            .as_ref()
            .map_or(Tier::Guest, |origin| origin.trust.tier)
    }

    /// Whether the agent has it, and no result has been found.
    pub(crate) fn awaits_result(&self) -> bool {
        matches!(self.phase(), Phase::Queued { .. } | Phase::Running)
    }

    pub(crate) fn was_served_again(&self) -> bool {
        // The serve of a task that was imported is not counted.
        self.lease().serves > u32::from(self.digest.is_some())
    }

    /// Whether the owner has been sent its review's question.
    pub(crate) fn has_question(&self) -> bool {
        (self.review.as_ref()).is_some_and(|review| review.question.is_some())
    }

    /// What will have been sent of its answer once this content has.
    pub(crate) fn parts_after(&self, content: &str, stamp: Stamp) -> Option<Parts> {
        let is_for_room = !self.origin.as_ref()?.trust.owner_mentioned;
        Parts::after(self.earlier_parts(), is_for_room, content, stamp)
    }

    /// Whether the ledger must keep a text: the task's while no file has it or its turn is to come, or an answer's
    /// that is under review.
    pub fn needs_text(&self) -> bool {
        matches!(
            self.phase(),
            Phase::Fetching(_) | Phase::Publishing(Some(_)) | Phase::HeldForOwner(_)
        ) || self.awaits_result() && self.turn.as_ref().is_some_and(|turn| turn.has_text)
    }

    /// The id that the gateway's own became. Unlike a new one, it says which instance it belongs to.
    pub fn first_id(&self) -> &LocalId {
        self.reask.as_ref().map_or(&self.id, |again| &again.first)
    }

    /// The file from which it is to be made, while it is held.
    pub fn source_file(&self) -> Option<SourceFile<'_>> {
        if !matches!(self.phase(), Phase::Fetching(_) | Phase::Publishing(_)) {
            return None;
        }
        if let Some((_, file)) = self.held_ask() {
            return file.is_source.then_some(SourceFile::OfAsk(&file.name));
        }
        Some(SourceFile::OfTask(&self.reask.as_ref()?.first))
    }

    /// Whether one sender sent both, in one room.
    pub(crate) fn is_from_same_place(&self, other: &Self) -> bool {
        let has_same_speaker = self.has_same_speaker(other);
        let [own, other] = [self, other].map(|task| {
            let trust = &task.origin.as_ref()?.trust;
            Some((&trust.source, &trust.room, &trust.sender))
        });
        own.is_some() && own == other && has_same_speaker
    }

    /// Whether the gateway may yet withdraw it.
    pub fn awaits_consent(&self) -> bool {
        matches!(self.phase(), Phase::Fetching(hold) if hold.awaits_consent)
    }

    /// Its hold and its file, if it is an ask that the agent has not been given.
    pub(crate) fn held_ask(&self) -> Option<(&Hold, &HeldFile)> {
        match self.phase() {
            Phase::Fetching(hold) | Phase::Publishing(Some(hold)) => {
                Some((hold, hold.file.as_ref()?))
            }
            _ => None,
        }
    }

    pub(crate) fn manifest_entry(&self) -> Option<ManifestEntry> {
        let (hold, file) = self.held_ask()?;
        Some(ManifestEntry {
            broker_id: self.wire_id.to_string(),
            lease_id: self.lease().id.clone(),
            staged: file.name.clone(),
            dest: self.id.file_name(),
            sha256: file.sha256.clone(),
            accepted: !hold.awaits_consent,
            ..ManifestEntry::default()
        })
    }

    /// Asks have no room and all name the owner, so equal headers prove nothing of them.
    pub(super) fn has_same_speaker(&self, other: &Self) -> bool {
        match (&self.ask, &other.ask) {
            (None, None) => true,
            (Some(own), Some(other)) => own.speaker.is_some() && own.speaker == other.speaker,
            _ => false,
        }
    }

    /// What has been sent, while more of its answer is on its way.
    pub(crate) fn earlier_parts(&self) -> Option<&Parts> {
        (self.parts.as_deref()).filter(|_| *self.phase() == Phase::Sending(Occasion::More))
    }

    /// Whether this file, which came after its end, is more of its answer.
    pub(crate) fn goes_on_in(&self, found: Stamp, sign: Option<Activity>) -> bool {
        self.room().is_some()
            && (self.parts.as_ref()).is_some_and(|parts| {
                *self.phase() == Phase::Closed(parts.end) && parts.go_on_in(found, sign)
            })
    }
}
