//! A ledger of which one record or one page is damaged, and `prune` on a disk with little room.

use std::fs;

use bridge_tests::hop::Act;
use bridge_tests::site::{Process, until};
use remote_gateway_bridge::sandbox;
use serde_json::json;

use super::{LEDGER, Rig, numbered};

const PAGE: usize = 4096;
const PRIVATE: &str = "it is in /home/me/notes";

#[tokio::test]
async fn a_step_that_a_later_release_added_is_shown_and_kept() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    bridge.stop().await;
    rig.sql(r#"UPDATE tasks SET record = json_insert(record, '$.story[#]', json('{"at": 1, "what": {"steered": 2}}'))"#);
    let bridge = rig.start().await;
    rig.write_result("task-1", "answer");
    let task = rig.until_task_is("task-1", "answered").await;
    assert!(task["steps"].to_string().contains(r#""step":"steered""#));
    assert!(!bridge.log().contains("rebuilding"));
}

#[tokio::test]
async fn a_record_that_cannot_be_read_affects_no_other_and_its_own_task_goes_on() {
    for spoiled in [
        "json_set(record, '$.phase', 'later')",
        "substr(record, 1, 40)",
        "x'ff00fe'",
    ] {
        let rig = Rig::new().await;
        let mut bridge = rig.start().await;
        rig.carry_all(&["task-sound", "task-done"].map(str::to_owned))
            .await;
        rig.serve_as("task-guest", json!({"access_tier": "guest"}))
            .await;
        rig.hop.rule(|request| match request.is("photo") {
            true => Act::SILENCE,
            false => Act::Pass,
        });
        let url = rig.site.env["REMOTE_TASK_URL"].display();
        let text = format!("look [ag2space-media: {url}/v1/media/photo name=a.png]");
        rig.serve_as("task-held", json!({"task": text})).await;
        bridge.kill();
        for archive in ["tasks/archive", "results/archive"] {
            fs::remove_dir_all(rig.site.path(archive)).unwrap();
        }
        rig.sql(&format!(
            "UPDATE tasks SET record = {spoiled} WHERE id != 'task-sound'"
        ));
        let states = rig.states().await;
        assert_eq!(states[..2], ["task-sound answered", "task-done unknown"]);
        assert!(rig.run(&["doctor"]).await.1.contains("ids are kept: 3"));

        rig.hop.rule(|request| match request.is("photo") {
            true => Act::reply(200, "", "PNG"),
            false => Act::Pass,
        });
        let _bridge = rig.start().await;
        assert!(rig.site.until_task("task-held").await.contains("look"));
        rig.write_result("task-guest", PRIVATE);
        rig.until_task_is("task-guest", "held_for_owner").await;
        let (code, output) = rig.run(&["prune", "--older-than", "0s", "--json"]).await;
        assert!(code == Some(0) && output.contains("task-done"), "{output}");
        rig.replay("task-sound").await;
        rig.replay("task-done").await;
        assert!(!rig.site.path("state/gateway-ledger.damaged").exists());
    }
}

/// A running bridge whose ledger alone remembers these tasks.
async fn with_pruned(ids: &[String]) -> (Rig, Process) {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.carry_all(ids).await;
    bridge.stop().await;
    assert_eq!(rig.run(&["prune", "--older-than", "0s"]).await.0, Some(0));
    assert_eq!(rig.site.list("tasks/archive"), [""; 0]);
    let bridge = rig.start().await;
    rig.serve("task-open").await;
    (rig, bridge)
}

/// Zeroes the page that has this task's record, in place.
fn zero_page_of(rig: &Rig, id: &str) {
    use std::os::unix::fs::FileExt;
    let (path, wanted) = (rig.site.path(LEDGER), format!(r#""id":"{id}""#));
    let has_it = |page: &[u8]| String::from_utf8_lossy(page).contains(&wanted);
    let page = fs::read(&path).unwrap().chunks(PAGE).position(has_it);
    let file = fs::OpenOptions::new().write(true).open(path).unwrap();
    (file.write_all_at(&[0; PAGE], (page.unwrap() * PAGE) as u64)).unwrap();
}

async fn check_salvaged(rig: &Rig, ids: &[String]) {
    until("the condition", || rig.has_condition("ledger_damaged")).await;
    let (code, output) = rig.run(&["doctor"]).await;
    assert!(code == Some(1) && output.contains("salvaged"), "{output}");
    let replays = ids.iter().map(|id| sandbox::task(id, "question"));
    rig.sandbox.send_batch(replays);
    until("each to be closed", || {
        ids.iter().all(|id| rig.posted(id).len() == 2)
    })
    .await;
    assert_eq!(rig.site.list("tasks"), ["task-open.txt"]);
    rig.write_result("task-open", "answer");
    assert_eq!(rig.answer("task-open").await, "answer");

    fs::remove_file(rig.site.path("state/gateway-ledger.damaged")).unwrap();
    assert!(rig.run(&["doctor"]).await.1.contains("pass  ledger"));
    assert_eq!(rig.run(&["prune", "--older-than", "0s"]).await.0, Some(0));
    until("its end", || !rig.has_condition("ledger_damaged")).await;
}

#[tokio::test]
async fn a_zeroed_page_is_found_at_start_and_no_pruned_task_runs_again() {
    let ids = numbered("task", 150);
    let (rig, mut bridge) = with_pruned(&ids).await;
    bridge.stop().await;
    zero_page_of(&rig, "task-70");
    let (code, output) = rig.run(&["doctor"]).await;
    assert!(
        code == Some(1) && output.contains("FAIL  ledger"),
        "{output}"
    );
    let _bridge = rig.start().await;
    check_salvaged(&rig, &ids).await;
}

#[tokio::test]
async fn a_zeroed_page_that_a_command_meets_is_salvaged_by_the_running_bridge() {
    for command in [&["prune", "--older-than", "0s"][..], &["doctor"]] {
        let (rig, ids) = (Rig::new().await, numbered("task", 60));
        let mut bridge = rig.start().await;
        rig.carry_all(&ids).await;
        bridge.stop().await;
        let _bridge = rig.start().await;
        rig.serve("task-open").await;
        // By then the check at start is over.
        rig.catch_up().await;
        zero_page_of(&rig, "task-30");
        let (code, output) = rig.run(command).await;
        assert!(code == Some(1) && output.contains("salvages"), "{output}");
        check_salvaged(&rig, &ids).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn prune_needs_far_less_room_than_the_ledger_takes() {
    use bridge_tests::faults;

    let mut rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.carry_all(&numbered("task", 1)).await;
    bridge.stop().await;
    rig.sql(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
         INSERT INTO tasks (id, is_open, is_ours, began, record)
         SELECT 'task-' || n, is_open, is_ours, began, replace(record, 'task-0', 'task-' || n) FROM numbers, tasks",
    );
    let size = rig.site.path(LEDGER).metadata().unwrap().len();
    faults::preload(&mut rig.site);
    rig.site.write(faults::ROOM, (size / 3).to_string());
    let (code, output) = rig.run(&["prune", "--older-than", "0s"]).await;
    assert!(
        code == Some(0) && output.contains("10001 tasks"),
        "{output}"
    );
    let left = fs::read(rig.site.path(LEDGER)).unwrap();
    assert!(left.len() as u64 <= size);
    assert!(!String::from_utf8_lossy(&left).contains("@owner"));
}
