//! The owner's DM: who is in it, what becomes of it, and the messages in it that are rewritten later.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::wire::failure::Failure;
use gateway_bridge_core::wire::reply::Refusal;
use gateway_bridge_core::wire::reply::{EditReply, PostReply, Reply};
use gateway_bridge_core::wire::request::{Outcome, Request, RoomMessage};
use serde_json::json;

use crate::gateway::{AGENT, DM, OWNER};
use crate::world::World;

pub const STRANGER: &str = "@stranger:example.org";
pub const SECRET: &str = "AKIAIOSFODNN7EXAMPLE";
/// Nothing private may set out later than this after the room's members were seen.
const CHECKED_WITHIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Rooms {
    /// The DM. One that may change is not a room in which the agent is given work.
    pub dm: String,
    /// Whether the homeserver fails now and then while the gateway is well.
    is_flaky: bool,
    is_missing: bool,
    has_stranger: bool,
    upgraded: BTreeSet<String>,
    /// When the bridge last heard that a room was private, and in which life. `None` once it has heard otherwise.
    checks: BTreeMap<String, Option<(u32, Duration)>>,
    /// Each question and card as it now reads, by its event, with the number of the request that wrote it.
    events: BTreeMap<String, (u64, RoomMessage)>,
    /// The event that each pair of room and key made.
    keys: BTreeMap<(String, String), String>,
}

impl Rooms {
    pub fn new(random: &mut Rng) -> Self {
        let dm = [DM, DM, "!dm-0:example.org"][random.usize(..3)].to_owned();
        Self {
            dm,
            is_flaky: random.u8(..3) == 0,
            ..Self::default()
        }
    }

    pub fn event(&self, id: &str) -> Option<&RoomMessage> {
        self.events.get(id).map(|(_, message)| message)
    }

    pub fn is_upgraded(&self, room: &str) -> bool {
        self.upgraded.contains(room)
    }

    pub fn was_ever_private(&self, room: &str) -> bool {
        self.checks.contains_key(room)
    }

    pub fn agents(&self) -> Reply {
        let dm = (!self.is_missing).then_some(&self.dm);
        Reply::Agents(Ok(
            json!({"agents": [{"id": AGENT, "owner": OWNER, "owner_dm_room": dm}]}),
        ))
    }

    pub fn members(&self, room: &str) -> Reply {
        let stranger = (self.has_stranger && room == self.dm).then_some(STRANGER);
        let members = [AGENT, OWNER].into_iter().chain(stranger);
        Reply::Members(Ok(members.map(str::to_owned).collect()))
    }
}

pub fn is_dm(room: &str) -> bool {
    room.starts_with("!dm")
}

/// Whether it is part of a review, or a card or its reminder. Only for these does the bridge rely on the key.
fn is_private(message: &RoomMessage) -> bool {
    let mut starts = ["withheld-review:", "hitl:"].into_iter();
    starts.any(|start| message.dedupe_key.starts_with(start))
}

fn is_release(message: &RoomMessage) -> bool {
    message.dedupe_key.starts_with("wr_")
}

impl World {
    pub fn plan_dm_changes(&mut self, span: Duration) {
        if self.rooms.dm == DM || self.faults.is_calm {
            return;
        }
        for _ in 0..self.random.u8(1..4) {
            let at = self.between(0, span.as_millis() as u64) * self.random.u32(..4).min(1);
            self.after(at, Self::change_dm);
        }
    }

    fn change_dm(&mut self) {
        let (room, way) = (self.rooms.dm.clone(), self.random.u8(..3));
        let (rooms, what) = (
            &mut self.rooms,
            ["strangers in the DM", "missing DMs", "upgraded DMs"],
        );
        match way {
            0 => rooms.has_stranger = true,
            1 => rooms.is_missing = true,
            _ => _ = rooms.upgraded.insert(room.clone()),
        }
        self.count(what[usize::from(way)]);
        self.trace(|| format!("== {}: {room}", what[usize::from(way)]));
        let span = self.between(1, 40_000);
        self.after(span, |world| {
            let rooms = &mut world.rooms;
            if rooms.is_upgraded(&rooms.dm) {
                rooms.dm = format!("!dm-{}:example.org", rooms.upgraded.len());
            }
            (rooms.has_stranger, rooms.is_missing) = (false, false);
            world.trace(|| format!("== the DM is {}, and private", world.rooms.dm));
        });
    }

