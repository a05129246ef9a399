//! Failures that waiting mends.

use gateway_classifier::gateway::{Action, Verdict};
use remote_gateway_bridge::daemon::Exit;
use serde_json::json;

use crate::clock::gaps;
use crate::gateway::Answer;
use crate::scenario::{AGENT, NEEDS_A_RESTART, SERVING, Scenario, in_outage, reconnecting};

#[tokio::test(start_paused = true)]
async fn the_ladder_is_climbed_for_ever_and_a_good_poll_resets_it() {
    let mut scenario = Scenario::after_a_blip().await;
    let before = scenario.clock.times("poll").len();
    scenario.step(
        "polls get 503 for twenty minutes; heartbeats still get through",
        |gateway| gateway.poll = Answer::Status(503),
    );
    let rows = scenario.watch(1200, 1).await;
    let mut written: Vec<_> = rows.iter().map(|row| row.key.1).collect();
    written.dedup();
    assert_eq!(written, [1, 2, 4, 8, 16, 32, 60]);
    assert_eq!(
        gaps(&scenario.clock.times("poll")[before..]),
        [vec![1, 2, 4, 8, 16, 32], vec![60; 18]].concat()
    );
    assert!(
        rows.iter()
            .all(|row| row.record_age <= 30.0 && row.key.3 == Action::Wait)
    );
    assert!(
        rows[1199].status["error"]
            .as_str()
            .unwrap()
            .starts_with("stalled: ")
    );
    assert!(scenario.clock.times("heartbeat").len() >= 20);

    scenario.step("the gateway is back", |gateway| {
        gateway.poll = Answer::Usual
    });
    assert_eq!(scenario.pass(10).await.key, SERVING);
    scenario.blip().await;
    scenario.finish("ladder");
}

#[tokio::test(start_paused = true)]
async fn an_outage_reads_alive_until_90_s_and_down_after() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("everything gets 502", |gateway| {
        gateway.everything = Answer::Status(502)
    });
    let inside = scenario.pass(89).await;
    assert_eq!(
        (inside.key, inside.ok_age.map(f64::floor)),
        (reconnecting(60), Some(89.0))
    );
    scenario.note("the window closes");
    let outside = scenario.pass(1).await;
    assert_eq!(
        (outside.key, outside.ok_age.map(f64::floor)),
        (in_outage(60), Some(90.0))
    );
    scenario.finish("outage_across_the_edge");
}

#[tokio::test(start_paused = true)]
async fn a_start_before_the_network_is_never_alive_and_never_blames_the_token() {
    let mut scenario = Scenario::new().await;
    scenario.step("a captive portal answers everything with 200", |gateway| {
        gateway.everything = Answer::PortalPage
    });
    let first = scenario.start().await;
    assert_eq!(
        (first.key, first.ok_age, &first.status["cause"]),
        (in_outage(1), None, &json!("bad_reply"))
    );
    scenario.pass(2).await;
    scenario.step("the network is up", |gateway| {
        gateway.everything = Answer::Usual
    });
    assert_eq!(scenario.pass(1).await.key, SERVING);
    scenario.blip().await;
    scenario.finish("captive_portal_at_start");
}

#[tokio::test(start_paused = true)]
async fn a_cdns_403_is_a_transport_failure_and_starts_no_relink() {
    let mut scenario = Scenario::new().await;
    scenario.site.set("AGENT_MXID", AGENT);
    scenario.start_with_a_blip().await;
    scenario.step("a CDN answers everything with 403", |gateway| {
        gateway.everything = Answer::CdnPage
    });
    let blocked = scenario.pass(1).await;
    assert_eq!(
        (blocked.key, &blocked.status["cause"]),
        (reconnecting(1), &json!("intermediary_403"))
    );
    assert_eq!(scenario.pass(100).await.key, in_outage(60));
    scenario.step("the CDN relents", |gateway| {
        gateway.everything = Answer::Usual
    });
    assert_eq!(scenario.pass(30).await.key, SERVING);
    assert!(scenario.clock.times("claim").is_empty() && scenario.clock.times("probe").is_empty());
    scenario.finish("cdn_403");
}

#[tokio::test(start_paused = true)]
async fn one_poll_held_too_long_is_forgiven_and_a_run_of_them_is_an_outage() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("one poll is never answered", |gateway| {
        gateway.poll = Answer::Hang
    });
    scenario.stays(35, SERVING).await;
    scenario.step("the next one is", |gateway| gateway.poll = Answer::Usual);
    scenario.stays(5, SERVING).await;

    scenario.step("no poll is answered", |gateway| gateway.poll = Answer::Hang);
    let rows = scenario.watch(100, 1).await;
    assert!(
        rows.iter()
            .all(|row| (row.key.2 == Verdict::Alive) == (row.ok_age.unwrap() <= 90.0))
    );
    assert!(rows.iter().all(|row| row.key.3 != Action::Restart));
    assert_eq!(
        (rows[99].key, &rows[99].status["cause"]),
        (in_outage(1), &json!("timeout"))
    );
    scenario.finish("held_polls");
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_slept_and_written_up_to_a_minute() {
    let mut scenario = Scenario::after_a_blip().await;
    let before = scenario.clock.times("poll").len();
    scenario.step("429, retry after 7 s", |gateway| {
        gateway.poll = Answer::RetryAfter(7)
    });
    assert_eq!(scenario.pass(1).await.key, reconnecting(7));
    scenario.step("429, retry after an hour", |gateway| {
        gateway.poll = Answer::RetryAfter(3600)
    });
    assert_eq!(scenario.pass(70).await.key, reconnecting(60));
    assert_eq!(gaps(&scenario.clock.times("poll")[before..]), [7, 60]);
    scenario.finish("retry_after");
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_serves_the_same_tasks_at_once_for_ever_causes_no_hot_loop() {
    let mut scenario = Scenario::after_a_blip().await;
    let before = scenario.clock.times("poll").len();
    scenario.step("stuck", |gateway| {
        gateway.stuck_tasks = vec![json!({"id": "task-1"}), json!({"id": "../x"}), json!(7)]
    });
    scenario.stays(20, SERVING).await;
    // One a second, after the few that it takes for the records to show the repeats.
    assert!(scenario.clock.times("poll").len() - before <= 25);
    assert_eq!(scenario.site.list("tasks"), ["task-1.txt"]);
}

#[tokio::test(start_paused = true)]
async fn a_night_asleep_is_no_stall_and_a_real_one_exits() {
    let mut scenario = Scenario::new().await;
    scenario.site.set("SUTANDO_BRIDGE_RESTART_OWNER", "launchd");
    scenario.start_with_a_blip().await;
    scenario.step("a poll is held", |gateway| gateway.poll = Answer::Hang);
    scenario.pass(2).await;
    scenario.clock.sleep_machine(8.0 * 3600.0);
    scenario.step("the machine sleeps for eight hours", |gateway| {
        gateway.poll = Answer::Usual
    });
    assert_eq!(scenario.pass(0).await.key.2, Verdict::Unknown);
    assert_eq!(scenario.pass(3).await.key, SERVING);

    scenario.step("polls get 500", |gateway| {
        gateway.poll = Answer::Status(500)
    });
    assert_eq!(scenario.pass(595).await.key, in_outage(60));
    let stalled = scenario.pass(10).await;
    assert_eq!(
        (stalled.key, &stalled.status["state"]),
        (NEEDS_A_RESTART, &json!("stalled"))
    );
    assert_eq!(scenario.exit().await, Exit::Stalled);
    scenario.finish("sleep_then_stall");
}
