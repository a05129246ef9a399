//! Tells the gateway that tasks are stored, and ends the leases that no answer will.

use super::deliver::A_MOMENT;
use super::{Bridge, News};
use crate::retry::Ladder;
use crate::sends::{Lane, Rest, Send, Subject};
use crate::tasks::{Ack, Happening, Save, Task};
use crate::text::markers::Skip;
use crate::time::Moment;
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::{Outcome, Request, Response};

/// A request about a lease that is out, with how often the task had been served by then.
#[derive(Clone, Copy, Debug)]
pub(super) enum LeaseRequest {
    Ack(u32),
    Close(u32),
}

impl Bridge {
    /// Queues what the gateway is owed for a task, if the disk has what that request relies on.
    pub(super) fn queue_lease_request(&mut self, id: &LocalId, now: Moment) {
        let subject = Subject::Lease(id.clone());
        let lane = match self.due_lease_request(id) {
            Some(LeaseRequest::Ack(_)) => Lane::Ack,
            Some(LeaseRequest::Close(_)) => Lane::Result,
            None => return,
        };
        if !self.sends.contains(&subject) {
            let mut send = Send::unordered(lane, now);
            // Someone waits on a call, and the agent cannot begin until this is accepted.
            if self
                .tasks
                .get(id.as_str())
                .is_some_and(Task::awaits_consent)
            {
                send.written = 0;
            }
            self.sends.queue(&subject, send);
        }
    }

    /// A close waits for the ledger. Were it forgotten, a result sent later would pass for delivered.
    fn due_lease_request(&self, id: &LocalId) -> Option<LeaseRequest> {
        let lease = &self
            .tasks
            .get(id.as_str())
            .filter(|_| self.intake.may_acknowledge(id))?
            .lease;
        match lease.ack {
            Ack::Due | Ack::Failed => Some(LeaseRequest::Ack(lease.serves)),
            Ack::Settled => (lease.owes_close && self.tasks.is_saved(id))
                .then_some(LeaseRequest::Close(lease.serves)),
        }
    }

    pub(super) fn start_lease_request(&mut self, id: &LocalId, now: Moment) {
        let subject = Subject::Lease(id.clone());
        let (Some(due), Some(task)) = (self.due_lease_request(id), self.tasks.get(id.as_str()))
        else {
            return self.sends.remove(&subject);
        };
        if self.asks.is_in_doubt(id) {
            return self
                .sends
                .rest(&subject, now.steady + A_MOMENT, Rest::InFull);
        }
        // A task served again is acknowledged even during a pause, since that may be why it was.
        let is_paused = self
            .acks_paused_until
            .is_some_and(|until| now.steady < until)
            && task.lease.serves == 1
            && task.lease.ack == Ack::Due
            && !task.phase.has_ended()
            && !task.awaits_consent();
        let is_pointless = task.lease.ack == Ack::Failed && task.phase.has_ended();
        let request = match due {
            LeaseRequest::Ack(_) if is_paused || is_pointless => return self.settle_ack(id, now),
            LeaseRequest::Ack(_) => Request::Ack {
                id: task.wire_id.clone(),
                lease: task.lease.id.clone(),
            },
            LeaseRequest::Close(_) => Request::Result {
                id: task.wire_id.to_string(),
                dm_only: false,
                outcome: match task.notice() {
                    _ if task.ask.is_some() && task.lease.notice.is_some() && !task.lease.spent => {
                        Outcome::Failed
                    }
                    Some(notice) => Outcome::Answer {
                        body: notice.words().to_owned(),
                        new_thread: false,
                    },
                    None => Outcome::Silence(Skip::NoSend.marker()),
                },
            },
        };
        self.lease_requests.insert(id.clone(), due);
        self.request(subject, request);
    }

    pub(super) fn handle_lease_reply(
        &mut self,
        id: &LocalId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let subject = Subject::Lease(id.clone());
        let (Some(request), Some(task)) = (
            self.lease_requests.remove(id),
            self.tasks.change(id, Save::Soon),
        ) else {
            return self.sends.remove(&subject);
        };
        match (request, outcome) {
            (LeaseRequest::Ack(serves), outcome)
                if task.awaits_consent() && serves == task.lease.serves =>
            {
                return self.handle_ask_ack(id, outcome, now);
            }
            (LeaseRequest::Ack(_), Err(failure)) if !task.phase.has_ended() => {
                task.lease.ack = Ack::Failed;
                return self.retry(
                    &subject,
                    Ladder::ACK,
                    &format!("acknowledge {id}"),
                    &failure,
                    now,
                );
            }
            (LeaseRequest::Close(_), Err(failure) | Ok(Response::Unsent(failure))) => {
                return self.retry(
                    &subject,
                    Ladder::RESULT,
                    &format!("close {id}"),
                    &failure,
                    now,
                );
            }
            // It has been served again since, under another lease.
            (LeaseRequest::Ack(serves), _) if serves != task.lease.serves => {}
            (LeaseRequest::Ack(_), outcome) => return self.handle_ack(id, outcome.ok(), now),
            (LeaseRequest::Close(serves), Ok(response)) => {
                task.lease.owes_close &= serves != task.lease.serves;
                match response {
                    Response::Refused(refusal) => {
                        self.tell(News::CloseRefused(id.to_string(), refusal))
                    }
                    _ => task.lease.spent = true,
                }
                self.share_if_consumed(id);
            }
        }
        self.sends.remove(&subject);
        self.queue_lease_request(id, now);
    }

    fn handle_ack(&mut self, id: &LocalId, response: Option<Response>, now: Moment) {
        if response == Some(Response::Accepted) {
            self.acks_paused_until = None;
            self.tasks.note(id, Happening::Acknowledged, now.wall);
        } else if response == Some(Response::NoRoute)
            && self
                .acks_paused_until
                .replace(now.steady + self.settings.ack_cooldown)
                .is_none()
        {
            self.tell(News::NoAckRoute(self.settings.ack_cooldown));
        }
        self.settle_ack(id, now);
    }

    pub(super) fn settle_ack(&mut self, id: &LocalId, now: Moment) {
        if let Some(task) = self.tasks.change(id, Save::Soon) {
            task.lease.ack = Ack::Settled;
        }
        self.sends.remove(&Subject::Lease(id.clone()));
        self.queue_lease_request(id, now);
    }

    /// Dead-letters an entry that can never be a task. One that is served over and over piles up nothing.
    pub(super) fn reject(&mut self, id: String, now: Moment) {
        let subject = Subject::Unusable(id.clone());
        if !self.sends.contains(&subject) {
            self.sends
                .queue(&subject, Send::unordered(Lane::Result, now));
            self.tell(News::Rejecting(id));
        }
    }

    pub(super) fn start_rejection(&mut self, id: &str) {
        self.request(
            Subject::Unusable(id.to_owned()),
            Request::Result {
                id: id.to_owned(),
                outcome: Outcome::Unusable,
                dm_only: false,
            },
        );
    }

    pub(super) fn handle_rejection_reply(
        &mut self,
        id: &str,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let subject = Subject::Unusable(id.to_owned());
        match outcome {
            Err(failure) | Ok(Response::Unsent(failure)) => {
                return self.retry(
                    &subject,
                    Ladder::RESULT,
                    "close a task whose id is unusable",
                    &failure,
                    now,
                );
            }
            Ok(Response::Refused(refusal)) => self.tell(News::CloseRefused(id.to_owned(), refusal)),
            Ok(_) => {}
        }
        self.sends.remove(&subject);
    }
}
