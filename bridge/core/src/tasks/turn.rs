//! What the ledger keeps for the built-in worker.

use serde::{Deserialize, Serialize};

use super::ending::{End, Notice};
use super::is_default;

/// What a task has if the built-in worker is to answer it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// The ledger has its message. If not, that is read from its file.
    #[serde(skip_serializing_if = "is_default")]
    pub has_text: bool,
    /// How it ends, whatever text its room is given, if its turn did not finish or is not to start.
    #[serde(skip_serializing_if = "is_default")]
    pub end: Option<End>,
    /// What its sender is to read, if it was stopped before its file was published.
    #[serde(skip_serializing_if = "is_default")]
    pub notice: Option<Notice>,
    /// The agent may have been given it, so it never waits for a turn again.
    #[serde(skip_serializing_if = "is_default")]
    pub has_started: bool,
    /// Its position among the tasks that were stored at the same moment, so that a restart keeps their order.
    #[serde(skip_serializing_if = "is_default")]
    pub position: usize,
    /// It is the edit of a message that the agent was never given.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces_unseen: bool,
    /// Its room has been told that the agent cannot work for now.
    #[serde(skip_serializing_if = "is_default")]
    pub was_told_to_wait: bool,
    /// The progress and the cards that are open for it, which the next process must close.
    #[serde(skip_serializing_if = "is_default")]
    pub posts: Vec<Post>,
}

/// A message that the bridge has posted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    /// Its room.
    pub room: String,
    /// Its event.
    pub event_id: String,
}

/// The ledger's record of a conversation, or of a sender who was refused. It holds nothing that was said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// The agent's own name for it.
    pub session: Option<String>,
    /// When it last had a turn, or when the sender was last told, in Unix seconds.
    pub used_at: f64,
}
