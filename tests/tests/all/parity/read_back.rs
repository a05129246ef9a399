//! Asking the gateway whether an accepted answer has reached its room.

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use remote_gateway_bridge::sandbox::{Delivery, OWNER_ROOM};
use serde_json::json;

use super::rooms::{SHARED, text};
use super::{Bridge, Rig};

on_both!(
    an_answer_is_archived_and_called_delivered_once_the_room_has_it,
    nothing_is_read_back_unless_it_is_offered_and_posted,
    any_other_reading_counts_as_accepted,
);

impl Rig {
    fn readings(&self, id: &str) -> usize {
        let all = self.sandbox.traffic().delivery_readings;
        all.iter().filter(|read| *read == id).count()
    }

    /// Serves a task, answers it, and waits until the answer is in the archive.
    pub(super) async fn answer_to_the_end(&self, id: &str, answer: &str) {
        self.queue(id, "hello", json!({})).await;
        self.answer(id, answer);
        self.until_in_archive(id).await;
    }

    pub(super) async fn until_in_archive(&self, id: &str) {
        until(&format!("the answer to {id} to be archived"), || {
            let names = self.list("results/archive");
            names.iter().any(|name| name.starts_with(&format!("{id}-")))
        })
        .await;
    }
}

fn delivered(bridge: Bridge, id: &str) -> String {
    match bridge {
        Bridge::Ours => format!("{id} was delivered"),
        Bridge::Python => format!("{id} delivered"),
    }
}

async fn an_answer_is_archived_and_called_delivered_once_the_room_has_it(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    rig.sandbox.set_delivery(Some(Delivery::Delivered));
    let pending = r#"{"status": "pending", "terminal": false}"#;
    hop.once("delivery", Act::reply(200, "", pending));
    let running = rig.run(bridge);
    rig.answer_to_the_end("task-1", "hi").await;
    assert_eq!(hop.requests("delivery").len(), 2);
    running.until_logged(&delivered(bridge, "task-1")).await;
}

async fn nothing_is_read_back_unless_it_is_offered_and_posted(bridge: Bridge) {
    let rig = Rig::new().await;
    let running = rig.run(bridge);
    rig.answer_to_the_end("task-1", "hi").await;
    rig.sandbox.set_delivery(Some(Delivery::Delivered));
    rig.answer_to_the_end("task-2", "[no-send]").await;
    rig.answer_to_the_end("task-3", "hi").await;
    assert_eq!(rig.sandbox.traffic().delivery_readings, ["task-3"]);
    let log = running.until_logged(&delivered(bridge, "task-3")).await;
    assert!(!log.contains(&delivered(bridge, "task-1")), "{log}");
}

async fn any_other_reading_counts_as_accepted(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    rig.sandbox.set_delivery(Some(Delivery::Delivered));
    let running = rig.run(bridge);
    let readings = [
        (
            "task-1",
            200,
            r#"{"status": "dead", "terminal": true, "reason": "expired"}"#,
        ),
        ("task-2", 200, r#"{"terminal": false}"#),
        ("task-3", 503, "{}"),
        ("task-4", 403, "{}"),
    ];
    for (id, status, body) in readings {
        hop.once("delivery", Act::reply(status, "", body));
        rig.answer_to_the_end(id, "hi").await;
    }
    rig.answer_to_the_end("task-5", "hi").await;
    assert_eq!(hop.requests("delivery").len(), 5);
    let log = running.until_logged(&delivered(bridge, "task-5")).await;
    for (id, ..) in readings {
        assert!(!log.contains(&delivered(bridge, id)), "{log}");
    }
    assert!(!log.contains("auth_wait"), "{log}");
}

/// The Python bridge posts it again for ten minutes.
#[tokio::test]
async fn a_dead_answer_is_set_aside_at_once_and_the_owner_is_told() {
    let rig = Rig::new().await;
    rig.sandbox.set_delivery(Some(Delivery::Failed));
    let _bridge = rig.run(Bridge::Ours);
    rig.queue("task-1", "hello", json!({"channel_id": SHARED}))
        .await;
    rig.answer("task-1", "hi");
    rig.until_told(OWNER_ROOM, "send-failed").await;
    rig.until_put_away("task-1").await;
    let task = rig.until_listed_as("task-1", "set_aside").await;
    assert!(text(&task["outcome"]).contains("send-failed"), "{task}");
    assert!(rig.report(&["outbox"]).to_string().contains("send-failed"));

    rig.report(&["outbox", "resend", "task-1"]);
    rig.until_told(SHARED, "hi").await;
    let results = rig.sandbox.record("task-1").unwrap().results;
    // A `[no-send]` that closes the lease may have followed by now.
    let answers = results.iter().filter(|result| result.body() == "hi");
    assert_eq!(answers.count(), 1, "{results:?}");
}

/// The Python bridge sends nothing else meanwhile.
#[tokio::test]
async fn a_reading_holds_up_no_other_answer_and_a_restart_asks_again() {
    let (rig, hop) = Rig::behind_hop().await;
    rig.sandbox.set_delivery(Some(Delivery::Failed));
    hop.once("delivery", Act::SILENCE);
    let mut bridge = rig.run(Bridge::Ours);
    rig.queue("task-1", "hello", json!({})).await;
    rig.answer("task-1", "first");
    until("the reading", || hop.requests("delivery").len() == 1).await;
    rig.sandbox.set_delivery(Some(Delivery::Delivered));
    rig.answer_to_the_end("task-2", "second").await;
    rig.until_listed_as("task-1", "confirming").await;
    bridge.kill();

    let _bridge = rig.run(Bridge::Ours);
    rig.until_listed_as("task-1", "set_aside").await;
    assert_eq!(rig.readings("task-1"), 1);
    let steps = rig.until_listed_as("task-2", "answered").await["steps"].to_string();
    assert!(steps.contains(r#""step":"delivered""#), "{steps}");
}
