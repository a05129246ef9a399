//! What goes out, when, and how much at once: one scheduler for every request but the link's own.
//!
//! A send is known here only by its [`Subject`], which is never looked into, and its [`Outgoing`]. Its body stays on disk until it is given a place.

mod lines;
mod members;
mod once;
mod outgoing;
mod places;
#[cfg(test)]
mod tests;
mod tries;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use self::lines::Line;
use self::members::Waiting;
pub(crate) use self::once::Fate;
use self::outgoing::Priority;
pub(crate) use self::outgoing::{Audience, Outgoing, Queue, Role};
pub(crate) use self::places::Lane;
use self::places::Places;
use self::tries::{LinkRecord, Tries};
use crate::conditions::{Code, Detail};
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::party::FairQueue;
use crate::retry::Ladder;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::reply::Reply;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// How long a send that makes no progress keeps the next in its queue waiting.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// How long acks queue for places before they take first claim on them. Each is due within ten seconds.
const ACK_PATIENCE: Duration = Duration::from_secs(2);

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
    /// The refusal is about the request: a sender chose its URL, a gateway need not allow it, or it was rejected before
    /// and the credential has worked since. Such a request must not take the link down each time that it is tried.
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
    lines: BTreeMap<Queue, Line>,
    /// For each lane, those that lack only a place.
    ready: [FairQueue<Position>; Lane::ALL.len()],
    /// For each lane, those of `ready` that are first in a line.
    ready_firsts: [BTreeSet<Subject>; Lane::ALL.len()],
    /// The sends that are out, or paused between two requests, by when they last made progress.
    under_way: BTreeSet<(Instant, Subject)>,
    resting: BTreeSet<(Instant, Subject)>,
    /// For each lane, those that left their line because the lane was blocked. They return when it opens.
    overtaken: [Vec<Subject>; Lane::ALL.len()],
    /// While the link is down, when each queue's failed sends go again: together, so that they keep their order.
    next_rounds: BTreeMap<Queue, Instant>,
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
    waiting: Waiting,
    /// The requests that have been started, until the driver is given them.
    started: VecDeque<(Subject, Request)>,
    requests_out: usize,
}

/// Sorts by priority, and then by when it was added.
type Position = (u64, u64, Subject);

