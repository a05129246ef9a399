//! Edits, buttons, replies and the owner's DM, with the test in the bridge's place.
#![cfg(test)]

use bridge_tests::site::Site;
use remote_gateway_bridge::sandbox::{AGENT_ID, OWNER_ID, OWNER_ROOM};
use serde_json::{Value, json};

use super::command::SandboxProcess;

/// Posts `body`, or with null, gets.
async fn call(sandbox: &SandboxProcess, route: &str, body: Value) -> Value {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.build().unwrap();
    let url = format!("{}/v1/{route}", sandbox.banner["url"].as_str().unwrap());
    let request = match body {
        Value::Null => client.get(url),
        body => client.post(url).json(&body),
    };
    let reply = request.bearer_auth(sandbox.secret()).send().await.unwrap();
    reply.json().await.unwrap()
}

/// The task that a control queues.
async fn served(sandbox: &SandboxProcess, control: &[&str]) -> Value {
    assert_eq!(sandbox.steer(&[control, &["--no-wait"]].concat()).0, 0);
    call(sandbox, "tasks", Value::Null).await["tasks"][0].take()
}

fn shown(sandbox: &SandboxProcess) -> String {
    let mut command = Site::default().command(crate::BRIDGE);
    command.current_dir(sandbox.dir.path());
    let output = command.args(["sandbox", "messages", "--dir", "."]).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn a_question_is_posted_once_answered_and_edited() {
    let sandbox = SandboxProcess::start();
    let question = json!({
        "op": "message", "room_id": OWNER_ROOM, "body": "Tea?", "dedupe_key": "k", "mentions": [OWNER_ID],
        "extra_content": {"space.ag2.a2ui": {
            "prompt": "Some tea?",
            "options": [{"label": "Please", "action": "Yes 1"}, {"label": "No\x1b[2J", "action": "No 1"}],
        }},
    });
    let event = call(&sandbox, "room", question.clone()).await["event_id"].take();
    assert_eq!(call(&sandbox, "room", question).await["event_id"], event);
    let text = shown(&sandbox);
    let start = format!(
        "1. {OWNER_ROOM} (the owner's DM; mentions {OWNER_ID})\n  Some tea?\n  [1] Please\n  [2] No"
    );
    assert!(
        text.starts_with(&start) && !text.contains('\x1b') && text.lines().count() == 4,
        "{text}"
    );

    let press = served(&sandbox, &["press", "1", "2"]).await;
    assert_eq!(
        (&press["task"], &press["reply_to_event"]),
        (&json!("No 1"), &event)
    );
    let reply = served(
        &sandbox,
        &["send", "no", "--reply-to", "1", "--tier", "guest"],
    )
    .await;
    assert_eq!(
        (&reply["channel_id"], &reply["reply_to_event"]),
        (&json!(OWNER_ROOM), &event)
    );
    let said = reply["task"].as_str().unwrap();
    assert!(
        said.contains("\"Tea?\"") && said.ends_with("[End AG2 Space reply context]\n\nno"),
        "{said}"
    );
    for missing in [
        ["press", "1", "3"],
        ["press", "2", "1"],
        ["send", "no", "--reply-to=2"],
    ] {
        assert_eq!(sandbox.steer(&missing).0, 2);
    }

    let edit = json!({"op": "edit", "room_id": OWNER_ROOM, "event_id": event, "body": "No tea."});
    call(&sandbox, "room", edit).await;
    let text = shown(&sandbox);
    assert!(text.ends_with("; edited)\n  No tea.\n"), "{text}");
    assert_eq!(
        sandbox.steer(&["messages"]).1["messages"][0]["earlier_bodies"],
        json!(["Tea?"])
    );
}

#[tokio::test]
async fn a_click_names_its_card_as_shown() {
    let sandbox = SandboxProcess::start();
    let card = json!({"id": "hitl_1", "status": "pending", "revision": 3, "guard": "g", "actions": [{"id": "go", "label": "Go"}]});
    let post = json!({"op": "message", "room_id": OWNER_ROOM, "body": "Go?", "extra_content": {"space.ag2.hitl": card}});
    call(&sandbox, "room", post).await;
    assert!(shown(&sandbox).ends_with("a card, pending)\n  Go?\n  [1] Go\n"));
    assert_eq!(
        served(&sandbox, &["press", "1", "1"]).await["hitl_action"],
        json!({"hitl_id": "hitl_1", "expected_revision": 3, "action_id": "go", "guard": "g"})
    );
}

#[tokio::test]
async fn the_dm_is_joined_upgraded_moved_and_lost() {
    const NEW: &str = "!new:sandbox.invalid";
    let sandbox = SandboxProcess::start();
    let operation = |op| json!({"op": op, "room_id": OWNER_ROOM, "body": "hello"});
    sandbox.steer(&["members", "owner", "guest"]);
    assert_eq!(
        call(&sandbox, "room", operation("members")).await["members"],
        json!([{"user_id": AGENT_ID}, {"user_id": "@guest:sandbox.invalid"}])
    );
    sandbox.steer(&["upgrade", "owner", "new"]);
    assert_eq!(
        call(&sandbox, "room", operation("message")).await,
        json!({"reason": "room_upgraded", "replacement_room": NEW})
    );
    assert_eq!(sandbox.steer(&["messages"]).1["messages"], json!([]));

    let named =
        async || call(&sandbox, "agents", Value::Null).await["agents"][0]["owner_dm_room"].take();
    assert_eq!(sandbox.steer(&["dm", "new"]).1["owner_dm"], NEW);
    assert_eq!(named().await, NEW);
    assert_eq!(
        served(&sandbox, &["send", "hello"]).await["channel_id"],
        NEW
    );
    sandbox.steer(&["dm", "--none"]);
    assert_eq!(named().await, Value::Null);
}
