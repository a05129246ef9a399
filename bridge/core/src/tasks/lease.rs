//! What the gateway is owed for a task.

use serde::{Deserialize, Serialize};

use super::ending::Notice;

/// The gateway's lease on a task, as far as the bridge knows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    /// Its id, from the latest serve.
    pub id: Option<String>,
    /// Whether that serve has been acknowledged.
    pub ack: Ack,
    /// No answer is coming to end it, so the bridge must.
    pub owes_close: bool,
    /// What the sender is to read when it does. It is not always said.
    pub notice: Option<Notice>,
    /// The gateway may have recorded a result already, and would then post no other.
    pub spent: bool,
    /// How often it has been served. A result ends only the leases from before it was sent.
    pub serves: u32,
}

/// Whether a serve has been acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ack {
    /// The serve is acknowledged, or an ack would be of no use.
    #[default]
    Settled,
    /// The ack is still to be sent. A restart forgets this, since the ack has most likely gone out; if not, the task is
    /// served again.
    Due,
    /// An ack failed, so a later process owes it too.
    Failed,
}
