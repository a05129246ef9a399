//! A ledger that is deleted, damaged or from a newer release.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;

use bridge_tests::site::{Process, soon, until};
use serde_json::{Value, json};

use super::{LEDGER, Rig, in_flight};
use crate::BRIDGE;

/// The owner may be told this, and a guest may not.
const PRIVATE: &str = "it is in /home/me/notes";

/// A running bridge that has answered one task, and has an owner's, a guest's and a mention in flight.
async fn at_work() -> (Rig, Process) {
    put_to_work(Rig::new().await).await
}

async fn put_to_work(rig: Rig) -> (Rig, Process) {
    let bridge = rig.start().await;
    rig.carry("task-done").await;
    rig.serve("task-owner").await;
    rig.serve_as("task-guest", json!({"access_tier": "guest"}))
        .await;
    rig.serve_as("task-mention", json!({"owner_mentioned": "true"}))
        .await;
    until("the archive", || {
        rig.site
            .list("results/archive")
            .iter()
            .any(|name| name.starts_with("task-done"))
    })
    .await;
    (rig, bridge)
}

/// Checks that it was rebuilt with a warning, and that no task was lost, repeated or trusted more.
async fn check_rebuilt(rig: &Rig, bridge: &Process) {
    rig.carry("task-new").await;
    let is_warning = |line: &str| line.contains("WARN") && line.contains("rebuilding");
    until("the warning", || bridge.log().lines().any(is_warning)).await;
    rig.replay("task-done").await;
    for (id, answer) in [
        ("task-owner", PRIVATE),
        ("task-guest", "[no-send]"),
        ("task-mention", "[no-send]"),
    ] {
        rig.write_result(id, PRIVATE);
        assert_eq!(rig.answer(id).await, answer, "{id}");
    }
    rig.until_task_is("task-done", "answered").await;
    rig.until_task_is("task-owner", "answered").await;
}

/// Writes in place, as a failing disk does.
fn overwrite(rig: &Rig, name: &str, offset: u64, bytes: &[u8]) {
    let file = OpenOptions::new().write(true).open(rig.site.path(name));
    file.unwrap().write_all_at(bytes, offset).unwrap();
}

fn spoil_from(rig: &Rig, name: &str, offset: u64) {
    let size = rig.site.path(name).metadata().unwrap().len();
    overwrite(rig, name, offset, &vec![0xa5; (size - offset) as usize]);
}

#[tokio::test]
async fn one_that_is_deleted_or_emptied_between_runs_is_rebuilt() {
    for is_deleted in [true, false] {
        let (rig, mut bridge) = at_work().await;
        bridge.kill();
        fs::remove_file(rig.site.path(LEDGER)).unwrap();
        if !is_deleted {
            rig.site.write(LEDGER, "");
        }
        check_rebuilt(&rig, &rig.start().await).await;
    }
}

#[tokio::test]
async fn one_that_is_deleted_under_the_bridge_is_rebuilt_and_the_new_one_lasts() {
    let (rig, mut bridge) = at_work().await;
    fs::remove_file(rig.site.path(LEDGER)).unwrap();
    check_rebuilt(&rig, &bridge).await;
    bridge.kill();
    let bridge = rig.start().await;
    rig.replay("task-owner").await;
    assert!(!bridge.log().contains("rebuilding"));
}

#[tokio::test]
async fn one_whose_log_is_deleted_after_a_kill_gets_its_tasks_back() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.carry("task-first").await;
    bridge.stop().await;
    let status = rig.site.status();
    let (rig, mut bridge) = put_to_work(rig).await;
    bridge.kill();
    fs::remove_file(rig.site.path(&format!("{LEDGER}-wal"))).unwrap();
    // As after one long run, in which the main file came to name the process that was killed.
    rig.site
        .write("state/gateway-status.json", status.to_string());
    check_rebuilt(&rig, &rig.start().await).await;
}

#[tokio::test]
async fn one_that_is_damaged_between_runs_is_kept_and_rebuilt() {
    // All of it, and all but the page that is read to open it.
    for offset in [0, 4096] {
        let (rig, mut bridge) = at_work().await;
        bridge.stop().await;
        spoil_from(&rig, LEDGER, offset);
        let damaged = fs::read(rig.site.path(LEDGER)).unwrap();
        let (code, output) = rig.run(&["tasks"]).await;
        assert!(code == Some(1) && output.contains("damaged"), "{output}");

        check_rebuilt(&rig, &rig.start().await).await;
        assert!(fs::read(rig.site.path("state/gateway-ledger.damaged")).unwrap() == damaged);
    }
}

