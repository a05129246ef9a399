//! What goes out, when, and how much at once: one scheduler for every request but the link's own.
//!
//! A send is known here only by its [`Subject`]. Its body stays on disk until it is given a place.

mod lines;
mod places;
#[cfg(test)]
mod tests;
mod tries;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::lines::Line;
pub(crate) use self::places::Lane;
use self::places::Places;
use self::tries::{LinkRecord, Tries};
use crate::cards::CardId;
use crate::retry::Ladder;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;

/// How long a send that makes no progress keeps the next in its room waiting.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// How long acks queue for places before they take first claim on them. Each is due within ten seconds.
const ACK_PATIENCE: Duration = Duration::from_secs(2);

/// What a send is for. Each has at most one request out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A task's ack, or the close of its lease.
    Lease(LocalId),
    /// The question how a voice ask stands, after its ack has failed.
    AskState(LocalId),
    /// The rejection of an entry that can never be a task.
    Unusable(String),
    /// One of a task's attachments.
    Attachment(LocalId, usize),
    /// An answer or a message, with its uploads.
    File(FileId),
    /// The question whether that answer has reached its room.
    Delivery(FileId),
    /// The messages that put a withheld answer to the owner, or its release.
    Review(LocalId),
    /// The edit of that question.
    Question(LocalId),
    /// An approval card.
    Card(CardId),
    /// A reminder of some cards, or the word that they are over.
    CardNotice,
    /// The check of who the owner is, and which room is private with them.
    Owner,
    /// The check of who is in the room that a voice result names, or that the host asks about.
    Members(String),
    /// The heartbeat.
    Heartbeat,
}

/// Stands for a file in the results directory, whose name may change on its way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub(crate) u64);

/// A send's next request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Send {
    pub lane: Lane,
    pub bytes: u64,
    /// The room in whose order it takes part.
    pub room: Option<String>,
    /// Unix nanoseconds.
    pub written: u64,
}

impl Send {
    /// A small request that waits for no other.
    pub fn unordered(lane: Lane, now: Moment) -> Self {
        Self {
            lane,
            bytes: 0,
            room: None,
            written: now.nanoseconds(),
        }
    }
}

/// How the link stands, as far as other requests care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkState {
    Serving,
    /// Polls are not completing, or not yet.
    Unproven,
    /// An auth wait is on, so only the link's own requests go out.
    Rejected,
}

/// Whether a 401 or 403 for a request speaks for the credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnAuthError {
    EnterAuthWait,
    /// It is about the request: a sender chose its URL, a gateway need not allow it, or it was rejected before and
    /// the credential has worked since. Such a request must not take the link down each time that it is tried.
    FailRequest,
    /// The request went out before the last auth wait, so the link has already acted on this.
    AlreadyKnown,
}

/// Whether a rest ends early when the link recovers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    UntilRecovery,
    InFull,
}

#[derive(Debug)]
pub(crate) struct Sends {
    entries: BTreeMap<Subject, Box<Entry>>,
    lines: BTreeMap<String, Line>,
    /// For each lane, those that lack only a place.
    ready: [BTreeSet<Turn>; Lane::ALL.len()],
    /// For each lane, those of `ready` that are first in a line.
    ready_firsts: [BTreeSet<Subject>; Lane::ALL.len()],
    /// Those that are out, or paused between two requests, by when they last made progress.
    under_way: BTreeSet<(Instant, Subject)>,
    resting: BTreeSet<(Instant, Subject)>,
    /// For each lane, those that left their line because the lane was blocked. They return when it opens.
    overtaken: [Vec<Subject>; Lane::ALL.len()],
    /// While the link is down, when each room's failed sends go again: together, so that they keep their order.
    next_rounds: BTreeMap<String, Instant>,
    places: Places,
    /// Since when there has always been an ack that lacks only a place.
    acks_queued_since: Option<Instant>,
    link: LinkState,
    link_since: Instant,
    link_record: LinkRecord,
    auth_waits: u64,
    /// Sends that are not safe to repeat wait until then, after one whose outcome is unknown.
    in_doubt_until: Instant,
    doubts: u32,
    /// How many have failed and not yet got through.
    failing: usize,
    added: u64,
}

