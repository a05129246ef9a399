//! What a person sends to a sandbox's rooms from another process, and sees there.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::media::Kind;
use super::shared::{Shared, State};
use super::{OWNER_ID, RoomMessage, SHARED_ROOM, Traffic, ask, new_task_id, random_hex, task};

/// What an edit has in common with the message that it replaces.
const KEPT_BY_AN_EDIT: [&str; 6] = [
    "user_id",
    "sender_name",
    "access_tier",
    "channel_id",
    "thread_root",
    "source_message_id",
];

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
    /// The sender's id. By default it is the name of their tier, such as `@guest:sandbox.invalid`.
    #[serde(default)]
    pub sender: Option<String>,
    /// The name that the chat shows for them. By default it is the first part of their id.
    #[serde(default)]
    pub sender_name: Option<String>,
    /// The event that began its thread. The message behind the task `ID` is the event `$ID`.
    #[serde(default)]
    pub thread: Option<String>,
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
            sender: None,
            sender_name: None,
            thread: None,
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
        sender,
        sender_name,
        thread,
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
    let sender = sender.unwrap_or_else(|| format!("@{tier}:sandbox.invalid"));
    let usual_room = match sender == OWNER_ID {
        true => shared.read(|state| state.rooms.owner_dm.clone()),
        false => Some(SHARED_ROOM.to_owned()),
    };
    let name = sender_name.unwrap_or_else(|| first_part(&sender).to_owned());
    for (key, value) in [
        (
            "channel_id",
            room.or(reply_to.map(|message| message.room)).or(usual_room),
        ),
        ("thread_root", thread),
        ("user_id", Some(sender)),
        ("sender_name", Some(name)),
        ("access_tier", Some(tier)),
    ] {
        if let Some(value) = value {
            task[key] = value.into();
        }
    }
    queue(shared, task);
    id
}

/// Queues the new text of the message behind a task, as a second task, and gives its id. `None` if there is no such task.
pub(super) fn edit(shared: &Shared, original: &str, text: &str) -> Option<String> {
    let before = shared.read(|state| state.leases.sent(original).cloned())?;
    let id = new_task_id();
    let mut task = task(&id, text);
    task["source_message_id"] = format!("${original}").into();
    for key in KEPT_BY_AN_EDIT {
        if let Some(value) = before.get(key) {
            task[key] = value.clone();
        }
    }
    task["replaces_event_id"] = task["source_message_id"].clone();
    queue(shared, task);
    Some(id)
}

/// Adds what the gateway knows of a message's event and room.
fn queue(shared: &Shared, mut task: Value) {
    let text = |key: &str| task[key].as_str().unwrap_or_default().to_owned();
    let (id, room, sender) = (text("id"), text("channel_id"), text("user_id"));
    if task.get("source_message_id").is_none() {
        task["source_message_id"] = format!("${id}").into();
    }
    shared.change(|State { rooms, leases, .. }, now| {
        let is_dm = rooms.owner_dm.as_ref() == Some(&room);
        task["channel_kind"] = if is_dm { "dm" } else { "room" }.into();
        task["room_member_count"] = rooms.count_with(&room, &sender).into();
        leases.handle_send(task, now);
    });
}

fn first_part(user: &str) -> &str {
    let whole = user.trim_start_matches('@');
    whole.split_once(':').map_or(whole, |(first, _)| first)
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
    queue(shared, message.press(&id, index)?);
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
    let Kind {
        media_type,
        message_type,
    } = Kind::of(&name);
    // A marker has no way to quote these.
    let name = name.replace(|c: char| c.is_whitespace() || "[]".contains(c), "_");
    let size = content.len();
    let url = shared.add_media(media_type, content);
    format!("[ag2space-media: {url} mime={media_type} name={name} size={size} kind={message_type}]")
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
