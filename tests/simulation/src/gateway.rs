//! The network and the gateway, around the sandbox's own model of leases.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::bridge::{Bridge, Event};
use gateway_bridge_core::link;
use gateway_bridge_core::wire::failure::Failure;
use gateway_bridge_core::wire::reply::{
    AckReply, DownloadReply, PostReply, Reply, ResultReply, Uploaded,
};
use gateway_bridge_core::wire::reply::{Batch, Delivery, Refusal};
use gateway_bridge_core::wire::request::{Outcome, Request};
use gateway_bridge_core::wire::served::Served;
use gateway_bridge_core::wire::subject::Subject;
use gateway_bridge_proof::leases::{AckReply as Acked, Leases};
use gateway_bridge_proof::sandbox::Effect;
use serde_json::{Value, json};

use crate::Defect;
use crate::host::VOICE_ROOM;
use crate::world::World;

pub const URL: &str = "https://gateway.example/relay";
pub const AGENT: &str = "@agent:example.org";
pub const OWNER: &str = "@owner:example.org";
pub const DM: &str = "!dm:example.org";
const REQUEST_DEADLINE: Duration = Duration::from_secs(35);

/// Makes a request's reply from a failure.
type Failed = fn(Failure) -> Reply;

pub struct Gateway {
    pub leases: Leases,
    /// The number of the poll that the bridge waits for, and whether the gateway still holds it.
    poll: Option<(u64, bool)>,
    /// The requests that the bridge waits for.
    out: BTreeMap<u64, (Subject, Failed)>,
    requests: u64,
    longest_delay_ms: u64,
}

impl Gateway {
    pub fn new(random: &mut Rng) -> Self {
        let window = Duration::from_secs([5, 60][random.usize(..2)]);
        Self {
            leases: Leases::new(window, u32::MAX),
            poll: None,
            out: BTreeMap::new(),
            requests: 0,
            longest_delay_ms: [2, 40, 300][random.usize(..3)],
        }
    }
}

impl World {
    pub fn queue_task(&mut self, task: Value) {
        let now = self.gateway_time();
        self.gateway.leases.handle_send(task, now);
        self.serve(false);
    }

    pub fn replay(&mut self) {
        self.gateway_time();
        self.gateway.leases.handle_replay();
        self.serve(false);
    }

    pub fn poll(&mut self, wait: Duration, deadline: Duration) {
        self.abandon_poll();
        self.gateway.requests += 1;
        let (number, delay) = (self.gateway.requests, self.delay());
        self.gateway.poll = Some((number, false));
        self.while_alive(deadline, move |world| {
            world.end_poll(number, Err(Failure::Timeout))
        });
        self.while_alive(delay, move |world| match world.faults.obstacle() {
            _ if world.gateway.poll != Some((number, false)) => {}
            Some(Failure::Timeout) => {}
            Some(failure) => world.end_poll(number, Err(failure)),
            None => {
                world.gateway_time();
                world.gateway.leases.handle_poll_opened();
                world.gateway.poll = Some((number, true));
                world.serve(wait.is_zero());
                world.while_alive(wait, move |world| {
                    world.serve(world.gateway.poll == Some((number, true)))
                });
            }
        });
    }

    /// Answers the held poll, if there are tasks or it has been held for long enough.
    fn serve(&mut self, is_overdue: bool) {
        let (Some((number, true)), now) = (self.gateway.poll, self.gateway_time()) else {
            return;
        };
        let tasks = self.gateway.leases.next_batch(usize::MAX, now);
        if tasks.is_empty() && !is_overdue {
            return;
        }
        self.drop_connection();
        let tasks = tasks
            .iter()
            .map(|task| Served::parse(&task.to_string()).expect("a task"))
            .collect();
        self.reply_to_poll(number, tasks);
    }

    /// Some replies come in parts, as a large one does, and can break off after any.
    fn reply_to_poll(&mut self, number: u64, mut tasks: Vec<Served>) {
        if tasks.len() > 1 && self.one_in(3) {
            let (rest, delay) = (tasks.split_off(tasks.len() / 2), self.delay());
            return self.while_alive(delay, move |world| world.bring_part(number, tasks, rest));
        }
        let outcome = self.lose_now_and_then(Ok(Batch {
            tasks,
            ..Batch::default()
        }));
        let delay = self.delay();
        self.while_alive(delay, move |world| world.end_poll(number, outcome));
    }

