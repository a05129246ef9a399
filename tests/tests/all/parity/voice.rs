//! Voice asks: tasks that the agent may see only once the gateway has accepted their ack.

use std::fs;

use bridge_tests::hop::{Act, Hop};
use bridge_tests::site::{Process, as_posted, eventually, until, until_hung_up};
use remote_gateway_bridge::sandbox::{self, Delivery, OWNER_ID, OWNER_ROOM};
use serde_json::{Value, json};

use super::again::new_id;
use super::rooms::{GUEST, SHARED, text};
use super::{Bridge, Rig, with};

const MARKS: &str = "state/remote-task-ack-first.json";
const MANIFEST: &str = "state/remote-task-ack-first-manifest.json";
const NOT_LEASED: &str = r#"{"error": "not leased to you"}"#;
const STALE: &str = r#"{"error": "not leased to you", "reason": "stale lease generation"}"#;

on_both!(
    an_ask_is_marked_published_and_answered_with_no_read_back,
    a_failed_ack_is_judged_by_the_state_of_the_ask,
    a_withdrawn_ask_never_reaches_the_agent,
    a_newer_serve_replaces_the_stored_one,
    a_refused_answer_is_replaced_by_a_failure,
    an_ask_waits_while_its_tier_is_lowered,
);

fn failed(id: &str) -> Value {
    as_posted(json!({"id": id, "body": "", "status": "failed"}))
}

/// Fails every ack from now on.
fn fail_acks(hop: &Hop) {
    hop.rule(|request| match request.is("ack") {
        true => Act::reply(503, "", "{}"),
        false => Act::Pass,
    });
}

impl Rig {
    fn speak(&self, id: &str, words: &str, fields: Value) {
        self.sandbox
            .send_batch([with(sandbox::ask(id, words), fields)]);
    }

    /// Serves `ask-1`, and waits until the bridge holds it. Acks fail until the hop is mended.
    async fn hold_ask(&self, hop: &Hop) {
        fail_acks(hop);
        self.speak("ask-1", "what time is it?", json!({}));
        until("a question about it", || !hop.requests("status").is_empty()).await;
        assert_eq!(self.list("tasks"), [""; 0]);
        assert_eq!(self.json(MARKS), json!({"ask-1": "ask-1"}));
    }

    async fn until_no_ask_is_left(&self) {
        until("the marks and the held files to go", || {
            let held = fs::read_dir(self.path("tasks/.ack-first")).unwrap();
            [MARKS, MANIFEST].map(|list| self.json(list)) == [json!({}), json!({})]
                && held.count() == 0
        })
        .await;
    }

    /// Gives the owner a tier, in a map that each bridge reads again for each task.
    fn cap_owner(&self, tier: &str) {
        self.write(
            "channel/access.json",
            json!({"tierMap": {OWNER_ID: tier}}).to_string(),
        );
    }

    async fn with_tier_map() -> (Self, Hop) {
        let (mut rig, hop) = Self::behind_hop().await;
        let device = rig.path("channel/.env");
        rig.write("channel/.env", "");
        rig.set("AG2_DEVICE_ENV", device);
        rig.cap_owner("owner");
        (rig, hop)
    }

    /// Restarts our bridge as if ten minutes had passed.
    async fn ten_minutes_later(&self, mut bridge: Process) -> Process {
        bridge.stop().await;
        let mut status = self.status();
        status["watched_s"] = (status["watched_s"].as_f64().unwrap() + 600.0).into();
        self.write("state/gateway-status.json", status.to_string());
        self.run(Bridge::Ours)
    }
}

async fn an_ask_is_marked_published_and_answered_with_no_read_back(bridge: Bridge) {
    let rig = Rig::new().await;
    rig.sandbox.set_delivery(Some(Delivery::Failed));
    let _bridge = rig.run(bridge);
    rig.speak("ask-1", "what time is it?", json!({}));
    let file = rig.until_task("ask-1").await;
    assert!(
        file.contains("\nsource: matrixrtc-voice\n") && !file.contains("\nchannel_id:"),
        "{file}"
    );
    let ack = &rig.sandbox.record("ask-1").unwrap().acks[0];
    assert!(ack.accepted && ack.json["durable"] == true && ack.json["lease_id"].is_string());
    assert_eq!(rig.json(MARKS), json!({"ask-1": "ask-1"}));

    rig.answer("ask-1", "[dm-only]\nnoon");
    let private = with(
        as_posted(json!({"id": "ask-1", "body": "noon"})),
        json!({"dm_only": true}),
    );
    assert_eq!(rig.result("ask-1").await, private);
    rig.until_in_archive("ask-1").await;
    rig.until_no_ask_is_left().await;
    assert_eq!(rig.sandbox.traffic().delivery_readings, [""; 0]);

    rig.answer_to_the_end("task-1", "[no-send]").await;
    let silence = json!({"id": "task-1", "body": "[no-send]", "no_send": true});
    assert_eq!(rig.result("task-1").await, as_posted(silence));
    let heartbeat = eventually("a heartbeat", || rig.sandbox.traffic().heartbeats.pop()).await;
    assert!(
        heartbeat.json["capabilities"]
            .to_string()
            .contains("voice-outcome-v1")
    );
}

