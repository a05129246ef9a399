//! What the gateway says of answers that it has accepted and has yet to post.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What becomes of an accepted answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// It reaches its room.
    Delivered,
    /// It waits until the sandbox is told otherwise.
    Pending,
    /// The gateway gives up on posting it.
    Failed,
}

#[derive(Default)]
pub struct Deliveries {
    /// For answers to come. `None` if the gateway offers no read-back.
    next: Option<Delivery>,
    by_id: HashMap<String, Delivery>,
}

impl Deliveries {
    pub fn next(&self) -> Option<Delivery> {
        self.next
    }

    pub fn set(&mut self, next: Option<Delivery>) {
        self.next = next;
        let pending = (self.by_id.values_mut()).filter(|delivery| **delivery == Delivery::Pending);
        pending.for_each(|delivery| *delivery = next.unwrap_or(Delivery::Delivered));
    }

    /// Takes note of a result. True if it can be read back.
    pub fn handle_result(&mut self, id: &str) -> bool {
        if let Some(next) = self.next {
            self.by_id.entry(id.to_owned()).or_insert(next);
        }
        self.next.is_some()
    }

    pub fn reading(&self, id: &str) -> Option<Value> {
        Some(match self.by_id.get(id)? {
            Delivery::Delivered => json!({"status": "delivered", "terminal": true}),
            Delivery::Pending => json!({"status": "pending", "terminal": false}),
            Delivery::Failed => {
                json!({"status": "dead", "terminal": true, "reason": "send-failed: the room refused it"})
            }
        })
    }
}
