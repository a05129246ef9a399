//! The connection, as a state machine that touches no socket, file or clock.
//!
//! Its driver reports what happened with [`Link::handle`], starts whatever [`Link::next_action`] gives, abandons
//! each call for which [`Link::awaits`] has turned false, and sends [`Event::Tick`] at [`Link::next_deadline`].

mod auth_wait;
mod report;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::time::Instant;
use gateway_status::ALIVE_WINDOW_S;
pub use report::Report;

use self::auth_wait::AuthWait;
use crate::retry::Ladder;
use crate::time::Moment;
use crate::wire::failure::Failure;
use crate::wire::reply::RelinkReply;

/// The longest that the link goes without an event, and so how soon it notices that the machine slept.
const TICK: Duration = Duration::from_secs(3);
/// A gap between events that only sleep, a frozen process or a clock that was set can explain.
const JUMP_S: f64 = 20.0;
/// Readers distrust a time further ahead than this, so a clock set back by more needs a new poll.
const SET_BACK_S: f64 = 5.0;
/// How long `connected` stands without a poll: the window, less time for rounding and for the write.
const QUIET_LIMIT: Duration = Duration::from_secs(ALIVE_WINDOW_S - 3);
/// What a poll's deadline adds to the wait that it asks for.
const POLL_MARGIN: Duration = Duration::from_secs(10);
/// The deadline once a poll has timed out: some gateways hold one for over 30 s, whatever it asks.
const PATIENT_DEADLINE: Duration = Duration::from_secs(45);
/// The least time between polls that bring nothing new.
const IDLE_GAP: Duration = Duration::from_secs(1);

/// The settings that the link obeys.
#[derive(Clone, Debug)]
pub struct Policy {
    /// How long the gateway is asked to hold a poll.
    pub poll_wait: Duration,
    /// How long without a completed poll counts as a stall.
    pub stall_limit: Option<Duration>,
    /// Whether a supervisor has promised a restart after one.
    pub exit_when_stalled: bool,
    /// The time between probes, if the user chose one.
    pub probe_every: Option<Duration>,
    /// The time between re-link requests. `None` turns them off.
    pub relink_retry: Option<Duration>,
    /// Whether there is a file in which a new token can appear.
    pub has_token_file: bool,
}

/// What the last process left in the status file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The last completed poll.
    pub last_ok_ts: Option<u64>,
    /// A rejection since then.
    pub rejected_status: Option<u16>,
}

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// The poll ended, and if it completed, with what.
    Polled(Result<PollYield, Failure>),
    /// The poll has brought tasks, and its reply goes on.
    PollAdvanced(PollYield),
    /// Some other request was rejected with this status.
    Rejected(u16),
    /// The token file was read.
    TokenRechecked {
        /// Whether a new secret is now in use.
        changed: bool,
    },
    /// The probe ended.
    Probed(Result<(), Failure>),
    /// The re-link request ended.
    RelinkEnded(RelinkReply),
    /// Tasks cannot be stored, for this reason; or they can again.
    Storage(Option<String>),
    /// Time passed.
    Tick,
    /// The process is exiting.
    Stop,
}

/// What a completed poll brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollYield {
    /// Tasks, from a gateway that has not been repeating itself.
    New,
    /// No task, or more from a gateway whose last tasks were all known.
    Nothing,
}

/// Something for the driver to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Poll, and report [`Event::Polled`].
    Poll {
        /// How long the gateway may hold it.
        wait: Duration,
        /// How long it may go without progress.
        deadline: Duration,
    },
    /// Read the token file, and report [`Event::TokenRechecked`].
    RecheckToken,
    /// Try the credential, and report [`Event::Probed`].
    Probe,
    /// Request a re-link, and report [`Event::RelinkEnded`].
    Relink,
    /// Abandon every connection.
    Reconnect,
    /// Exit, to be restarted.
    ExitStalled,
}

/// The calls that the link can have out, one of each at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// [`Action::Poll`].
    Poll,
    /// [`Action::RecheckToken`].
    RecheckToken,
    /// [`Action::Probe`].
    Probe,
    /// [`Action::Relink`].
    Relink,
}

