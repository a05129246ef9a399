//! The owner's answer to a card: a button, or a reply that says what a button does.

use serde_json::json;

use super::card::{CARD_LIMIT, Card, Click, Effect, Pressed};
use crate::text::said::{said, without_label};
use crate::wire::ids::CardId;
use crate::wire::served::Served;

/// The longest note that is kept with a click, in bytes.
const LONGEST_ANSWER: usize = 8 << 10;
/// Room for the rest of what a click adds to a card's file, which must stay within its limit.
const OUR_KEYS: usize = 1 << 10;

impl Click {
    /// `None` unless it is a button of a card that this bridge shows. The gateway and its adapters have their own.
    pub(crate) fn of_button(served: &Served) -> Option<Self> {
        let action = served.object("hitl_action")?;
        let text = |key: &str| action[key].as_str().unwrap_or_default();
        let is_anothers = text("scope") == "room"
            || !text("question_id").is_empty()
            || text("hitl_id").starts_with("hitl_cl_");
        (!is_anothers).then(|| Self {
            card: CardId::parse(text("hitl_id")),
            message: served.id.to_string(),
            revision: action["expected_revision"].as_u64(),
            guard: text("guard").to_owned(),
            action: text("action_id").to_owned(),
            answer: action["answer"].clone(),
            room: served.value("channel_id").map(str::to_owned),
        })
    }
}

impl Card {
    /// The click that a reply to this card spells out. An exact match wins, and then the longest.
    pub(crate) fn typed_click(&self, served: &Served) -> Option<Click> {
        if self.is_final() || self.event_id()? != served.value("reply_to_event")? {
            return None;
        }
        let text = without_label(said(served.text()), "AG2Space");
        let matches = self.actions().flat_map(|action| {
            ["label", "id"].into_iter().filter_map(move |key| {
                let name = action[key].as_str()?.trim();
                Some((action["id"].as_str()?, name, note_after(name, text)?))
            })
        });
        let (action, _, note) =
            matches.min_by_key(|(_, name, note)| (note.is_some(), usize::MAX - name.len()))?;
        Some(Click {
            card: Some(self.id.clone()),
            message: served.id.to_string(),
            // The owner may not have seen the card's latest revision.
            revision: Some(self.shown_revision()),
            guard: self.guard().to_owned(),
            action: action.to_owned(),
            answer: json!(note.filter(|note| !note.is_empty())),
            room: served.value("channel_id").map(str::to_owned),
        })
    }

    pub(super) fn press(&mut self, click: &Click, now: f64) -> Effect {
        let outcome = |pressed| Effect {
            pressed: Some(pressed),
            ..Effect::default()
        };
        let is_for_agent = self.get("turn_on_action") == true;
        let applied = match is_for_agent {
            true => Pressed::ForAgent,
            false => Pressed::Recorded,
        };
        // A crash may have come between the card and the task. The owner must not hear that it changed nothing.
        if *self.projected("click_id") == click.message {
            return outcome(applied);
        }
        let room = self.get("room").as_str().filter(|room| !room.is_empty());
        let action = self.actions().find(|action| action["id"] == click.action);
        let Some(action) = action.filter(|_| {
            self.guard() == click.guard && room.is_none_or(|r| Some(r) == click.room.as_deref())
        }) else {
            return outcome(Pressed::Stale);
        };
        // The Python bridge notes no id. With another, this is a second tap, which must not run the action twice.
        let is_served_again = self.projected("click_id").is_null()
            && self.status() == "in_progress"
            && *self.get("chosen_action") == click.action
            && click.revision == self.revision().checked_sub(1);
        if is_for_agent && is_served_again {
            return outcome(Pressed::ForAgent);
        }
        let expires_at = self.get("expires_at").as_f64().filter(|at| *at > 0.0);
        let answer_bytes = click.answer.to_string().len();
        let new_size = self.file.to_string().len() + answer_bytes + OUR_KEYS;
        if self.status() != "pending"
            || click.revision != Some(self.revision())
            || expires_at.is_some_and(|at| at < now)
            || answer_bytes > LONGEST_ANSWER
            || new_size as u64 > CARD_LIMIT
        {
            return outcome(Pressed::Stale);
        }

        let device = |key: &str| self.get("device")[key].as_str().unwrap_or_default();
        let keys_to_press = (action["kind"] == "tui_select").then(|| {
            json!({
                "session": device("id"),
                "socket": device("socket"),
                "guard": self.guard(),
                "action_id": click.action,
                "hitl_id": self.id.0,
            })
        });
        let revision = self.revision().saturating_add(1);
        let requirement = &mut self.file["requirement"];
        requirement["chosen_action"] = json!(click.action);
        requirement["answer"] = click.answer.clone();
        requirement["status"] = json!("in_progress");
        requirement["updated_at"] = json!(now);
        requirement["revision"] = json!(revision);
        self.project("click_id", json!(click.message));
        Effect {
            keys_to_press,
            ..outcome(applied)
        }
    }
}

