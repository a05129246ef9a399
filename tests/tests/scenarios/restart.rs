//! A stop or a death, and a new start, in each state.

use gateway_classifier::gateway::{Action, Verdict};
use serde_json::json;

use crate::clock::EPOCH;
use crate::gateway::Answer;
use crate::scenario::{
    Key, NEEDS_A_PERSON, NEEDS_A_RESTART, SERVING, Scenario, in_outage, reconnecting,
};

/// Restarts cleanly and then after a death. Each time the gap reads down, and the new process reads `after`.
async fn restart_both_ways(scenario: &mut Scenario, after: Key) {
    assert_eq!(scenario.stop().await.key, NEEDS_A_RESTART);
    assert_eq!(scenario.start().await.key, after);
    let dead = scenario.kill().await;
    assert_eq!((dead.key.2, dead.key.3), (Verdict::Down, Action::Restart));
    assert_eq!(scenario.start().await.key, after);
}

#[tokio::test(start_paused = true)]
async fn while_serving() {
    let mut scenario = Scenario::after_a_blip().await;
    restart_both_ways(&mut scenario, SERVING).await;
    scenario.finish("restart_while_serving");
}

#[tokio::test(start_paused = true)]
async fn while_starting() {
    let mut scenario = Scenario::after_a_blip().await;
    let last_ok = scenario.site.status()["last_ok_ts"].clone();
    scenario.step("no poll is answered", |gateway| gateway.poll = Answer::Hang);
    restart_both_ways(&mut scenario, in_outage(0)).await;
    assert_eq!(
        (
            &scenario.site.status()["state"],
            &scenario.site.status()["last_ok_ts"]
        ),
        (&json!("starting"), &last_ok)
    );
    scenario.finish("restart_while_starting");
}

#[tokio::test(start_paused = true)]
async fn while_backing_off() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("everything gets 503", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    scenario.pass(10).await;
    restart_both_ways(&mut scenario, reconnecting(1)).await;
    scenario.pass(90).await;
    restart_both_ways(&mut scenario, in_outage(1)).await;
    scenario.finish("restart_while_backing_off");
}

#[tokio::test(start_paused = true)]
async fn in_an_auth_wait_with_an_outage_on_top() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("the token gets 401", |gateway| {
        gateway.credential = Answer::Status(401)
    });
    scenario.pass(1).await;
    restart_both_ways(&mut scenario, NEEDS_A_PERSON).await;
    scenario.step("everything gets 503", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    restart_both_ways(&mut scenario, NEEDS_A_PERSON).await;
    scenario.stays(10, NEEDS_A_PERSON).await;
    scenario.step(
        "the gateway is back, and the token is restored",
        |gateway| {
            (gateway.everything, gateway.credential) = (Answer::Usual, Answer::Usual);
        },
    );
    assert_eq!(scenario.pass(6).await.key, SERVING);
    scenario.finish("restart_in_auth_wait");
}

#[tokio::test(start_paused = true)]
async fn while_stalled_on_storage() {
    let mut scenario = Scenario::after_a_blip().await;
    std::fs::remove_dir(scenario.site.path("tasks")).unwrap();
    scenario
        .site
        .write("tasks", "a file where the directory should be");
    scenario.step("a task is served that cannot be stored", |gateway| {
        gateway.tasks = vec![json!({"id": "task-1"})]
    });
    assert_eq!(scenario.pass(2).await.status["cause"], "storage");
    scenario.stays(5, NEEDS_A_PERSON).await;
    assert!(scenario.clock.times("ack").is_empty());
    std::fs::remove_file(scenario.site.path("tasks")).unwrap();
    scenario.note("the directory is mended");
    restart_both_ways(&mut scenario, SERVING).await;
    scenario.finish("restart_while_stalled");
}

#[tokio::test(start_paused = true)]
async fn after_the_python_bridge_was_rejected() {
    let mut scenario = Scenario::new().await;
    let left = json!({"connected": false, "ts": EPOCH, "last_ok_ts": EPOCH - 5.0, "backoff_s": 30, "error": "auth rejected HTTP 403"});
    scenario
        .site
        .write("state/gateway-status.json", left.to_string());
    scenario.step("503", |gateway| gateway.everything = Answer::Status(503));
    let first = scenario.start().await;
    assert_eq!(
        (first.key, first.ok_age.map(f64::floor)),
        (NEEDS_A_PERSON, Some(5.0))
    );
}