#[derive(Debug)]
struct Entry {
    next: Outgoing,
    /// A request that waits for the ledger to know that it is about to go.
    unrecorded: Option<Box<Request>>,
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
    /// The send has given back its place, and keeps its position.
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
            waiting: Waiting::default(),
            started: VecDeque::new(),
            requests_out: 0,
        }
    }

    /// Adds a send, or gives one its next request. That keeps its position, if its queue is the same.
    pub fn queue(&mut self, subject: &Subject, next: Outgoing) {
        self.detach(subject);
        if self
            .entries
            .get(subject)
            .is_some_and(|entry| entry.next.queue != next.queue)
        {
            self.leave_line(subject);
        }
        self.added += 1;
        let entry = Entry {
            next: next.clone(),
            unrecorded: None,
            number: self.added,
            state: State::Detached,
            failures: 0,
            tries: Tries::default(),
            was_rejected: false,
        };
        self.entries
            .entry(subject.clone())
            .or_insert(Box::new(entry))
            .next = next;
        self.join_line(subject);
    }

    /// Makes the request of a send that has a place.
    pub fn start(&mut self, subject: Subject, request: Request) {
        self.requests_out += 1;
        self.started.push_back((subject, request));
    }

    /// The next request for the driver. Its end is reported to [`Self::handle_reply`].
    pub fn next_request(&mut self) -> Option<(Subject, Request)> {
        self.started.pop_front()
    }

    pub fn awaits_replies(&self) -> bool {
        self.requests_out > 0
    }

    /// Takes note of how a request ended. Gives what it would mean if that was a 401 or 403.
    pub fn handle_reply(&mut self, subject: &Subject, reply: &Reply, now: Instant) -> OnAuthError {
        self.requests_out -= 1;
        self.observe(reply.failure(), now);
        let on_auth_error = self.on_auth_error(subject);
        if reply.is_progress()
            && self
                .outgoing(subject)
                .is_some_and(|sent| sent.role != Role::Sequence)
        {
            self.forgive(subject);
        }
        on_auth_error
    }

    pub fn contains(&self, subject: &Subject) -> bool {
        self.entries.contains_key(subject)
    }

    pub fn outgoing(&self, subject: &Subject) -> Option<&Outgoing> {
        Some(&self.entries.get(subject)?.next)
    }

    /// Queues a send for another request like its last.
    pub fn go_on(&mut self, subject: &Subject) {
        if let Some(send) = self.outgoing(subject).cloned() {
            self.queue(subject, send);
        }
    }

    pub fn is_serving(&self) -> bool {
        self.link == LinkState::Serving
    }

    /// The lane in which it has a place, if it has one.
    pub fn place_of(&self, subject: &Subject) -> Option<Lane> {
        let entry = self.entries.get(subject)?;
        matches!(entry.state, State::Out { .. }).then_some(entry.next.lane)
    }

    pub fn is_in_room(&self, subject: &Subject, room: Option<&str>) -> bool {
        self.outgoing(subject)
            .is_some_and(|next| next.room() == room)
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

    /// The one way in which a request that failed is tried again. `what` completes "cannot".
    pub fn retry(
        &mut self,
        subject: &Subject,
        ladder: Ladder,
        what: &str,
        failure: &Failure,
        monitor: &mut Monitor,
        now: Moment,
    ) {
        self.back_off(subject, ladder, failure, now.steady);
        monitor.log(LogEvent::Retrying);
        monitor.raise(Code::SendsFailing, Detail::cannot(what, failure), now);
    }

    /// Has a send go again after the ladder's next delay.
    fn back_off(&mut self, subject: &Subject, ladder: Ladder, failure: &Failure, now: Instant) {
        let delay = ladder.delay(self.count_failure(subject, failure), failure.retry_after());
        let rest = if failure.retry_after().is_some() {
            Rest::InFull
        } else {
            Rest::UntilRecovery
        };
        let mut until = now + delay;
        if self.link != LinkState::Serving
            && rest == Rest::UntilRecovery
            && let Some(queue) = self
                .entries
                .get(subject)
                .and_then(|entry| entry.next.queue.clone())
        {
            let round = self.next_rounds.entry(queue).or_insert(until);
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
        self.failing += usize::from(entry.failures == 0 && entry.next.role != Role::Background);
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
            self.failing -= usize::from(entry.failures > 0 && entry.next.role != Role::Background);
            (entry.failures, entry.was_rejected) = (0, false);
            entry.tries = Tries::default();
        }
    }

    /// Whether any work waits to be tried again.
    pub fn is_failing(&self) -> bool {
        self.failing > 0
    }

    fn on_auth_error(&self, subject: &Subject) -> OnAuthError {
        match self.entries.get(subject).map(Box::as_ref) {
            Some(entry) if entry.was_rejected || entry.next.role == Role::Optional => {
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
    fn observe(&mut self, failure: Option<&Failure>, now: Instant) {
        self.places.observe(
            matches!(failure, Some(Failure::Http { status: 429, .. })),
            now,
        );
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
        // Sends that failed during the outage were not at fault, so they take their positions again.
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

    /// Gives a place to the next send that may go in one of `lanes`. The owner's goes first. Otherwise the lanes
    /// share the places, unless acks have queued for too long.
    ///
    /// Nothing goes to a room if it was written at `barrier` or later, since an earlier file may be on its way.
    pub fn next_start(
        &mut self,
        lanes: &[Lane],
        barrier: Option<u64>,
        now: Instant,
    ) -> Option<Subject> {
        self.handle_timeouts(now);
        for &lane in lanes {
            if !self.is_open(lane, now) || !self.places.has_place(lane, 0) {
                continue;
            }
            self.recall_overtaken(lane);
        }
        self.acks_queued_since =
            (self.ready[Lane::Ack as usize].first()).map(|_| self.acks_queued_since.unwrap_or(now));
        let are_acks_late =
            (self.acks_queued_since).is_some_and(|since| now - since >= ACK_PATIENCE);
        let rank = |lane, party| match lane {
            Lane::Ack if are_acks_late && !self.places.is_hogged_by_acks() => None,
            _ => Some(self.places.rank(lane, party)),
        };
        let next_in_each = lanes.iter().filter_map(|&lane| {
            let (written, _, subject) = self.ready[lane as usize].first()?;
            let is_barred = lane.reaches_rooms() && barrier.is_some_and(|from| *written >= from);
            let next = &self.entries[subject].next;
            let may_go = !is_barred
                && self.is_open(lane, now)
                && self.places.has_place(lane, next.bytes)
                && (next.party.is_owner() || !self.places.is_kept_for_owner(lane));
            may_go.then(|| (!next.party.is_owner(), rank(lane, &next.party), lane))
        });
        let (.., lane) = next_in_each.min()?;
        let (_, (.., subject)) = self.ready[lane as usize].pop()?;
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
        let (lane, bytes, queue) = (entry.next.lane, entry.next.bytes, entry.next.queue.clone());
        let party = entry.next.party.clone();
        let position = self.position(subject);
        match state {
            State::Detached => {}
            State::Behind => queue
                .and_then(|queue| self.lines.get_mut(&queue))
                .into_iter()
                .for_each(|line| line.behind.insert(&party, position.clone())),
            State::Ready => {
                self.ready[lane as usize].insert(&party, position);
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
        let (lane, bytes, queue) = (entry.next.lane, entry.next.bytes, entry.next.queue.clone());
        let party = entry.next.party.clone();
        let position = self.position(subject);
        match state {
            State::Detached | State::Overtaken => {}
            State::Behind => queue
                .and_then(|queue| self.lines.get_mut(&queue))
                .into_iter()
                .for_each(|line| line.behind.remove(&party, &position)),
            State::Ready => {
                self.ready[lane as usize].remove(&party, &position);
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
