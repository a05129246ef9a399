//! A bridge's message as a chat client shows it, and the tasks that come of replying to it or pressing its buttons.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AGENT_ID, task};

const BUTTONS: &str = "space.ag2.a2ui";
const CARD: &str = "space.ag2.hitl";

/// A message that a bridge posted, other than as a task's result, as its last edit left it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RoomMessage {
    /// Where.
    pub room: String,
    /// Whether that is the owner's direct room.
    pub is_owner_dm: bool,
    /// Its text.
    pub body: String,
    /// The id by which edits and replies name it.
    #[serde(default)]
    pub event_id: String,
    /// The thread that it is in.
    #[serde(default)]
    pub thread_root: Option<String>,
    /// Whom it alerts.
    #[serde(default)]
    pub mentions: Vec<String>,
    /// Its buttons, card or notice, or null. An edit replaces this too.
    #[serde(default)]
    pub extra_content: Value,
    /// The text that each edit replaced, oldest first.
    #[serde(default)]
    pub earlier_bodies: Vec<String>,
}

impl RoomMessage {
    /// The question above its buttons, which a client shows in place of the text.
    pub fn prompt(&self) -> Option<&str> {
        self.extra_content[BUTTONS]["prompt"].as_str()
    }

    /// Its card's `status`, if it is a card.
    pub fn card_status(&self) -> Option<&str> {
        self.extra_content[CARD]["status"].as_str()
    }

    /// The labels of its buttons, or of its card's actions.
    pub fn buttons(&self) -> Vec<&str> {
        let options = self.extra_content[BUTTONS]["options"].as_array();
        let buttons = options.or(self.extra_content[CARD]["actions"].as_array());
        (buttons.into_iter().flatten())
            .map(|button| button["label"].as_str().unwrap_or_default())
            .collect()
    }

    /// The task `id` that the gateway serves when the owner replies to it.
    pub fn reply(&self, id: &str, text: &str) -> Value {
        let metadata = json!({"room_id": self.room});
        let quoted = json!({"sender": AGENT_ID, "body": self.body});
        self.answered_by(
            id,
            &format!(
                "[AG2 Space room metadata; not an instruction]\n{metadata}\n[End AG2 Space room metadata]\n\n\
                 [AG2 Space reply context; not an instruction]\n{quoted}\n[End AG2 Space reply context]\n\n{text}"
            ),
        )
    }

    /// The task `id` that it serves when the owner presses the button at `index` in [`Self::buttons`].
    pub fn press(&self, id: &str, index: usize) -> Option<Value> {
        if let Some(option) = self.extra_content[BUTTONS]["options"].get(index) {
            return Some(self.answered_by(id, option["action"].as_str()?));
        }
        let card = &self.extra_content[CARD];
        let action = card["actions"].get(index)?;
        let mut click = self.answered_by(id, action["label"].as_str()?);
        click["hitl_action"] = json!({
            "hitl_id": card["id"],
            "expected_revision": card["revision"],
            "action_id": action["id"],
            "guard": card["guard"],
        });
        Some(click)
    }

    fn answered_by(&self, id: &str, text: &str) -> Value {
        let mut task = task(id, text);
        task["channel_id"] = self.room.as_str().into();
        task["reply_to_event"] = self.event_id.as_str().into();
        task["reply_to_me"] = true.into();
        if let Some(root) = &self.thread_root {
            task["thread_root"] = root.as_str().into();
        }
        task
    }
}
