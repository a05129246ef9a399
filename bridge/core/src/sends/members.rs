//! Sends that wait for a check of who is in their room. Whoever makes the check lets them go on.

use std::collections::BTreeMap;

use super::Sends;
use super::outgoing::{Audience, Outgoing};
use crate::time::Instant;
use crate::wire::subject::Subject;

/// The sends that wait, and their next requests.
#[derive(Debug, Default)]
pub(super) struct Waiting {
    /// The sends that wait for a check of the owner's DM.
    for_dm: BTreeMap<Subject, Outgoing>,
    /// A send has begun to wait for the DM since its last check.
    has_newcomer: bool,
    /// The sends that wait for a check of some other room.
    for_room: BTreeMap<Subject, Outgoing>,
}

impl Sends {
    /// Has a send give back its place and wait. It keeps its position in its queue unless it is also removed.
    pub fn wait_for_members(&mut self, subject: &Subject, next: Outgoing, now: Instant) {
        self.pause(subject, now);
        let waiting = &mut self.waiting;
        if next.audience == Audience::WithOwner {
            waiting.for_room.insert(subject.clone(), next);
        } else {
            waiting.has_newcomer = true;
            waiting.for_dm.insert(subject.clone(), next);
        }
    }

    /// [`Self::wait_for_members`], for a send whose next request is like its last.
    pub fn wait_in_place(&mut self, subject: &Subject, audience: Audience, now: Instant) {
        if let Some(next) = self.outgoing(subject).cloned() {
            self.wait_for_members(subject, Outgoing { audience, ..next }, now);
        }
    }

    pub fn waiting_for_dm(&self) -> &BTreeMap<Subject, Outgoing> {
        &self.waiting.for_dm
    }

    pub fn waiting_for_room(&self) -> &BTreeMap<Subject, Outgoing> {
        &self.waiting.for_room
    }

    /// Whether a send has begun to wait for the DM since [`Self::note_dm_checked`].
    pub fn has_newcomer_for_dm(&self) -> bool {
        self.waiting.has_newcomer && !self.waiting.for_dm.is_empty()
    }

    pub fn note_dm_checked(&mut self) {
        self.waiting.has_newcomer = false;
    }

    /// Ends a send's wait, and gives its next request.
    pub fn stop_waiting(&mut self, subject: &Subject) -> Option<Outgoing> {
        (self.waiting.for_dm.remove(subject)).or_else(|| self.waiting.for_room.remove(subject))
    }

    /// Queues a send that has waited, in its own room or else in `moved_to`.
    pub fn resume(&mut self, subject: &Subject, moved_to: Option<&str>) {
        match (self.stop_waiting(subject), moved_to) {
            (Some(next), None) => self.queue(subject, next),
            (Some(next), room) => self.queue(subject, next.in_room(room)),
            (None, _) => {}
        }
    }

    /// Whether a send is queued, out or waiting for a check.
    pub fn has_pending(&self, subject: &Subject) -> bool {
        self.contains(subject) || self.waiting.for_dm.contains_key(subject)
    }

    /// Ends a send, and its wait if it has one.
    pub fn cancel(&mut self, subject: &Subject) {
        self.remove(subject);
        self.stop_waiting(subject);
    }
}