/// The connection to the gateway.
#[derive(Debug)]
pub struct Link {
    policy: Policy,
    state: State,
    /// When the state began.
    since: u64,
    last_ok_ts: Option<u64>,
    poll: Slot,
    /// The earliest time for the next poll, should the one that is out bring nothing.
    idle_until: Instant,
    /// Polls that have failed since one completed.
    failures: u32,
    /// Where the stall clock starts: the last completed poll, or the end of time that does not count.
    progress_at: Instant,
    patient: bool,
    must_reconnect: bool,
    /// An exit would cut the agent's work short, so a stall is only waited out.
    is_exit_barred: bool,
    storage_fault: Option<String>,
    /// When a re-link was approved, if that is how the last auth wait ended.
    relinked_at: Option<u64>,
    last_event: Moment,
}

/// Only backing off holds a delay, so no other state has a `backoff_s` to leak.
#[derive(Debug)]
enum State {
    Starting,
    Serving {
        /// The last poll timed out, and was forgiven.
        timed_out: bool,
    },
    BackingOff {
        delay: Duration,
        failure: Failure,
    },
    AuthWait(AuthWait),
    Stalled(Stall),
    Stopped {
        rejected_status: Option<u16>,
    },
}

#[derive(Debug, PartialEq, Eq)]
enum Stall {
    /// Polls neither complete nor fail.
    Silent,
    /// Polling would only use up the attempts of tasks that cannot be stored.
    Storage(String),
    /// The stall limit has passed, and the process is to exit.
    Overdue,
}

/// Where one of the link's calls stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Idle,
    Due(Instant),
    Out,
}

impl Slot {
    /// Sends the call out if it is due.
    fn start(&mut self, now: Instant) -> bool {
        let due = self.due().is_some_and(|at| at <= now);
        if due {
            *self = Self::Out;
        }
        due
    }

    fn due(self) -> Option<Instant> {
        match self {
            Self::Due(at) => Some(at),
            Self::Idle | Self::Out => None,
        }
    }
}

impl Link {
    /// A link that is about to poll. After a rejection it starts in the auth wait.
    pub fn new(policy: Policy, memory: Memory, now: Moment) -> Self {
        let state = match memory.rejected_status {
            Some(status) => State::AuthWait(AuthWait::resumed(status, &policy, now)),
            None => State::Starting,
        };
        Self {
            policy,
            state,
            since: now.seconds(),
            last_ok_ts: memory.last_ok_ts,
            poll: Slot::Due(now.steady),
            idle_until: now.steady,
            failures: 0,
            progress_at: now.steady,
            patient: false,
            must_reconnect: false,
            is_exit_barred: false,
            storage_fault: None,
            relinked_at: None,
            last_event: now,
        }
    }

    /// Takes in an event. The end of a call that is not awaited counts only as time passing.
    pub fn handle(&mut self, event: Event, now: Moment) {
        if matches!(
            self.state,
            State::Stopped { .. } | State::Stalled(Stall::Overdue)
        ) {
            return;
        }
        let before = std::mem::discriminant(&self.state);
        let elapsed = now.wall - std::mem::replace(&mut self.last_event, now).wall;
        if !(-SET_BACK_S..=JUMP_S).contains(&elapsed) {
            self.handle_clock_jump(now);
        }
        match event {
            Event::Polled(outcome) if self.awaits(Call::Poll) => match outcome {
                Ok(brought) => self.handle_completed_poll(brought, now),
                Err(Failure::Rejected(status)) => self.handle_rejection(status, now),
                Err(failure) => self.handle_failed_poll(failure, now),
            },
            Event::PollAdvanced(brought) if self.awaits(Call::Poll) => {
                self.note_service(now);
                // Should the reply break off, the rest is worth asking for soon.
                if brought == PollYield::New {
                    self.failures = 0;
                }
            }
            Event::Rejected(status) if !self.is_in_auth_wait() => {
                self.handle_rejection(status, now)
            }
            Event::Storage(fault) => self.storage_fault = fault,
            Event::Stop => {
                self.state = State::Stopped {
                    rejected_status: self.report().rejected_status,
                };
                self.poll = Slot::Idle;
            }
            event => {
                if let State::AuthWait(wait) = &mut self.state
                    && wait.handle(event, &self.policy, now)
                {
                    self.poll = Slot::Due(now.steady);
                    self.failures = 0;
                }
            }
        }
        self.check_for_stall(now);
        if std::mem::discriminant(&self.state) != before {
            self.since = now.seconds();
        }
    }

