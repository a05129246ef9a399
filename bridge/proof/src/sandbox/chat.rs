//! What a person sends to a sandbox's rooms from another process, and sees there.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shared::Shared;
use super::{RoomMessage, Traffic, ask, new_task_id, random_hex, task};

/// A message to the agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// What the sender says.
    pub text: String,
    /// How far the gateway trusts the sender.
    pub tier: String,
    /// By default the owner writes in their direct room, and everyone else in one shared room.
    pub room: Option<String>,
    /// What the sender attaches.
    pub files: Vec<File>,
    /// The message that it replies to, whose room is then the default.
    #[serde(default)]
    pub reply_to: Option<RoomMessage>,
}

/// A file that is attached, in either direction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// Its name.
    pub name: String,
    /// Its bytes.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub content: Vec<u8>,
}

/// A file that a bridge uploaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RoomFile {
    /// Where.
    pub room: String,
    /// The file.
    pub file: File,
}

impl Message {
    /// One with no files, in the usual room for its tier.
    pub fn new(text: &str, tier: &str) -> Self {
        Self {
            text: text.to_owned(),
            tier: tier.to_owned(),
            room: None,
            files: Vec::new(),
            reply_to: None,
        }
    }
}

/// Queues a message, and gives its task's id.
pub(super) fn send(shared: &Shared, message: Message) -> String {
    let Message {
        text,
        tier,
        room,
        files,
        reply_to,
    } = message;
    let markers = files.into_iter().map(|file| marker(shared, file));
    let parts: Vec<_> = [text]
        .into_iter()
        .filter(|text| !text.is_empty())
        .chain(markers)
        .collect();
    let id = new_task_id();
    let text = parts.join(" ");
    let mut task = match &reply_to {
        Some(message) => message.reply(&id, &text),
        None => task(&id, &text),
    };
    let room = room.or(reply_to.map(|message| message.room));
    if tier != "owner" {
        task["user_id"] = format!("@{tier}:sandbox.invalid").into();
        task["channel_id"] = "!shared:sandbox.invalid".into();
        task["access_tier"] = tier.into();
    } else if let Some(dm) = shared.read(|state| state.rooms.owner_dm.clone()) {
        task["channel_id"] = dm.into();
    }
    if let Some(room) = room {
        task["channel_id"] = room.into();
    }
    shared.change(|state, now| state.leases.handle_send(task, now));
    id
}

/// Queues a voice ask, and gives its id.
pub(super) fn speak(shared: &Shared, text: &str) -> String {
    let id = format!("ask-{}", random_hex::<8>());
    shared.change(|state, now| state.leases.handle_send(ask(&id, text), now));
    id
}

/// Queues the owner's press of a button, and gives its task's id. `None` if there is no such button.
pub(super) fn press(shared: &Shared, message: &RoomMessage, index: usize) -> Option<String> {
    let id = new_task_id();
    let task = message.press(&id, index)?;
    shared.change(|state, now| state.leases.handle_send(task, now));
    Some(id)
}

pub(super) fn uploads(traffic: &Traffic) -> Vec<RoomFile> {
    let uploads = traffic.uploads.iter().map(|upload| RoomFile {
        room: upload.room.clone(),
        file: File {
            name: upload.filename.clone(),
            content: upload.content.to_vec(),
        },
    });
    uploads.collect()
}

fn marker(shared: &Shared, File { name, content }: File) -> String {
    let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let (mime, kind) = match extension.as_str() {
        "png" | "gif" | "webp" | "jpeg" => (format!("image/{extension}"), "m.image"),
        "jpg" => ("image/jpeg".to_owned(), "m.image"),
        "pdf" => ("application/pdf".to_owned(), "m.file"),
        "txt" | "md" => ("text/plain".to_owned(), "m.file"),
        _ => ("application/octet-stream".to_owned(), "m.file"),
    };
    // A marker has no way to quote these.
    let name = name.replace(|c: char| c.is_whitespace() || "[]".contains(c), "_");
    let url = shared.add_media(content);
    format!("[ag2space-media: {url} mime={mime} name={name} kind={kind}]")
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = String::deserialize(deserializer)?;
    BASE64_STANDARD
        .decode(text)
        .map_err(serde::de::Error::custom)
}
