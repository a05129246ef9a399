//! What is promised of turns. A broken promise panics, with words that say which.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gateway_bridge_core::conditions::Code;
use gateway_bridge_core::tasks::{End, Phase};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::turns::driver::{Inability, Job, Order, Outcome, Permission, Report};
use gateway_bridge_core::wire::ids::{ConversationId, LocalId};
use gateway_bridge_core::wire::reply::Batch;
use gateway_bridge_core::wire::request::{self, Request};
use gateway_status::AgentState;

use super::PRIVATE;
use super::people::{Message, Purpose, TEAMMATE};
use crate::world::World;

/// How long the status may be behind: a turn counts from when it has a place, a moment before it starts.
const STATUS_LAG: Duration = Duration::from_secs(3);

/// What sets a conversation apart: its room, thread, tier and sender, as far as each counts.
type Key = (
    String,
    Option<&'static str>,
    Option<Tier>,
    Option<&'static str>,
);

#[derive(Default)]
pub struct Promises {
    /// Each request that the owner in person has allowed, by its task. `None` is all of that job's.
    pub allowed: BTreeSet<(String, Option<u32>)>,
    /// This process has been asked to stop.
    pub is_closing: bool,
    /// The messages, in the order in which they first reached the process that stored them.
    arrivals: Vec<String>,
    /// The conversation of each task that the agent has worked on.
    have_run: BTreeMap<String, Key>,
    keys: BTreeMap<ConversationId, Key>,
    /// The session that each conversation last had.
    sessions: BTreeMap<Key, String>,
    /// The tasks whose answer the bridge had the time to keep.
    answered: BTreeSet<String>,
    /// The text that ended each lease, or `None` for silence.
    results: BTreeMap<String, Option<String>>,
    /// The owner has lowered everyone's tier at some time.
    was_capped: bool,
    /// What this process has been told of the agent: it could not work, and has given no sign of working since.
    inability: Option<Inability>,
    /// It could not work, and has not been seen to work since.
    may_be_unable: bool,
    /// A turn has been stopped or has failed since its last answer.
    may_have_failed: bool,
    /// Since when the status has said something else than the agent is doing.
    is_behind_since: Option<Duration>,
}

/// What is in each of a text's tags of one kind, such as `<answer task-3>`.
pub fn tags<'a>(text: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    let inside = move |tag: &'a str| Some(tag.strip_prefix(kind)?.split_once('>')?.0.trim());
    text.split('<').skip(1).filter_map(inside)
}

/// What is noted and checked as it happens.
impl World {
    /// The turns end with their process, and the next knows nothing of how the agent was.
    pub fn end_turns(&mut self) {
        self.turns.agent.running.clear();
        // A task that was not yet in the queue is left for the gateway to serve again.
        let is_stored = |id: &&String| match self.phase_of(id) {
            Some(Phase::Publishing(None)) => self.queued_name(id).is_some(),
            phase => phase.is_some(),
        };
        let stored = Vec::from_iter(
            self.turns
                .promises
                .arrivals
                .iter()
                .filter(is_stored)
                .cloned(),
        );
        let it = &mut self.turns.promises;
        (it.is_closing, it.inability, it.may_be_unable) = (false, None, false);
        (it.may_have_failed, it.is_behind_since, it.arrivals) = (false, None, stored);
    }

    pub fn note_arrivals(&mut self, batch: &Batch) {
        for id in batch.tasks.iter().map(|task| task.id.as_str()) {
            let Some(message) = self.turns.messages.get(id).cloned() else {
                continue;
            };
            if self.arrival_of(id).is_none() {
                self.turns.promises.arrivals.push(id.to_owned());
                if message.purpose == Purpose::Stop {
                    self.expect_stop(&message);
                }
            }
        }
    }

    fn expect_stop(&mut self, stop: &Message) {
        if !self.is_admitted(stop) || !self.is_disk_quiet() {
            return;
        }
        let is_meant = |id: &LocalId| {
            let message = &self.turns.messages[id.as_str()];
            may_stop(stop, message) && message.thread == stop.thread
        };
        let turns = (self.turns.agent.running.iter()).filter(|(id, _)| is_meant(id));
        let turns = turns.map(|(id, turn)| (id.clone(), turn.number, turn.ignores_cancel));
        for (id, number, ignores_cancel) in Vec::from_iter(turns) {
            let (since, within) = (self.awake, if ignores_cancel { 10 } else { 3 });
            self.count("turns stopped");
            self.while_alive(Duration::from_secs(within), move |world| {
                let is_excused =
                    world.checks.trouble_at >= since || world.turns.promises.was_capped;
                assert!(
                    world.turn_number(&id) != Some(number) || is_excused,
                    "{id} still runs {within} s after it was stopped"
                );
            });
        }
    }

