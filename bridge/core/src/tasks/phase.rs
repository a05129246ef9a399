//! Where a task stands.

use serde::{Deserialize, Serialize};

use super::ending::{End, Reason};
use super::hold::Hold;

/// Where a task stands. Nothing else works that out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Only the ledger has it, with its text.
    Fetching(Hold),
    /// Its file is staged. After a crash it counts as published only if the staged file is gone.
    Publishing(Option<Hold>),
    /// The agent has it.
    Queued {
        /// Since when no file has shown that anyone works on it. A late answer is still sent.
        missing_since: Option<u64>,
    },
    /// The built-in worker has started its turn, which is never run again.
    Running,
    /// Its answer is on its way.
    Sending(Occasion),
    /// Its answer was withheld, and the owner decides. The ledger has the text.
    HeldForOwner(ReviewStage),
    /// Its answer was not delivered, and is kept.
    SetAside(Reason),
    /// The task is over.
    Closed(End),
}

impl Phase {
    /// The agent has it, as far as is known.
    pub const QUEUED: Self = Self::Queued {
        missing_since: None,
    };

    /// Every word that [`Self::state`] gives.
    pub const STATES: [&str; 18] = [
        "fetching",
        "waiting",
        "running",
        "sending",
        "confirming",
        "held_for_owner",
        "released",
        "kept_private",
        "consumed",
        "set_aside",
        "answered",
        "silenced",
        "asked_again",
        "failed",
        "stopped",
        "refused",
        "withdrawn",
        "unknown",
    ];

    /// The word for it in `tasks`.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Fetching(_) => "fetching",
            Self::Publishing(_) | Self::Queued { .. } => "waiting",
            Self::Running => "running",
            Self::Sending(Occasion::Accepted) => "confirming",
            Self::Sending(_) => "sending",
            Self::HeldForOwner(_) => "held_for_owner",
            Self::SetAside(_) => "set_aside",
            Self::Closed(end) => end.state(),
        }
    }

    /// Whether no answer is expected any more.
    pub fn has_ended(&self) -> bool {
        matches!(
            self,
            Self::HeldForOwner(_) | Self::SetAside(_) | Self::Closed(_)
        )
    }
}

/// Why an answer is being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    /// The agent wrote it.
    Answer,
    /// The result was found long after it was written, for a task that no record listed.
    Recovered,
    /// A person asked for it, and it has not been tried since.
    Resend,
    /// The gateway has it, and has not said that the room does. A restart posts it once more, which is ignored.
    Accepted,
    /// More was written after the task had ended, and follows as a message.
    More,
}

/// How far a withheld answer has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewStage {
    /// The owner has not said.
    Undecided,
    /// The owner has released it.
    Releasing {
        /// Every try sends this key, so that the gateway posts the answer once.
        dedupe_key: String,
        /// The post has gone out, or may have.
        is_started: bool,
    },
}
