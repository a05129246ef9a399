//! The scenarios' kill must end the whole daemon, or what follows it would prove nothing about a restart.

use serde_json::json;

use crate::gateway::Answer;
use crate::scenario::Scenario;

#[tokio::test(start_paused = true)]
async fn after_a_kill_nothing_is_sent_or_written() {
    let mut scenario = Scenario::new().await;
    scenario.step("tasks whose acks and results fail", |gateway| {
        gateway.tasks = vec![json!({"id": "task-1"}), json!({"id": "task-2"})];
        (gateway.ack, gateway.result) = (Answer::Status(503), Answer::Status(503));
    });
    scenario.start().await;
    scenario.pass(1).await;
    scenario.site.write("results/task-1.txt", "answer");
    scenario.pass(130).await;
    let requests = |scenario: &Scenario| {
        ["poll", "ack", "result", "heartbeat"].map(|route| scenario.clock.times(route).len())
    };
    assert!(
        requests(&scenario).iter().all(|count| *count > 1),
        "each kind is still being sent"
    );

    scenario.kill().await;
    scenario.site.write("results/task-2.txt", "answer");
    let all_that_shows = |scenario: &Scenario| {
        let site = &scenario.site;
        let files = ["tasks", "results", "state", "state/locks"].map(|directory| {
            let read = |name| site.read(&format!("{directory}/{name}"));
            Vec::from_iter(site.list(directory).into_iter().map(read))
        });
        (requests(scenario), files)
    };
    let before = all_that_shows(&scenario);
    scenario.step("all would be accepted", |gateway| {
        (gateway.ack, gateway.result) = Default::default()
    });
    scenario.pass(600).await;
    assert!(all_that_shows(&scenario) == before);
}