/// If the text is this name in any case, perhaps with a note after it, gives the note.
fn note_after<'a>(name: &str, text: &'a str) -> Option<Option<&'a str>> {
    let ((at, last), _) = text.char_indices().zip(name.chars()).last()?;
    let (start, rest) = text.split_at(at + last.len_utf8());
    if start.to_lowercase() != name.to_lowercase() {
        return None;
    }
    if rest.is_empty() {
        return Some(None);
    }
    let dashed = rest
        .trim_start()
        .strip_prefix([':', '\u{2013}', '\u{2014}']);
    Some(Some(dashed.or(rest.strip_prefix(" - "))?.trim()))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_typed_label_is_whole_or_followed_by_a_marked_note() {
        assert_eq!(note_after("Déjà", "DÉJÀ"), Some(None));
        for text in ["allow: it", "Allow \u{2014} it", "allow - it"] {
            assert_eq!(note_after("Allow", text), Some(Some("it")), "{text}");
        }
        for text in ["allow it", "allow-list", "allowed", "allo", ""] {
            assert_eq!(note_after("Allow", text), None, "{text}");
        }
        assert_eq!(note_after("", ": it"), None);
    }

    const NOW: f64 = 1000.0;

    /// A pending card at revision 1, with these keys besides or instead.
    fn card(more: Value) -> Card {
        let mut file = json!({"requirement": {
            "id": "hitl_1", "kind": "permission", "message": "", "actions": [{"id": "allow"}, {"id": "deny"}],
        }});
        for (key, value) in more.as_object().unwrap() {
            file["requirement"][key] = value.clone();
        }
        Card::parse(CardId::parse("hitl_1").unwrap(), file).unwrap()
    }

    fn allow() -> Click {
        Click {
            card: CardId::parse("hitl_1"),
            message: "task-1".to_owned(),
            revision: Some(1),
            guard: String::new(),
            action: "allow".to_owned(),
            answer: Value::Null,
            room: None,
        }
    }

    /// A click whose note takes this many bytes as JSON.
    fn with_note(bytes: usize) -> Click {
        Click {
            answer: json!("n".repeat(bytes - 2)),
            ..allow()
        }
    }

    #[test]
    fn a_click_that_the_python_bridge_recorded_still_reaches_the_agent() {
        for (status, chosen, revision, expected) in [
            ("in_progress", "allow", 2, Pressed::ForAgent),
            ("resolved", "allow", 2, Pressed::Stale),
            ("in_progress", "deny", 2, Pressed::Stale),
            ("in_progress", "allow", 3, Pressed::Stale),
        ] {
            let mut card = card(json!({
                "turn_on_action": true, "status": status, "chosen_action": chosen, "revision": revision,
            }));
            let before = card.clone();
            let pressed = card.press(&allow(), NOW).pressed;
            assert_eq!(pressed, Some(expected), "{status} {chosen} {revision}");
            assert_eq!(card, before);
        }
    }

    #[test]
    fn a_card_takes_clicks_until_it_expires_and_an_expiry_of_zero_is_none() {
        for (at, expected) in [
            (NOW + 1.0, Pressed::Recorded),
            (NOW - 1.0, Pressed::Stale),
            (0.0, Pressed::Recorded),
        ] {
            let effect = card(json!({"expires_at": at})).press(&allow(), NOW);
            assert_eq!(effect.pressed, Some(expected), "{at}");
        }
    }

    #[test]
    fn a_note_may_take_8_kib() {
        for (bytes, expected) in [(8192, Pressed::Recorded), (8193, Pressed::Stale)] {
            let effect = card(json!({})).press(&with_note(bytes), NOW);
            assert_eq!(effect.pressed, Some(expected), "{bytes}");
        }
    }

    #[test]
    fn a_card_and_its_note_must_leave_1_kib_of_the_64_for_the_click() {
        let bare = card(json!({})).file.to_string().len();
        let large = card(json!({"message": "m".repeat(62 * 1024 - bare)}));
        for (bytes, expected) in [(1024, Pressed::Recorded), (1025, Pressed::Stale)] {
            let mut card = large.clone();
            assert_eq!(
                card.press(&with_note(bytes), NOW).pressed,
                Some(expected),
                "{bytes}"
            );
            assert!(card.file.to_string().len() <= 65_536);
        }
    }
}
