//! The owner's review of a withheld answer.

use serde::{Deserialize, Serialize};

use crate::wire::ids::ReviewId;

/// A review. Where it stands is its task's phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// What the owner calls it.
    pub id: ReviewId,
    /// Why the answer was withheld, in words that complete "it is withheld".
    pub reason: String,
    /// The message that asks the owner, once it is posted.
    pub question: Option<Question>,
    /// When it was decided, in Unix seconds.
    pub decided_at: Option<f64>,
    /// The answer's event in its room, and when it was posted.
    pub published: Option<(String, f64)>,
    /// How often it has been decided. Only a release that failed can be decided again.
    #[serde(default)]
    pub decisions: u32,
    /// It had to wait for the owner to decide others of its sender's, and the owner has been told that some do.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub was_deferred: bool,
}

/// The message that asks the owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The only one who may answer it.
    pub owner: String,
    /// The only room in which they may.
    pub room: String,
    /// Its event.
    pub event_id: String,
    /// When it was posted, in Unix seconds.
    pub sent_at: f64,
}

/// What the owner decides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The answer is sensitive.
    KeepPrivate,
    /// The answer may be posted. A shell's request brings the text, which a person may have edited.
    Release(Option<String>),
}

impl Review {
    pub(crate) fn new(id: ReviewId, reason: String) -> Self {
        Self {
            id,
            reason,
            question: None,
            decided_at: None,
            published: None,
            decisions: 0,
            was_deferred: false,
        }
    }

    /// What a reply can name it by.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let event = self.question.iter().map(|question| &*question.event_id);
        event.chain([self.id.as_str()])
    }
}
