//! Shows approval cards in the owner's DM, and writes the owner's clicks back to them.
//!
//! The cards' files say what has been shown. Work on them is a job apart from the ledger's, since another program may
//! hold their lock.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use super::reviews::failure_in;
use super::{Action, Bridge, Life};
use crate::cards::posts::{Notice, Showing, next_notice};
use crate::cards::{Card, CardId, CardReport, Change, Click, Pressed};
use crate::conditions::Code;
use crate::retry::Ladder;
use crate::sends::{Lane, Send, Subject};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::{Request, Response, RoomMessage};
use crate::wire::served::Served;

/// Without a watch, or after a fault.
const READ_EVERY: Duration = Duration::from_secs(1);
/// This also times the reminders.
const READ_WHILE_WATCHED: Duration = Duration::from_secs(30);
/// A writer that keeps touching the directory causes no more readings than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Cards {
    known: Known,
    unwritten: Vec<Entry>,
    /// Those in the job that is under way, if one is.
    writing: Option<Vec<Entry>>,
    read_at: Instant,
    next_read: Instant,
    /// What came of each click, until its message is judged again.
    outcomes: BTreeMap<LocalId, Pressed>,
    showing: BTreeMap<CardId, Showing>,
    /// What to note once the notice that is out is posted.
    noticing: Vec<(CardId, Change)>,
}

#[derive(Debug, Default)]
enum Known {
    #[default]
    NotTried,
    /// Every reading so far has failed.
    Unreadable,
    /// As last read, with the changes that wait.
    Read(Vec<Card>),
}

#[derive(Debug)]
struct Entry {
    card: CardId,
    change: Change,
    /// The message that is this click.
    message: Option<LocalId>,
}

impl Cards {
    /// Whether the first reading has ended, however it went. A directory that cannot be read must not hold up replies.
    pub fn was_tried(&self) -> bool {
        !matches!(self.known, Known::NotTried)
    }

    pub fn may_have(&self, id: &CardId) -> bool {
        match &self.known {
            Known::NotTried | Known::Unreadable => true,
            Known::Read(cards) => cards.iter().any(|card| card.id() == id),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.writing.is_some()
    }

    pub fn handle_touch(&mut self) {
        self.next_read = self.next_read.min(self.read_at + SHORTEST_PAUSE);
    }

    pub fn typed_click(&self, served: &Served) -> Option<Click> {
        self.all().iter().find_map(|card| card.typed_click(served))
    }

    /// Has a click written to its card, unless that is under way.
    pub fn press(&mut self, message: &LocalId, card: CardId, click: Click, now: Instant) {
        let mut entries = self.unwritten.iter().chain(self.writing.iter().flatten());
        if !entries.any(|entry| entry.message.as_ref() == Some(message)) {
            self.next_read = now;
            self.unwritten.push(Entry {
                card,
                change: Change::Click(click),
                message: Some(message.clone()),
            });
        }
    }

    pub fn take_outcome(&mut self, message: &LocalId) -> Option<Pressed> {
        self.outcomes.remove(message)
    }

    fn all(&self) -> &[Card] {
        match &self.known {
            Known::NotTried | Known::Unreadable => &[],
            Known::Read(cards) => cards,
        }
    }

    /// Makes a change in memory now, and has it written. It replaces one of its kind that still waits.
    fn note(&mut self, card: CardId, change: Change, now: Moment) {
        if let Known::Read(cards) = &mut self.known {
            (cards.iter_mut().filter(|known| *known.id() == card))
                .for_each(|known| _ = known.apply(&change, now.wall));
        }
        self.unwritten.retain(|entry| {
            entry.card != card || discriminant(&entry.change) != discriminant(&change)
        });
        self.unwritten.push(Entry {
            card,
            change,
            message: None,
        });
    }
}

impl Bridge {
    /// One bridge of a workspace does, or the owner would see each card twice.
    pub(super) fn shows_cards(&self) -> bool {
        self.settings.instance.name().is_none()
    }

    pub(super) fn next_cards_deadline(&self) -> Option<Instant> {
        (self.shows_cards() && !self.cards.is_busy()).then_some(self.cards.next_read)
    }

    pub(super) fn start_cards(&mut self, now: Moment) {
        let is_due = self
            .next_cards_deadline()
            .is_some_and(|due| due <= now.steady);
        let cards = &mut self.cards;
        if !is_due || self.life != Life::Running && cards.unwritten.is_empty() {
            return;
        }
        (cards.read_at, cards.next_read) = (now.steady, now.steady + READ_WHILE_WATCHED);
        let entries = cards.writing.insert(std::mem::take(&mut cards.unwritten));
        let changes = entries.iter().map(|e| (e.card.clone(), e.change.clone()));
        self.actions.push_back(Action::Cards(changes.collect()));
    }

