//! Messages that nobody asked for, `results/proactive-*.txt`: whose each is, and where it goes.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::markers::{Answer, Text};
use crate::wire::ids::LocalId;
use crate::wire::request::RoomMessage;

/// The longest message, in bytes.
pub const TEXT_LIMIT: usize = 48 << 10;

/// What a stem ends with when the message is for this kind of channel.
const FOR_GATEWAY: &str = ".to-ag2space";
/// What the name of the bridge's word to a task's sender starts with.
const FOR_SENDER: &str = "proactive-sender-notice-";
const CLAIM: &str = ".sending.";

/// A message of the bridge's own about a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The name of its file.
    pub name: String,
    /// The text of its file.
    pub text: String,
}

/// What the bridge itself tells the owner about a task.
#[derive(Clone, Copy)]
pub(crate) enum NoteKind {
    /// The agent's summary of a message that mentions them.
    Mention,
    /// Word that an answer was withheld.
    Withheld,
    /// Word that an answer or a message reached nobody.
    Undelivered,
    /// What the built-in worker has to report.
    Agent,
    /// That more of a sender's answers wait for a review.
    MoreReviews,
}

impl NoteKind {
    const ALL: [Self; 5] = [
        Self::Mention,
        Self::Withheld,
        Self::Undelivered,
        Self::Agent,
        Self::MoreReviews,
    ];

    fn prefix(self) -> &'static str {
        match self {
            Self::Mention => "proactive-owner-mention-",
            Self::Withheld => "proactive-withheld-",
            Self::Undelivered => "proactive-undelivered-",
            Self::Agent => "proactive-worker-note-",
            Self::MoreReviews => "proactive-more-reviews-",
        }
    }

    /// The marker keeps it in the owner's DM even if the Python bridge sends it.
    pub fn note(self, id: &LocalId, text: &str) -> Note {
        const REST: &str = "\n(The rest is in the archive of results.)";
        let (kept, rest) = match text.len() {
            ..=TEXT_LIMIT => (text, ""),
            _ => (
                &text[..text.floor_char_boundary(TEXT_LIMIT - REST.len())],
                REST,
            ),
        };
        Note {
            name: format!("{}{id}{FOR_GATEWAY}.txt", self.prefix()),
            text: format!("[dm-only]\n{kept}{rest}\n"),
        }
    }
}

/// Where a message goes.
pub(crate) enum Route {
    Owner(Text),
    Room(String, Text),
    /// The file says that nothing is to be sent.
    Nowhere,
    AnotherBridges,
}

/// Whether a file of this name may be ours to send. Those about a task need a lock that this bridge does not take.
pub fn is_message(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".txt") else {
        return false;
    };
    let for_another_channel = stem.contains(".to-") && !is_for_gateway(stem);
    stem.starts_with("proactive-") && !stem.starts_with("proactive-about-") && !for_another_channel
}

/// The name under which a process holds a message while it sends it.
pub(crate) fn claimed_name(stem: &str, pid: u32, nanoseconds: u64) -> String {
    format!("{stem}{CLAIM}{pid}.{nanoseconds}")
}

/// The stem of a claimed message, and the process that claimed it.
pub fn parse_claim(name: &str) -> Option<(&str, u32)> {
    let (stem, claim) = name
        .rsplit_once(CLAIM)
        .filter(|_| name.starts_with("proactive-"))?;
    Some((stem, claim.split('.').next()?.parse().ok()?))
}

/// The bridge's word to a task's room, for when the lease is needed for the answer. `None` if it could not be sent.
pub(crate) fn note_for_sender(
    id: &LocalId,
    room: &str,
    words: &str,
    agent: Option<&str>,
) -> Option<Note> {
    let (stem, text) = (
        format!("{FOR_SENDER}{id}{FOR_GATEWAY}"),
        format!("[channel: {room}]\n{words}\n"),
    );
    let name = format!("{stem}.txt");
    matches!(route(&stem, &text, agent), Route::Room(named, _) if named == room)
        .then_some(Note { name, text })
}