    fn bring_part(&mut self, number: u64, mut tasks: Vec<Served>, mut rest: Vec<Served>) {
        let has_room = (self.process.bridge.as_ref()).is_some_and(Bridge::can_take_batch);
        if !has_room || !self.awaits_poll(number) {
            tasks.append(&mut rest);
            return self.reply_to_poll(number, tasks);
        }
        let part = Batch {
            tasks,
            ..Batch::default()
        };
        self.count("parts of replies");
        self.note_poll(None);
        self.note_arrivals(&part);
        self.reply_to_poll(number, rest);
        self.tell(Event::PollPart(part));
    }

    fn awaits_poll(&self, number: u64) -> bool {
        (self.gateway.poll).is_some_and(|(awaited, _)| awaited == number)
    }

    fn end_poll(&mut self, number: u64, outcome: Result<Batch, Failure>) {
        if self.awaits_poll(number) {
            self.drop_connection();
            self.gateway.poll = None;
            self.note_poll(outcome.as_ref().err());
            outcome.iter().for_each(|batch| self.note_arrivals(batch));
            self.tell(Event::Polled(outcome));
        }
    }

    /// The bridge has stopped waiting for its poll.
    pub fn abandon_poll(&mut self) {
        if matches!(self.gateway.poll, Some((_, true))) {
            self.check_abandoned_poll();
        }
        self.drop_connection();
        self.gateway.poll = None;
    }

    /// The gateway stops holding the poll. The bridge is not told.
    pub fn drop_connection(&mut self) {
        let now = self.gateway_time();
        if let Some((_, is_held @ true)) = &mut self.gateway.poll {
            *is_held = false;
            self.gateway.leases.handle_poll_closed(now);
        }
    }

    /// The process has gone. What it had sent may still arrive.
    pub fn hang_up(&mut self) {
        self.drop_connection();
        self.gateway.poll = None;
        self.gateway.out.clear();
    }

    pub fn probe(&mut self) {
        let delay = self.delay();
        self.while_alive(delay, |world| {
            world.tell(Event::Link(link::Event::Probed(
                world.faults.obstacle().map_or(Ok(()), Err),
            )))
        });
    }

    pub fn send(&mut self, subject: Subject, request: Request) {
        self.check_heartbeat(&request);
        self.check_host_message(&request);
        self.check_privacy(&request);
        self.check_secrets(&request);
        self.check_agents_words(&request);
        self.check_request(&request, self.gateway.out.len());
        self.gateway.requests += 1;
        let (number, there, back) = (self.gateway.requests, self.delay(), self.delay());
        self.gateway.out.insert(number, (subject, request.failed()));
        self.after(there, move |world| {
            let outcome = match world.faults.obstacle() {
                // The daemon can often tell that nothing of the request got there.
                Some(failure @ (Failure::Timeout | Failure::Network(_)))
                    if matches!(
                        request,
                        Request::Upload { .. } | Request::UploadText { .. } | Request::Message(_)
                    ) && world.one_in(2) =>
                {
                    Ok(match request {
                        Request::Message(_) => Reply::Message(Ok(PostReply::Unsent(failure))),
                        _ => Reply::Upload(Ok(PostReply::Unsent(failure))),
                    })
                }
                Some(failure) => Err(failure),
                None => {
                    let response = world.respond(number, &request);
                    world.lose_now_and_then(response)
                }
            };
            let reply = outcome.unwrap_or_else(request.failed());
            let delay = if reply.failure() == Some(&Failure::Timeout) {
                REQUEST_DEADLINE
            } else if matches!(reply, Reply::Message(Ok(PostReply::Upgraded(..)))) {
                // Slow enough, at times, for the next message to set out.
                world.between(0, 5000)
            } else {
                back
            };
            world.after(delay, move |world| {
                if let Some((subject, _)) = world.gateway.out.remove(&number) {
                    world.note_reply(&request, &reply);
                    world.note_members(&request, &reply);
                    world.note_reading(&request, &reply);
                    world.tell(Event::Replied(subject, world.as_heard(reply)));
                }
            });
        });
    }