    pub(super) fn check_order_to_agent(&mut self, order: &Order) {
        match order {
            Order::Start(job) => self.check_start(job),
            Order::Decide(id, number, Permission::Allow) => {
                let allowed = &self.turns.promises.allowed;
                let is_allowed = |number| allowed.contains(&(id.to_string(), number));
                assert!(
                    is_allowed(Some(*number)) || is_allowed(None),
                    "request {number} of {id} was allowed, and not by the owner"
                );
                self.count("requests allowed");
            }
            Order::Decide(..) => self.count("requests denied"),
            Order::Cancel(id) => {
                let since = self.turns.agent.running[id].since;
                assert!(
                    self.awake - since >= self.turns.settings().timeout
                        || self.could_be_stopped(id.as_str()),
                    "{id} was stopped, and not by its sender or the owner"
                );
                self.turns.promises.may_have_failed = true;
            }
            Order::Kill(_) | Order::Close(_) => {}
        }
    }

    fn check_start(&mut self, job: &Job) {
        let (id, key) = (job.id.as_str(), self.key_of(job.id.as_str()));
        let running = &self.turns.agent.running;
        // Once the ledger is lost, only the claim on the task's file keeps it from the agent.
        assert!(
            !self.turns.promises.have_run.contains_key(id) || self.faults.may_lose_ledger,
            "{id} has run, and was started again"
        );
        assert!(
            running.len() < self.turns.settings().jobs,
            "{id} started with every place taken"
        );
        assert!(
            running
                .keys()
                .all(|other| self.key_of(other.as_str()) != key),
            "{id} started while its conversation had a turn"
        );
        assert!(
            self.is_admitted(&self.turns.messages[id]),
            "{id} is a stranger's, and ran"
        );
        let known = self.turns.promises.keys.entry(job.conversation.clone());
        assert!(
            *known.or_insert(key.clone()) == key && tags(&job.text, "question").all(|it| it == id),
            "{id} was given another conversation's process or words"
        );
        if self.turns.settings().remembers {
            self.check_session(job, &key);
        }
    }

    fn check_session(&self, job: &Job, key: &Key) {
        let (id, promises) = (job.id.as_str(), &self.turns.promises);
        let is_renewed_since = |session: &str| {
            let first = session.trim_start_matches("session of ");
            let (from, to) = (self.arrival_of(first), self.arrival_of(id));
            let between = from.zip(to).and_then(|(a, b)| promises.arrivals.get(a..b));
            between.unwrap_or_default().iter().any(|other| {
                self.turns.messages[other].purpose == Purpose::New
                    && self.phase_of(other) == Some(&Phase::Closed(End::Answered))
                    && self.key_of(other) == *key
            })
        };
        let has_no_place = |session: &str| {
            self.is_click(id) || self.is_click(session.trim_start_matches("session of "))
        };
        if let Some(session) = &job.session {
            assert!(
                promises
                    .have_run
                    .get(session.trim_start_matches("session of "))
                    == Some(key),
                "{id} was given another conversation's session"
            );
            assert!(
                !is_renewed_since(session) || self.is_order_excused() || has_no_place(session),
                "{id} was given a session that `/new` had ended"
            );
        }
        if let Some(last) = promises.sessions.get(key).filter(|_| self.faults.is_calm) {
            assert!(
                job.session.as_ref() == Some(last) || is_renewed_since(last) || has_no_place(last),
                "the conversation of {id} was forgotten"
            );
        }
    }