/// Sorts by when it was written, and then by when it was added.
type Turn = (u64, u64, Subject);

#[derive(Debug)]
struct Entry {
    send: Send,
    number: u64,
    state: State,
    failures: u32,
    tries: Tries,
    was_rejected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// In no index. It lasts only within a call.
    Detached,
    /// In its line, behind another.
    Behind,
    Ready,
    Overtaken,
    Out {
        progress_at: Instant,
        auth_waits: u64,
    },
    /// It has given back its place, and keeps its turn.
    Paused {
        since: Instant,
    },
    Resting(Instant, Rest),
}

impl Sends {
    pub fn new(places: usize, now: Instant) -> Self {
        Self {
            entries: BTreeMap::new(),
            lines: BTreeMap::new(),
            ready: Default::default(),
            ready_firsts: Default::default(),
            under_way: BTreeSet::new(),
            resting: BTreeSet::new(),
            overtaken: Default::default(),
            next_rounds: BTreeMap::new(),
            places: Places::new(places),
            acks_queued_since: None,
            link: LinkState::Unproven,
            link_since: now,
            link_record: LinkRecord::default(),
            auth_waits: 0,
            in_doubt_until: Instant::ORIGIN,
            doubts: 0,
            failing: 0,
            added: 0,
        }
    }

    /// Adds a send, or gives one its next request. That keeps its turn, if its room is the same.
    pub fn queue(&mut self, subject: &Subject, send: Send) {
        self.detach(subject);
        if self
            .entries
            .get(subject)
            .is_some_and(|entry| entry.send.room != send.room)
        {
            self.leave_line(subject);
        }
        self.added += 1;
        let entry = Entry {
            send: send.clone(),
            // Files are numbered as they are noticed, and may be read in another order.
            number: if matches!(subject, Subject::File(_)) {
                0
            } else {
                self.added
            },
            state: State::Detached,
            failures: 0,
            tries: Tries::default(),
            was_rejected: false,
        };
        self.entries
            .entry(subject.clone())
            .or_insert(Box::new(entry))
            .send = send;
        self.join_line(subject);
    }

    pub fn contains(&self, subject: &Subject) -> bool {
        self.entries.contains_key(subject)
    }

    pub fn send_of(&self, subject: &Subject) -> Option<&Send> {
        Some(&self.entries.get(subject)?.send)
    }

    /// Queues a send for another request like its last.
    pub fn go_on(&mut self, subject: &Subject) {
        if let Some(send) = self.send_of(subject).cloned() {
            self.queue(subject, send);
        }
    }

    pub fn is_serving(&self) -> bool {
        self.link == LinkState::Serving
    }

    /// The lane in which it has a place, if it has one.
    pub fn place_of(&self, subject: &Subject) -> Option<Lane> {
        let entry = self.entries.get(subject)?;
        matches!(entry.state, State::Out { .. }).then_some(entry.send.lane)
    }

    pub fn is_in_room(&self, subject: &Subject, room: &Option<String>) -> bool {
        self.entries
            .get(subject)
            .is_some_and(|entry| entry.send.room == *room)
    }

    /// Ends a send, however it went.
    pub fn remove(&mut self, subject: &Subject) {
        self.detach(subject);
        self.leave_line(subject);
        self.forgive(subject);
        self.entries.remove(subject);
    }

    /// Takes back a send's place until it is queued again.
    pub fn pause(&mut self, subject: &Subject, now: Instant) {
        self.detach(subject);
        self.attach(subject, State::Paused { since: now });
    }

    /// Has a send go again at a later time.
    pub fn rest(&mut self, subject: &Subject, until: Instant, rest: Rest) {
        self.detach(subject);
        self.leave_line(subject);
        self.attach(subject, State::Resting(until, rest));
    }

