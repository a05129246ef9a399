//! One card's file, and the changes to it.
//!
//! A card's author writes its file too, and the format is still growing. So a card stays the JSON that was read, and a
//! change touches only its own keys.

use std::fmt;

use serde_json::{Value, json};

use crate::disk::Fault;
use crate::wire::ids::CardId;

/// The largest file, in bytes. A room takes no larger event.
pub const CARD_LIMIT: u64 = 64 << 10;
/// The most cards that are read at once.
pub const MOST_CARDS: usize = 5000;
/// The most bytes of memory that they may take together.
pub const CARDS_MEMORY: usize = 32 << 20;

/// A card that ended this long ago and was never shown, as with no DM, is put away unseen.
const NEWS_FOR_S: f64 = 24.0 * 3600.0;

/// A card's file.
#[derive(Clone, PartialEq)]
pub struct Card {
    pub(super) id: CardId,
    pub(super) file: Value,
}

/// A change to a card's file. Making it twice changes nothing more.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The owner has been shown this revision.
    Shown {
        /// The revision.
        revision: u64,
        /// The card's first message. `None` has the next revision start another.
        event_id: Option<String>,
        /// The room that it is in.
        room: String,
        /// Whether that revision was final.
        was_final: bool,
        /// When, in Unix seconds.
        at: f64,
    },
    /// The owner has had this many reminders, the last at this time.
    Reminded(u64, f64),
    /// The owner has been told that the trouble is over.
    Recovered,
    /// The card is to leave the directory, if nothing remains to be posted for it.
    Archive,
    /// The owner has answered it.
    Click(Click),
}

/// An answer to a card, as its sender saw the card.
#[derive(Clone, Debug, PartialEq)]
pub struct Click {
    /// `None` if it names nothing that could be a card.
    pub(crate) card: Option<CardId>,
    /// The id of the task that brought it.
    pub(super) message: String,
    pub(super) revision: Option<u64>,
    pub(super) guard: String,
    pub(super) action: String,
    pub(super) answer: Value,
    pub(super) room: Option<String>,
}

/// What came of a click.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressed {
    /// The card has it.
    Recorded,
    /// The card has it, and wants the agent to hear of it.
    ForAgent,
    /// The card is no longer what was clicked on.
    Stale,
}

/// What the disk must do for a change.
#[derive(Debug, Default)]
pub struct Effect {
    /// The card's file is to move to the archive.
    pub archives: bool,
    /// A file for the program that presses keys in a terminal. It comes first, since it is the point of the click.
    pub keys_to_press: Option<Value>,
    /// What came of a click.
    pub pressed: Option<Pressed>,
}

/// What came of changing and reading the cards.
#[derive(Debug)]
pub struct CardReport {
    /// What came of each change, in order. A click on a card that has gone gives `None`.
    pub outcomes: Vec<Result<Option<Pressed>, Fault>>,
    /// The cards afterwards.
    pub cards: Result<Vec<Card>, Fault>,
    /// How many of the oldest files were left unread, past [`MOST_CARDS`] or [`CARDS_MEMORY`].
    pub unread: usize,
    /// Whether changes to the directory are being reported.
    pub is_watched: bool,
}

/// Leaves out its content, which can hold a command line.
impl fmt::Debug for Card {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Card({} at {})", self.id, self.revision())
    }
}

impl Card {
    /// `None` if the file is not a card with this id.
    pub fn parse(id: CardId, file: Value) -> Option<Self> {
        let (requirement, projection) = (&file["requirement"], &file["projection"]);
        let is_count = |value: &Value| value.is_null() || value.is_u64();
        let is_sound = requirement["id"] == id.0
            && requirement["kind"].is_string()
            && requirement["message"].is_string()
            && is_count(&requirement["revision"])
            && (projection.is_null() || projection.is_object())
            && is_count(&projection["revision"]);
        is_sound.then_some(Self { id, file })
    }

    /// Its id.
    pub fn id(&self) -> &CardId {
        &self.id
    }

    /// Its file's content.
    pub fn file(&self) -> &Value {
        &self.file
    }

