//! The sends of one queue stand in a line, and only the first may go. One that fails, or makes no
//! progress for a while, steps out of the line, so that it holds up no other.

use super::{Lane, PATIENCE, Position, Priority, Sends, State, Subject};
use crate::party::{FairQueue, Party};
use crate::time::Instant;

#[derive(Debug)]
pub(super) struct Line {
    pub first: Subject,
    pub behind: FairQueue<Position>,
}

impl Sends {
    pub(super) fn recall_overtaken(&mut self, lane: Lane) {
        for subject in std::mem::take(&mut self.overtaken[lane as usize]) {
            if self
                .entries
                .get(&subject)
                .is_some_and(|entry| entry.state == State::Overtaken)
            {
                self.detach(&subject);
                self.join_line(&subject);
            }
        }
    }

    /// When the sends that wait for this lane stop holding up their lines. A lane that is only busy is waited for.
    pub(super) fn overtaken_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        self.ready_firsts[lane as usize].first()?;
        if !lane.is_safe_to_repeat() && now < self.in_doubt_until {
            return Some(now);
        }
        if !self.is_open(lane, now) {
            return Some(self.link_since + PATIENCE);
        }
        if self.places.has_place(lane, 0) {
            return None;
        }
        let (last_progress, _) =
            (self.under_way.iter()).rfind(|(_, subject)| self.place_of(subject) == Some(lane))?;
        Some(*last_progress + PATIENCE)
    }

    pub(super) fn is_first(&self, subject: &Subject) -> bool {
        let queue = self
            .entries
            .get(subject)
            .and_then(|entry| entry.next.queue.as_ref());
        queue
            .and_then(|queue| self.lines.get(queue))
            .is_some_and(|line| line.first == *subject)
    }

    pub(super) fn position(&self, subject: &Subject) -> Position {
        let entry = &self.entries[subject];
        // Files are numbered as they are found, and may be read in another order.
        let number = match entry.next.priority {
            Priority::Written(_) => 0,
            Priority::Urgent | Priority::Wanted(_) => entry.number,
        };
        (entry.next.priority.time(), number, subject.clone())
    }

    /// Puts a detached send in its position in line.
    pub(super) fn join_line(&mut self, subject: &Subject) {
        let next = &self.entries[subject].next;
        let Some(queue) = next.queue.clone() else {
            return self.attach(subject, State::Ready);
        };
        let (party, position) = (&next.party, self.position(subject));
        let line = self.lines.entry(queue.clone()).or_insert_with(|| Line {
            first: subject.clone(),
            behind: FairQueue::default(),
        });
        let first = line.first.clone();
        let owner_waits = !party.is_owner() && line.behind.first_of(&Party::Owner).is_some();
        let is_partys_oldest = (line.behind.first_of(party)).is_none_or(|other| position < *other);
        let rank = |it| (!self.entries[it].next.party.is_owner(), self.position(it));
        let passes_first = self.entries[&first].state == State::Ready
            && is_partys_oldest
            && rank(subject) < rank(&first);
        if first == *subject && !owner_waits {
            self.attach(subject, State::Ready);
        } else if passes_first {
            self.detach(&first);
            self.lines
                .entry(queue)
                .and_modify(|line| line.first = subject.clone());
            self.attach(&first, State::Behind);
            self.attach(subject, State::Ready);
        } else {
            // A guest's next request may wait long for a place, and the owner must not wait with it.
            self.leave_line(subject);
            self.attach(subject, State::Behind);
        }
    }

    /// If the send is first in its line, makes the next one first. It must be neither ready nor behind.
    pub(super) fn leave_line(&mut self, subject: &Subject) {
        let queue = self
            .entries
            .get(subject)
            .and_then(|entry| entry.next.queue.clone());
        let Some(queue) = queue.filter(|_| self.is_first(subject)) else {
            return;
        };
        let next = self
            .lines
            .get_mut(&queue)
            .and_then(|line| line.behind.pop());
        let Some((_, (.., next))) = next else {
            self.lines.remove(&queue);
            return;
        };
        self.detach(&next);
        self.lines
            .entry(queue)
            .and_modify(|line| line.first = next.clone());
        self.attach(&next, State::Ready);
    }
}