async fn a_failed_ack_is_judged_by_the_state_of_the_ask(bridge: Bridge) {
    // The last is how many acks the ask takes to be published.
    const CASES: [(&str, u16, &str, &str, Option<usize>); 8] = [
        ("ask-stale", 404, STALE, "acknowledged", None),
        ("ask-withdrawn", 404, NOT_LEASED, "withdrawn", None),
        ("ask-dead", 503, "{}", "dead", None),
        ("ask-answered", 404, "{}", "result_ready", None),
        ("ask-unleased", 404, NOT_LEASED, "acknowledged", Some(1)),
        ("ask-queued", 404, NOT_LEASED, "queued", Some(2)),
        ("ask-unsure", 503, "{}", "acknowledged", Some(2)),
        ("ask-no-route", 404, "{}", "", Some(2)),
    ];
    let (rig, hop) = Rig::behind_hop().await;
    let mut acked = Vec::new();
    hop.rule(move |request| {
        let case = CASES.iter().find(|(id, ..)| request.path.contains(id));
        match case {
            Some((id, status, body, ..)) if request.is("ack") && !acked.contains(id) => {
                acked.push(*id);
                Act::reply(*status, "", body)
            }
            Some((.., "", _)) if request.is("status") => Act::reply(503, "", "{}"),
            Some((.., state, _)) if request.is("status") => {
                Act::reply(200, "", &json!({"state": state}).to_string())
            }
            _ => Act::Pass,
        }
    });
    let _bridge = rig.run(bridge);
    rig.sandbox
        .send_batch(CASES.map(|(id, ..)| sandbox::ask(id, "hello")));
    rig.until_task("ask-no-route").await;
    rig.until_json(MANIFEST, |held| *held == json!({})).await;
    for (id, .., acks) in CASES {
        let sent = hop
            .requests("ack")
            .into_iter()
            .filter(|ack| ack.json["id"] == id);
        assert_eq!(sent.count(), acks.unwrap_or(1), "{id}");
        assert_eq!(
            rig.read(&format!("tasks/{id}.txt")).is_some(),
            acks.is_some(),
            "{id}"
        );
        assert_eq!(rig.json(MARKS)[id].is_string(), acks.is_some(), "{id}");
    }
    assert_eq!(hop.requests("results").len(), 0);
}

async fn a_withdrawn_ask_never_reaches_the_agent(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    let _bridge = rig.run(bridge);
    rig.hold_ask(&hop).await;
    assert!(rig.sandbox.withdraw("ask-1"));
    hop.mend();
    rig.until_no_ask_is_left().await;
    assert_eq!(rig.list("tasks"), [""; 0]);
    if bridge == Bridge::Ours {
        rig.until_listed_as("ask-1", "withdrawn").await;
    }
}

async fn a_newer_serve_replaces_the_stored_one(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    let _bridge = rig.run(bridge);
    rig.hold_ask(&hop).await;
    let first = rig.json(MANIFEST)["ask-1"]["lease_id"].clone();
    rig.speak("ask-1", "what day is it?", json!({}));
    rig.until_json(MANIFEST, |held| held["ask-1"]["lease_id"] != first)
        .await;
    hop.mend();
    assert!(
        rig.until_task("ask-1")
            .await
            .contains("\ntask: what day is it?\n")
    );
}

