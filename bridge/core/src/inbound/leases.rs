//! Tells the gateway that tasks are stored, and ends the leases that no answer will.
//!
//! A voice ask is the gateway's to withdraw until its ack is accepted, so the reply to that ack is a [`Consent`].

use std::collections::BTreeMap;

use crate::context::Context;
use crate::journal::Journal;
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::party::Party;
use crate::retry::{A_MOMENT, Ladder};
use crate::sends::{Lane, Outgoing, Rest, Role, Sends};
use crate::tasks::{Ack, End, Happening, Phase, Save, Task};
use crate::text::markers::Skip;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::reply::{AckReply, AskState, ResultReply};
use crate::wire::request::{Outcome, Request};
use crate::wire::subject::Subject;

/// While this many rejections wait, a further unusable entry is left for the gateway to serve again or give up.
const MOST_REJECTIONS: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct State {
    /// The rejections that may still be on their way.
    rejections: Vec<Subject>,
    /// For each ack or close that is out, how often its task had been served by then.
    out: BTreeMap<LocalId, u32>,
    /// Until when the gateway is taken to have no ack route.
    acks_paused_until: Option<Instant>,
    /// The voice asks whose ack failed, and whose state is being looked up.
    doubts: BTreeMap<LocalId, Doubt>,
}

#[derive(Debug)]
struct Doubt {
    /// How often the ask had been served when its ack failed.
    serves: u32,
    /// The gateway had no lease at all, so any ack that it has accepted was for this serve.
    is_unleased: bool,
}

/// Whether the agent may be given a voice ask.
pub(crate) type Consent = bool;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owed {
    Ack,
    Close,
}

/// The leases, with what they borrow.
pub(crate) struct Leases<'a> {
    pub state: &'a mut State,
    pub journal: &'a mut Journal,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub context: &'a Context,
    pub now: Moment,
}