    /// The next thing to do now. Call it until it gives `None` or [`Action::ExitStalled`].
    pub fn next_action(&mut self, now: Instant) -> Option<Action> {
        if std::mem::take(&mut self.must_reconnect) {
            return Some(Action::Reconnect);
        }
        if self.poll.start(now) {
            // Until one has completed, a poll asks for an answer at once, so that the status is soon true.
            let proven = matches!(self.state, State::Serving { timed_out: false });
            self.idle_until = if proven || self.policy.poll_wait.is_zero() {
                now + IDLE_GAP
            } else {
                now
            };
            let wait = if proven {
                self.policy.poll_wait
            } else {
                Duration::ZERO
            };
            return Some(Action::Poll {
                wait,
                deadline: self.poll_deadline(now),
            });
        }
        match &mut self.state {
            State::AuthWait(wait) => wait.next_action(now),
            State::Stalled(Stall::Overdue) => Some(Action::ExitStalled),
            _ => None,
        }
    }

    /// When to send [`Event::Tick`] if nothing else happens.
    pub fn next_deadline(&self) -> Instant {
        let own = match &self.state {
            State::Serving { .. } => Some(self.progress_at + QUIET_LIMIT),
            State::AuthWait(wait) => wait.next_deadline(),
            _ => None,
        };
        own.into_iter()
            .chain(self.poll.due())
            .fold(self.last_event.steady + TICK, Instant::min)
    }

    /// Whether the link still wants the answer to a call.
    pub fn awaits(&self, call: Call) -> bool {
        match (&self.state, call) {
            (_, Call::Poll) => self.poll == Slot::Out,
            (State::AuthWait(wait), call) => wait.awaits(call),
            _ => false,
        }
    }

    /// When the link last saw the time. A report holds for then: the machine may have slept since.
    pub fn as_of(&self) -> Moment {
        self.last_event
    }

    /// Says whether an exit would cut the agent's work short.
    pub fn bar_exit(&mut self, is_barred: bool) {
        self.is_exit_barred = is_barred;
    }

    /// Whether it has stalled for so long that the process is to exit and be restarted.
    pub fn wants_restart(&self) -> bool {
        matches!(self.state, State::Stalled(Stall::Overdue))
    }

    /// Whether the credential stands rejected.
    pub fn is_in_auth_wait(&self) -> bool {
        matches!(self.state, State::AuthWait(_))
    }

    fn poll_deadline(&self, now: Instant) -> Duration {
        let usual = if self.patient {
            PATIENT_DEADLINE
        } else {
            self.policy.poll_wait + POLL_MARGIN
        };
        match self.state {
            // A silent network must show as a failed poll, which calls for waiting, before it shows as a stall.
            State::Serving { timed_out: true } => {
                usual.min(self.progress_at + QUIET_LIMIT - IDLE_GAP - now)
            }
            _ => usual,
        }
    }

    /// The gateway has just accepted the credential and served this bridge.
    fn note_service(&mut self, now: Moment) {
        self.enter(State::Serving { timed_out: false }, now);
        self.last_ok_ts = Some(now.seconds());
        self.progress_at = now.steady;
    }

    fn handle_completed_poll(&mut self, brought: PollYield, now: Moment) {
        self.note_service(now);
        self.failures = 0;
        self.poll = Slot::Due(if brought == PollYield::New {
            now.steady
        } else {
            self.idle_until
        });
    }

