//! When a person is fetched, and how often.

use std::fs;

use serde_json::Value;

use crate::clock::gaps;
use crate::gateway::Answer;
use crate::scenario::{AGENT, Scenario};

/// The command fails while there is a file `mute`.
async fn notifying() -> Scenario {
    let mut scenario = Scenario::new().await;
    let command = format!(
        "sh -c 'cd \"$0\" && test ! -e mute && cat >> told' {:?}",
        scenario.site.root()
    );
    scenario.site.set("REMOTE_BRIDGE_NOTIFY", command);
    scenario
}

fn notices(scenario: &Scenario) -> Vec<Value> {
    let told = scenario.site.read("told").unwrap_or_default();
    told.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

async fn told_after(scenario: &mut Scenario, seconds: u64) -> Vec<String> {
    scenario.pass(seconds).await;
    let words =
        |notice: &Value| format!("{} {}", notice["event"], notice["reason"]).replace('"', "");
    notices(scenario).iter().map(words).collect()
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_told_once_with_its_code_and_so_is_its_end() {
    let mut scenario = notifying().await;
    scenario.site.set("AGENT_MXID", AGENT);
    scenario.start_with_a_blip().await;
    assert!(told_after(&mut scenario, 20).await.is_empty());
    scenario.step("revoked", |gateway| {
        gateway.credential = Answer::Status(401)
    });
    assert_eq!(
        told_after(&mut scenario, 4).await,
        ["needs_person relink_pending"]
    );
    let notice = &notices(&scenario)[0];
    assert_eq!(
        (&notice["approval_code"], &notice["instance"]),
        (&"a1b2c3d4".into(), &Value::Null)
    );
    assert!(
        notice["text"]
            .to_string()
            .contains("relink approve a1b2c3d4")
    );

    scenario.kill().await;
    scenario.start().await;
    scenario.pass(30).await;
    scenario.stop().await;
    scenario.start().await;
    assert_eq!(told_after(&mut scenario, 30).await.len(), 1);
    scenario.rotate();
    assert_eq!(
        told_after(&mut scenario, 30).await[1..],
        ["recovered auth_rejected"]
    );

    scenario.step("revoked, and no claim works", |gateway| {
        (gateway.credential, gateway.claim) = (Answer::Status(401), Answer::Status(503))
    });
    assert_eq!(told_after(&mut scenario, 4).await.len(), 2);
    assert_eq!(
        told_after(&mut scenario, 3).await[2..],
        ["needs_person auth_rejected"]
    );
    assert_eq!(notices(&scenario)[2].get("approval_code"), None);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_news_after_ten_minutes_awake_whatever_restarts_come_between() {
    let mut scenario = notifying().await;
    scenario.start().await;
    scenario.step("an outage", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    scenario.pass(300).await;
    scenario.stop().await;
    scenario.clock.sleep_machine(8.0 * 3600.0);
    scenario.start().await;
    assert!(told_after(&mut scenario, 270).await.is_empty());
    assert_eq!(told_after(&mut scenario, 40).await, ["needs_person outage"]);
    scenario.step("over", |gateway| gateway.everything = Answer::Usual);
    assert_eq!(
        told_after(&mut scenario, 70).await[1..],
        ["recovered outage"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_that_fails_is_tried_calmly_until_it_works() {
    let mut scenario = notifying().await;
    scenario
        .site
        .set("REMOTE_BRIDGE_OVERDUE_S", "10")
        .write("mute", "");
    scenario.start().await;
    scenario.serve("task-1").await;
    assert!(told_after(&mut scenario, 640).await.is_empty());
    assert_eq!(
        gaps(&scenario.clock.times("notify")),
        [5, 10, 20, 40, 80, 160, 300]
    );
    fs::remove_file(scenario.site.path("mute")).unwrap();
    assert_eq!(
        told_after(&mut scenario, 300).await,
        ["needs_person task_overdue"]
    );
    scenario.kill().await;
    scenario.start().await;
    assert_eq!(told_after(&mut scenario, 30).await.len(), 1);
    scenario.site.write("results/task-1.txt", "answer");
    assert_eq!(
        told_after(&mut scenario, 15).await[1..],
        ["recovered task_overdue"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_storage_fault_is_one_message_and_a_brief_one_is_none() {
    let mut scenario = notifying().await;
    scenario.start().await;
    for (id, seconds, expected) in [
        ("task-1", 1, &[][..]),
        (
            "task-2",
            700,
            &["needs_person storage", "recovered storage"],
        ),
    ] {
        fs::remove_dir_all(scenario.site.path("results")).unwrap();
        scenario.site.write("results", "");
        scenario.serve(id).await;
        assert_eq!(scenario.pass(seconds).await.conditions, ["storage"]);
        fs::remove_file(scenario.site.path("results")).unwrap();
        assert_eq!(told_after(&mut scenario, 20).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_storage_fault_brings_with_it_is_not_told_too() {
    let mut scenario = notifying().await;
    let lists = scenario.site.path("state/remote-task-inflight.json");
    scenario.start().await;
    scenario.serve("task-1").await;
    fs::remove_file(&lists)
        .and_then(|()| fs::create_dir(&lists))
        .unwrap();
    scenario.serve("task-2").await;
    scenario.site.write("results/task-1.txt", "answer");
    assert_eq!(
        scenario.pass(60).await.conditions,
        ["storage", "records_unwritable"]
    );
    assert_eq!(told_after(&mut scenario, 1).await, ["needs_person storage"]);
}