async fn a_refused_answer_is_replaced_by_a_failure(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    hop.rule(|request| {
        match request.is("results") && (request.json["body"] != "" || request.json["id"] == "ask-2")
        {
            true => Act::reply(422, "", "{}"),
            false => Act::Pass,
        }
    });
    let _bridge = rig.run(bridge);
    for id in ["ask-1", "ask-2"] {
        rig.speak(id, "hello", json!({}));
        rig.until_task(id).await;
        rig.answer(id, "hi");
    }
    assert_eq!(rig.result("ask-1").await, failed("ask-1"));
    rig.until_no_ask_is_left().await;
    assert!(
        rig.list("results/undelivered")
            .iter()
            .any(|name| name.starts_with("ask-2"))
    );
    assert_eq!(hop.requests("results").len(), 4);
}

async fn an_ask_waits_while_its_tier_is_lowered(bridge: Bridge) {
    let (rig, hop) = Rig::with_tier_map().await;
    let _bridge = rig.run(bridge);
    rig.hold_ask(&hop).await;
    rig.cap_owner("guest");
    hop.mend();
    rig.until_json(MANIFEST, |held| held["ask-1"]["accepted"] == true)
        .await;
    rig.queue("task-1", "hello", json!({})).await;
    assert_eq!(rig.list("tasks"), ["task-1.txt"]);
    rig.cap_owner("owner");
    assert!(
        rig.until_task("ask-1")
            .await
            .contains("\naccess_tier: owner\n")
    );
}

#[tokio::test]
async fn an_ask_that_stays_held_is_reported_and_one_without_trust_is_ended() {
    let (rig, hop) = Rig::with_tier_map().await;
    let bridge = rig.run(Bridge::Ours);
    rig.hold_ask(&hop).await;
    let outcome = rig.until_listed_as("ask-1", "fetching").await["outcome"].clone();
    assert!(text(&outcome).contains("voice ask"), "{outcome}");
    let _bridge = rig.ten_minutes_later(bridge).await;
    let status = eventually("the status to list it", || {
        Some(rig.status()).filter(|status| status["ack_first_unresolved"] == json!(["ask-1"]))
    })
    .await;
    assert!(
        status["conditions"].to_string().contains("ask_held"),
        "{status}"
    );

    rig.cap_owner("guest");
    hop.mend();
    assert_eq!(rig.result("ask-1").await, failed("ask-1"));
    rig.until_told(OWNER_ROOM, "tier was lowered").await;
    rig.until_no_ask_is_left().await;
    assert_eq!(rig.list("tasks"), [""; 0]);
    until("the status to be clear", || {
        let status = rig.status().to_string();
        !status.contains("ack_first_unresolved") && !status.contains("has been held")
    })
    .await;
}

#[tokio::test]
async fn a_result_that_stays_unaccepted_is_reported() {
    let (rig, hop) = Rig::behind_hop().await;
    hop.rule(|request| match request.is("results") {
        true => Act::reply(503, "", "{}"),
        false => Act::Pass,
    });
    let bridge = rig.run(Bridge::Ours);
    rig.speak("ask-1", "hello", json!({}));
    rig.until_task("ask-1").await;
    rig.answer("ask-1", "hi");
    until("a try", || !hop.requests("results").is_empty()).await;
    let _bridge = rig.ten_minutes_later(bridge).await;
    let retrying = || rig.status()["relay_results_retrying"].clone();
    until("the status to count it", || retrying()["count"] == 1).await;
    assert!(retrying()["oldest_age_s"].as_u64().unwrap() >= 600);
    hop.mend();
    assert_eq!(rig.result("ask-1").await["body"], "hi");
    until("the status to be clear", || retrying().is_null()).await;
}

/// The Python bridge honours no claim between asks.
#[tokio::test]
async fn a_claim_between_asks_stands_only_for_one_speaker_on_one_call() {
    let rig = Rig::new().await;
    let _bridge = rig.run(Bridge::Ours);
    let answer = async |id: &str, fields: Value, answer: &str| {
        rig.speak(id, "hello", fields);
        rig.until_task(id).await;
        rig.answer(id, answer);
    };
    answer("ask-1", json!({}), "hi").await;
    answer("ask-2", json!({}), "[deduped: ask-1]").await;
    let folded = json!({"id": "ask-2", "body": "", "consolidated_into": "ask-1"});
    assert_eq!(rig.result("ask-2").await, as_posted(folded));

    answer("ask-3", json!({"asked_by": null}), "hi").await;
    for (id, fields, holder) in [
        ("ask-4", json!({"asked_by": GUEST}), "ask-1"),
        ("ask-5", json!({"source_room_id": SHARED}), "ask-1"),
        ("ask-6", json!({"asked_by": null}), "ask-3"),
    ] {
        answer(id, fields, &format!("[deduped: {holder}]")).await;
        rig.until_task(&new_id(id)).await;
    }
    // What is asked again is still an ask.
    rig.answer(&new_id("ask-4"), &"x".repeat(9 << 20));
    assert_eq!(rig.result("ask-4").await, failed("ask-4"));
}