/// Whether the bridge wrote it, and not the agent.
pub(crate) fn is_from_bridge(stem: &str) -> bool {
    stem.starts_with(FOR_SENDER) || task_of_note(stem).is_some()
}

/// The task that one of the bridge's own notes is about.
pub fn task_of_note(stem: &str) -> Option<&str> {
    NoteKind::ALL
        .iter()
        .find_map(|kind| stem.strip_prefix(kind.prefix())?.strip_suffix(FOR_GATEWAY))
}

/// Whether its name says that it is for no other kind of channel.
pub(crate) fn is_for_gateway(stem: &str) -> bool {
    stem.ends_with(FOR_GATEWAY)
}

/// Whether the host's voice agent wrote it.
pub(crate) fn is_voice_result(stem: &str) -> bool {
    stem.starts_with("proactive-result-") && is_for_gateway(stem)
}

pub(crate) fn route(stem: &str, content: &str, agent: Option<&str>) -> Route {
    let Answer::Text(mut text) = Answer::parse(content) else {
        return Route::Nowhere;
    };
    if task_of_note(stem).is_some() {
        // A stranger's task shaped this text, so it chooses no room and attaches nothing.
        text = Text {
            redirect: None,
            thread_root: None,
            files: Vec::new(),
            mentions: Vec::new(),
            ..text
        };
    }
    let Some(room) = text.redirect.clone() else {
        return Route::Owner(text);
    };
    match (
        server(&room).filter(|_| room.starts_with('!')),
        agent.and_then(server),
    ) {
        (Some(named), home) if home.is_none_or(|home| home == named) => Route::Room(room, text),
        _ => Route::AnotherBridges,
    }
}

pub(crate) fn room_message(
    stem: &str,
    room: String,
    body: String,
    thread_root: Option<String>,
) -> RoomMessage {
    let dedupe_key = format!("{stem}~{}#0", hex::encode(&Sha256::digest(&body)[..8]));
    RoomMessage {
        room,
        body,
        dedupe_key,
        thread_root,
        ..RoomMessage::default()
    }
}

/// The server of a Matrix id.
pub(crate) fn server(id: &str) -> Option<&str> {
    Some(id.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(kind: NoteKind, text: &str) -> Note {
        kind.note(&LocalId::try_from("task-1".to_owned()).unwrap(), text)
    }

    #[test]
    fn a_note_is_cut_to_48_kib_and_says_so() {
        for (length, is_cut) in [(49_152, false), (49_153, true), (100_000, true)] {
            let note = note(NoteKind::Mention, &"a".repeat(length));
            let Route::Owner(text) = route("proactive-1", &note.text, None) else {
                panic!("it is not for the owner")
            };
            assert_eq!(text.body.len(), 49_152);
            assert_eq!(text.body.ends_with("archive of results.)"), is_cut);
        }
    }

    #[test]
    fn a_note_about_a_task_chooses_no_room_or_thread_and_attaches_nothing() {
        let content = "[channel: !a:x] [thread: $r] hi [file: /a]";
        let plain = Text {
            body: "hi".into(),
            ..Text::default()
        };
        for kind in NoteKind::ALL {
            let name = note(kind, "").name;
            let stem = name.strip_suffix(".txt").unwrap();
            assert_eq!(task_of_note(stem), Some("task-1"));
            assert!(matches!(route(stem, content, None), Route::Owner(text) if text == plain));
        }
        assert!(matches!(
            route("proactive-1", content, None),
            Route::Room(..)
        ));
    }

    #[test]
    fn a_message_keeps_its_thread() {
        let message = room_message("proactive-1", "!a:x".into(), "hi".into(), Some("$r".into()));
        assert_eq!(message.thread_root.as_deref(), Some("$r"));
    }
}
