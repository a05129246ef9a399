//! The rooms: who is in them, and what bridges have posted there.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::posts::RoomMessage;
use super::{AGENT_ID, OWNER_ID, OWNER_ROOM, random_hex};

pub struct Rooms {
    /// The room that the gateway names as the owner's DM.
    pub owner_dm: Option<String>,
    /// The owner's other agents.
    pub peers: Vec<String>,
    /// Rooms that are not listed hold the agent and the owner.
    pub members: HashMap<String, Vec<String>>,
    /// Each upgraded room's replacement.
    pub replacements: HashMap<String, String>,
    messages: Vec<RoomMessage>,
    /// The event that each pair of room and `dedupe_key` made.
    events_by_key: HashMap<(String, String), String>,
}

impl Default for Rooms {
    fn default() -> Self {
        Self {
            owner_dm: Some(OWNER_ROOM.to_owned()),
            peers: Vec::new(),
            members: HashMap::new(),
            replacements: HashMap::new(),
            messages: Vec::new(),
            events_by_key: HashMap::new(),
        }
    }
}

impl Rooms {
    /// The reply to `GET /v1/agents`.
    pub fn agents(&self) -> Value {
        let mut own = json!({"id": AGENT_ID, "owner": OWNER_ID});
        if let Some(room) = &self.owner_dm {
            own["owner_dm_room"] = room.as_str().into();
        }
        let peers = self.peers.iter();
        let peers = peers.map(|peer| json!({"id": peer, "owner": OWNER_ID}));
        json!({"agents": Vec::from_iter([own].into_iter().chain(peers))})
    }

    /// The reply to the operation `members`.
    pub fn members_of(&self, room: &str) -> Value {
        let members = self.members_in(room).into_iter();
        json!({"members": Vec::from_iter(members.map(|member| json!({"user_id": member})))})
    }

    /// How many are in a room when this user writes there, the agent included.
    pub fn count_with(&self, room: &str, sender: &str) -> usize {
        let members = self.members_in(room);
        members.len() + usize::from(!members.contains(&sender))
    }

    fn members_in(&self, room: &str) -> Vec<&str> {
        match self.members.get(room) {
            Some(members) => members.iter().map(String::as_str).collect(),
            None => vec![AGENT_ID, OWNER_ID],
        }
    }

    pub fn messages(&self) -> Vec<RoomMessage> {
        self.messages.clone()
    }

    /// Applies a `message` or an `edit`, and gives its event's id. A repeated `dedupe_key` changes nothing.
    pub fn handle_post(&mut self, room: &str, body: &str, request: &Value) -> String {
        let event_id = format!("${}", random_hex::<8>());
        if let Some(key) = request["dedupe_key"].as_str() {
            let first = self.events_by_key.entry((room.to_owned(), key.to_owned()));
            let first = first.or_insert_with(|| event_id.clone());
            if *first != event_id {
                return first.clone();
            }
        }
        if request["op"] == "edit" {
            let is_target = |message: &&mut RoomMessage| {
                message.room == room && request["event_id"] == message.event_id
            };
            if let Some(message) = self.messages.iter_mut().find(is_target) {
                let earlier = std::mem::replace(&mut message.body, body.to_owned());
                message.earlier_bodies.push(earlier);
                message.extra_content = request["extra_content"].clone();
            }
        } else {
            self.messages.push(RoomMessage {
                room: room.to_owned(),
                is_owner_dm: self.owner_dm.as_deref() == Some(room),
                body: body.to_owned(),
                event_id: event_id.clone(),
                thread_root: request["thread_root"].as_str().map(str::to_owned),
                mentions: serde_json::from_value(request["mentions"].clone()).unwrap_or_default(),
                extra_content: request["extra_content"].clone(),
                earlier_bodies: Vec::new(),
            });
        }
        event_id
    }
}
