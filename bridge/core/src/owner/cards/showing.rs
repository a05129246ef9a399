//! Shows approval cards in the owner's DM, and writes the owner's clicks back to them.
//!
//! The cards' files say what has been shown. Work on them is a job apart from the ledger's, since another program may
//! hold their lock.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::time::Duration;

use super::card::{Card, CardReport, Change, Click, Pressed};
use super::posts::{FollowUp, Showing, next_follow_up};
use crate::conditions::Code;
use crate::context::Context;
use crate::monitor::Monitor;
use crate::owner::dm::Owner;
use crate::retry::Ladder;
use crate::sends::{Fate, Sends};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::{CardId, LocalId};
use crate::wire::reply::EditReply;
use crate::wire::request::{Request, RoomMessage};
use crate::wire::served::Served;
use crate::wire::subject::Subject;

/// How often the cards are read if they cannot be watched.
const READ_EVERY: Duration = Duration::from_secs(1);
/// How often they are read while they are watched. This also times the reminders.
const READ_WHILE_WATCHED: Duration = Duration::from_secs(30);
/// A writer that keeps touching the directory causes no more readings than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A reading takes in every card, so one after each post would cost the square of their number. Each full hundred
/// adds this to the pause between readings. A click does not wait for it.
const PAUSE_PER_HUNDRED: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct State {
    known: Known,
    unwritten: Vec<Entry>,
    /// The changes in the job that is under way, if one is.
    writing: Option<Vec<Entry>>,
    read_at: Instant,
    next_read: Instant,
    /// The last job failed, so the next is a retry.
    has_failed: bool,
    /// What came of each click, until its message is judged again.
    outcomes: BTreeMap<LocalId, Pressed>,
    showing: BTreeMap<CardId, Showing>,
    /// What to write once the follow-up that is out is posted.
    following_up: Vec<(CardId, Change)>,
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

/// The cards, with what they borrow in order to be shown.
pub(crate) struct Cards<'a> {
    pub state: &'a mut State,
    pub owner: &'a Owner,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub now: Moment,
}

impl State {
    /// One bridge of a workspace shows the cards, or the owner would see each twice.
    pub fn are_shown_by(context: &Context) -> bool {
        context.settings.instance.name().is_none()
    }

    /// Whether the first reading has ended, however it went. A directory that cannot be read must not delay replies.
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
        self.next_read = self
            .next_read
            .min(self.read_at + SHORTEST_PAUSE.max(self.crowd_pause()));
    }

    fn crowd_pause(&self) -> Duration {
        PAUSE_PER_HUNDRED * (self.all().len() / 100) as u32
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

    pub fn next_deadline(&self, context: &Context) -> Option<Instant> {
        (Self::are_shown_by(context) && !self.is_busy()).then_some(self.next_read)
    }

    /// If a reading is due, gives the changes to make before it.
    pub fn next_job(&mut self, context: &Context, now: Instant) -> Option<Vec<(CardId, Change)>> {
        let due = self.next_deadline(context)?;
        // A stop must not leave a card that was shown unrecorded, for the sake of a pause.
        let is_last_chance = !context.is_running() && !self.has_failed;
        if due > now && !is_last_chance || !context.is_running() && self.unwritten.is_empty() {
            return None;
        }
        (self.read_at, self.next_read) = (now, now + READ_WHILE_WATCHED);
        let entries = self.writing.insert(std::mem::take(&mut self.unwritten));
        Some(
            entries
                .iter()
                .map(|entry| (entry.card.clone(), entry.change.clone()))
                .collect(),
        )
    }

    fn all(&self) -> &[Card] {
        match &self.known {
            Known::NotTried | Known::Unreadable => &[],
            Known::Read(cards) => cards,
        }
    }

    /// Makes a change in memory now, and has it written. It replaces one of its kind that still waits.
    fn change(&mut self, card: CardId, change: Change, now: Moment) {
        if let Known::Read(cards) = &mut self.known {
            (cards.iter_mut().filter(|known| *known.id() == card))
                .for_each(|known| _ = known.apply(&change, now.wall));
        }
        (self.unwritten).retain(|entry| {
            entry.card != card || discriminant(&entry.change) != discriminant(&change)
        });
        self.unwritten.push(Entry {
            card,
            change,
            message: None,
        });
    }
}

