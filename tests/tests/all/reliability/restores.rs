//! Copies of the ledger, the state directory or the workspace that are put back.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::Duration;

use bridge_tests::hop::Act;
use bridge_tests::site::{Process, soon, until};

use super::{LEDGER, Rig, until_landed};

fn back_up(rig: &Rig) {
    let copy = rig.site.path("copy");
    rig.sql(&format!("VACUUM INTO '{}'", copy.display()));
}

fn shell(rig: &Rig, line: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(rig.site.root());
    assert!(command.status().unwrap().success());
}

async fn until_states_are(rig: &Rig, expected: &[&str]) {
    soon(async {
        loop {
            let mut states = rig.states().await;
            states.sort();
            if states == expected {
                break;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_copy_made_by_vacuum_into_serves_and_is_private_however_the_bridge_ended() {
    for is_killed in [false, true] {
        let rig = Rig::new().await;
        let mut bridge = rig.start().await;
        rig.carry_all(&["task-1".to_owned()]).await;
        back_up(&rig);
        rig.serve("task-2").await;
        match is_killed {
            true => bridge.kill(),
            false => drop(bridge.stop().await),
        }
        shell(
            &rig,
            &format!("chmod 644 copy; mv copy {LEDGER}; rm -r tasks/archive results/archive"),
        );
        let _bridge = rig.start().await;
        rig.carry("task-3").await;
        rig.replay("task-1").await;
        rig.until_task_is("task-2", "waiting").await;
        assert_eq!(rig.site.path(LEDGER).metadata().unwrap().mode() & 0o077, 0);
        assert!(!rig.site.path("state/gateway-ledger.damaged").exists());
    }
}

/// A running bridge. Since `copy` ran, it has answered a task that waited and a new one, and resent an answer.
async fn moved_on(copy: impl Fn(&Rig)) -> (Rig, Process) {
    let rig = Rig::new().await;
    let bridge = rig.start().await;
    for id in ["task-answered", "task-resent", "task-waits"] {
        rig.serve(id).await;
    }
    rig.hop.once("results", Act::reply(422, "", "{}"));
    rig.write_result("task-resent", "answer");
    rig.set_aside("task-resent").await;
    rig.answer("task-resent").await;
    rig.until_task_is("task-resent", "set_aside").await;
    copy(&rig);
    assert_eq!(
        rig.run(&["outbox", "resend", "task-resent"]).await.0,
        Some(0)
    );
    rig.write_result("task-answered", "answer");
    rig.carry("task-later").await;
    until_states_are(&rig, &MOVED_ON).await;
    until("the lists", || {
        super::in_flight(&rig.site) == serde_json::json!(["task-waits"])
    })
    .await;
    (rig, bridge)
}

const MOVED_ON: [&str; 4] = [
    "task-answered answered",
    "task-later answered",
    "task-resent answered",
    "task-waits waiting",
];

async fn check_corrected(rig: &Rig, bridge: &Process, warning: &str) {
    bridge.until_logged(warning).await;
    until_states_are(rig, &MOVED_ON).await;
    rig.replay("task-answered").await;
    rig.replay("task-later").await;
    rig.write_result("task-waits", "answer");
    assert_eq!(rig.answer("task-waits").await, "answer");
    until_landed(&rig.site).await;
}

#[tokio::test]
async fn an_older_copy_of_the_ledger_is_noticed_and_corrected() {
    let (rig, mut bridge) = moved_on(back_up).await;
    bridge.stop().await;
    shell(&rig, &format!("cp copy {LEDGER}"));
    for command in ["tasks", "doctor"] {
        assert!(rig.run(&[command]).await.1.contains("an older copy"));
    }
    let mut bridge = rig.start().await;
    check_corrected(&rig, &bridge, "an older copy").await;
    bridge.stop().await;
    let bridge = rig.start().await;
    rig.serve("task-new").await;
    assert!(!bridge.log().contains("workspace's files"));
}

#[tokio::test]
async fn one_that_is_put_back_under_the_running_bridge_is_corrected_too() {
    let (rig, bridge) = moved_on(back_up).await;
    shell(&rig, &format!("mv copy {LEDGER}"));
    check_corrected(&rig, &bridge, "removed or replaced").await;
}

#[tokio::test]
async fn an_older_copy_of_the_whole_state_directory_is_corrected_too() {
    let (rig, mut bridge) = moved_on(|rig| {
        // A temporary file may go while it is copied.
        shell(rig, "cp -pR state old; rm old/*.sqlite3*");
        back_up(rig);
    })
    .await;
    bridge.stop().await;
    tokio::time::sleep(Duration::from_millis(1100)).await;
    shell(
        &rig,
        &format!("rm -r state; cp -pR old state; cp copy {LEDGER}"),
    );
    check_corrected(&rig, &rig.start().await, "copied or restored").await;
}

/// A stopped bridge whose ledger has `task-1`, and whose queue does not.
async fn without_the_file() -> Rig {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    bridge.stop().await;
    fs::remove_file(rig.site.path("tasks/task-1.txt")).unwrap();
    rig
}

#[tokio::test]
async fn a_task_without_its_file_that_is_served_again_is_a_condition() {
    let rig = without_the_file().await;
    let _bridge = rig.start().await;
    rig.serve("task-1").await;
    until("the condition", || rig.has_condition("task_file_missing")).await;
    let (code, output) = rig.run(&["status", "--strict"]).await;
    assert!(code != Some(0) && output.contains("its file is gone"));
    rig.write_result("task-1", "answer");
    until("its end", || !rig.has_condition("task_file_missing")).await;
}

#[tokio::test]
async fn under_exec_its_sender_is_asked_to_send_it_again() {
    let rig = without_the_file().await;
    let mut command = rig.site.command(crate::BRIDGE);
    command.args(["run", "--exec", "cat"]);
    let _bridge = rig.site.spawn(command);
    rig.serve("task-1").await;
    assert!(rig.answer("task-1").await.contains("send it again"));
    rig.until_task_is("task-1", "failed").await;
}
