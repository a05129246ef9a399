//! A directory that cannot be used, a disk that hangs, and a process that stands still.

use std::fs;

use gateway_classifier::gateway::{Action, Verdict};

use crate::gateway::Answer;
use crate::scenario::{NEEDS_A_PERSON, SERVING, Scenario};

fn replace_by_a_file(scenario: &mut Scenario, directory: &str) {
    fs::remove_dir_all(scenario.site.path(directory)).unwrap();
    scenario.site.write(directory, "");
    scenario.note(&format!("{directory}/ is replaced by a file"));
}

#[tokio::test(start_paused = true)]
async fn no_task_is_taken_while_its_answer_has_nowhere_to_go() {
    let mut scenario = Scenario::after_a_blip().await;
    replace_by_a_file(&mut scenario, "results");
    scenario.serve("task-1").await;
    scenario.stays(60, NEEDS_A_PERSON).await;
    assert!(scenario.clock.times("ack").is_empty() && scenario.site.list("tasks").is_empty());
    fs::remove_file(scenario.site.path("results")).unwrap();
    scenario.note("the file is removed");
    assert_eq!(scenario.pass(3).await.key, SERVING);
    assert_eq!(scenario.clock.times("ack").len(), 1);
    scenario.finish("results_replaced_by_a_file");
}

#[tokio::test(start_paused = true)]
async fn an_idle_bridge_finds_an_unusable_directory_before_a_task_does() {
    for directory in ["results", "tasks"] {
        let mut scenario = Scenario::after_a_blip().await;
        replace_by_a_file(&mut scenario, directory);
        assert_eq!(scenario.pass(11).await.key, NEEDS_A_PERSON);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn a_queue_that_hangs_needs_a_person() {
    use std::time::Duration;

    use serde_json::json;

    let mut scenario = Scenario::after_a_blip().await;
    // Opening a pipe waits for its reader, as opening any file waits for a mount that has hung.
    let pipe = scenario.site.path("tasks/.task-1.staged.tmp");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    scenario.step("a task comes, and its write hangs", |gateway| {
        gateway.tasks = vec![json!({"id": "task-1"})]
    });
    // A paused clock stands still while a thread is busy, so it is moved by hand.
    let polls = scenario.clock.ended("poll");
    tokio::time::advance(Duration::from_secs(1)).await;
    let is_writing = || scenario.clock.ended("poll") == polls + 2 && is_opening_a_pipe();
    in_real_time(is_writing).await;
    scenario.step("polls are held", |gateway| gateway.poll = Answer::Hang);
    for _ in 0..20 {
        tokio::time::advance(Duration::from_secs(1)).await;
        tokio::task::yield_now().await;
    }
    in_real_time(|| scenario.site.status()["state"] == "stalled").await;
    let row = scenario.look_now();

    // The round then misses its file, and is done again.
    let moved = scenario.site.path("pipe");
    fs::rename(pipe, &moved).unwrap();
    let _reader = fs::File::options()
        .read(true)
        .write(true)
        .open(moved)
        .unwrap();
    scenario.note("the write ends");
    assert_eq!(row.key, NEEDS_A_PERSON);
    assert_eq!(scenario.watch(1, 3).await[0].key, SERVING);
    assert_eq!(scenario.clock.times("ack").len(), 1);
    scenario.finish("hung_queue");
}

#[cfg(target_os = "linux")]
fn is_opening_a_pipe() -> bool {
    let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.any(|thread| {
        fs::read_to_string(thread.path().join("wchan"))
            .is_ok_and(|place| place == "wait_for_partner")
    })
}

/// Lets the daemon run, with its clock standing still, until this holds or patience ends.
#[cfg(target_os = "linux")]
async fn in_real_time(holds: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !holds() && start.elapsed() < bridge_tests::site::PATIENCE {
        let pause = || std::thread::sleep(std::time::Duration::from_millis(5));
        tokio::task::spawn_blocking(pause).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_bridge_is_frozen_by_time_awake_and_not_by_sleep() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("a poll is held", |gateway| gateway.poll = Answer::Hang);
    scenario.pass(1).await;
    let mut look = async |what, asleep_s, awake_s| {
        scenario.clock.sleep_machine(asleep_s + awake_s);
        scenario.site.age_while_awake(awake_s);
        scenario.note(what);
        let (.., verdict, action) = scenario.pass(0).await.key;
        (verdict, action)
    };
    assert_eq!(
        look("a night asleep", 28_800.0, 0.0).await,
        (Verdict::Unknown, Action::Wait)
    );
    assert_eq!(
        look("two minutes awake with no record", 0.0, 120.0).await,
        (Verdict::Unknown, Action::Wait)
    );
    assert_eq!(
        look("a third", 0.0, 60.0).await,
        (Verdict::Down, Action::Restart)
    );

    let mut status = scenario.site.status();
    status["awake"]["boot_id"] = "another".into();
    scenario
        .site
        .write("state/gateway-status.json", status.to_string());
    scenario.note("the reader is on another kernel");
    assert_eq!(scenario.pass(0).await.key.3, Action::Wait);
    scenario.finish("frozen");
}

#[tokio::test(start_paused = true)]
async fn a_crash_still_calls_for_a_restart_after_the_lock_file_was_deleted() {
    let mut scenario = Scenario::after_a_blip().await;
    fs::remove_file(scenario.site.path("state/gateway-status.lock")).unwrap();
    assert_eq!(scenario.pass(31).await.key, SERVING);
    scenario.kill().await;
    assert_eq!(scenario.site.verdict().action, Action::Restart);
}
