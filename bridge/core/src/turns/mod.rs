//! The built-in worker's decisions: whose turn it is, in which conversation, stops and approvals.
//!
//! A turn is one run of the agent on one task. It takes these steps:
//!
//! 1. `Turns::handle_published` puts the task in its conversation's line.
//! 2. `Turns::advance` gives it one of the places, and has its text, its session and its sender's tier looked up.
//! 3. `Turns::handle_found` marks it as running. Once the ledger has that, the driver is told to start.
//! 4. `Turns::handle_report` hears how it ended, and has the answer written as the task's result.

mod admission;
mod approvals;
mod commands;
pub mod driver;
mod endings;
mod line;
mod outage;
mod posts;
mod progress;
mod start;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gateway_status::{Agent, AgentState};

use self::admission::Guards;
pub(crate) use self::admission::is_for_worker;
use self::approvals::{Approvals, ClosedCards};
pub(crate) use self::commands::Heard;
use self::driver::{Job, Order, Report};
use self::endings::Halt;
use self::line::{Line, Seat};
use self::outage::Outage;
use self::posts::Posts;
use self::progress::Progress;
use crate::conditions::Code;
use crate::context::{Context, Worker};
use crate::journal::Journal;
use crate::monitor::Monitor;
use crate::owner::Owner;
use crate::sends::Sends;
use crate::tasks::{Conversation, Task};
use crate::time::{Instant, Moment};
use crate::wire::heartbeat::Presence;
use crate::wire::ids::{ConversationId, LocalId};

/// How long a conversation's process is kept after its last turn.
const WARM_FOR: Duration = Duration::from_secs(600);
/// How many processes are kept between turns. Each of Claude's takes about 125 MB.
const MOST_WARM: usize = 4;

/// What the worker knows between two events.
#[derive(Debug, Default)]
pub(crate) struct State {
    line: Line,
    /// The turns that have a place, by their tasks.
    runs: BTreeMap<LocalId, Run>,
    /// The conversations whose process is between turns, and since when.
    warm: BTreeMap<ConversationId, Instant>,
    outage: Option<Outage>,
    guards: Guards,
    posts: Posts,
    closed_cards: ClosedCards,
    orders: VecDeque<Order>,
    /// The bridge is about to exit, so no turn starts.
    is_closing: bool,
}

/// A turn that has a place.
#[derive(Debug)]
struct Run {
    seat: Seat,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    /// Its text, its session and its sender's tier are being read.
    LookingUp,
    /// It waits for the ledger to know that it runs, so that no restart runs it again.
    Recording(Box<Job>),
    Running(Box<Running>),
}

/// A turn that the driver has.
#[derive(Debug)]
struct Running {
    since: Instant,
    /// When it is stopped for taking too long. Waiting for the owner puts that off.
    limit: Instant,
    /// The session that it was to resume.
    session: Option<String>,
    /// Why it is being stopped, and when it is killed if it has not ended.
    halt: Option<(Halt, Option<Instant>)>,
    approvals: Approvals,
    progress: Progress,
}

/// The worker, with what it borrows.
pub(crate) struct Turns<'a> {
    pub state: &'a mut State,
    pub worker: &'a Worker,
    pub owner: &'a Owner,
    pub journal: &'a mut Journal,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub context: &'a Context,
    pub now: Moment,
}

impl State {
    /// The next thing for the driver to do.
    pub fn next_order(&mut self) -> Option<Order> {
        self.orders.pop_front()
    }

