//! Queues that cannot be written, full disks, and directories that vanish.

use std::fs;

use bridge_tests::site::{Process, until};
use gateway_classifier::gateway::{Reason, Verdict};
use remote_gateway_bridge::sandbox;
use serde_json::json;

use super::{Rig, in_flight, until_landed};

/// Serves a task that cannot be stored, and checks that this shows and that nothing is claimed.
async fn fail_to_store(rig: &Rig, bridge: &Process, id: &str, cause: &str) {
    let tries = || bridge.log().matches("none is acknowledged").count();
    let before = tries();
    rig.sandbox.send_batch([sandbox::task(id, "question")]);
    let status = rig.site.until_state("stalled").await;
    assert!(status["error"].to_string().contains(cause), "{status}");
    assert_eq!(
        (rig.site.verdict().verdict, rig.site.verdict().reason),
        (Verdict::Down, Reason::Storage)
    );
    until("a second try", || tries() >= before + 2).await;
    assert!(
        rig.sandbox.record(id).unwrap().acks.is_empty()
            && !rig.site.list("tasks").contains(&format!("{id}.txt"))
    );
}

#[tokio::test]
async fn an_unwritable_queue_or_record_gets_no_ack_until_it_is_mended() {
    let rig = Rig::new().await;
    let bridge = rig.start().await;
    // Modes do not stop root, but the wrong kind of file does.
    let (queue, record) = (
        rig.site.path("tasks"),
        rig.site.path("state/remote-task-inflight.json"),
    );
    fs::remove_dir(&queue)
        .and_then(|()| fs::write(&queue, ""))
        .unwrap();
    fail_to_store(&rig, &bridge, "task-1", "/tasks").await;
    fs::remove_file(&queue).unwrap();
    until("the ack", || rig.acks("task-1") == 1).await;
    rig.site.until_state("serving").await;

    // The bridge may write it again in between.
    until("the directory", || {
        fs::remove_file(&record)
            .and_then(|()| fs::create_dir(&record))
            .is_ok()
    })
    .await;
    fail_to_store(&rig, &bridge, "task-2", "remote-task-inflight.json").await;
    fs::remove_dir(&record).unwrap();
    until("the ack", || rig.acks("task-2") == 1).await;
    assert_eq!(in_flight(&rig.site), json!(["task-1", "task-2"]));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_gets_no_ack_still_sends_answers_and_heals() {
    use bridge_tests::faults;

    let mut rig = Rig::new().await;
    faults::preload(&mut rig.site);
    let bridge = rig.start().await;
    rig.serve("task-1").await;
    rig.site.write(faults::DISK_FULL, "");
    fail_to_store(&rig, &bridge, "task-2", "No space left").await;
    rig.write_result("task-1", "answer");
    assert_eq!(rig.answer("task-1").await, "answer");

    fs::remove_file(rig.site.path(faults::DISK_FULL)).unwrap();
    until("the ack", || rig.acks("task-2") == 1).await;
    assert!(
        rig.site
            .until_task("task-2")
            .await
            .contains("\ntask: question\n")
    );
    rig.site.until_state("serving").await;
    until("the record", || in_flight(&rig.site) == json!(["task-2"])).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_start_on_a_full_disk_sends_the_answers_that_wait() {
    let mut rig = Rig::new().await;
    bridge_tests::faults::preload(&mut rig.site);
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    bridge.kill();
    rig.write_result("task-1", "answer");
    rig.site.write(bridge_tests::faults::DISK_FULL, "");
    let _bridge = rig.site.start(crate::BRIDGE);
    assert_eq!(rig.answer("task-1").await, "answer");

    fs::remove_file(rig.site.path(bridge_tests::faults::DISK_FULL)).unwrap();
    rig.carry("task-2").await;
}

#[tokio::test]
async fn directories_that_are_removed_come_back_and_are_watched_again() {
    let mut rig = Rig::new().await;
    // Only the watch can then notice a result.
    rig.site.set("REMOTE_OUTBOUND_SCAN_S", "3600");
    let _bridge = rig.start().await;
    for round in 0..2 {
        rig.carry(&format!("task-{round}")).await;
        until_landed(&rig.site).await;
        for directory in ["tasks", "results", "state"] {
            until("the removal", || {
                fs::remove_dir_all(rig.site.path(directory)).is_ok()
            })
            .await;
        }
        // The new one may well get the old one's inode.
        fs::create_dir_all(rig.site.path("results")).unwrap();
    }
    rig.carry("task-last").await;
}

#[tokio::test]
async fn a_record_that_was_removed_is_written_again_before_the_next_ack() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    rig.serve("task-1").await;
    until("the removal", || {
        fs::remove_dir_all(rig.site.path("state")).is_ok()
    })
    .await;
    rig.serve("task-1").await;
    assert_eq!(in_flight(&rig.site), json!(["task-1"]));
}
