//! What is asked of the gateway apart from the link's own calls, and what it answers.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::Failure;
use super::heartbeat::HealthRow;
use super::ids::GatewayId;
use super::served::Served;
use crate::text::flatten::printable;
use crate::text::redact::redact;

/// The largest poll reply, in bytes.
pub const POLL_LIMIT: u64 = 32 << 20;
/// The capability for voice asks. The gateway wants it on each poll, heartbeat and result.
pub const VOICE: &str = "voice-outcome-v1";
/// The most characters that are kept of why a delivery failed.
const LONGEST_REASON: usize = 200;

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
    /// The same for each try at the same text.
    pub dedupe_key: String,
    /// The thread to post in.
    pub thread_root: Option<String>,
    /// Who is to be notified. `None` leaves that to the gateway.
    pub mentions: Option<Vec<String>>,
    /// Buttons or a card, for a client that can show them.
    pub extra_content: Option<Value>,
}

/// What came of a [`Request`], where a [`Failure`] alone would not say enough.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// The gateway has it.
    Accepted,
    /// To a message: it is in its room, as this event.
    Posted(String),
    /// To a message or an upload: its room takes no more, since this one has replaced it.
    Upgraded(Refusal, Option<String>),
    /// The gateway already had a result for that task, and posts no other.
    Duplicate,
    /// To a result: the gateway has it, and can be asked whether the room does.
    Readable {
        /// As for [`Self::Duplicate`].
        is_duplicate: bool,
    },
    /// To a result: its task is over at the gateway, as when the sender pressed Stop.
    TaskOver,
    /// To [`Request::Delivery`].
    Delivery(Delivery),
    /// The gateway will never take it.
    Refused(Refusal),
    /// To an ack: the lease is gone.
    NotLeased,
    /// To an ack: the task has been served again since.
    StaleLease,
    /// To [`Request::AskState`].
    AskState(AskState),
    /// To an ack: the gateway takes none.
    NoRoute,
    /// To an upload or a download: the file cannot be used on this machine, for a reason that is fit for the room.
    BadFile(String),
    /// To an upload, a message or a result: whatever the failure, the gateway surely does not have it.
    Unsent(Failure),
    /// To a download: there is no room for the file.
    DiskFull,
    /// To a download.
    Saved {
        /// Where the file is.
        path: PathBuf,
        /// Its length in bytes.
        size: u64,
    },
    /// To [`Request::Agents`].
    Agents(Value),
    /// To [`Request::Members`].
    Members(Vec<String>),
}

impl Response {
    /// What a 409 to a result means, if it has one of the gateway's codes for that.
    pub fn to_conflict(code: &str) -> Option<Self> {
        match code {
            "task_cancelled" | "task_already_terminal" => Some(Self::TaskOver),
            // The task has been served again. A poll brings that serve, and a try after its ack is accepted.
            "stale_execution_generation" => Some(Self::Unsent(Failure::Http {
                status: 409,
                retry_after: None,
            })),
            _ => None,
        }
    }
}

/// How a voice ask stands at the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AskState {
    /// An ack was accepted.
    Acknowledged,
    /// It is withdrawn, given up or answered.
    Over,
    /// Anything else.
    Open,
}

impl AskState {
    /// Reads the gateway's word.
    pub fn named(word: &str) -> Self {
        match word {
            "acknowledged" => Self::Acknowledged,
            "withdrawn" | "dead" | "result_ready" => Self::Over,
            _ => Self::Open,
        }
    }
}

/// How far an accepted answer has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The gateway is still at it.
    Pending,
    /// It is in its room.
    Delivered,
    /// The gateway could not post it, and has given up with these words.
    Failed(String),
    /// The gateway has nothing more to say.
    Unknown,
}

impl Delivery {
    /// Reads the gateway's reply.
    pub fn of(reply: &Value) -> Self {
        let reason = reply["reason"].as_str().unwrap_or_default();
        match reply["status"].as_str().unwrap_or_default() {
            "" => Self::Unknown,
            _ if reply["terminal"] != true => Self::Pending,
            "delivered" => Self::Delivered,
            "dead" if reason.starts_with("send-failed") => {
                Self::Failed(printable(&redact(reason).0, LONGEST_REASON))
            }
            _ => Self::Unknown,
        }
    }
}

/// The gateway's final no.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// The gateway's name for it, if that is safe to show.
    pub name: Option<String>,
}

impl Refusal {
    /// Whether less might be taken, by the gateway or by a proxy in front of it.
    pub(crate) fn is_for_size(&self) -> bool {
        self.status == 413
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Http {
            status: refusal.status,
            retry_after: None,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "HTTP {}", self.status)?;
        self.name
            .iter()
            .try_for_each(|name| write!(formatter, ", {name}"))
    }
}

/// The entries of a poll reply.
#[derive(Debug, Default)]
pub struct Batch {
    /// The tasks.
    pub tasks: Vec<Served>,
    /// The ids, as served, of entries that can never be tasks.
    pub unusable: Vec<String>,
    /// How many entries had no id to answer to.
    pub skipped: usize,
}

/// What came of a re-link claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It waits for the owner to approve this code.
    Parked(String),
    /// The gateway said no, with this status and perhaps a name for why.
    Refused(u16, Option<String>),
    /// No answer, or one without a code.
    NotParked,
    /// The agent's id is not known, so none was made.
    NoIdentity,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_413_invites_a_shorter_answer() {
        let is_for_size = |status| Refusal { status, name: None }.is_for_size();
        assert_eq!([400, 413, 422].map(is_for_size), [false, true, false]);
    }
}