    /// When [`Turns::advance`] has something to do although nothing has happened.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let of_runs = self.running().flat_map(|(_, running)| {
            let stop = match running.halt {
                Some((_, kill_at)) => kill_at,
                None => running.approvals.next_deadline().or(Some(running.limit)),
            };
            let started = Some(running.since + outage::STARTED_AFTER)
                .filter(|at| *at > now && self.outage.is_some());
            stop.into_iter()
                .chain(started)
                .chain([running.progress.next_deadline()])
        });
        let of_outage = (self.outage.iter()).filter_map(|outage| outage.next_deadline(now));
        let cooling = self.warm.values().map(|since| *since + WARM_FOR);
        of_runs.chain(of_outage).chain(cooling).min()
    }

    /// Whether the bridge is about to exit.
    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// Whether an exit would cut a turn short.
    pub fn is_busy(&self) -> bool {
        !self.runs.is_empty()
    }

    /// How the agent stands, for the status file.
    pub fn agent(&self, monitor: &Monitor) -> Agent {
        // A turn counts from when it has a place, unless the disk keeps it from starting.
        let jobs = match monitor.holds(Code::Record) || monitor.holds(Code::Storage) {
            true => self.running().count(),
            false => self.runs.len(),
        };
        let mut running = self.running();
        let state = if self.is_closing {
            AgentState::Terminated
        } else if running.any(|(_, running)| running.approvals.are_open()) {
            AgentState::Permission
        } else if outage::CODES.iter().any(|code| monitor.holds(*code)) {
            AgentState::Error
        } else if jobs > 0 {
            AgentState::Working
        } else if monitor.holds(Code::CommandFailing) {
            AgentState::Error
        } else {
            AgentState::Idle
        };
        let waiting = self.line.len() + self.runs.len() - jobs;
        Agent::new(state, jobs as u64, waiting as u64)
    }

    /// What the heartbeat says of the agent. Anyone in its rooms may read that, so the phrases are fixed.
    pub fn presence(&self) -> Presence {
        let step = (self.running()).find_map(|(_, running)| running.progress.step());
        match step {
            _ if self.outage.is_some() => Presence::Unable,
            None if !self.is_busy() => Presence::Idle,
            step => Presence::Working(step),
        }
    }

    fn running(&self) -> impl Iterator<Item = (&LocalId, &Running)> {
        self.runs.iter().filter_map(|(id, run)| match &run.stage {
            Stage::Running(running) => Some((id, running.as_ref())),
            Stage::LookingUp | Stage::Recording(_) => None,
        })
    }

    fn running_mut(&mut self, id: &LocalId) -> Option<&mut Running> {
        match &mut self.runs.get_mut(id)?.stage {
            Stage::Running(running) => Some(running),
            Stage::LookingUp | Stage::Recording(_) => None,
        }
    }
}

impl Turns<'_> {
    /// Does whatever is due: starts turns, ends those past their limit, and keeps their rooms informed.
    pub fn advance(&mut self) {
        for id in Vec::from_iter(self.state.runs.keys().cloned()) {
            self.start_if_recorded(&id);
            self.expire_approvals(&id);
            self.enforce_limits(&id);
            self.show_progress(&id);
        }
        self.notice_started_command();
        self.announce_outage();
        self.give_places();
        self.close_idle_conversations();
    }

    /// Takes in what the driver says of a task's turn.
    pub fn handle_report(&mut self, id: &LocalId, report: Report) {
        match report {
            Report::Opened(session) => {
                self.end_failure_to_start();
                self.handle_session(id, session);
            }
            Report::Working(work, title) => {
                self.end_outage();
                if let Some(running) = self.state.running_mut(id) {
                    running.progress.note_work(work, &title);
                }
            }
            Report::Wants(wish) => {
                self.end_outage();
                self.handle_wish(id, &wish);
            }
            Report::Ended(outcome) => self.handle_outcome(id, outcome),
        }
    }

    fn handle_session(&mut self, id: &LocalId, session: String) {
        let Some(conversation) = self
            .state
            .runs
            .get(id)
            .map(|run| run.seat.conversation.clone())
        else {
            return;
        };
        let running = self.state.running_mut(id);
        let earlier = running.and_then(|running| running.session.replace(session.clone()));
        if earlier.is_some_and(|earlier| earlier != session) {
            self.say_in_room(id, "I could not resume our earlier conversation, so I am starting a new one without it.");
        }
        let record = Conversation {
            session: Some(session),
            used_at: self.now.wall,
        };
        self.journal.save_conversation(conversation, Some(record));
    }

    fn close_idle_conversations(&mut self) {
        let warm = &mut self.state.warm;
        while let Some((id, since)) = warm.iter().min_by_key(|(_, since)| **since)
            && (warm.len() > MOST_WARM || *since + WARM_FOR <= self.now.steady)
        {
            let id = id.clone();
            warm.remove(&id);
            self.state.orders.push_back(Order::Close(id));
        }
    }

    fn task(&self, id: &LocalId) -> Option<&Task> {
        self.journal.tasks.get(id.as_str())
    }
}

/// A span as people say it, in its largest unit.
fn in_words(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} hours", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
