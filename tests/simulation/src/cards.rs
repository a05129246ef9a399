//! The programs that file requirements, the people who click on their cards, and what is promised of a card.

use std::collections::BTreeMap;
use std::time::Duration;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::disk::Fault;
use gateway_bridge_core::owner::cards::{Card, CardReport, Change, Pressed};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::ids::CardId;
use gateway_bridge_core::wire::request::RoomMessage;
use serde_json::{Value, json};

use crate::control::MeantFor;
use crate::disk::Dir;
use crate::gateway::OWNER;
use crate::rooms::STRANGER;
use crate::world::World;

const FIRST_REMINDER_S: f64 = 1800.0;

/// Each write of a card is whole and durable, and made under the directory's lock.
#[derive(Default)]
pub struct Cards {
    open: BTreeMap<CardId, Card>,
    archived: Vec<Card>,
    /// By the id of the message, which is also the click's note.
    clicks: BTreeMap<String, Click>,
    /// When each was first in the DM, in Unix seconds.
    first_shown: BTreeMap<String, f64>,
    /// Those of which the owner has been told that they are over.
    recovered: Vec<Value>,
}

struct Click {
    card: CardId,
    is_owners: bool,
    /// A typed one names none.
    revision: Option<Value>,
    is_applied: bool,
}

/// What authors and people do.
impl World {
    pub fn plan_cards(&mut self, span: Duration) {
        for number in 0..self.random.usize(..8).saturating_sub(4) {
            let at = self.between(0, span.as_millis() as u64);
            self.after(at, move |world| world.require(number));
        }
    }

    fn require(&mut self, number: usize) {
        let id = CardId::parse(&format!("hitl_{number}")).expect("an id");
        let kind = ["permission", "core-blocked"][self.random.usize(..2)];
        let requirement = json!({
            "id": id.to_string(), "kind": kind, "message": "May I?", "status": "pending", "revision": 1,
            "actions": [{"id": "allow", "label": "Go on"}], "device": {"id": self.random.u8(..2).to_string()},
            "turn_on_action": self.one_in(3), "decided_by": self.one_in(10).then_some("policy"),
        });
        self.count("requirements");
        self.write_card(id.clone(), json!({"requirement": requirement}));
        self.revise_later(id);
    }

    fn revise_later(&mut self, id: CardId) {
        if self.one_in(5) {
            return;
        }
        self.soon_or_late(move |world| {
            let mut file = world.cards.open[&id].file().clone();
            let status = ["pending", "pending", "resolved", "cancelled"][world.random.usize(..4)];
            let requirement = &mut file["requirement"];
            requirement["revision"] = json!(requirement["revision"].as_u64().expect("a count") + 1);
            requirement["status"] = json!(status);
            world.write_card(id.clone(), file);
            if status == "pending" {
                world.revise_later(id);
            }
        });
    }

    fn write_card(&mut self, id: CardId, file: Value) {
        self.trace(|| format!("== {file} is filed"));
        let card = Card::parse(id.clone(), file).expect("a card");
        self.cards.open.insert(id, card);
        if self.process.can_watch {
            self.while_alive(Duration::ZERO, |world| world.tell(Event::CardsTouched));
        }
    }

    pub fn see_card(&mut self, event: &str, message: &RoomMessage) {
        let content = message.extra_content.as_ref().expect("a card");
        let (card, now) = (&content["space.ag2.hitl"], self.unix_time().as_secs_f64());
        let Some(id) = card["id"].as_str() else {
            return self.check_notice(&content["space.ag2.hitl_notice"], now);
        };
        self.cards.first_shown.entry(id.to_owned()).or_insert(now);
        for _ in 0..self.random.u8(..3) * u8::from(card["status"] == "pending") {
            let (card, event, room) = (card.clone(), event.to_owned(), message.room.clone());
            self.soon_or_late(move |world| world.click(&card, &event, &room));
        }
    }

    /// On the card as it was seen, which may be stale by now.
    fn click(&mut self, card: &Value, event: &str, room: &str) {
        let (id, is_owners, is_typed) = (self.next_said(), !self.one_in(5), self.one_in(3));
        let message = match is_typed {
            true => json!({"task": format!("go on: {id}"), "reply_to_event": event}),
            false => json!({"task": "Go on", "hitl_action": {
                "hitl_id": card["id"], "expected_revision": card["revision"], "action_id": "allow", "answer": id,
            }}),
        };
        let meant = match (is_typed, is_owners) {
            (true, false) => MeantFor::Agent,
            (false, false) => MeantFor::Bridge,
            (false, true) if card["turn_on_action"] != true => MeantFor::Bridge,
            _ => MeantFor::Either,
        };
        let click = Click {
            card: card["id"].as_str().and_then(CardId::parse).expect("an id"),
            is_owners,
            revision: (!is_typed).then(|| card["revision"].clone()),
            is_applied: false,
        };
        self.cards.clicks.insert(id, click);
        self.count("clicks");
        self.say(
            if is_owners { OWNER } else { STRANGER },
            room,
            meant,
            message,
        );
    }
}

/// The daemon's work on the directory.
impl World {
    pub fn change_and_read_cards(&mut self, changes: &[(CardId, Change)]) -> CardReport {
        let life = self.process.life;
        let change = |(id, change): &(_, _)| match self.process.life == life {
            true => self.change_card(id, change),
            false => Err(Fault::Changed),
        };
        let outcomes = changes.iter().map(change).collect();
        let read = self.fail_now_and_then();
        CardReport {
            outcomes,
            cards: read.map(|()| self.cards.open.values().cloned().collect()),
            unread: 0,
            is_watched: self.process.can_watch,
        }
    }