    /// Has a send that failed go again after the ladder's next delay.
    pub fn retry(&mut self, subject: &Subject, ladder: Ladder, failure: &Failure, now: Instant) {
        let delay = ladder.delay(self.count_failure(subject, failure), failure.retry_after());
        let rest = if failure.retry_after().is_some() {
            Rest::InFull
        } else {
            Rest::UntilRecovery
        };
        let mut until = now + delay;
        if self.link != LinkState::Serving
            && rest == Rest::UntilRecovery
            && let Some(room) = self
                .entries
                .get(subject)
                .and_then(|entry| entry.send.room.clone())
        {
            let round = self.next_rounds.entry(room).or_insert(until);
            if *round <= now {
                *round = until;
            }
            until = *round;
        }
        self.rest(subject, until, rest);
    }

    /// Gives the number of failures in a row, with this one.
    pub fn count_failure(&mut self, subject: &Subject, failure: &Failure) -> u32 {
        self.count(subject, matches!(failure, Failure::Rejected(_)))
    }

    fn count(&mut self, subject: &Subject, was_rejected: bool) -> u32 {
        let Some(entry) = self.entries.get_mut(subject) else {
            return 0;
        };
        self.failing += usize::from(entry.failures == 0 && *subject != Subject::Heartbeat);
        entry.failures = entry.failures.saturating_add(1);
        entry.was_rejected = was_rejected;
        entry.failures
    }

    /// Counts a failed try at an upload or a download, which have only so many. True if it was the last.
    pub fn spend_try(&mut self, subject: &Subject, failure: Option<&Failure>) -> bool {
        self.entries
            .get_mut(subject)
            .is_some_and(|entry| entry.tries.spend(failure, self.link_record))
    }

    /// Has a download that this machine could not store go again, as if it had failed.
    pub fn retry_later(&mut self, subject: &Subject, ladder: Ladder, now: Instant) {
        let delay = ladder.delay(self.count(subject, false), None);
        self.rest(subject, now + delay, Rest::InFull);
    }

    /// Forgets a send's failures, once one of its requests has got through.
    pub fn forgive(&mut self, subject: &Subject) {
        if let Some(entry) = self.entries.get_mut(subject) {
            self.failing -= usize::from(entry.failures > 0 && *subject != Subject::Heartbeat);
            (entry.failures, entry.was_rejected) = (0, false);
            entry.tries = Tries::default();
        }
    }

    /// Whether any work waits to be tried again.
    pub fn is_failing(&self) -> bool {
        self.failing > 0
    }

    pub fn on_auth_error(&self, subject: &Subject) -> OnAuthError {
        match self.entries.get(subject).map(Box::as_ref) {
            Some(entry)
                if entry.was_rejected
                    || matches!(
                        subject,
                        Subject::Attachment(..)
                            | Subject::AskState(_)
                            | Subject::Delivery(_)
                            | Subject::Owner
                            | Subject::Members(_)
                    ) =>
            {
                OnAuthError::FailRequest
            }
            Some(Entry {
                state: State::Out { auth_waits, .. },
                ..
            }) if *auth_waits == self.auth_waits => OnAuthError::EnterAuthWait,
            _ => OnAuthError::AlreadyKnown,
        }
    }

    pub fn handle_progress(&mut self, subject: &Subject, now: Instant) {
        if let Some(State::Out { progress_at, .. }) =
            self.entries.get_mut(subject).map(|entry| &mut entry.state)
        {
            let before = std::mem::replace(progress_at, now);
            self.under_way.remove(&(before, subject.clone()));
            self.under_way.insert((now, subject.clone()));
        }
    }

    /// Takes note of how a poll ended.
    pub fn observe_poll(&mut self, failure: Option<&Failure>, now: Instant) {
        match failure {
            Some(_) => self.link_record.note_outage(),
            None => self.link_record.note_poll(),
        }
        self.observe(failure, now);
    }

