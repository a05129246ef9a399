//! An agent that cannot work: what the status, the owner and everyone else are told.

use std::fs;

use bridge_tests::site::{eventually, until};
use remote_gateway_bridge::sandbox::OWNER_ROOM;
use serde_json::json;

use super::{Chat, OPS, SAM, guest, owner, owner_in};

const CUE: &str = ".scripted-agent/cue";

async fn tasks_wait_out(cue: &str, code: &str, action: &str, words: &str) {
    let chat = Chat::start().await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    chat.site.write(CUE, cue);
    let first = chat.send(guest(SAM, "first"));
    let condition = eventually("the condition", || {
        chat.site.status()["conditions"].get(0).cloned()
    })
    .await;
    assert_eq!([&condition["code"], &condition["action"]], [code, action]);
    let second = chat.queue(owner_in(OPS, "second")).await;
    chat.until_agent_is("error", 0, 2).await;
    chat.shell(&["status"]).await.is(0, &["cannot work", code]);
    let doctor = chat.shell(&["doctor"]).await;
    match action {
        "human" => doctor.is(1, &["its agent cannot work"]),
        _ => doctor.is(0, &[]),
    };

    assert!(chat.until_posted(words).await.is_owner_dm);
    until("the room to be told", || !chat.shown_in(OPS).is_empty()).await;
    assert!(!chat.is_answered(&first));

    fs::remove_file(chat.site.path(CUE)).unwrap();
    // The owner's message cuts the wait for the next try short.
    chat.ask(owner("mended")).await;
    assert_eq!(chat.answer(&first).await, "turn 1: first");
    assert_eq!(chat.answer(&second).await, "turn 1: second");
    chat.until_agent_is("idle", 0, 0).await;
    assert_eq!(chat.site.status()["conditions"], json!([]));

    let to_the_owner = chat.shown_in(OWNER_ROOM).concat();
    assert_eq!(to_the_owner.matches(words).count(), 1);
    let to_the_room = chat.shown_in(OPS);
    assert!(to_the_room.len() == 1, "{to_the_room:?}");
    for private in [words, "scripted-agent", "project"] {
        assert!(!to_the_room.concat().contains(private), "{to_the_room:?}");
    }
}

#[tokio::test]
async fn a_lost_login_needs_a_person() {
    let words = "Authentication required";
    tasks_wait_out("signed-out", "agent_signed_out", "human", words).await;
}

#[tokio::test]
async fn a_spent_quota_needs_a_person() {
    let words = "Credit balance is too low";
    tasks_wait_out("limited", "agent_limited", "human", words).await;
}

#[tokio::test]
async fn an_overloaded_model_needs_only_time() {
    tasks_wait_out("overloaded", "agent_overloaded", "wait", "529 Overloaded").await;
}

#[tokio::test]
async fn an_agent_that_does_not_start_needs_a_person() {
    tasks_wait_out("broken", "agent_not_started", "human", "cannot find module").await;
}

#[tokio::test]
async fn a_failures_reason_is_for_the_owner_alone() {
    let chat = Chat::start().await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    let id = chat.send(guest(SAM, "{{fail no room on /srv/data}}"));
    assert!(!chat.answer(&id).await.contains("/srv/data"));
    assert!(chat.until_posted("no room on /srv/data").await.is_owner_dm);
    chat.until_task_is(&id, "failed").await;
    chat.shell(&["tasks", &id])
        .await
        .is(0, &["no room on /srv/data"]);
}