    fn change_card(&mut self, id: &CardId, change: &Change) -> Result<Option<Pressed>, Fault> {
        self.between_steps()?;
        let Some(before) = self.cards.open.get(id).cloned() else {
            return Ok(None);
        };
        let mut card = before.clone();
        let effect = card.apply(change, self.unix_time().as_secs_f64());
        if card != before {
            self.faults.use_space()?;
            self.check_click(&before.file()["requirement"], &card.file()["requirement"]);
            self.cards.open.insert(id.clone(), card);
        }
        if effect.archives {
            self.cards.archived.extend(self.cards.open.remove(id));
        }
        // The sync of the directory comes last, and may fail too.
        self.between_steps().map(|()| effect.pressed)
    }
}

/// The promises.
impl World {
    fn check_click(&mut self, before: &Value, after: &Value) {
        if before == after {
            return;
        }
        self.count("clicks that applied");
        let id = after["answer"].as_str().expect("a click's note");
        let click = self.cards.clicks.get_mut(id).expect("a click");
        assert!(click.is_owners, "{id} was a stranger's click, and applied");
        assert!(
            before["status"] == "pending"
                && (click.revision.as_ref()).is_none_or(|seen| *seen == before["revision"]),
            "{id} was a stale click, and applied"
        );
        click.is_applied = true;
        self.crash_soon();
    }

    pub fn check_click_for_agent(&self, id: &str) {
        let click = self.cards.clicks.get(id);
        let file = self.disk.file(Dir::Tasks, &format!("{id}.txt"));
        if let Some((click, file)) = click.zip(file) {
            let is_marked = file.text.contains("\nhitl_click: true\n");
            assert!(
                if is_marked {
                    click.is_owners
                } else {
                    click.revision.is_none()
                },
                "{id} reached the agent as a click that it was not"
            );
        }
    }

    fn check_notice(&mut self, notice: &Value, now: f64) {
        let ids = notice["ids"].as_array().expect("ids");
        if notice["notice"] == "recovery" {
            self.count("recoveries");
            return self.cards.recovered.extend(ids.iter().cloned());
        }
        self.count("reminders");
        for id in ids.iter().filter_map(Value::as_str) {
            let age = now - self.cards.first_shown[id];
            assert!(age >= FIRST_REMINDER_S, "the reminder of {id} came early");
        }
    }

    /// What the owner has yet to see, or the directory to lose.
    pub fn unfinished_cards(&self) -> Option<String> {
        let is_open = |card: &Card| {
            let status = card.file()["requirement"]["status"].as_str();
            matches!(status, Some("pending" | "in_progress"))
        };
        let device = |card: &Card| card.file()["requirement"]["device"].clone();
        let is_blocked = |card: &Card| {
            let mut open = self.cards.open.values();
            open.any(|other| is_open(other) && device(other) == device(card))
        };
        let open = self.cards.open.values().map(|card| (card, false));
        let archived = self.cards.archived.iter().map(|card| (card, true));
        open.chain(archived).find_map(|(card, is_archived)| {
            let (id, file) = (card.id(), card.file());
            let (requirement, projection) = (&file["requirement"], &file["projection"]);
            let shown = projection["event_id"]
                .as_str()
                .and_then(|event| self.rooms.event(event));
            let shown = shown.and_then(|message| message.extra_content.as_ref());
            let revision = shown.map(|content| &content["space.ag2.hitl"]["revision"]);
            let wanted =
                Some(&requirement["revision"]).filter(|_| requirement["decided_by"].is_null());
            // A fault may keep the bridge from noting that the owner has seen it open.
            let owes_recovery = self.faults.is_calm
                && is_archived
                && requirement["kind"] == "core-blocked"
                && requirement["status"] == "resolved"
                && projection["notified_at"].is_number();
            if revision != wanted {
                Some(format!("the card {id} shows revision {revision:?}: {file}"))
            } else if !is_open(card) && !is_archived && !is_blocked(card) {
                Some(format!("the card {id} was never archived"))
            } else if owes_recovery && !self.cards.recovered.contains(&requirement["id"]) {
                Some(format!("the owner never heard that {id} was over"))
            } else {
                None
            }
        })
    }

    /// The owner takes silence to mean that a click worked.
    pub fn check_clicks(&self) {
        for (id, click) in self
            .cards
            .clicks
            .iter()
            .filter(|(_, click)| click.is_owners)
        {
            let Some(task) = self.consumed(id) else {
                continue;
            };
            let is_guest = (task.origin.as_ref()).is_some_and(|from| from.trust.tier < Tier::Owner);
            let is_silent = task.lease().notice.is_none();
            assert!(
                click.is_applied || !is_silent || is_guest,
                "{id} did not apply, and nobody said so"
            );
            let now = self.cards.open.get(&click.card).map(Card::file);
            let is_current = now.is_some_and(|file| {
                Some(&file["requirement"]["revision"]) == click.revision.as_ref()
            });
            assert!(
                !is_current || is_guest,
                "{id} was a good click, and did not apply"
            );
            // A card remembers its last click, until it is archived.
            let is_remembered = now.is_some_and(|file| file["requirement"]["answer"] == **id);
            assert!(
                !click.is_applied || is_silent || !self.faults.is_calm && !is_remembered,
                "{id} applied, and the owner was told otherwise"
            );
        }
    }
}