impl Leases<'_> {
    /// Queues what the gateway is owed for a task, if the disk has what that request relies on.
    pub fn pursue(&mut self, id: &LocalId) {
        let subject = Subject::Lease(id.clone());
        let Some((task, owed)) = self.owed(id).filter(|_| !self.sends.contains(&subject)) else {
            return;
        };
        let outgoing = Outgoing::now(
            if owed == Owed::Ack {
                Lane::Ack
            } else {
                Lane::Result
            },
            self.now,
        )
        .for_party(task.party());
        // Someone waits on a call, and the agent cannot begin until this ack is accepted.
        let is_urgent = task.awaits_consent();
        self.sends.queue(
            &subject,
            if is_urgent {
                outgoing.urgent()
            } else {
                outgoing
            },
        );
    }

    /// A close waits for the ledger. Were it forgotten, a result sent later would pass for delivered.
    fn owed(&self, id: &LocalId) -> Option<(&Task, Owed)> {
        let task = self
            .journal
            .tasks
            .get(id.as_str())
            .filter(|_| !self.journal.unsynced.contains(id))?;
        match task.lease().ack {
            Ack::Due | Ack::Failed => Some((task, Owed::Ack)),
            Ack::Settled => (task.lease().owes_close && self.journal.tasks.is_saved(id))
                .then_some((task, Owed::Close)),
        }
    }

    pub fn start(&mut self, id: &LocalId) {
        let (subject, now) = (Subject::Lease(id.clone()), self.now.steady);
        let Some((task, owed)) = self.owed(id) else {
            return self.sends.remove(&subject);
        };
        if self.state.doubts.contains_key(id) {
            return self.sends.rest(&subject, now + A_MOMENT, Rest::InFull);
        }
        let (lease, has_ended) = (task.lease(), task.phase().has_ended());
        // A task that is served again is acknowledged even during a pause, since the pause may be why it was.
        let is_paused = self
            .state
            .acks_paused_until
            .is_some_and(|until| now < until)
            && (lease.serves, lease.ack) == (1, Ack::Due)
            && !has_ended
            && !task.awaits_consent();
        let request = match owed {
            Owed::Ack if is_paused || lease.ack == Ack::Failed && has_ended => {
                return self.settle_ack(id);
            }
            Owed::Ack => Request::Ack {
                id: task.wire_id.clone(),
                lease: lease.id.clone(),
            },
            Owed::Close => Request::Result {
                id: task.wire_id.to_string(),
                outcome: closing_words(task),
                dm_only: false,
            },
        };
        let serves = lease.serves;
        self.state.out.insert(id.clone(), serves);
        self.sends.start(subject, request);
    }

    pub fn handle_ack(
        &mut self,
        id: &LocalId,
        outcome: Result<AckReply, Failure>,
    ) -> Option<Consent> {
        let subject = Subject::Lease(id.clone());
        let (Some(serves), Some(task)) = (
            self.state.out.remove(id),
            self.journal.tasks.change(id, Save::Soon),
        ) else {
            self.sends.remove(&subject);
            return None;
        };
        let is_current = serves == task.lease().serves;
        match outcome {
            outcome if is_current && task.awaits_consent() => {
                return self.handle_ask_ack(id, outcome);
            }
            Err(failure) if !task.phase().has_ended() => self.retry_ack(id, &failure),
            // The task has been served again since, under another lease.
            _ if !is_current => self.go_on(id),
            Ok(AckReply::Accepted) => {
                task.story.add(Happening::Acknowledged, self.now.wall);
                self.state.acks_paused_until = None;
                self.settle_ack(id);
            }
            Ok(AckReply::NoRoute) => {
                let pause = self.context.settings.ack_cooldown;
                if self
                    .state
                    .acks_paused_until
                    .replace(self.now.steady + pause)
                    .is_none()
                {
                    self.monitor.log(LogEvent::NoAckRoute(pause));
                }
                self.settle_ack(id);
            }
            Ok(AckReply::NotLeased | AckReply::StaleLease) | Err(_) => self.settle_ack(id),
        }
        None
    }

    pub fn handle_close(&mut self, id: &LocalId, outcome: Result<ResultReply, Failure>) {
        let subject = Subject::Lease(id.clone());
        let (Some(serves), Some(task)) = (
            self.state.out.remove(id),
            self.journal.tasks.change(id, Save::Soon),
        ) else {
            return self.sends.remove(&subject);
        };
        match outcome {
            Err(failure) => {
                return self.retry(&subject, Ladder::RESULT, &format!("close {id}"), &failure);
            }
            Ok(ResultReply::Superseded) => {
                return self.retry(
                    &subject,
                    Ladder::RESULT,
                    &format!("close {id}"),
                    &ResultReply::CONFLICT,
                );
            }
            Ok(ResultReply::Refused(refusal)) => self
                .monitor
                .log(LogEvent::CloseRefused(id.to_string(), refusal)),
            Ok(ResultReply::Accepted { .. } | ResultReply::TaskOver) => task.spend_lease(),
        }
        if task.lease().owes_close {
            task.end_leases(serves);
        }
        // The file with a consumed message's result goes once nothing is owed.
        if *task.phase() == Phase::Closed(End::Consumed) {
            self.journal.share_task(id);
        }
        self.go_on(id);
    }

    pub fn start_ask_state(&mut self, id: &LocalId) {
        let subject = Subject::AskState(id.clone());
        match self
            .journal
            .tasks
            .get(id.as_str())
            .filter(|_| self.context.is_running())
        {
            Some(task) => self
                .sends
                .start(subject, Request::AskState(task.wire_id.clone())),
            None => {
                self.state.doubts.remove(id);
                self.sends.remove(&subject);
            }
        }
    }

    pub fn handle_ask_state(
        &mut self,
        id: &LocalId,
        outcome: Result<AskState, Failure>,
    ) -> Option<Consent> {
        self.sends.remove(&Subject::AskState(id.clone()));
        let doubt = self.state.doubts.remove(id)?;
        let is_current =
            |task: &&Task| task.awaits_consent() && task.lease().serves == doubt.serves;
        self.journal.tasks.get(id.as_str()).filter(is_current)?;
        let consent = match outcome {
            Ok(AskState::Over) => false,
            Ok(AskState::Acknowledged) if doubt.is_unleased => true,
            Ok(AskState::Acknowledged | AskState::Open) | Err(_) => return None,
        };
        self.settle_ack(id);
        Some(consent)
    }

    /// Dead-letters entries that can never be tasks. One that is served over and over piles up nothing.
    pub fn reject(&mut self, ids: Vec<String>) {
        (self.state.rejections).retain(|subject| self.sends.contains(subject));
        for id in ids {
            let subject = Subject::Unusable(id.clone());
            if self.state.rejections.len() < MOST_REJECTIONS && !self.sends.contains(&subject) {
                let outgoing = Outgoing::now(Lane::Result, self.now).for_party(Party::unknown());
                self.sends.queue(&subject, outgoing);
                self.state.rejections.push(subject);
                self.monitor.log(LogEvent::Rejecting(id));
            }
        }
    }

    pub fn start_rejection(&mut self, id: &str) {
        let request = Request::Result {
            id: id.to_owned(),
            outcome: Outcome::Unusable,
            dm_only: false,
        };
        self.sends.start(Subject::Unusable(id.to_owned()), request);
    }

    pub fn handle_rejection(&mut self, id: &str, outcome: Result<ResultReply, Failure>) {
        let (subject, what) = (
            Subject::Unusable(id.to_owned()),
            "close a task whose id is unusable",
        );
        match outcome {
            Err(failure) => return self.retry(&subject, Ladder::RESULT, what, &failure),
            Ok(ResultReply::Superseded) => {
                return self.retry(&subject, Ladder::RESULT, what, &ResultReply::CONFLICT);
            }
            Ok(ResultReply::Refused(refusal)) => self
                .monitor
                .log(LogEvent::CloseRefused(id.to_owned(), refusal)),
            Ok(ResultReply::Accepted { .. } | ResultReply::TaskOver) => {}
        }
        self.sends.remove(&subject);
    }

    /// Takes in the reply to the ack of a voice ask's latest serve.
    fn handle_ask_ack(
        &mut self,
        id: &LocalId,
        outcome: Result<AckReply, Failure>,
    ) -> Option<Consent> {
        let is_unleased = outcome == Ok(AckReply::NotLeased);
        let failure = match outcome {
            // An ask that is acknowledged is never served again, so one with a stale lease was not.
            Ok(reply @ (AckReply::Accepted | AckReply::StaleLease)) => {
                self.settle_ack(id);
                return Some(reply == AckReply::Accepted);
            }
            Ok(AckReply::NotLeased | AckReply::NoRoute) => Failure::Http {
                status: 404,
                retry_after: None,
            },
            Err(failure) => failure,
        };
        self.retry_ack(id, &failure);
        if self.context.is_running() {
            let serves = self.journal.tasks.get(id.as_str())?.lease().serves;
            self.state.doubts.insert(
                id.clone(),
                Doubt {
                    serves,
                    is_unleased,
                },
            );
            let outgoing = Outgoing::now(Lane::Ack, self.now)
                .urgent()
                .with_role(Role::Optional);
            self.sends.queue(&Subject::AskState(id.clone()), outgoing);
        }
        None
    }

    fn retry_ack(&mut self, id: &LocalId, failure: &Failure) {
        self.journal
            .tasks
            .change(id, Save::Soon)
            .into_iter()
            .for_each(Task::fail_ack);
        self.retry(
            &Subject::Lease(id.clone()),
            Ladder::ACK,
            &format!("acknowledge {id}"),
            failure,
        );
    }

    fn settle_ack(&mut self, id: &LocalId) {
        self.journal
            .tasks
            .change(id, Save::Soon)
            .into_iter()
            .for_each(Task::settle_ack);
        self.go_on(id);
    }

    fn go_on(&mut self, id: &LocalId) {
        self.sends.remove(&Subject::Lease(id.clone()));
        self.pursue(id);
    }

    fn retry(&mut self, subject: &Subject, ladder: Ladder, what: &str, failure: &Failure) {
        self.sends
            .retry(subject, ladder, what, failure, self.monitor, self.now);
    }
}

/// What ends a lease for which the agent has given no result.
fn closing_words(task: &Task) -> Outcome {
    match task.notice() {
        _ if task.ask.is_some() && task.lease().notice.is_some() && !task.lease().spent => {
            Outcome::Failed
        }
        Some(notice) => Outcome::Answer {
            body: notice.words().to_owned(),
            new_thread: false,
        },
        None => Outcome::Silence(Skip::NoSend.marker()),
    }
}