#[tokio::test]
async fn the_python_bridges_manifest_is_obeyed_and_not_trusted() {
    let rig = Rig::new().await;
    let mut manifest = json!({});
    for (id, fields) in [
        ("ask-owed", json!({})),
        ("ask-refused", json!({"accepted": false, "refused": true})),
        ("ask-ending", json!({"ending": true})),
        ("ask-changed", json!({"sha256": "0"})),
        ("ask-outside", json!({"staged": "../../secret"})),
    ] {
        let file = format!("id: {id}\ntask: hello\nuser_id: {OWNER_ID}\naccess_tier: owner\n");
        let name = format!(".{id}.txt.7.0123456789abcdef.tmp");
        let sha256 = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, file.as_bytes());
        rig.write(&format!("tasks/.ack-first/{name}"), &file);
        rig.write("secret", &file);
        let entry = json!({"broker_id": id, "staged": name, "dest": format!("{id}.txt"), "sha256": hex::encode(sha256), "accepted": true});
        manifest[id] = with(entry, fields);
    }
    rig.write(MANIFEST, manifest.to_string());
    let _bridge = rig.run(Bridge::Ours);
    rig.until_task("ask-owed").await;
    rig.until_json(MARKS, |marks| *marks == json!({"ask-owed": "ask-owed"}))
        .await;
    rig.until_json(MANIFEST, |held| *held == json!({})).await;
    assert_eq!(rig.list("tasks"), ["ask-owed.txt"]);
    let results = rig.sandbox.traffic().stray_results;
    assert_eq!(results.len(), 2);
    for id in ["ask-ending", "ask-changed"] {
        assert!(
            results.iter().any(|result| result.json == failed(id)),
            "{id}"
        );
    }
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn python_finishes_an_ask_that_ours_held() {
    second_finishes_what_the_first_held(Bridge::Ours, Bridge::Python).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn ours_finishes_an_ask_that_python_held() {
    second_finishes_what_the_first_held(Bridge::Python, Bridge::Ours).await;
}

#[tokio::test]
async fn ours_finishes_an_ask_that_it_held_without_its_ledger() {
    second_finishes_what_the_first_held(Bridge::Ours, Bridge::Ours).await;
}

/// The first bridge then comes back, and must repeat nothing.
async fn second_finishes_what_the_first_held(first: Bridge, second: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    let mut process = rig.run(first);
    rig.hold_ask(&hop).await;
    process.stop().await;
    for ending in ["", "-wal", "-shm"].into_iter().filter(|_| first == second) {
        let _ = fs::remove_file(rig.path(&format!("state/gateway-ledger.sqlite3{ending}")));
    }

    hop.mend();
    let mut process = rig.run(second);
    assert!(
        rig.until_task("ask-1")
            .await
            .contains("\ntask: what time is it?\n")
    );
    assert_eq!(rig.sandbox.record("ask-1").unwrap().serves.len(), 1);
    hop.once("results", Act::reply(422, "", "{}"));
    rig.answer("ask-1", "noon");
    assert_eq!(rig.result("ask-1").await, failed("ask-1"));
    rig.until_no_ask_is_left().await;
    process.stop().await;

    until_hung_up(&rig.sandbox).await;
    let _process = rig.run(first);
    rig.queue("task-1", "hello", json!({})).await;
    assert_eq!(rig.list("tasks"), ["task-1.txt"]);
}

#[tokio::test]
async fn an_ask_whose_answer_is_withheld_fails_and_the_owner_is_told() {
    let (rig, _hop) = Rig::with_tier_map().await;
    rig.cap_owner("team");
    let _bridge = rig.run(Bridge::Ours);
    rig.speak("ask-1", "where is it?", json!({}));
    rig.until_task("ask-1").await;
    rig.answer("ask-1", super::review::WITHHELD);
    assert_eq!(rig.result("ask-1").await, failed("ask-1"));
    rig.until_told(OWNER_ROOM, "I did not post my answer to ask-1")
        .await;
}
