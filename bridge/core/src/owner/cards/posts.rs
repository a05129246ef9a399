//! What the owner is sent for cards: each revision, reminders, and the word that the trouble is over.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::card::{Card, Change};
use crate::text::display::{self, start_of, visible};
use crate::text::flatten::printable;
use crate::wire::ids::CardId;
use crate::wire::request::RoomMessage;

/// The kinds that stop the agent until a person comes.
const URGENT_KINDS: [&str; 2] = ["auth", "core-blocked"];
/// The seconds before each reminder. The last repeats.
const REMIND_AFTER_S: [f64; 3] = [1800.0, 7200.0, 21_600.0];
/// The gateway refuses an edit of over 4,000 characters. The rest is left for a masked secret, which may be longer.
const LONGEST_EDIT: usize = 3800;
const CUT_SHORT: &str = "… (cut short: the card itself has the whole text)";
const SHOWN_IF_SET: [&str; 6] = [
    "title",
    "device",
    "actions",
    "subject",
    "expires_at",
    "turn_on_action",
];

/// A card as it now stands.
#[derive(Clone, Debug)]
pub(crate) struct Showing {
    pub revision: u64,
    /// The revision that the owner has.
    pub shown_revision: u64,
    /// The message to rewrite, unless this is the first.
    pub event_id: Option<String>,
    pub room: String,
    pub is_final: bool,
}

impl Card {
    pub(crate) fn show(&self, room: String) -> (Showing, RoomMessage) {
        let mut card = json!({
            "id": self.id.0,
            "kind": self.get("kind"),
            "runtime": self.get("runtime").as_str().unwrap_or_default(),
            "status": self.status(),
            "revision": self.revision(),
            "guard": self.guard(),
            "message": self.get("message"),
        });
        for key in SHOWN_IF_SET.into_iter().filter(|key| is_set(self.get(key))) {
            card[key] = self.get(key).clone();
        }
        for key in ["title", "message", "subject"] {
            card.get_mut(key).into_iter().for_each(make_visible);
        }
        let actions = card.get_mut("actions").and_then(Value::as_array_mut);
        (actions.into_iter().flatten())
            .filter_map(|action| action.get_mut("label"))
            .for_each(make_visible);
        // An edit of an event in an earlier DM may be accepted, and would show nowhere.
        let is_here = self.may_be_in(&room);
        let event_id = self.event_id().filter(|_| is_here).map(str::to_owned);
        let key = format!("hitl:{}:{}", self.id, self.revision());
        let message = RoomMessage {
            room: room.clone(),
            body: self.plain_text(event_id.as_ref().map_or(usize::MAX, |_| LONGEST_EDIT)),
            dedupe_key: if is_here {
                key
            } else {
                format!("{key}:{room}")
            },
            extra_content: Some(json!({"space.ag2.hitl": card})),
            ..RoomMessage::default()
        };
        let showing = Showing {
            revision: self.revision(),
            shown_revision: self.shown_revision(),
            event_id,
            room,
            is_final: self.is_final(),
        };
        (showing, message)
    }

    /// For a client that shows no buttons. Past `most` characters, the card's own text is cut before how it stands.
    fn plain_text(&self, most: usize) -> String {
        let label = |action: &Value| action["label"].as_str().map(|label| printable(label, 200));
        let is_chosen = |action: &&Value| action["id"] == *self.get("chosen_action");
        let chosen = self.actions().find(is_chosen).and_then(label);
        let chosen = chosen.map(|label| format!("You chose: {label}."));
        let choices: Vec<_> = self.actions().filter_map(label).collect();
        let outcome = match self.status() {
            "pending" if choices.is_empty() => None,
            "pending" => Some(format!("Reply with one of: {}", choices.join(", "))),
            "resolved" => Some("This is resolved.".to_owned()),
            "cancelled" => Some("This was cancelled.".to_owned()),
            "expired" => Some("This has expired.".to_owned()),
            _ => Some("This is in progress.".to_owned()),
        };
        let text = |key| self.get(key).as_str().filter(|text| !text.is_empty());
        let standing = fit(
            paragraphs([chosen.as_deref(), outcome.as_deref()]),
            most / 2,
        );
        let own = visible(&paragraphs([text("title"), text("message")]));
        let own = fit(own, most - standing.encode_utf16().count() - 2);
        paragraphs([Some(&own), Some(&standing)])
    }

    /// When the owner last heard of it, if it is of a kind that is followed up.
    fn notified_at(&self) -> Option<f64> {
        let is_urgent = URGENT_KINDS.iter().any(|kind| self.get("kind") == kind);
        self.projected("notified_at").as_f64().filter(|_| is_urgent)
    }

    fn wants_reminders(&self) -> bool {
        self.notified_at().is_some()
            && !self.is_final()
            && !self.owes_showing()
            && self.get("subject")["remind"] != false
    }

    pub(super) fn owes_recovery(&self) -> bool {
        self.status() == "resolved"
            && self.notified_at().is_some()
            && self.projected("recovered") != true
    }

