//! What the record says of a task that asks another again.

use serde::{Deserialize, Serialize};

use super::{Phase, Task};
use crate::wire::ids::LocalId;

/// Where such a task comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Again {
    /// The task that the gateway served.
    pub first: LocalId,
    /// What was wrong with its result.
    pub flaw: Flaw,
    /// Of its file, if this bridge published that.
    pub digest: Option<String>,
}

/// Why the answer that a result named does not cover it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// That task has another source, room or sender.
    Elsewhere,
    /// It has no answer.
    Unanswered,
}

/// A file that has a held task's text, where the ledger does not.
#[derive(Clone, Copy, Debug)]
pub enum SourceFile<'a> {
    /// That of this task, wherever a worker or the bridge has moved it.
    OfTask(&'a LocalId),
    /// The one of this name among the held asks.
    OfAsk(&'a str),
}

impl Task {
    /// The id that the gateway's own became. Unlike a new one, it says which instance it belongs to.
    pub fn first_id(&self) -> &LocalId {
        self.again.as_ref().map_or(&self.id, |again| &again.first)
    }

    /// The file from which it is to be made, while it is held.
    pub fn source_file(&self) -> Option<SourceFile<'_>> {
        if !matches!(self.phase, Phase::Fetching(_) | Phase::Publishing(_)) {
            return None;
        }
        if let Some((_, file)) = self.held_ask() {
            return file.is_source.then_some(SourceFile::OfAsk(&file.name));
        }
        Some(SourceFile::OfTask(&self.again.as_ref()?.first))
    }

    /// Whether one sender sent both, in one room.
    pub(crate) fn is_from_same_place(&self, other: &Self) -> bool {
        let has_same_speaker = self.has_same_speaker(other);
        let [own, other] = [self, other].map(|task| {
            let trust = &task.origin.as_ref()?.trust;
            Some((&trust.source, &trust.room, &trust.sender))
        });
        own.is_some() && own == other && has_same_speaker
    }
}