    /// Makes a change. `now` is in Unix seconds.
    pub fn apply(&mut self, change: &Change, now: f64) -> Effect {
        let mut effect = Effect::default();
        match change {
            Change::Shown {
                revision,
                event_id,
                room,
                was_final,
                at,
            } => {
                let is_first = self.shown_revision() == 0 && event_id.is_some();
                self.project("revision", json!(revision));
                self.project("event_id", json!(event_id));
                self.project("room_id", json!(room));
                if is_first && *was_final {
                    self.project("recovered", json!(true));
                } else if is_first {
                    self.apply(&Change::Reminded(0, *at), now);
                }
            }
            Change::Reminded(count, at) => {
                self.project("notified_at", json!(at));
                self.project("reminders", json!(count));
            }
            Change::Recovered => self.project("recovered", json!(true)),
            Change::Archive => effect.archives = self.is_done_with(now),
            Change::Click(click) => return self.press(click, now),
        }
        effect
    }

    pub(super) fn project(&mut self, key: &str, value: Value) {
        self.file["projection"][key] = value;
    }

    pub(super) fn get(&self, key: &str) -> &Value {
        &self.file["requirement"][key]
    }

    pub(super) fn projected(&self, key: &str) -> &Value {
        &self.file["projection"][key]
    }

    pub(super) fn status(&self) -> &str {
        self.get("status").as_str().unwrap_or("pending")
    }

    pub(super) fn guard(&self) -> &str {
        self.get("guard").as_str().unwrap_or_default()
    }

    pub(super) fn revision(&self) -> u64 {
        self.get("revision").as_u64().unwrap_or(1)
    }

    pub(super) fn shown_revision(&self) -> u64 {
        self.projected("revision").as_u64().unwrap_or(0)
    }

    pub(super) fn event_id(&self) -> Option<&str> {
        let event = self.projected("event_id").as_str();
        event.filter(|event| !event.is_empty())
    }

    pub(super) fn actions(&self) -> impl Iterator<Item = &Value> {
        self.get("actions").as_array().into_iter().flatten()
    }

    pub(super) fn is_final(&self) -> bool {
        matches!(self.status(), "resolved" | "cancelled" | "expired")
    }

    /// Whether the owner has yet to see it as it now stands.
    pub(crate) fn owes_showing(&self) -> bool {
        self.get("decided_by") != "policy" && self.revision() > self.shown_revision()
    }

    /// Whether the owner has yet to see the card as it stands, or it waits for them in a room that is no longer their
    /// DM.
    pub(crate) fn owes_showing_in(&self, dm: Option<&str>) -> bool {
        self.owes_showing() || !self.is_final() && dm.is_some_and(|dm| !self.may_be_in(dm))
    }

    /// The Python bridge notes no room.
    pub(super) fn may_be_in(&self, room: &str) -> bool {
        (self.projected("room_id").as_str()).is_none_or(|shown_in| shown_in == room)
    }

    pub(crate) fn is_done_with(&self, now: f64) -> bool {
        let ended_at = self.get("updated_at").as_f64();
        let is_old_news =
            self.shown_revision() == 0 && ended_at.is_some_and(|at| now - at > NEWS_FOR_S);
        self.is_final() && (is_old_news || !self.owes_showing() && !self.owes_recovery())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn file() -> Value {
        json!({"requirement": {"id": "hitl_1", "kind": "permission", "message": "rm -r secret"}})
    }

    pub(super) fn parse(file: Value) -> Option<Card> {
        Card::parse(CardId::parse("hitl_1").unwrap(), file)
    }

    #[test]
    pub(super) fn a_file_with_any_one_flaw_is_no_card() {
        assert!(parse(file()).is_some());
        for (part, key, value) in [
            ("requirement", "id", json!("hitl_2")),
            ("requirement", "kind", json!(null)),
            ("requirement", "message", json!(1)),
            ("requirement", "revision", json!(-1)),
            ("projection", "revision", json!("1")),
        ] {
            let mut file = file();
            file[part][key] = value;
            assert_eq!(parse(file), None, "{part}.{key}");
        }
        let mut file = file();
        file["projection"] = json!([]);
        assert_eq!(parse(file), None);
    }

    #[test]
    pub(super) fn a_log_names_a_card_without_its_content() {
        assert_eq!(format!("{:?}", parse(file()).unwrap()), "Card(hitl_1 at 1)");
    }

    #[test]
    pub(super) fn a_card_that_ended_unseen_is_kept_for_a_day() {
        let mut file = file();
        file["requirement"]["status"] = json!("expired");
        file["requirement"]["updated_at"] = json!(1000);
        let mut card = parse(file).unwrap();
        let archives = |age| card.apply(&Change::Archive, 1000.0 + age).archives;
        assert_eq!([86_399.0, 86_401.0].map(archives), [false, true]);
    }
}