    fn as_heard(&self, reply: Reply) -> Reply {
        match (self.options.defect, reply) {
            (Some(Defect::DeadAnswersArchived), Reply::Delivery(Ok(Delivery::Failed(_)))) => {
                Reply::Delivery(Ok(Delivery::Unknown))
            }
            (Some(Defect::AsksDroppedWithTheirLease), Reply::Ack(Ok(AckReply::NotLeased))) => {
                Reply::Ack(Ok(AckReply::StaleLease))
            }
            (_, reply) => reply,
        }
    }

    pub fn interrupt_requests(&mut self) {
        while let Some((_, (subject, failed))) = self.gateway.out.pop_first() {
            self.tell(Event::Replied(
                subject,
                failed(Failure::Network("interrupted by a stop".to_owned())),
            ));
        }
    }

    fn respond(&mut self, number: u64, request: &Request) -> Result<Reply, Failure> {
        self.reach_homeserver(request)?;
        let now = self.gateway_time();
        Ok(match request {
            Request::Ack { id, lease } => Reply::Ack(Ok(
                match self
                    .gateway
                    .leases
                    .handle_ack(id.as_str(), json!({"lease_id": lease}), now)
                {
                    Acked::Accepted | Acked::Duplicate => AckReply::Accepted,
                    Acked::NotLeased => AckReply::NotLeased,
                    Acked::StaleLease => AckReply::StaleLease,
                },
            )),
            Request::AskState(id) => Reply::AskState(Ok(self.ask_state(id.as_str()))),
            Request::Result { id, outcome, .. } => {
                self.check_outcome(id, outcome);
                let body = match outcome {
                    Outcome::Answer { body, .. } => Some(body),
                    _ => None,
                };
                if body.is_some_and(|body| self.worker.is_refused(id, body)) {
                    self.count("refusals");
                    return Ok(Reply::Result(Ok(ResultReply::Refused(Refusal {
                        status: 422,
                        name: None,
                    }))));
                }
                if self.gateway.leases.handle_result(id, &Value::Null, now)
                    != Some(Effect::Recorded)
                {
                    return Ok(self.acceptance(true));
                }
                self.note_result(id, body);
                body.into_iter().for_each(|body| self.deliver(id, body));
                self.acceptance(false)
            }
            Request::Message(message) => Reply::Message(Ok(self.hear_message(number, message))),
            Request::Edit(event, message) => {
                Reply::Edit(Ok(self.hear_edit(number, event, message)))
            }
            Request::Delivery(id) => Reply::Delivery(Ok(self.read_delivery(id.as_str()))),
            Request::Upload { room, path, .. } => {
                self.post_in_room(
                    room.clone(),
                    &path.replace("/out/", "<upload ").replace(".png", ">"),
                );
                Reply::Upload(Ok(PostReply::Done(Uploaded::Sent)))
            }
            Request::UploadText { room, text, .. } => {
                self.post_in_room(room.clone(), text);
                Reply::Upload(Ok(PostReply::Done(Uploaded::Sent)))
            }
            Request::Download { url, .. } if url.ends_with("lost") => {
                return Err(Failure::Http {
                    status: 502,
                    retry_after: None,
                });
            }
            Request::Download { .. } if !self.faults.is_disk_sound() => {
                Reply::Download(Ok(DownloadReply::DiskFull))
            }
            Request::Download { .. } => Reply::Download(Ok(DownloadReply::Saved {
                path: "/media/file".into(),
                size: 1,
            })),
            Request::Agents => self.rooms.agents(),
            Request::Members(room) if room == VOICE_ROOM => self.voice_room_members(),
            Request::Members(room) => self.rooms.members(room),
            Request::Heartbeat { health, .. } => {
                self.hear_heartbeat(json!(health));
                Reply::Heartbeat(Ok(()))
            }
        })
    }

    /// The gateway has acted, and the bridge may never learn of it.
    fn lose_now_and_then<T>(&mut self, reply: Result<T, Failure>) -> Result<T, Failure> {
        if !self.faults.are_on || !self.faults.loses_replies || !self.one_in(8) {
            return reply;
        }
        self.count("lost replies");
        let failures = [
            Failure::Timeout,
            Failure::Network("reset".to_owned()),
            Failure::Http {
                status: 504,
                retry_after: None,
            },
        ];
        Err(failures[self.random.usize(..failures.len())].clone())
    }

    fn gateway_time(&mut self) -> Duration {
        self.gateway.leases.handle_timeout(self.real_time());
        self.real_time()
    }

    fn delay(&mut self) -> Duration {
        self.between(0, self.gateway.longest_delay_ms)
    }
}