    pub(super) fn handle_cards(&mut self, report: CardReport, now: Moment) {
        let cards = &mut self.cards;
        let (written, mut fault) = (cards.writing.take().unwrap_or_default(), None);
        let mut waiting = Vec::new();
        for (entry, outcome) in written.into_iter().zip(report.outcomes) {
            match (outcome, &entry.message) {
                (Ok(pressed), Some(message)) => {
                    let pressed = pressed.unwrap_or(Pressed::Stale);
                    cards.outcomes.insert(message.clone(), pressed);
                }
                (Ok(_), None) => {}
                (Err(failed), _) => {
                    fault = Some(failed);
                    waiting.push(entry);
                }
            }
        }
        waiting.append(&mut cards.unwritten);
        if !cards.was_tried() {
            cards.known = Known::Unreadable;
        }
        match report.cards {
            Ok(listed) => cards.known = Known::Read(listed),
            Err(failed) => fault = Some(failed),
        }
        for entry in waiting {
            match entry.message {
                Some(_) => cards.unwritten.push(entry),
                None => cards.note(entry.card, entry.change, now),
            }
        }
        let done_with = cards
            .all()
            .iter()
            .filter(|card| card.is_done_with(now.wall));
        for id in done_with.map(|card| card.id().clone()).collect::<Vec<_>>() {
            cards.note(id, Change::Archive, now);
            cards.handle_touch();
        }
        if !report.is_watched {
            cards.next_read = cards.next_read.min(now.steady + READ_EVERY);
        }
        match fault {
            Some(fault) => {
                let what = "read or change the approval cards";
                self.cards.next_read = self.retry_disk_work(Code::Cards, what, &fault, now);
            }
            None => self.clear(Code::Cards, now),
        }
        self.intake.unpark();
        self.queue_cards(now);
    }

    fn queue_cards(&mut self, now: Moment) {
        let cards = self.cards.all();
        let unseen = cards
            .iter()
            .filter(|card| card.owes_showing_in(self.owner.dm()));
        let due: Vec<_> = unseen
            .map(|card| Subject::Card(card.id().clone()))
            .chain(next_notice(cards, now.wall).map(|_| Subject::CardNotice))
            .collect();
        self.owner.forget_unless(
            |subject| {
                !matches!(subject, Subject::Card(_) | Subject::CardNotice) || due.contains(subject)
            },
            &mut self.sends,
        );
        for subject in due {
            if !self.sends.contains(&subject) && !self.owner.has_waiting(&subject) {
                let send = Send {
                    room: self.owner.dm().map(str::to_owned),
                    ..Send::unordered(Lane::Message, now)
                };
                self.sends.queue(&subject, send);
            }
        }
    }

    pub(super) fn start_card(&mut self, id: &CardId, now: Moment) {
        let subject = Subject::Card(id.clone());
        let is_due = |card: &Card| card.id() == id && card.owes_showing_in(self.owner.dm());
        let Some(at) = self.cards.all().iter().position(is_due) else {
            return self.sends.remove(&subject);
        };
        let Some(dm) = self.private_dm(&subject, now) else {
            return;
        };
        let (showing, message) = self.cards.all()[at].show(dm.room);
        let request = match showing.event_id.clone() {
            Some(event_id) => Request::Edit(event_id, message),
            None => Request::Message(message),
        };
        self.cards.showing.insert(id.clone(), showing);
        self.request(subject, request);
    }

    pub(super) fn handle_card_reply(
        &mut self,
        id: &CardId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let subject = Subject::Card(id.clone());
        let Some(showing) = self.cards.showing.remove(id) else {
            return self.sends.remove(&subject);
        };
        let (revision, event_id) = match (outcome, showing.event_id) {
            (Ok(Response::Posted(event_id)), _) | (Ok(Response::Accepted), Some(event_id)) => {
                (showing.revision, Some(event_id))
            }
            // Its first message may be in a room that is no longer the DM, so it starts another.
            (Ok(Response::Refused(_)), Some(_)) => (showing.shown_revision, None),
            (outcome, _) => {
                let (what, failure) = (format!("show the card {id}"), failure_in(outcome));
                return self.retry(&subject, Ladder::POLL, &what, &failure, now);
            }
        };
        let shown = Change::Shown {
            revision,
            event_id,
            room: showing.room,
            was_final: showing.is_final,
            at: now.wall,
        };
        self.handle_posted(&subject, vec![(id.clone(), shown)], now);
    }

    pub(super) fn start_card_notice(&mut self, now: Moment) {
        let subject = Subject::CardNotice;
        let Some(Notice { message, changes }) = next_notice(self.cards.all(), now.wall) else {
            return self.sends.remove(&subject);
        };
        if let Some(dm) = self.private_dm(&subject, now) {
            self.cards.noticing = changes;
            let room = dm.room;
            self.request(subject, Request::Message(RoomMessage { room, ..message }));
        }
    }

    pub(super) fn handle_card_notice_reply(
        &mut self,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let (subject, changes) = (
            Subject::CardNotice,
            std::mem::take(&mut self.cards.noticing),
        );
        if matches!(outcome, Ok(Response::Posted(_))) {
            return self.handle_posted(&subject, changes, now);
        }
        let (what, failure) = ("follow up a card", failure_in(outcome));
        self.retry(&subject, Ladder::POLL, what, &failure, now);
    }

    fn handle_posted(&mut self, subject: &Subject, changes: Vec<(CardId, Change)>, now: Moment) {
        self.sends.remove(subject);
        for (id, change) in changes {
            self.cards.note(id, change, now);
        }
        self.cards.next_read = now.steady;
        self.queue_cards(now);
    }
}