    /// The same for all the cards about one agent's terminal.
    fn terminal(&self) -> [&Value; 2] {
        [self.get("runtime"), &self.get("device")["id"]]
    }
}

/// A message about all the cards of one terminal. It has no room yet.
pub(crate) struct FollowUp {
    pub message: RoomMessage,
    /// What to note once it is posted.
    pub changes: Vec<(CardId, Change)>,
}

/// A reminder or a recovery that is due.
pub(crate) fn next_follow_up(cards: &[Card], now: f64) -> Option<FollowUp> {
    let mut followed = cards
        .iter()
        .filter(|card| card.notified_at().is_some())
        .peekable();
    followed.peek()?;
    let mut terminals = HashMap::<_, Vec<_>>::new();
    for card in cards {
        terminals.entry(card.terminal()).or_default().push(card);
    }
    followed.find_map(|card| {
        let beside = terminals.remove(&card.terminal())?;
        match beside.iter().all(|card| card.is_final()) {
            true => recovery(beside),
            false => reminder(beside, now),
        }
    })
}

fn reminder(mut cards: Vec<&Card>, now: f64) -> Option<FollowUp> {
    cards.retain(|card| card.wants_reminders());
    let times = cards.iter().filter_map(|card| card.notified_at());
    let counts = cards
        .iter()
        .map(|card| card.projected("reminders").as_u64());
    let (last, count) = (times.reduce(f64::max)?, counts.max()?.unwrap_or(0));
    if now - last < REMIND_AFTER_S[count.min(2) as usize] {
        return None;
    }
    let count = count.saturating_add(1);
    let words = "still cannot work until you see to its card.";
    let (key, change) = (format!("remind:{count}"), Change::Reminded(count, now));
    follow_up(&cards, "reminder", &key, words, &change)
}

fn recovery(mut cards: Vec<&Card>) -> Option<FollowUp> {
    cards.retain(|card| card.owes_recovery());
    if cards.iter().any(|card| card.owes_showing()) {
        return None;
    }
    let words = "no longer waits for you.";
    follow_up(&cards, "recovery", "recovered", words, &Change::Recovered)
}

fn follow_up(
    cards: &[&Card],
    kind: &str,
    key: &str,
    words: &str,
    change: &Change,
) -> Option<FollowUp> {
    let created = |card: &Card| card.get("created_at").as_f64().unwrap_or_default();
    let newest = cards
        .iter()
        .max_by(|a, b| created(a).total_cmp(&created(b)))?;
    let device = |key: &str| newest.get("device")[key].as_str().unwrap_or_default();
    let runtime = newest.get("runtime").as_str().unwrap_or_default();
    let names = [device("name"), device("id"), runtime, "The agent"];
    let name = display::name(names.into_iter().find(|name| !name.is_empty())?);
    let message = RoomMessage {
        body: format!("{name} {words}"),
        dedupe_key: format!("hitl:{}:{key}", newest.id),
        extra_content: Some(json!({"space.ag2.hitl_notice": {
            "notice": kind,
            "ids": cards.iter().map(|card| &card.id.0).collect::<Vec<_>>(),
            "runtime": runtime,
            "device": device("id"),
            "host": device("host"),
        }})),
        ..RoomMessage::default()
    };
    let changes = cards.iter().map(|card| (card.id.clone(), change.clone()));
    Some(FollowUp {
        message,
        changes: changes.collect(),
    })
}

fn paragraphs(parts: [Option<&str>; 2]) -> String {
    let parts = parts.into_iter().flatten().filter(|part| !part.is_empty());
    Vec::from_iter(parts).join("\n\n")
}

fn fit(text: String, most: usize) -> String {
    match start_of(&text, most) == text {
        true => text,
        false => start_of(&text, most - CUT_SHORT.len()).to_owned() + CUT_SHORT,
    }
}

