//! What keeps a message from its answer while the link reads alive.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::gateway::Answer;
use crate::scenario::{AGENT, SERVING, Scenario};

async fn with_a_task(settings: &[(&str, &str)]) -> Scenario {
    let mut scenario = Scenario::new().await;
    for (name, value) in settings {
        scenario.site.set(name, value);
    }
    scenario.start().await;
    scenario.serve("task-1").await;
    scenario
}

/// Asserts that after this long the link serves, with just these conditions. Gives their text.
async fn after(scenario: &mut Scenario, seconds: u64, codes: &[&str]) -> String {
    let row = scenario.pass(seconds).await;
    assert!(row.key == SERVING && row.conditions == codes, "{row:?}");
    assert!(!row.status.to_string().contains("private words"));
    row.status["conditions"].to_string()
}

#[tokio::test(start_paused = true)]
async fn a_task_is_overdue_by_time_awake_across_restarts() {
    let mut scenario = with_a_task(&[("REMOTE_BRIDGE_OVERDUE_S", "100")]).await;
    let (queued, claimed) = (
        scenario.site.path("tasks/task-1.txt"),
        scenario.site.path("tasks/task-1.claimed-core-1.txt"),
    );
    fs::rename(queued, claimed).unwrap();
    after(&mut scenario, 30, &[]).await;
    scenario.clock.sleep_machine(8.0 * 3600.0);
    after(&mut scenario, 30, &[]).await;
    scenario.stop().await;
    scenario.clock.sleep_machine(8.0 * 3600.0);
    scenario.start().await;
    after(&mut scenario, 10, &[]).await;
    assert!(
        after(&mut scenario, 35, &["task_overdue"])
            .await
            .contains("task-1 has had no answer")
    );

    let since = scenario.site.status()["conditions"][0]["since"].clone();
    scenario.kill().await;
    scenario.start().await;
    after(&mut scenario, 5, &["task_overdue"]).await;
    assert_eq!(scenario.site.status()["conditions"][0]["since"], since);
    scenario.site.write("results/task-1.txt", "[no-send]");
    after(&mut scenario, 5, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_result_that_stays_blank_or_misnamed() {
    for (name, text, code) in [
        ("task-1.txt", " \n", "result_blank"),
        ("task-1.md", "answer", "result_misnamed"),
        ("task-1", "answer", "result_misnamed"),
        ("result-task-1.txt.TXT", "answer", "result_misnamed"),
    ] {
        let mut scenario = with_a_task(&[]).await;
        for harmless in ["task-1.png", "task-1.txt.tmp", "task-2.md"] {
            scenario.site.write(&format!("results/{harmless}"), "x");
        }
        scenario.site.write(&format!("results/{name}"), text);
        // A file ages in real time, of which a minute here may take too little for it to count as finished.
        let file = fs::File::open(scenario.site.path(&format!("results/{name}"))).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(1))
            .unwrap();
        after(&mut scenario, 50, &[]).await;
        let said = after(&mut scenario, 20, &[code]).await;
        assert!(said.contains(name) && !said.contains("more)"), "{said}");
        scenario.kill().await;
        scenario.start().await;
        after(&mut scenario, 10, &[code]).await;
        scenario.site.write("results/task-1.txt", "answer");
        after(&mut scenario, 5, &[]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn polls_that_fail_only_when_they_hold_tasks() {
    for (answer, times, code) in [
        (Answer::TooLarge, 1, "poll_too_large"),
        (Answer::PortalPage, 3, "poll_unreadable"),
    ] {
        let mut scenario = with_a_task(&[]).await;
        for _ in 0..times {
            after(&mut scenario, 1, &[]).await;
            scenario.step("a poll has tasks", |gateway| gateway.poll = answer);
            scenario.pass(1).await;
            scenario.step("the next have none", |gateway| gateway.poll = Answer::Usual);
            scenario.pass(5).await;
        }
        after(&mut scenario, 60, &[code]).await;
        scenario.serve("task-2").await;
        after(&mut scenario, 1, &[]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_set_aside() {
    let mut scenario = with_a_task(&[]).await;
    std::os::unix::fs::symlink("elsewhere", scenario.site.path("results/task-1.txt")).unwrap();
    after(&mut scenario, 3, &["results_set_aside"]).await;
    fs::remove_dir_all(scenario.site.path("results/undelivered")).unwrap();
    after(&mut scenario, 11, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_gateway_keeps_failing() {
    let mut scenario = with_a_task(&[]).await;
    scenario.step("results get 503", |gateway| {
        gateway.result = Answer::Status(503)
    });
    scenario.site.write("results/task-1.txt", "answer");
    after(&mut scenario, 590, &[]).await;
    after(&mut scenario, 20, &["sends_failing"]).await;
    scenario.step("over", |gateway| gateway.result = Answer::Usual);
    after(&mut scenario, 31, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_broken_tier_map_and_little_room() {
    let mut scenario = Scenario::new().await;
    let channel = scenario.site.path("channel/.env");
    scenario.site.write("channel/.env", "");
    scenario.site.set("AG2_DEVICE_ENV", channel);
    scenario.start().await;
    scenario.site.write("channel/access.json", "{");
    after(&mut scenario, 11, &["tier_map_broken"]).await;
    scenario
        .site
        .write("channel/access.json", json!({"tierMap": {}}).to_string());
    after(&mut scenario, 11, &[]).await;

    scenario.stop().await;
    scenario.site.set("REMOTE_BRIDGE_MIN_FREE_MB", "4000000000");
    scenario.start().await;
    after(&mut scenario, 1, &["disk_low"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_path_of_the_wrong_kind() {
    for (path, is_directory, answers, code) in [
        ("results/task-1.txt", true, false, "result_unreadable"),
        ("results/archive", false, true, "archive_failing"),
        (
            "state/remote-task-inflight.json",
            true,
            true,
            "records_unwritable",
        ),
    ] {
        let mut scenario = with_a_task(&[]).await;
        let path = scenario.site.path(path);
        let _ = fs::remove_file(&path);
        if is_directory {
            fs::create_dir(&path)
        } else {
            fs::write(&path, "")
        }
        .unwrap();
        if answers {
            scenario.site.write("results/task-1.txt", "answer");
        }
        after(&mut scenario, 5, &[]).await;
        after(&mut scenario, 35, &[code]).await;
        fs::remove_dir(&path)
            .or_else(|_| fs::remove_file(&path))
            .unwrap();
        after(&mut scenario, 5, &[]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_with_no_room_to_go_to() {
    let mut scenario = with_a_task(&[("AGENT_MXID", AGENT)]).await;
    scenario.site.write("results/proactive-1.txt", "news");
    after(&mut scenario, 30, &[]).await;
    after(&mut scenario, 60, &["no_owner_room"]).await;
    fs::remove_file(scenario.site.path("results/proactive-1.txt")).unwrap();
    after(&mut scenario, 120, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_another_lanes_is_no_trouble_until_it_becomes_ours() {
    let mut scenario = with_a_task(&[("AGENT_MXID", AGENT)]).await;
    let lanes = json!({"schema_version": 1, "connections": [{"instance": "dev", "primary": true}]});
    scenario
        .site
        .write("state/connections.json", lanes.to_string());
    scenario.site.write("results/proactive-1.txt", "news");
    after(&mut scenario, 120, &[]).await;
    fs::remove_file(scenario.site.path("state/connections.json")).unwrap();
    after(&mut scenario, 90, &["no_owner_room"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_voice_result_that_stays_held() {
    const FILE: &str = "results/proactive-result-1.to-ag2space.txt";
    let mut scenario = with_a_task(&[]).await;
    scenario
        .site
        .write(FILE, "[channel: !room:example.org]\nprivate words");
    after(&mut scenario, 30, &[]).await;
    after(&mut scenario, 60, &["voice_result_held"]).await;
    fs::remove_file(scenario.site.path(FILE)).unwrap();
    after(&mut scenario, 30, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_cannot_be_started() {
    let mut scenario = with_a_task(&[("REMOTE_TASK_ON_TASK", "/no/such/program")]).await;
    after(&mut scenario, 2, &["hook_failing"]).await;
    scenario.stop().await;
    scenario.site.env.remove("REMOTE_TASK_ON_TASK");
    scenario.start().await;
    after(&mut scenario, 1, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_history_that_cannot_be_written_beside_the_status() {
    let mut scenario = Scenario::new().await;
    let history = scenario.site.path("state/gateway-history.jsonl");
    fs::create_dir_all(&history).unwrap();
    scenario.start().await;
    after(&mut scenario, 45, &["status_unwritable"]).await;
    fs::remove_dir(history).unwrap();
    after(&mut scenario, 15, &[]).await;
}
