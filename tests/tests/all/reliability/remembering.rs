//! What only the ledger remembers: how a task ended, the trust that it came with, and what is still owed for it.

use std::fs;

use bridge_tests::hop::Act;
use bridge_tests::site::{soon, until};
use remote_gateway_bridge::sandbox::{self, OWNER_ROOM};
use serde_json::json;

use super::{Rig, until_landed};

const ROOM: &str = "!shared:sandbox.invalid";

/// Has an answer refused and resends it after a restart. Gives whether it was the result that counted, and
/// the messages in its room.
async fn resend_after_a_refusal(is_served_again: bool) -> (bool, Vec<String>) {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve_as("task-1", json!({"channel_id": ROOM})).await;
    // The notice to the sender is refused too, so the lease stands.
    rig.hop.rule(|request| match request.is("results") {
        true => Act::reply(422, "", r#"{"error": "no"}"#),
        false => Act::Pass,
    });
    rig.write_result("task-1", "answer");
    rig.set_aside("task-1").await;
    until("the notice", || rig.hop.requests("results").len() == 2).await;
    until("its refusal", || bridge.log().contains("refused to close")).await;
    bridge.stop().await;
    rig.hop.mend();

    let _bridge = rig.start().await;
    if is_served_again {
        rig.serve("task-1").await;
        assert_ne!(rig.answer("task-1").await, "answer");
    }
    let (code, output) = rig.run(&["outbox", "resend", "task-1"]).await;
    assert_eq!(code, Some(0), "{output}");
    until("the archive", || {
        rig.site
            .list("results/archive")
            .iter()
            .any(|name| name.starts_with("task-1-"))
    })
    .await;
    rig.catch_up().await;
    assert_eq!(rig.site.list("results/undelivered"), [""; 0]);
    let in_room = rig.messages().into_iter().filter(|(room, _)| room == ROOM);
    (
        rig.answer("task-1").await == "answer",
        in_room.map(|(_, text)| text).collect(),
    )
}

#[tokio::test]
async fn a_refused_answer_that_is_resent_goes_as_the_result_while_the_lease_stands() {
    assert_eq!(resend_after_a_refusal(false).await, (true, vec![]));
}

#[tokio::test]
async fn a_refused_answer_that_is_resent_goes_as_a_message_once_a_replay_has_closed_the_lease() {
    assert_eq!(
        resend_after_a_refusal(true).await,
        (false, vec!["answer".to_owned()])
    );
}

#[tokio::test]
async fn a_mention_stays_private_whatever_a_worker_writes_over_its_file() {
    for overwritten in [
        "working on it",
        "id: task-1\ntask: question\naccess_tier: owner\n",
    ] {
        let rig = Rig::new().await;
        let mut bridge = rig.start().await;
        rig.serve_as(
            "task-1",
            json!({"channel_id": ROOM, "owner_mentioned": "true"}),
        )
        .await;
        rig.site.write("tasks/task-1.txt", overwritten);
        bridge.kill();
        let _bridge = rig.start().await;
        rig.write_result("task-1", "private summary");
        assert_eq!(rig.answer("task-1").await, "[no-send]");
        until("the summary", || !rig.messages().is_empty()).await;
        assert_eq!(
            rig.messages(),
            [(OWNER_ROOM.to_owned(), "private summary".to_owned())]
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn answers_go_out_before_and_after_a_kill_on_a_full_disk() {
    use bridge_tests::faults;

    let mut rig = Rig::new().await;
    faults::preload(&mut rig.site);
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    rig.serve("task-2").await;
    rig.site.write(faults::DISK_FULL, "");
    rig.write_result("task-1", "first");
    assert_eq!(rig.answer("task-1").await, "first");
    until("a write to fail", || bridge.log().contains("No space left")).await;
    bridge.kill();
    rig.write_result("task-2", "second");
    let _bridge = rig.site.start(crate::BRIDGE);
    assert_eq!(rig.answer("task-2").await, "second");

    fs::remove_file(rig.site.path(faults::DISK_FULL)).unwrap();
    until_landed(&rig.site).await;
    until("the archive", || {
        rig.site.list("results/archive").len() == 2
    })
    .await;
    assert_eq!(rig.site.list("results/undelivered"), [""; 0]);
}

#[tokio::test]
async fn the_poll_that_is_held_across_a_storage_stall_is_the_one_that_brings_the_next_task() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    let queue = rig.site.path("tasks");
    fs::remove_dir(&queue)
        .and_then(|()| fs::write(&queue, ""))
        .unwrap();
    rig.sandbox
        .send_batch([sandbox::task("task-1", "question")]);
    rig.site.until_state("stalled").await;
    let polls = || rig.sandbox.traffic().polls;
    until(
        "a held poll",
        || matches!(&polls()[..], [.., last, held] if last.tasks == 1 && held.ended.is_none()),
    )
    .await;
    let held = polls().len() - 1;

    fs::remove_file(&queue).unwrap();
    until("the ack", || rig.acks("task-1") == 1).await;
    rig.site.until_state("serving").await;
    rig.serve("task-2").await;
    assert_eq!(polls()[held].tasks, 1, "{:?}", polls());
}

#[tokio::test]
async fn a_replay_does_not_run_again_after_the_archives_were_emptied() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.carry("task-1").await;
    until_landed(&rig.site).await;
    bridge.stop().await;
    for archive in ["tasks/archive", "results/archive"] {
        fs::remove_dir_all(rig.site.path(archive)).unwrap();
    }
    let _bridge = rig.start().await;
    rig.replay("task-1").await;
}

#[tokio::test]
async fn a_wake_hook_that_a_kill_skipped_runs_after_the_restart_and_one_that_ran_does_not() {
    let mut rig = Rig::new().await;
    // The first keeps the only place for as long as its bridge lives.
    let hook = r#"id=$(basename "$1" .txt); echo "$id" >>woken
        while [ "$id" = task-1 ] && kill -0 $PPID; do sleep 0.1; done"#;
    rig.site.write("hook", hook);
    rig.site
        .set("REMOTE_TASK_ON_TASK", "sh hook")
        .set("REMOTE_BRIDGE_MAX_HOOKS", "1");
    let woken = || rig.site.read("woken").unwrap_or_default();
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    until("the first hook", || !woken().is_empty()).await;
    // A kill before the ledger knows of its start would run it again.
    soon(async {
        while !rig
            .run(&["tasks", "task-1", "--json"])
            .await
            .1
            .contains("hook_started")
        {}
    })
    .await;
    rig.serve("task-2").await;
    bridge.kill();
    assert_eq!(woken(), "task-1\n");

    let _bridge = rig.start().await;
    rig.serve("task-3").await;
    until("the last hook", || woken().ends_with("task-3\n")).await;
    assert_eq!(woken(), "task-1\ntask-2\ntask-3\n");
}
