//! What has been sent for an answer or a message that is not safe to repeat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The requests for one answer or message that are not safe to repeat. Each is recorded before it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// Each file, by the path in its marker.
    pub uploads: BTreeMap<String, Upload>,
    /// The text has gone out as a message, or may have.
    pub message_started: bool,
    /// How much of an answer is still tried as text.
    pub form: Form,
}

impl Attempts {
    /// What stands in `uploads` for the answer's own text. No marker's path has a `]`.
    pub(crate) const OWN_TEXT: &str = "[answer]";

    /// Forgets what became of the text, which a person may have changed since.
    pub(crate) fn forget_text(&mut self) {
        (self.message_started, self.form) = (false, Form::Whole);
        self.uploads.remove(Self::OWN_TEXT);
    }
}

/// How an answer travels. Each time that the gateway calls it too large, it takes the next form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// As text.
    #[default]
    Whole,
    /// As a file, with its start as the text.
    FileWithStart,
    /// As a file, with only a line that says so.
    FileAlone,
}

impl Form {
    pub(crate) fn smaller(self) -> Option<Self> {
        match self {
            Self::Whole => Some(Self::FileWithStart),
            Self::FileWithStart => Some(Self::FileAlone),
            Self::FileAlone => None,
        }
    }
}

/// What came of an upload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upload {
    /// The upload went out, and nothing more is known.
    Started,
    /// The gateway has it.
    Sent,
    /// The upload is given up, for a reason that is fit for the room.
    Failed(String),
    /// The upload is given up because its path names no file that may be sent.
    Unfit(String),
}
