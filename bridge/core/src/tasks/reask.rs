//! What the record says of a task that reasks another: it gives the agent the same message under a new id.

use serde::{Deserialize, Serialize};

use crate::text::prose::Flaw;
use crate::wire::ids::LocalId;

/// Where such a task comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reask {
    /// The task that the gateway served.
    pub first: LocalId,
    /// What was wrong with its result.
    pub flaw: Flaw,
    /// Of its file, if this bridge published that.
    pub digest: Option<String>,
}

/// A file that has a held task's text, where the ledger does not.
#[derive(Clone, Copy, Debug)]
pub enum SourceFile<'a> {
    /// This task's file, wherever a worker or the bridge has moved it.
    OfTask(&'a LocalId),
    /// The file of this name among the held voice asks.
    OfAsk(&'a str),
}