    fn handle_failed_poll(&mut self, failure: Failure, now: Moment) {
        self.patient |= failure == Failure::Timeout;
        // The gateway may just have held it too long. A second one in a row is an outage.
        if let State::Serving {
            timed_out: timed_out @ false,
        } = &mut self.state
            && failure == Failure::Timeout
        {
            *timed_out = true;
            self.poll = Slot::Due(now.steady);
            return;
        }
        self.failures = self.failures.saturating_add(1);
        let delay = Ladder::POLL.delay(self.failures, failure.retry_after());
        self.poll = Slot::Due(now.steady + delay);
        let within_window = self.is_last_ok_within(Duration::from_secs(ALIVE_WINDOW_S), now);
        match &mut self.state {
            // Backing off would read alive on the strength of a poll from before the rejection.
            State::AuthWait(wait) if within_window || !wait.is_accepted() => {
                wait.note_failed_poll(failure)
            }
            _ => self.enter(State::BackingOff { delay, failure }, now),
        }
    }

    fn handle_rejection(&mut self, status: u16, now: Moment) {
        self.poll = Slot::Idle;
        self.relinked_at = None;
        match &mut self.state {
            State::AuthWait(wait) => wait.reject(status, &self.policy, now),
            _ => self.state = State::AuthWait(AuthWait::new(status, &self.policy, now)),
        }
    }

    /// Connections may be dead and the network another, and the time away is no stall.
    fn handle_clock_jump(&mut self, now: Moment) {
        self.must_reconnect = true;
        self.progress_at = now.steady;
        if self.poll != Slot::Idle {
            self.poll = Slot::Due(now.steady);
        }
        self.failures = 0;
        match &mut self.state {
            State::AuthWait(wait) => wait.probe_again(now),
            State::Stalled(Stall::Storage(_)) => {}
            _ => self.state = State::Starting,
        }
    }

    fn check_for_stall(&mut self, now: Moment) {
        let quiet = now.steady - self.progress_at;
        let healthy = matches!(self.state, State::Serving { timed_out: false });
        match (&self.state, &self.storage_fault) {
            (State::AuthWait(_) | State::Stopped { .. }, _) => {}
            (_, Some(fault)) => {
                self.state = State::Stalled(Stall::Storage(fault.clone()));
                // A poll that is out may be bringing tasks, so it is left to finish.
                if self.poll != Slot::Out {
                    self.poll = Slot::Idle;
                }
            }
            // The gateway may still lease tasks to a poll that is out, so that is waited for.
            (State::Stalled(Stall::Storage(_)), None) if self.poll == Slot::Out => {
                let was_serving = self.failures == 0
                    && quiet < QUIET_LIMIT
                    && self.is_last_ok_within(quiet + IDLE_GAP, now);
                self.state = if was_serving {
                    State::Serving { timed_out: false }
                } else {
                    State::Starting
                };
            }
            (State::Stalled(Stall::Storage(_)), None) => {
                self.state = State::Starting;
                self.progress_at = now.steady;
                self.poll = Slot::Due(now.steady);
            }
            _ if !healthy
                && self.policy.exit_when_stalled
                && !self.is_exit_barred
                && self.is_past_stall_limit() =>
            {
                self.state = State::Stalled(Stall::Overdue);
                self.poll = Slot::Idle;
            }
            (State::Serving { .. }, None) if quiet >= QUIET_LIMIT => {
                self.state = State::Stalled(Stall::Silent)
            }
            // A sleep too short to show as a jump stops the steady clock all the same.
            (State::Serving { .. }, None)
                if !self.is_last_ok_within(QUIET_LIMIT + IDLE_GAP, now) =>
            {
                self.handle_clock_jump(now)
            }
            _ => {}
        }
    }

    /// Changes state. Time in an auth wait is no stall.
    fn enter(&mut self, state: State, now: Moment) {
        if let State::AuthWait(wait) = std::mem::replace(&mut self.state, state) {
            self.relinked_at = wait.relinked_at(now);
            self.progress_at = now.steady;
        }
    }

    fn is_past_stall_limit(&self) -> bool {
        self.policy
            .stall_limit
            .is_some_and(|limit| self.last_event.steady - self.progress_at >= limit)
    }

    fn is_last_ok_within(&self, window: Duration, now: Moment) -> bool {
        self.last_ok_ts
            .is_some_and(|ts| now.wall - ts as f64 <= window.as_secs_f64())
    }
}