impl Cards<'_> {
    /// Takes in the end of a job.
    pub fn handle_report(&mut self, report: CardReport) {
        let (state, now) = (&mut *self.state, self.now);
        let (mut fault, mut waiting) = (None, Vec::new());
        for (entry, outcome) in state
            .writing
            .take()
            .into_iter()
            .flatten()
            .zip(report.outcomes)
        {
            match (outcome, &entry.message) {
                (Ok(pressed), Some(message)) => {
                    state
                        .outcomes
                        .insert(message.clone(), pressed.unwrap_or(Pressed::Stale));
                }
                (Ok(_), None) => {}
                (Err(failed), _) => {
                    fault = Some(failed);
                    waiting.push(entry);
                }
            }
        }
        waiting.append(&mut state.unwritten);
        if !state.was_tried() {
            state.known = Known::Unreadable;
        }
        match report.cards {
            Ok(listed) => {
                let (read, unread) = (listed.len(), report.unread);
                let detail = || {
                    format!(
                        "only the newest {read} approval cards are read, and {unread} more wait unseen"
                    )
                };
                self.monitor
                    .find(Code::CardsUnread, (unread > 0).then(detail), now);
                state.known = Known::Read(listed);
            }
            Err(failed) => fault = Some(failed),
        }
        for entry in waiting {
            match entry.message {
                Some(_) => state.unwritten.push(entry),
                None => state.change(entry.card, entry.change, now),
            }
        }
        let done_with = state
            .all()
            .iter()
            .filter(|card| card.is_done_with(now.wall));
        for id in Vec::from_iter(done_with.map(|card| card.id().clone())) {
            state.change(id, Change::Archive, now);
            state.handle_touch();
        }
        if !report.is_watched {
            state.next_read = state.next_read.min(now.steady + READ_EVERY);
        }
        state.has_failed = fault.is_some();
        match fault {
            Some(fault) => {
                let what = "read or change the approval cards";
                state.next_read = self.monitor.retry_disk_work(Code::Cards, what, &fault, now);
            }
            None => self.monitor.clear(Code::Cards),
        }
        self.queue_what_is_due();
    }

    pub fn start_card(&mut self, id: &CardId) {
        let subject = Subject::Card(id.clone());
        let is_due = |card: &&Card| card.id() == id && card.owes_showing_in(self.owner.dm());
        let Some(card) = self.state.all().iter().find(is_due) else {
            return self.sends.remove(&subject);
        };
        let Some(dm) = self.owner.private_dm(&subject, self.sends, self.now.steady) else {
            return;
        };
        let (showing, message) = card.show(dm.room);
        let request = match showing.event_id.clone() {
            Some(event_id) => Request::Edit(event_id, message),
            None => Request::Message(message),
        };
        self.state.showing.insert(id.clone(), showing);
        self.sends.start(subject, request);
    }

    pub fn handle_posted(&mut self, id: &CardId, fate: Fate<String>) {
        self.handle_shown(id, |showing| {
            Ok((showing.revision, Some(fate.into_result()?)))
        });
    }

    pub fn handle_edited(&mut self, id: &CardId, outcome: Result<EditReply, Failure>) {
        self.handle_shown(id, |showing| {
            Ok(match outcome? {
                EditReply::Accepted => (showing.revision, showing.event_id.clone()),
                // The card's first message may be in a room that is no longer the DM, so it starts another.
                EditReply::Refused(_) => (showing.shown_revision, None),
            })
        });
    }

    pub fn start_follow_up(&mut self) {
        let subject = Subject::CardFollowUp;
        let Some(FollowUp { message, changes }) = next_follow_up(self.state.all(), self.now.wall)
        else {
            return self.sends.remove(&subject);
        };
        if let Some(dm) = self.owner.private_dm(&subject, self.sends, self.now.steady) {
            self.state.following_up = changes;
            let room = dm.room;
            self.sends
                .start(subject, Request::Message(RoomMessage { room, ..message }));
        }
    }

    pub fn handle_follow_up(&mut self, fate: Fate<String>) {
        let (subject, changes) = (
            Subject::CardFollowUp,
            std::mem::take(&mut self.state.following_up),
        );
        match fate.into_result() {
            Ok(_) => self.end_send(&subject, changes),
            Err(failure) => self.retry(&subject, "follow up a card", &failure),
        }
    }

    /// `shown` gives the revision that the owner now has, and the message that has it.
    fn handle_shown(
        &mut self,
        id: &CardId,
        shown: impl FnOnce(&Showing) -> Result<(u64, Option<String>), Failure>,
    ) {
        let subject = Subject::Card(id.clone());
        let Some(showing) = self.state.showing.remove(id) else {
            return self.sends.remove(&subject);
        };
        let (revision, event_id) = match shown(&showing) {
            Ok(shown) => shown,
            Err(failure) => return self.retry(&subject, &format!("show the card {id}"), &failure),
        };
        let change = Change::Shown {
            revision,
            event_id,
            room: showing.room,
            was_final: showing.is_final,
            at: self.now.wall,
        };
        self.end_send(&subject, vec![(id.clone(), change)]);
    }

    fn retry(&mut self, subject: &Subject, what: &str, failure: &Failure) {
        self.sends
            .retry(subject, Ladder::POLL, what, failure, self.monitor, self.now);
    }

    fn end_send(&mut self, subject: &Subject, changes: Vec<(CardId, Change)>) {
        self.sends.remove(subject);
        for (id, change) in changes {
            self.state.change(id, change, self.now);
        }
        if self.state.crowd_pause().is_zero() {
            self.state.next_read = self.now.steady;
            self.queue_what_is_due();
        } else {
            self.state.handle_touch();
        }
    }

    fn queue_what_is_due(&mut self) {
        let cards = self.state.all();
        let unseen = cards
            .iter()
            .filter(|card| card.owes_showing_in(self.owner.dm()));
        let due: Vec<_> = (unseen.map(|card| Subject::Card(card.id().clone())))
            .chain(next_follow_up(cards, self.now.wall).map(|_| Subject::CardFollowUp))
            .collect();
        let wanted = BTreeSet::from_iter(&due);
        let is_unwanted = |subject: &&Subject| {
            matches!(subject, Subject::Card(_) | Subject::CardFollowUp) && !wanted.contains(subject)
        };
        for subject in Vec::from_iter(
            self.sends
                .waiting_for_dm()
                .keys()
                .filter(is_unwanted)
                .cloned(),
        ) {
            self.sends.cancel(&subject);
        }
        for subject in due {
            if !self.sends.has_pending(&subject) {
                self.sends.queue(&subject, self.owner.to_dm(self.now));
            }
        }
    }
}
