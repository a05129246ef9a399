//! Results that the gateway answers with 409.

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use serde_json::json;

use super::rooms::SHARED;
use super::{Bridge, Rig};

fn conflict(key: &str, code: &str) -> Act {
    Act::reply(409, "", &json!({key: code}).to_string())
}

#[tokio::test]
async fn the_answer_to_a_task_that_is_over_is_withdrawn_and_nobody_is_told() {
    let (rig, hop) = Rig::behind_hop().await;
    let _process = rig.run(Bridge::Ours);
    for (id, key, code) in [
        ("task-1", "error_code", "task_cancelled"),
        ("task-2", "error", "task_cancelled"),
        ("task-3", "error_code", "task_already_terminal"),
    ] {
        hop.once("results", conflict(key, code));
        rig.answer_to_the_end(id, "too late").await;
        rig.until_listed(id, "withdrawn").await;
    }
    assert_eq!(hop.requests("results").len(), 3);

    // A serve that crossed the cancellation is closed, and not run.
    rig.serve("task-1", "hello", json!({}));
    assert_eq!(rig.result("task-1").await["body"], "[no-send]");
    assert_eq!(rig.read("tasks/task-1.txt"), None);
    assert!(rig.list("results/undelivered").is_empty() && rig.posts(|_| true).is_empty());
}

#[tokio::test]
async fn an_answer_under_an_old_lease_goes_again_once_the_new_one_is_acknowledged() {
    let (rig, hop) = Rig::behind_hop().await;
    let mut acks = 0;
    hop.rule(move |request| {
        acks += u32::from(request.is("ack"));
        match request.is("results") && acks < 2 {
            true => conflict("error_code", "stale_execution_generation"),
            false => Act::Pass,
        }
    });
    let _process = rig.run(Bridge::Ours);
    rig.queue("task-1", "hello", json!({})).await;
    rig.answer("task-1", "hi");
    until("a try", || !hop.requests("results").is_empty()).await;
    rig.serve("task-1", "hello", json!({}));
    assert_eq!(rig.result("task-1").await["body"], "hi");
    rig.until_listed("task-1", "answered").await;
    assert!(rig.posts(|_| true).is_empty());
}

#[tokio::test]
async fn any_other_conflict_is_a_refusal_and_its_resend_outlives_the_task() {
    let (rig, hop) = Rig::behind_hop().await;
    let _process = rig.run(Bridge::Ours);
    rig.queue("task-1", "hello", json!({"channel_id": SHARED}))
        .await;
    let mut codes = ["something_new"].into_iter();
    hop.rule(move |request| match request.is("results") {
        true => conflict(
            "error_code",
            codes.next().unwrap_or("task_already_terminal"),
        ),
        false => Act::Pass,
    });
    rig.answer("task-1", "hi");
    rig.until_message("the owner's note", |note| {
        note.is_owner_dm && note.body.contains("something_new")
    })
    .await;
    rig.until_put_away("task-1").await;
    assert_eq!(
        rig.operate(&["outbox", "resend", "task-1"]).await.0,
        Some(0)
    );
    rig.until_message("the answer", |post| {
        post.room == SHARED && post.body == "hi"
    })
    .await;
}