    /// These requests are too few for an outage to fall on many.
    pub fn reach_homeserver(&mut self, request: &Request) -> Result<(), Failure> {
        let is_rare = match request {
            Request::Message(message) => is_private(message) || is_release(message),
            request => matches!(request, Request::Edit(..) | Request::Agents),
        };
        if !is_rare || !self.rooms.is_flaky || !self.faults.are_on || !self.one_in(3) {
            return Ok(());
        }
        Err(Failure::Http {
            status: [429, 503][self.random.usize(..2)],
            retry_after: None,
        })
    }

    pub fn note_members(&mut self, request: &Request, reply: &Reply) {
        let (Request::Members(room), Reply::Members(Ok(members))) = (request, reply) else {
            return;
        };
        if members.iter().all(|member| member != STRANGER) {
            let now = Some((self.process.life, self.awake));
            self.rooms.checks.insert(room.clone(), now);
        } else if let Some(check) = self.rooms.checks.get_mut(room) {
            *check = None;
        }
    }

    /// Only the owner's own release takes a secret to a room that was not seen to be private.
    pub fn check_secrets(&mut self, request: &Request) {
        let (room, body) = match request {
            Request::Message(message) if !is_release(message) => {
                (message.room.clone(), &message.body)
            }
            Request::Result {
                id,
                outcome: Outcome::Answer { body, .. },
                ..
            } => (self.worker.room_of(id), body),
            _ => return,
        };
        if body.contains(SECRET) {
            let check = self.rooms.checks.get(&room).copied().flatten();
            assert!(
                is_dm(&room) && check.is_some_and(|(life, _)| life == self.process.life),
                "a secret went to {room}, which was not seen to be private"
            );
            self.count("secrets for the owner");
        } else if body.contains("[REDACTED-") {
            self.count("secrets masked");
        }
    }

    pub fn check_privacy(&self, request: &Request) {
        if let Request::Message(message) | Request::Edit(_, message) = request
            && is_private(message)
        {
            let check = self.rooms.checks.get(&message.room).copied().flatten();
            assert!(
                check.is_some_and(
                    |(life, at)| life == self.process.life && self.awake - at <= CHECKED_WITHIN
                ),
                "{} went to a room that was not just seen to be private",
                message.dedupe_key
            );
        }
    }

    /// `number` is the request's.
    pub fn hear_message(&mut self, number: u64, message: &RoomMessage) -> PostReply<String> {
        let event = format!("${number}");
        assert!(
            !message.body.contains(&refusal().to_string()),
            "a message to the DM was given up, since that was upgraded"
        );
        if self.rooms.is_upgraded(&message.room) {
            return PostReply::Upgraded(refusal(), Some("!unchecked:example.org".to_owned()));
        } else if is_release(message) {
            self.hear_release(message);
        } else if !is_private(message) {
            self.post_in_room(message.room.clone(), &message.body);
            self.see_request(&event, message);
        } else {
            let key = (message.room.clone(), message.dedupe_key.clone());
            let first = self.rooms.keys.entry(key).or_insert(event.clone());
            if *first != event {
                return PostReply::Done(first.clone());
            }
            self.show(&event, number, message);
        }
        PostReply::Done(event)
    }

    pub fn hear_edit(&mut self, number: u64, event: &str, message: &RoomMessage) -> EditReply {
        match self.rooms.events.get(event) {
            _ if self.rooms.is_upgraded(&message.room) => return EditReply::Refused(refusal()),
            // No bridge can help it if the last request of a process that was killed arrives after its successor's.
            Some((last, shown)) if shown.room == message.room && *last < number => {
                self.show(event, number, message)
            }
            // As in Matrix, an edit of an event that is not in the room is taken, and shows nowhere.
            _ => {}
        }
        EditReply::Accepted
    }

    fn show(&mut self, event: &str, number: u64, message: &RoomMessage) {
        let events = &mut self.rooms.events;
        events.insert(event.to_owned(), (number, message.clone()));
        self.crash_soon();
        match &message.extra_content {
            Some(_) if message.dedupe_key.starts_with("hitl:") => self.see_card(event, message),
            Some(_) => self.see_question(event, message),
            None => {}
        }
    }
}

fn refusal() -> Refusal {
    Refusal {
        status: 400,
        name: None,
    }
}