#[tokio::test]
async fn one_that_is_damaged_under_the_bridge_is_rebuilt() {
    let (rig, bridge) = at_work().await;
    // A commit that is under way would mend some of the damage. The last to come is the ack's.
    let is_acknowledged = |task: Value| task["steps"].to_string().contains("acknowledged");
    soon(async { while !is_acknowledged(rig.until_task_is("task-mention", "waiting").await) {} })
        .await;
    // The index of the log goes too, so that SQLite cannot carry on from its cache.
    for ending in ["", "-wal", "-shm"] {
        spoil_from(&rig, &format!("{LEDGER}{ending}"), 0);
    }
    check_rebuilt(&rig, &bridge).await;
}

#[tokio::test]
async fn a_rebuilt_task_without_its_headers_has_its_answer_set_aside() {
    let (rig, mut bridge) = at_work().await;
    bridge.stop().await;
    fs::remove_file(rig.site.path(LEDGER)).unwrap();
    rig.site.write("tasks/task-owner.txt", "working on it");
    fs::remove_file(rig.site.path("tasks/task-guest.txt")).unwrap();
    let _bridge = rig.start().await;
    for id in ["task-owner", "task-guest"] {
        rig.write_result(id, "answer");
        assert_eq!(rig.set_aside(id).await, "answer");
        assert!(!rig.posted(id).contains(&"answer".to_owned()));
    }
    assert!(rig.messages().iter().all(|(_, text)| text != "answer"));

    assert_eq!(
        rig.run(&["outbox", "resend", "task-owner"]).await.0,
        Some(0)
    );
    assert_eq!(rig.answer("task-owner").await, "answer");
}

#[tokio::test]
async fn one_from_a_newer_release_is_refused_and_left_alone() {
    /// Where SQLite's header has `user_version`.
    const VERSION_AT: u64 = 60;
    let (rig, mut bridge) = at_work().await;
    bridge.stop().await;
    overwrite(&rig, LEDGER, VERSION_AT, &999_u32.to_be_bytes());
    let all = || {
        (
            fs::read(rig.site.path(LEDGER)).unwrap(),
            in_flight(&rig.site),
            rig.hop.requests("tasks").len(),
        )
    };
    let before = all();

    let mut bridge = rig.site.start(BRIDGE);
    assert_eq!(bridge.exit_code().await, Some(1));
    assert!(bridge.log().contains("a newer release wrote it"));
    let (code, output) = rig.run(&["tasks"]).await;
    assert!(
        code == Some(1) && output.contains("a newer release"),
        "{output}"
    );
    assert!(all() == before);
}

#[tokio::test]
async fn an_import_is_shown_and_goes_on_after_a_kill() {
    let rig = Rig::new().await;
    for number in 0..1200 {
        rig.site
            .write(&format!("tasks/archive/task-{number:04}.txt"), "");
    }
    // The import cannot get past a directory that is a link to itself.
    let barrier = rig.site.path("results/archive");
    fs::create_dir(rig.site.path("results")).unwrap();
    std::os::unix::fs::symlink(&barrier, &barrier).unwrap();
    let mut bridge = rig.start().await;
    bridge.until_logged("cannot import the archives").await;
    assert!(rig.run(&["status"]).await.1.contains("1000 files so far"));
    bridge.kill();

    fs::remove_file(barrier).unwrap();
    // One that began again would now count only 1,199.
    fs::remove_file(rig.site.path("tasks/archive/task-0000.txt")).unwrap();
    let bridge = rig.start().await;
    bridge.until_logged("the ledger has the 1200 files").await;
    assert!(!rig.run(&["status"]).await.1.contains("importing"));
    fs::remove_dir_all(rig.site.path("tasks/archive")).unwrap();
    rig.sandbox
        .send_batch([remote_gateway_bridge::sandbox::task(
            "task-1199",
            "question",
        )]);
    assert_eq!(rig.answer("task-1199").await, "[no-send]");
}
