//! The state files that other programs read, apart from the status file and the lists.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tasks::ReviewRecord;
use crate::wire::ids::{GatewayId, LocalId};

/// A state file that other programs read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SharedFile {
    /// Which room is the owner's DM.
    Routing,
    /// The marker which says that the DM takes no more messages.
    Upgrade,
    /// Where the owner last spoke.
    Activity,
    /// The record of a task's review, or the result that is owed for a message to the bridge.
    Task(LocalId),
}

/// What a [`SharedFile`] is to contain.
#[derive(Clone, Debug)]
pub enum Shared {
    /// The agent's id, and the room whose members were last seen to be only it and the owner.
    Routing(String, Option<String>),
    /// `None` removes the file.
    Upgrade(Option<Upgrade>),
    /// The whole file.
    Activity(Value),
    /// A review's record.
    Review(ReviewRecord),
    /// The body that is owed. `None` removes the file.
    OwedResult(GatewayId, Option<String>),
}

/// A DM that was replaced by a room of a newer version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upgrade {
    /// The old room.
    pub room: String,
    /// The new one, as the refusal named it. Nobody has checked who is in it.
    pub replacement: Option<String>,
    /// When it was refused, in Unix seconds.
    pub at: f64,
}