    /// The agent has been given the task's text.
    pub(super) fn check_run(&mut self, id: &LocalId) {
        let (task, id, key) = (id.clone(), id.as_str(), self.key_of(id.as_str()));
        // Under a command a room is one conversation, in which the owner's tier goes first and the others take turns.
        let is_owners = |id: &str| self.turns.messages[id].tier == Tier::Owner;
        let sender_of = |id: &str| &self.turns.messages[id].sender;
        let may_pass =
            |other: &str| !is_owners(id) && (is_owners(other) || sender_of(other) != sender_of(id));
        for (other, _) in (self.turns.promises.have_run.iter()).filter(|(_, it)| **it == key) {
            assert!(
                self.arrival_of(other) <= self.arrival_of(id)
                    || self.is_order_excused()
                    || self.is_click(id)
                    || self.is_click(other)
                    || may_pass(other),
                "{id} came before {other} in its conversation, and ran after it"
            );
        }
        let earlier = self.turns.promises.have_run.insert(id.to_owned(), key);
        assert!(earlier.is_none(), "{id} ran twice");
        self.turns.promises.inability = None;
        self.count("turns");
        // A command reports nothing until it ends, so only its running on shows that it could be started.
        if !self.turns.settings().remembers {
            let failures = self.tally_of("turns that could not work");
            self.while_alive(STATUS_LAG, move |world| {
                world.turns.promises.may_be_unable &= world.turn_number(&task).is_none()
                    || world.tally_of("turns that could not work") > failures;
            });
        }
    }

    pub(super) fn note_report(&mut self, id: &LocalId, report: &Report) {
        let is_cancelled = self.turns.agent.running[id].is_cancelled;
        let (key, it) = (self.key_of(id.as_str()), &mut self.turns.promises);
        it.inability = None;
        match report {
            Report::Opened(session) => _ = it.sessions.insert(key, session.clone()),
            Report::Working(..) | Report::Wants(_) => it.may_be_unable = false,
            Report::Ended(Outcome::Unable { why, .. }) => {
                (it.inability, it.may_be_unable) = ((!is_cancelled).then_some(*why), true)
            }
            Report::Ended(Outcome::Answered(text)) if !text.is_empty() => {
                (it.may_be_unable, it.may_have_failed) = (false, false);
                let (id, since, is_quiet) = (id.to_string(), self.awake, self.is_disk_quiet());
                self.while_alive(Duration::from_secs(7), move |world| {
                    if is_quiet && world.checks.trouble_at < since {
                        world.turns.promises.answered.insert(id);
                    }
                });
            }
            Report::Ended(_) => it.may_have_failed = true,
        }
    }

    /// What only the owner may read goes only to their DM, and an answer only to its own task.
    pub fn check_agents_words(&self, request: &Request) {
        match request {
            Request::Message(message) | Request::Edit(_, message) => assert!(
                !message.body.contains(PRIVATE) || self.rooms.was_ever_private(&message.room),
                "what only the owner may read went to {}",
                message.room
            ),
            Request::Result {
                id,
                outcome: request::Outcome::Answer { body, .. },
                ..
            } if self.turns.are_on() => {
                let mut sources = tags(body, "answer").chain(tags(body, "half"));
                assert!(
                    sources.all(|source| source == id) && !body.contains(PRIVATE),
                    "{id} was answered with words that are not its own"
                );
            }
            _ => {}
        }
    }

    /// Call it with the result that the gateway records.
    pub fn note_result(&mut self, id: &str, body: Option<&String>) {
        (self.turns.promises.results).insert(id.to_owned(), body.cloned());
    }

    pub fn check_agents_status(&mut self) {
        self.turns.promises.was_capped |= self.faults.cap != Tier::Owner;
        let Some(bridge) = self.process.bridge.as_ref().filter(|_| self.turns.are_on()) else {
            return;
        };
        let said = bridge.outlook(self.moment().steady).agent;
        let said = said.expect("the status has no `agent`");
        let (running, it) = (&self.turns.agent.running, &mut self.turns.promises);
        // With no task to try, the bridge goes by a look for the program, which is always there.
        (it.inability)
            .take_if(|why| *why == Inability::NotStarted && said.waiting + said.running == 0);
        let is_asking = running.values().any(|turn| !turn.wishes.is_empty());
        let is_true = match said.state {
            AgentState::Terminated => it.is_closing,
            _ if it.is_closing => false,
            AgentState::Permission => is_asking,
            _ if is_asking => false,
            AgentState::Error => it.may_be_unable || it.may_have_failed && running.is_empty(),
            _ if it.inability.is_some() => false,
            AgentState::Working => said.running > 0,
            AgentState::Idle => running.is_empty(),
            _ => false,
        };
        assert!(
            is_true && said.running >= running.len() as u64,
            "the status of the agent is untrue: {said:?}"
        );
        let is_behind = said.running > running.len() as u64;
        let since = it.is_behind_since.unwrap_or(self.awake);
        it.is_behind_since = is_behind.then_some(since);
        assert!(
            !is_behind || self.awake - since < STATUS_LAG,
            "the status counts a turn that does not run: {said:?}"
        );
    }
}

