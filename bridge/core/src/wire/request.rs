//! What is asked of the gateway apart from the link's own calls.

use serde_json::Value;

use super::heartbeat::{HealthRow, Presence};
use super::ids::GatewayId;
use crate::party::Party;

/// A request that carries work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Says that a task is stored.
    Ack {
        /// The task.
        id: GatewayId,
        /// The lease under which it was last served.
        lease: Option<String>,
    },
    /// Asks how a voice ask stands.
    AskState(GatewayId),
    /// Ends a lease. Repeating it is safe.
    Result {
        /// The task, as it was served.
        id: String,
        /// What ends it.
        outcome: Outcome,
        /// The answer has `[dm-only]`. That keeps the answer to a voice ask out of its room.
        dm_only: bool,
    },
    /// Asks whether the answer to this task has reached its room.
    Delivery(GatewayId),
    /// Posts in a room. Repeating it is not safe.
    Message(RoomMessage),
    /// Rewrites the message that has this event. Repeating it is safe.
    Edit(String, RoomMessage),
    /// Posts a file in a room. Repeating it is not safe.
    Upload {
        /// The room.
        room: String,
        /// The file, as a marker names it. It has not been checked against the allow-list.
        path: String,
        /// Someone other than the owner may read the room, so a file that holds a secret is not to go.
        is_shared: bool,
    },
    /// Posts an answer's text in a room, as a file. Repeating it is not safe.
    UploadText {
        /// The room.
        room: String,
        /// What the file is called there.
        name: String,
        /// Its content.
        text: String,
    },
    /// Fetches an attachment and stores it durably.
    Download {
        /// A URL that may be given the bearer.
        url: String,
        /// How the file's name starts.
        stem: String,
        /// How it ends.
        extension: String,
        /// Whose limits apply.
        party: Party,
    },
    /// Lists the agents that the owner has.
    Agents,
    /// Lists who is in a room.
    Members(String),
    /// Says that the bridge is here.
    Heartbeat {
        /// How many tasks wait for an answer.
        in_flight: usize,
        /// How the agent is, if a command says.
        health: Option<HealthRow>,
        /// What the built-in worker's agent is doing.
        presence: Option<Presence>,
    },
}

/// What ends a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Text for the room.
    Answer {
        /// The text.
        body: String,
        /// Whether to start a thread on the asking message.
        new_thread: bool,
    },
    /// Nothing is posted. The marker says why.
    Silence(String),
    /// A voice ask gets no answer.
    Failed,
    /// The answer to this task covers a voice ask.
    Consolidated(GatewayId),
    /// The entry can never be a task.
    Unusable,
}

/// A message for a room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoomMessage {
    /// The room.
    pub room: String,
    /// The text.
    pub body: String,
    /// Every try at the same text sends the same key.
    pub dedupe_key: String,
    /// The thread to post in.
    pub thread_root: Option<String>,
    /// Who is to be notified. `None` leaves that to the gateway.
    pub mentions: Option<Vec<String>>,
    /// Buttons or a card, for a client that can show them.
    pub extra_content: Option<Value>,
}
