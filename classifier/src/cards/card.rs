//! What a card's file holds.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::supervisor::escalation::Block;
use crate::supervisor::{Finding, Kind, State};

const SOURCE: &str = "tui";
const AUTH: &str = "auth";
const USAGE_LIMIT: &str = "usage-limit";
/// A card is a chat message, and a refusal can run on for a whole screen.
const MAX_EXCERPT_CHARS: usize = 2000;

/// Whose screen a card is about.
#[derive(Debug)]
pub struct Seat {
    pub session: String,
    /// A worker's name. The core has none.
    pub label: Option<String>,
}

/// Other programs write cards too, so it is kept as JSON and loses none of their keys.
pub struct Card(Value);

impl Card {
    pub fn new(random: u64, seat: &Seat, finding: &Finding, block: &Block, now: f64) -> Self {
        let Seat { session, label } = seat;
        let report = &finding.report;
        let name = label.as_ref().unwrap_or(session);
        let is_auth = report.state == State::LoggedOut || report.kind == Some(Kind::Login);
        let is_limit = block.is_usage_limit && !is_auth;
        let (problem, remedy) = match (is_auth, is_limit) {
            (true, _) => ("is signed out", "Open its terminal and sign in."),
            (_, true) => (
                "has reached a usage limit",
                "Wait for the limit to reset, or add usage.",
            ),
            _ => ("is waiting for you", "Open its terminal to answer."),
        };
        let excerpt: String = block.text.chars().take(MAX_EXCERPT_CHARS).collect();
        let (title, message) = if report.state == State::Unobserved {
            let title = format!("{name} may be stuck");
            let why = report.detail;
            let message = format!(
                "{title}. Its state has been unknown for some minutes: {why}.\n\nOpen its tmux session, {session}, to check."
            );
            (title, message)
        } else {
            let title = format!("{name} {problem}");
            let message =
                format!("{title}. Its tmux session, {session}, shows:\n\n{excerpt}\n\n{remedy}");
            (title, message)
        };

        let mut subject = json!({
            "source": SOURCE,
            "session": session,
            "supervisor_state": report.state,
            "gate": report.kind,
            "detail": report.detail,
            "options": block.menu.labels,
            "caret": block.menu.caret,
            "option_for_action": {},
        });
        if let Some(label) = label {
            subject["seat"] = json!(label);
        }
        let guard = if is_limit {
            // One card covers the whole limit, however it is worded, and a reminder cannot shorten it.
            subject["episode"] = json!(USAGE_LIMIT);
            subject["remind"] = json!(false);
            format!("{USAGE_LIMIT}:{session}")
        } else {
            hex::encode(&Sha256::digest(format!("{session}\n{}", block.identity))[..8])
        };
        Self(json!({
            "projection": {"revision": 0, "event_id": null},
            "requirement": {
                "id": format!("hitl_{}", hex::encode(&random.to_be_bytes()[..6])),
                "kind": if is_auth { AUTH } else { "core-blocked" },
                "runtime": finding.explanation.runtime,
                "status": "pending",
                "revision": 1,
                "guard": guard,
                "title": title,
                "message": message,
                "device": {"id": session, "name": name},
                "actions": [{"id": "open_terminal", "kind": "open_terminal", "label": "Open terminal"}],
                "subject": subject,
                "created_at": now,
                "updated_at": now,
            },
        }))
    }

    pub fn parse(json: &[u8]) -> Option<Self> {
        let card = Self(serde_json::from_slice(json).ok()?);
        card.0["requirement"].is_object().then_some(card)
    }

    pub fn to_json(&self) -> String {
        self.0.to_string()
    }

    pub fn id(&self) -> &str {
        self.get("id").as_str().unwrap_or_default()
    }

    pub fn is_open(&self) -> bool {
        !matches!(
            self.get("status").as_str(),
            Some("resolved" | "cancelled" | "expired")
        )
    }

    /// A sign-in passes through several screens, and is one request.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let same = |key| self.get(key) == other.get(key);
        same("runtime")
            && same("kind")
            && self.get("device")["id"] == other.get("device")["id"]
            && (self.get("kind") == AUTH || same("guard"))
    }

    pub fn is_about(&self, seat: &Seat) -> bool {
        let subject = self.get("subject");
        subject["source"] == SOURCE && subject["session"] == seat.session
    }

    /// A signed-out or spent core looks ready until its next turn is refused.
    pub fn needs_recovery(&self) -> bool {
        self.get("kind") == AUTH || self.get("subject")["episode"] == USAGE_LIMIT
    }

    pub fn resolve(&mut self, now: f64) {
        let revision = self.get("revision").as_u64().unwrap_or(1);
        let requirement = &mut self.0["requirement"];
        requirement["status"] = json!("resolved");
        requirement["revision"] = json!(revision.saturating_add(1));
        requirement["updated_at"] = json!(now);
    }

    fn get(&self, key: &str) -> &Value {
        &self.0["requirement"][key]
    }
}