/// What is checked once the faults have stopped.
impl World {
    pub fn check_results_of_turns(&self) {
        let promises = &self.turns.promises;
        for (id, message) in &self.turns.messages {
            let result = promises.results.get(id);
            let result = result.unwrap_or_else(|| panic!("{id} got no result"));
            let is_answer = |text: &String| tags(text, "answer").next().is_some();
            assert!(
                !promises.answered.contains(id) || result.as_ref().is_some_and(is_answer),
                "the answer to {id} never reached its room, which got {result:?}"
            );
            if !matches!(message.purpose, Purpose::Question | Purpose::New) {
                continue;
            }
            // A stranger is told once an hour, and whoever stops their own message is told in the reply to the stop.
            let is_right = match self.phase_of(id) {
                Some(Phase::Closed(End::Refused)) => {
                    !self.is_admitted(message) || promises.was_capped
                }
                Some(Phase::Closed(End::Stopped)) if result.is_none() => (self.stops_for(id))
                    .any(|stop| (stop.sender, stop.thread) == (message.sender, message.thread)),
                Some(Phase::Closed(End::Stopped)) => self.could_be_stopped(id),
                Some(Phase::Closed(End::Failed)) if self.faults.is_calm => {
                    promises.have_run.contains_key(id) && result.is_some()
                }
                _ => result.is_some(),
            };
            assert!(
                is_right,
                "{id} ended without an answer or a true notice: {:?}, {result:?}",
                self.phase_of(id)
            );
        }
    }
}

impl World {
    /// By the tier that the ledger has, which the owner may have lowered.
    fn key_of(&self, id: &str) -> Key {
        let message = &self.turns.messages[id];
        if !self.turns.settings().remembers {
            return (message.room.clone(), None, None, None);
        }
        let origin = (self.ledger.tasks.get(id)).and_then(|task| task.origin.as_ref());
        let tier = origin.map_or(message.tier, |it| it.trust.tier.min(message.tier));
        let sender = (tier < Tier::Owner).then_some(message.sender);
        (message.room.clone(), message.thread, Some(tier), sender)
    }

    fn arrival_of(&self, id: &str) -> Option<usize> {
        (self.turns.promises.arrivals.iter()).position(|other| other == id)
    }

    fn phase_of(&self, id: &str) -> Option<&Phase> {
        self.ledger.tasks.get(id).map(|task| task.phase())
    }

    /// A lost ledger takes the order with it, and a task whose tier is lowered moves in the line.
    fn is_order_excused(&self) -> bool {
        self.faults.may_lose_ledger || self.turns.promises.was_capped
    }

    /// A reply that may be for a card waits until the cards are known, so as a task it has no one place in the order.
    fn is_click(&self, id: &str) -> bool {
        self.turns.messages[id].purpose == Purpose::Click
    }

    fn is_admitted(&self, message: &Message) -> bool {
        message.tier >= self.turns.settings().least_tier || message.sender == TEAMMATE
    }

    fn stops_for(&self, id: &str) -> impl Iterator<Item = &Message> {
        let message = &self.turns.messages[id];
        let all = self.turns.messages.values();
        all.filter(move |stop| stop.purpose == Purpose::Stop && may_stop(stop, message))
    }

    fn could_be_stopped(&self, id: &str) -> bool {
        self.stops_for(id).any(|stop| self.is_admitted(stop))
    }

    /// Whether no work on the disk waits to be tried again.
    fn is_disk_quiet(&self) -> bool {
        self.process.bridge.as_ref().is_some_and(|bridge| {
            let holds = |code| bridge.conditions().get(code).is_some();
            !holds(Code::Storage) && !holds(Code::Record)
        })
    }
}

fn may_stop(stop: &Message, message: &Message) -> bool {
    stop.room == message.room && (stop.sender == message.sender || stop.tier == Tier::Owner)
}
