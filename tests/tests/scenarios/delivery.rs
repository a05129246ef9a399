//! What becomes of answers and messages while the link or the process is in trouble.

use std::fs;

use bridge_tests::site::as_posted;
use remote_gateway_bridge::daemon::Exit;
use serde_json::{Value, json};

use crate::clock::gaps;
use crate::gateway::Answer;
use crate::scenario::{AGENT, SERVING, Scenario};

fn from_owner(id: &str) -> Value {
    json!({"id": id, "task": "hello", "access_tier": "owner", "channel_id": "!room:example.org"})
}

async fn serving(tasks: Vec<Value>) -> Scenario {
    let mut scenario = Scenario::new().await;
    scenario.step("tasks", |gateway| gateway.tasks = tasks);
    scenario.start().await;
    scenario.pass(1).await;
    scenario
}

fn accepted(scenario: &Scenario) -> Vec<Value> {
    scenario.script.lock().unwrap().accepted.clone()
}

fn answer_with_a_file(scenario: &Scenario, id: &str) {
    scenario.site.write("results/out/a.png", "picture");
    let path = scenario.site.path("results/out/a.png");
    scenario.site.write(
        &format!("results/{id}.txt"),
        format!("see [file: {}]", path.display()),
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_outlasts_an_hours_outage_and_goes_as_soon_as_it_ends() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("a task", |gateway| {
        gateway.tasks = vec![json!({"id": "task-1"})]
    });
    scenario.pass(1).await;
    scenario.step("an outage", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    scenario.site.write("results/task-1.txt", "answer");
    scenario.watch(60, 60).await;
    assert_eq!(
        gaps(&scenario.clock.times("result"))[..6],
        [2, 4, 8, 16, 30, 30]
    );
    scenario.step("over", |gateway| gateway.everything = Answer::Usual);
    assert_eq!(scenario.pass(10).await.key, SERVING);
    assert_eq!(
        scenario.script.lock().unwrap().accepted,
        [as_posted(json!({"id": "task-1", "body": "answer"}))]
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_unsafe_to_repeat_is_not_spent_on_an_outage() {
    let mut scenario = serving(vec![from_owner("task-1")]).await;
    scenario.step("an outage", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    scenario.pass(2).await;
    answer_with_a_file(&scenario, "task-1");
    scenario.site.write(
        "results/proactive-1.txt",
        "[channel: !room:example.org]\nnews",
    );
    scenario.pass(20).await;
    scenario.step("over", |gateway| gateway.everything = Answer::Usual);
    scenario.pass(20).await;
    assert_eq!(
        (
            scenario.clock.times("upload").len(),
            scenario.clock.times("message").len()
        ),
        (1, 1)
    );
    assert_eq!(
        accepted(&scenario),
        [as_posted(json!({"id": "task-1", "body": "see"}))]
    );
    assert_eq!(scenario.site.list("results/archive").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_hung_upload_holds_up_no_plain_answer_and_is_not_repeated_after_a_stop() {
    let mut scenario = Scenario::new().await;
    scenario.site.set("REMOTE_BRIDGE_MAX_REQUESTS", "4");
    let ids = ["task-1", "task-2", "task-3", "task-4", "task-5"];
    scenario.step("tasks", |gateway| {
        (gateway.tasks, gateway.upload) = (ids.map(from_owner).to_vec(), Answer::Hang)
    });
    scenario.start().await;
    ids[..4]
        .iter()
        .for_each(|id| answer_with_a_file(&scenario, id));
    scenario.pass(3).await;
    scenario.site.write("results/task-5.txt", "plain");
    scenario.pass(3).await;
    assert_eq!(
        accepted(&scenario),
        [as_posted(json!({"id": "task-5", "body": "plain"}))]
    );

    scenario.stop().await;
    // The stop has waited this long for the upload's reply.
    scenario.pass(15).await;
    scenario.step("uploads work", |gateway| gateway.upload = Answer::Usual);
    scenario.start().await;
    scenario.pass(5).await;
    assert_eq!(accepted(&scenario).len(), 5);
    assert!(
        accepted(&scenario)
            .iter()
            .any(|result| result.to_string().contains("interrupted"))
    );
    assert!(scenario.clock.times("upload").len() <= 4);
}

#[tokio::test(start_paused = true)]
async fn a_summary_for_the_owner_stays_private_after_a_restart_and_is_left_once() {
    let mut scenario = serving(vec![
        json!({"id": "task-1", "task": "hello", "owner_mentioned": "true"}),
    ])
    .await;
    fs::remove_file(scenario.site.path("tasks/task-1.txt")).unwrap();
    scenario.stop().await;
    scenario
        .site
        .write("results/archive", "a file where the directory should be");
    scenario.site.write("results/task-1.txt", "private");
    scenario.start().await;
    scenario.pass(3).await;
    assert_eq!(
        accepted(&scenario),
        [as_posted(
            json!({"id": "task-1", "body": "[no-send]", "no_send": true})
        )]
    );

    let message = scenario
        .site
        .path("results/proactive-owner-mention-task-1.to-ag2space.txt");
    fs::remove_file(&message).unwrap();
    scenario.pass(5).await;
    assert!(!message.exists());
}

#[tokio::test(start_paused = true)]
async fn a_task_that_the_python_bridge_asked_again_stays_open_for_that_answer() {
    let mut scenario = Scenario::new().await;
    scenario
        .site
        .write("tasks/archive/task-1.txt", "id: task-1\n");
    scenario.site.write("tasks/task-2.txt", "id: task-2\n");
    scenario
        .site
        .write("state/remote-task-inflight.json", r#"["task-2"]"#);
    scenario
        .site
        .write("state/remote-dedup-alias.json", r#"{"task-2": "task-1"}"#);
    scenario.step("served again", |gateway| {
        gateway.tasks = vec![from_owner("task-1")]
    });
    scenario.start().await;
    scenario.site.write("results/task-2.txt", "answer");
    scenario.pass(3).await;
    assert_eq!(
        accepted(&scenario),
        [as_posted(json!({"id": "task-1", "body": "answer"}))]
    );
}

#[tokio::test(start_paused = true)]
async fn a_bridge_that_wakes_to_find_its_lease_taken_leaves_at_once() {
    let mut scenario = serving(vec![]).await;
    scenario.clock.sleep_machine(3600.0);
    scenario.site.write(
        "state/locks/gateway-bridge.lock",
        r#"{"pid": 7, "host": "elsewhere"}"#,
    );
    scenario.pass(4).await;
    let exit = scenario.exit().await;
    assert!(
        matches!(&exit, Exit::Displaced(holder) if holder.starts_with("process 7 on elsewhere")),
        "{exit:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_card_or_a_question_that_keeps_failing_is_tried_less_and_less_often() {
    let card = json!({"requirement": {"id": "hitl_1", "kind": "permission", "message": "Go?"}});
    let review = json!({"status": "pending_dm", "task_id": "task-1", "withheld_body": "text"});
    for (path, record, status) in [
        ("hitl/requirements/hitl_1", card, 413),
        ("withheld-team-results/wr_0123456789abcdef", review, 503),
    ] {
        let mut scenario = Scenario::new().await;
        scenario.site.set("AGENT_MXID", AGENT);
        scenario
            .site
            .write(&format!("state/{path}.json"), record.to_string());
        scenario.step("buttons fail", |gateway| {
            (gateway.has_dm, gateway.buttons) = (true, Answer::Status(status))
        });
        scenario.start().await;
        scenario.pass(120).await;
        scenario.step("the tries are counted", |gateway| {
            let tries = gateway.messages_with_buttons;
            assert!((5..10).contains(&tries), "{path}: {tries}");
        });
    }
}