    /// Takes note of how any request ended.
    pub fn observe(&mut self, failure: Option<&Failure>, now: Instant) {
        self.places.observe(
            matches!(failure, Some(Failure::Http { status: 429, .. })),
            now,
        );
    }

    /// Whatever left one such send's outcome unknown would do the same to the rest, so they back off.
    pub fn handle_unknown_outcome(&mut self, now: Instant) {
        if now >= self.in_doubt_until {
            self.doubts = self.doubts.saturating_add(1);
            self.in_doubt_until = now + Ladder::RESULT.delay(self.doubts, None);
        }
    }

    pub fn handle_known_outcome(&mut self) {
        self.doubts = 0;
    }

    /// Says how the link stands. True if it has just recovered.
    pub fn handle_link(&mut self, link: LinkState, now: Instant) -> bool {
        let before = std::mem::replace(&mut self.link, link);
        if before == link {
            return false;
        }
        self.link_record.note_outage();
        if before != LinkState::Unproven {
            self.link_since = now;
        }
        if before == LinkState::Rejected {
            // Nothing went meanwhile, so answers must not pass the messages that wait for the first poll.
            Lane::ALL
                .into_iter()
                .for_each(|lane| self.recall_overtaken(lane));
        }
        self.auth_waits += u64::from(link == LinkState::Rejected);
        if link != LinkState::Serving {
            return false;
        }
        self.next_rounds.clear();
        // Their failures were the link's, so they take their turns again.
        let ends = |subject: &Subject| {
            matches!(
                self.entries[subject].state,
                State::Resting(_, Rest::UntilRecovery)
            )
        };
        let rested: Vec<_> = self
            .resting
            .iter()
            .map(|(_, subject)| subject)
            .filter(|subject| ends(subject))
            .cloned()
            .collect();
        for subject in rested {
            self.detach(&subject);
            self.join_line(&subject);
        }
        true
    }

    /// Whether a lane's requests may go out, given a place.
    pub fn is_open(&self, lane: Lane, now: Instant) -> bool {
        let link_allows = match self.link {
            LinkState::Serving => true,
            LinkState::Unproven => !lane.needs_working_link(),
            LinkState::Rejected => false,
        };
        link_allows && (lane.is_safe_to_repeat() || now >= self.in_doubt_until)
    }

    /// Gives a place to the next send that may go in one of `lanes`. The lane that holds the fewest gets it, unless
    /// acks have queued for too long.
    ///
    /// Nothing goes to a room if it was written at `hold_from` or later, since an earlier file may be on its way.
    pub fn next_start(
        &mut self,
        lanes: &[Lane],
        hold_from: Option<u64>,
        now: Instant,
    ) -> Option<Subject> {
        self.handle_timeouts(now);
        for &lane in lanes {
            if !self.is_open(lane, now) || !self.places.has_room(lane, 0) {
                continue;
            }
            self.recall_overtaken(lane);
        }
        self.acks_queued_since =
            (self.ready[Lane::Ack as usize].first()).map(|_| self.acks_queued_since.unwrap_or(now));
        let are_acks_late =
            (self.acks_queued_since).is_some_and(|since| now - since >= ACK_PATIENCE);
        let rank = |lane| match lane {
            Lane::Ack if are_acks_late => 0,
            _ => self.places.share_of(lane),
        };
        let next_in_each = lanes.iter().filter_map(|&lane| {
            let (written, _, subject) = self.ready[lane as usize].first()?;
            let is_held = lane.reaches_rooms() && hold_from.is_some_and(|from| *written >= from);
            let may_go = !is_held
                && self.is_open(lane, now)
                && self.places.has_room(lane, self.entries[subject].send.bytes);
            may_go.then(|| (rank(lane), subject))
        });
        let subject = next_in_each.min_by_key(|(rank, _)| *rank)?.1.clone();
        self.detach(&subject);
        self.attach(
            &subject,
            State::Out {
                progress_at: now,
                auth_waits: self.auth_waits,
            },
        );
        Some(subject)
    }