/// A card can quote a command that a sender shaped, and the owner must read it as it would run.
fn make_visible(value: &mut Value) {
    match value {
        Value::String(text) => *text = visible(text),
        Value::Array(items) => items.iter_mut().for_each(make_visible),
        Value::Object(members) => members.values_mut().for_each(make_visible),
        _ => {}
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOWN_AT: f64 = 1000.0;

    fn shown(id: &str, kind: &str, subject: Value) -> Card {
        let file =
            json!({"requirement": {"id": id, "kind": kind, "message": "m", "subject": subject}});
        let mut card = Card::parse(CardId::parse(id).unwrap(), file).unwrap();
        let shown = Change::Shown {
            revision: 1,
            event_id: Some("$1".to_owned()),
            room: "!dm".to_owned(),
            was_final: false,
            at: SHOWN_AT,
        };
        card.apply(&shown, SHOWN_AT);
        card
    }

    #[test]
    fn reminders_come_after_half_an_hour_then_two_hours_then_every_six() {
        let mut cards = [("hitl_1", "auth"), ("hitl_2", "core-blocked")]
            .map(|(id, kind)| shown(id, kind, json!({})));
        let mut now = SHOWN_AT;
        for (minutes, count) in [30.0, 120.0, 360.0, 360.0].into_iter().zip(1..) {
            now += minutes * 60.0;
            assert!(next_follow_up(&cards, now - 1.0).is_none(), "{count}");
            let FollowUp { message, changes } = next_follow_up(&cards, now).unwrap();
            assert_eq!(message.dedupe_key, format!("hitl:hitl_2:remind:{count}"));
            for (card, (_, change)) in cards.iter_mut().zip(&changes) {
                card.apply(change, now);
            }
        }
    }

    #[test]
    fn only_an_urgent_card_that_wants_reminders_gets_any() {
        for (kind, subject) in [
            ("permission", json!({})),
            ("auth", json!({"remind": false})),
        ] {
            assert!(next_follow_up(&[shown("hitl_1", kind, subject)], 1e9).is_none());
        }
    }

    #[test]
    fn a_card_starts_another_message_in_another_dm() {
        let card = shown("hitl_1", "auth", json!({}));
        let event_in = |room: &str| card.show(room.to_owned()).0.event_id;
        assert_eq!(
            (event_in("!dm"), event_in("!new")),
            (Some("$1".into()), None)
        );
    }

    /// An urgent card that was shown, and whose author has since set these keys.
    fn changed(id: &str, keys: Value) -> Card {
        let mut card = shown(id, "auth", json!({}));
        for (key, value) in keys.as_object().unwrap() {
            card.file["requirement"][key] = value.clone();
        }
        card
    }

    fn post(keys: Value) -> RoomMessage {
        changed("hitl_1", keys).show("!dm".to_owned()).1
    }

    #[test]
    fn the_plain_text_says_how_a_card_stands() {
        let actions = json!([{"id": "y", "label": "Allow"}, {"id": "n", "label": "Deny"}]);
        for (status, chosen, words) in [
            ("pending", None, "Reply with one of: Allow, Deny"),
            (
                "in_progress",
                Some("n"),
                "You chose: Deny.\n\nThis is in progress.",
            ),
            ("resolved", None, "This is resolved."),
            ("cancelled", None, "This was cancelled."),
            ("expired", None, "This has expired."),
        ] {
            let keys = json!({"status": status, "chosen_action": chosen, "actions": actions});
            assert_eq!(post(keys).body, format!("m\n\n{words}"));
        }
        assert_eq!(post(json!({"title": "No buttons"})).body, "No buttons\n\nm");
    }

    #[test]
    fn an_edit_fits_the_gateways_limit_and_still_says_how_the_card_stands() {
        let actions = vec![json!({"id": "y", "label": "word ".repeat(40)}); 50];
        for (status, words) in [("pending", "Reply with"), ("expired", "This has expired.")] {
            let message = "😀 ".repeat(5000);
            let edit = post(json!({"status": status, "message": message, "actions": actions}));
            assert!(edit.body.encode_utf16().count() <= 4000 && edit.body.contains(words));
            assert_eq!(
                edit.extra_content.unwrap()["space.ag2.hitl"]["message"],
                message
            );
        }
    }

    #[test]
    fn nothing_on_a_card_can_turn_its_text_round() {
        let text = "ls \u{202e}fr- mr";
        let edit = post(json!({
            "title": text, "message": text, "subject": {"input": [text]}, "actions": [{"id": "y", "label": text}],
        }));
        let all = format!("{} {}", edit.body, edit.extra_content.unwrap());
        assert!(
            !all.contains('\u{202e}') && all.contains("ls \u{fffd}fr- mr"),
            "{all}"
        );
    }

    #[test]
    fn a_posted_card_leaves_out_its_empty_keys() {
        for (key, empty, set) in [
            ("title", json!(""), json!("Sign in")),
            ("actions", json!([]), json!([{"id": "y"}])),
            ("device", json!({}), json!({"id": "core"})),
            ("turn_on_action", json!(false), json!(true)),
        ] {
            let posted = |value: &Value| {
                let content = post(json!({key: value})).extra_content.unwrap();
                content["space.ag2.hitl"].get(key).cloned()
            };
            assert_eq!((posted(&empty), posted(&set)), (None, Some(set)));
        }
    }

    #[test]
    fn a_reminder_names_the_terminal_and_only_the_cards_that_are_open_and_shown() {
        let cards = [
            changed("hitl_1", json!({"device": {"name": "Laptop"}})),
            changed("hitl_2", json!({"status": "cancelled"})),
            changed("hitl_3", json!({"revision": 2})),
        ];
        let FollowUp { message, changes } = next_follow_up(&cards, 1e9).unwrap();
        assert_eq!(
            message.body,
            "Laptop still cannot work until you see to its card."
        );
        assert_eq!(changes, [(cards[0].id.clone(), Change::Reminded(1, 1e9))]);
    }
}
