//! Files and messages that meet a fault on their way, in either direction.

use std::fs;
use std::time::Duration;

use bridge_tests::site::until;
use serde_json::json;
use wiremock::ResponseTemplate;

use super::gateway::{ROOM, Route, ok, task};
use super::rig::{Rig, SECRET};
use crate::BRIDGE;

fn marker(rig: &Rig, file: &str) -> String {
    let url = rig.gateway.url();
    format!("[remote-media: {url}/v1/media/{file} name={file}.txt]")
}

fn stored(rig: &Rig) -> usize {
    fs::read_dir(rig.path("state/remote-media")).map_or(0, Iterator::count)
}

async fn answer_with_file(rig: &Rig, content: impl AsRef<[u8]>) {
    rig.queue(&task("task-1", "hello")).await;
    rig.write("results/out/a.bin", content);
    rig.write("results/task-1.txt", "here [file: ~/results/out/a.bin]");
}

#[tokio::test]
async fn every_file_is_fetched_through_failures_that_pass_and_a_lost_one_is_told() {
    let mut rig = Rig::new().await;
    for status in [502, 502, 503] {
        let failure = ResponseTemplate::new(status);
        rig.gateway.reply_once(Route::Download, failure);
    }
    rig.set("REMOTE_MEDIA_MAX_BYTES", "4");
    rig.start();
    let text = [marker(&rig, "ok-a"), marker(&rig, "ok-b")].join(" and ");
    rig.queue(&task("task-1", &text)).await;
    let file = rig.until_task("task-1").await;
    assert_eq!(file.matches("[File attached: ").count(), 2, "{file}");

    let large = ResponseTemplate::new(200).set_body_string("too large");
    rig.gateway.reply_once(Route::Download, large);
    rig.queue(&task("task-2", &marker(&rig, "ok-c"))).await;
    let file = rig.until_task("task-2").await;
    assert!(file.contains("\nAttachment 1 of this message could not be fetched ("));
    assert_eq!(
        (rig.gateway.seen(&[Route::Download]).len(), stored(&rig)),
        (6, 2)
    );
}

#[tokio::test]
#[ignore = "takes forty seconds"]
async fn a_gateway_may_take_its_time_to_find_a_file() {
    let (mut rig, silence) = (Rig::new().await, Duration::from_secs(40));
    let late = ResponseTemplate::new(200).set_delay(silence);
    rig.gateway.reply_always(Route::Download, late);
    rig.start();
    rig.queue(&task("task-1", &marker(&rig, "slow"))).await;
    tokio::time::sleep(silence).await;
    assert!(rig.until_task("task-1").await.contains("[File attached: "));
}

#[tokio::test]
async fn markers_past_the_limit_are_counted_and_not_fetched() {
    let mut rig = Rig::new().await;
    rig.start();
    rig.queue(&task("task-1", &marker(&rig, "ok").repeat(53)))
        .await;
    let file = rig.until_task("task-1").await;
    assert!(file.contains("this message has 3 more"), "{file}");
    assert_eq!(stored(&rig), 50);
}

#[tokio::test]
async fn a_withdrawn_task_fetches_nothing() {
    let mut rig = Rig::new().await;
    let stale = json!({"error": "not leased to you", "reason": "stale lease generation"});
    let gone = ResponseTemplate::new(404).set_body_json(stale);
    rig.gateway
        .reply_once(Route::Ack, gone.set_delay(Duration::from_millis(500)));
    rig.start();
    for id in ["ask-withdrawn", "ask-standing"] {
        let mut ask = task(id, &marker(&rig, "ok"));
        ask["ack_first"] = true.into();
        rig.queue(&ask).await;
    }
    rig.until_task("ask-standing").await;
    assert_eq!(stored(&rig), 1);
}

#[tokio::test]
async fn a_stop_publishes_what_waits_and_a_start_removes_what_a_kill_left() {
    let rig = Rig::new().await;
    rig.write("state/remote-media/.download~a1b2c3.part", "half");
    let never = ResponseTemplate::new(200).set_delay(Duration::from_secs(600));
    rig.gateway.reply_always(Route::Download, never);
    let mut bridge = (*rig).start(BRIDGE);
    rig.queue(&task("task-1", &marker(&rig, "slow"))).await;
    rig.queue(&task("task-2", "summarise that")).await;
    rig.requests(Route::Download, 1).await;
    assert_eq!(bridge.stop().await, Some(0));
    assert_eq!(rig.list("tasks"), ["task-1.txt", "task-2.txt"]);
    assert!(
        rig.until_task("task-1")
            .await
            .contains("(the bridge was stopped)")
    );
    assert_eq!(stored(&rig), 0);
}

#[tokio::test]
async fn an_upload_that_something_else_answered_is_tried_again() {
    let page = |status| ResponseTemplate::new(status).set_body_raw("<html>", "text/html");
    let passes = async |status| {
        let mut rig = Rig::new().await;
        rig.gateway.reply_once(Route::Upload, page(status));
        rig.start();
        answer_with_file(&rig, "AAA").await;
        assert_eq!(rig.request(Route::Result, "task-1").await["body"], "here");
        assert_eq!(rig.gateway.seen(&[Route::Upload]).len(), 2, "{status}");
    };
    tokio::join!(passes(200), passes(302), passes(403), passes(521));
}

#[tokio::test]
async fn a_secret_deep_in_a_large_file_keeps_it_from_the_room() {
    let mut rig = Rig::new().await;
    rig.start();
    answer_with_file(&rig, " ".repeat(1 << 20) + SECRET).await;
    let result = rig.request(Route::Result, "task-1").await;
    assert!(result.to_string().contains("the bridge's own secret"));
    assert!(rig.gateway.seen(&[Route::Upload]).is_empty());
}

#[tokio::test]
async fn a_stop_waits_for_the_replies_to_an_upload_and_a_message_that_are_out() {
    let mut rig = Rig::new().await;
    let late = ok(json!({"event_id": "$sent"})).set_delay(Duration::from_secs(8));
    rig.gateway.reply_once(Route::Upload, late.clone());
    rig.gateway.reply_once(Route::Message, late);
    let mut bridge = (*rig).start(BRIDGE);
    answer_with_file(&rig, "AAA").await;
    rig.write(
        "results/proactive-1.txt",
        format!("[channel: {ROOM}]\nhello"),
    );
    rig.requests(Route::Upload, 1).await;
    rig.requests(Route::Message, 1).await;
    assert_eq!(bridge.stop().await, Some(0));

    rig.start();
    assert_eq!(rig.request(Route::Result, "task-1").await["body"], "here");
    until("both to be archived", || {
        rig.list("results/archive").len() == 2
    })
    .await;
    assert_eq!(rig.gateway.seen(&[Route::Upload, Route::Message]).len(), 2);
}