    /// When [`Self::next_start`] may give something although nothing has happened.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let stall = (self.under_way.iter())
            .find(|(_, subject)| self.is_first(subject))
            .map(|(since, _)| *since + PATIENCE);
        let blocks = Lane::ALL
            .into_iter()
            .filter_map(|lane| self.overtaken_at(lane, now));
        let doubt = Some(self.in_doubt_until).filter(|until| *until > now);
        blocks
            .chain(stall)
            .chain(doubt)
            .chain(self.resting.first().map(|(until, _)| *until))
            .min()
    }

    fn handle_timeouts(&mut self, now: Instant) {
        while let Some((until, subject)) = self.resting.first().cloned()
            && until <= now
        {
            self.detach(&subject);
            match self.link {
                LinkState::Serving => self.attach(&subject, State::Ready),
                _ => self.join_line(&subject),
            }
        }
        let stalled = (self.under_way.iter())
            .take_while(|(since, _)| *since + PATIENCE <= now)
            .filter(|(_, subject)| self.is_first(subject));
        for (_, subject) in stalled.cloned().collect::<Vec<_>>() {
            self.leave_line(&subject);
        }
        while let Some(lane) = Lane::ALL
            .into_iter()
            .find(|lane| self.overtaken_at(*lane, now).is_some_and(|at| at <= now))
            && let Some(subject) = self.ready_firsts[lane as usize].first().cloned()
        {
            self.detach(&subject);
            self.leave_line(&subject);
            self.attach(&subject, State::Overtaken);
        }
    }

    /// Enters a detached send in the index for a state.
    fn attach(&mut self, subject: &Subject, state: State) {
        let Some(entry) = self.entries.get_mut(subject) else {
            return;
        };
        entry.state = state;
        let (lane, bytes, room) = (entry.send.lane, entry.send.bytes, entry.send.room.clone());
        let turn = self.turn(subject);
        match state {
            State::Detached => {}
            State::Behind => room
                .and_then(|room| self.lines.get_mut(&room))
                .into_iter()
                .for_each(|line| _ = line.behind.insert(turn.clone())),
            State::Ready => {
                self.ready[lane as usize].insert(turn);
                if self.is_first(subject) {
                    self.ready_firsts[lane as usize].insert(subject.clone());
                }
            }
            State::Overtaken => self.overtaken[lane as usize].push(subject.clone()),
            State::Out { progress_at, .. } => {
                self.places.take(lane, bytes);
                self.under_way.insert((progress_at, subject.clone()));
            }
            State::Paused { since } => _ = self.under_way.insert((since, subject.clone())),
            State::Resting(until, _) => _ = self.resting.insert((until, subject.clone())),
        }
    }

    /// Takes a send out of the index for its state. If it is first in a line, it stays so.
    fn detach(&mut self, subject: &Subject) {
        let Some(entry) = self.entries.get_mut(subject) else {
            return;
        };
        let state = std::mem::replace(&mut entry.state, State::Detached);
        let (lane, bytes, room) = (entry.send.lane, entry.send.bytes, entry.send.room.clone());
        let turn = self.turn(subject);
        match state {
            State::Detached | State::Overtaken => {}
            State::Behind => room
                .and_then(|room| self.lines.get_mut(&room))
                .into_iter()
                .for_each(|line| _ = line.behind.remove(&turn)),
            State::Ready => {
                self.ready[lane as usize].remove(&turn);
                self.ready_firsts[lane as usize].remove(subject);
            }
            State::Out { progress_at, .. } => {
                self.places.give_back(lane, bytes);
                self.under_way.remove(&(progress_at, subject.clone()));
            }
            State::Paused { since } => _ = self.under_way.remove(&(since, subject.clone())),
            State::Resting(until, _) => _ = self.resting.remove(&(until, subject.clone())),
        }
    }
}
