//! What a task waits for before the agent may see it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::is_default;
use crate::text::media::{Attached, Download, MOST_ATTACHMENTS, MediaMarker};
use crate::text::task_file;
use crate::wire::ids::LocalId;
use crate::wire::served::Served;
use crate::wire::token::BaseUrl;

/// What a task waits for before the agent may see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Its position among the tasks that wait, in the order served.
    #[serde(rename = "turn")]
    pub position: u64,
    /// The gateway may yet withdraw it, until its ack is accepted.
    pub awaits_consent: bool,
    /// Its attachments, in the order of their markers.
    pub attachments: Vec<Attachment>,
    /// Set for a voice ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<Box<HeldFile>>,
    /// The voice ask's sender has lost some of the trust that the ask came with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_trust: bool,
}

impl Hold {
    /// Whether only an earlier task keeps it waiting.
    pub(crate) fn is_complete(&self) -> bool {
        !self.awaits_consent && self.attachments.iter().all(|file| !file.is_wanted())
    }
}

/// A file that a sender attached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attachment {
    /// The file is still to be fetched.
    Wanted {
        /// Where from.
        url: String,
        /// How its name is to start.
        stem: String,
        /// How it is to end.
        extension: String,
    },
    /// The file is on disk.
    Saved {
        /// Where.
        path: PathBuf,
        /// Its length in bytes.
        size: u64,
    },
    /// The file cannot be had, for this reason.
    Lost(String),
}

impl Attachment {
    pub(crate) fn is_wanted(&self) -> bool {
        matches!(self, Self::Wanted { .. })
    }
}

/// A task's attachments: one for each marker, up to the limit. Only the gateway's own files may be fetched with the
/// bearer.
pub(crate) fn attachments_of(served: &Served, gateway: &BaseUrl, tag: &str) -> Vec<Attachment> {
    let attachment = |marker: MediaMarker| {
        let Some(url) = gateway.media(&marker.url) else {
            return Attachment::Lost("it is not one of the gateway's files".to_owned());
        };
        let (stem, extension) = marker.file_name_parts();
        Attachment::Wanted {
            url: url.into(),
            stem,
            extension,
        }
    };
    MediaMarker::all(served.text(), tag)
        .take(MOST_ATTACHMENTS)
        .map(attachment)
        .collect()
}

/// What the agent is told of a task's attachments.
pub(crate) fn attached(
    served: &Served,
    tag: &str,
    attachments: impl Iterator<Item = Attachment>,
) -> Attached {
    let (mut markers, mut attached) = (MediaMarker::all(served.text(), tag), Attached::default());
    for ((attachment, marker), number) in attachments.zip(&mut markers).zip(1..) {
        match attachment {
            Attachment::Saved { path, size } => {
                attached.saved.push(Download { marker, path, size })
            }
            Attachment::Lost(why) => attached.lost.push((number, why)),
            Attachment::Wanted { .. } => {}
        }
    }
    attached.past_limit = markers.count();
    attached
}

/// A held ask's task file, where the Python bridge keeps its own. Either bridge can finish the ask from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldFile {
    /// Its name in the directory of held asks.
    pub name: String,
    /// Of its text, in hex.
    pub sha256: String,
    /// The ask was imported, so nothing else has its text.
    pub is_source: bool,
}

impl HeldFile {
    /// The name has the Python bridge's form, with a process id and random digits. A newer serve takes the same one.
    pub(crate) fn new(id: &LocalId, text: &str) -> Self {
        Self {
            name: format!(".{}.0.0000000000000000.tmp", id.file_name()),
            sha256: hex::encode(Sha256::digest(text)),
            is_source: false,
        }
    }

    /// The text to publish, if `found` is what was held. The digest may be from before the stamp.
    pub(crate) fn verified(&self, found: &str) -> Option<String> {
        let bare = task_file::without_stamp(found);
        let is_held = |text: &str| hex::encode(Sha256::digest(text)) == self.sha256;
        (is_held(found) || is_held(&bare)).then(|| bare.into_owned())
    }
}
