//! Rejections, and what ends them.

use bridge_tests::site::as_posted;
use serde_json::json;

use crate::gateway::{Answer, Script};
use crate::scenario::{AGENT, NEEDS_A_PERSON, SERVING, Scenario, reconnecting};

#[tokio::test(start_paused = true)]
async fn a_rejection_at_start_needs_a_person_and_a_new_token_ends_it() {
    for status in [401, 403] {
        let mut scenario = Scenario::new().await;
        scenario.step(&format!("the token gets {status}"), |gateway| {
            gateway.credential = Answer::Status(status)
        });
        let first = scenario.start().await;
        assert_eq!((first.key, first.ok_age), (NEEDS_A_PERSON, None));
        assert_eq!(first.status["cause"], format!("auth_{status}"));
        scenario.stays(100, NEEDS_A_PERSON).await;
        assert_eq!(scenario.clock.times("poll").len(), 1);
        scenario.rotate();
        assert_eq!(scenario.pass(1).await.key, SERVING);
        scenario.pass(1).await;
        scenario.blip().await;
        scenario.finish(&format!("{status}_at_start"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_in_mid_run_reads_down_at_once_and_keeps_last_ok_ts() {
    for status in [401, 403] {
        let mut scenario = Scenario::after_a_blip().await;
        let last_ok = scenario.site.status()["last_ok_ts"].clone();
        scenario.step(&format!("the token gets {status}"), |gateway| {
            gateway.credential = Answer::Status(status)
        });
        scenario.stays(120, NEEDS_A_PERSON).await;
        assert_eq!(scenario.site.status()["last_ok_ts"], last_ok);
        scenario.rotate();
        assert_eq!(scenario.pass(1).await.key, SERVING);
        scenario.finish(&format!("{status}_in_mid_run_then_rotation"));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_working_token_for_the_same_gateway_ends_the_wait() {
    let mut scenario = Scenario::after_a_blip().await;
    let good = scenario.site.read("token").unwrap();
    scenario.step("the token gets 401", |gateway| {
        gateway.credential = Answer::Status(401)
    });
    scenario.stays(2, NEEDS_A_PERSON).await;
    let polls = scenario.clock.times("poll").len();
    std::fs::remove_file(scenario.site.path("token")).unwrap();
    scenario.note("the token file is missing");
    scenario.stays(2, NEEDS_A_PERSON).await;
    scenario
        .site
        .write("token", good.replace("/relay|", "/elsewhere|other-"));
    scenario.note("it names another gateway");
    scenario.stays(2, NEEDS_A_PERSON).await;
    assert_eq!(scenario.clock.times("poll").len(), polls);
    scenario
        .site
        .write("token", good.replace("|", "|mistyped-"));
    scenario.note("it holds a wrong token");
    scenario.stays(2, NEEDS_A_PERSON).await;
    assert_eq!(scenario.clock.times("poll").len(), polls + 1);
    scenario.rotate();
    assert_eq!(scenario.pass(1).await.key, SERVING);
    scenario.finish("rotation_gone_wrong");
}

#[tokio::test(start_paused = true)]
async fn an_outage_then_a_401_then_an_outage_stays_down() {
    let mut scenario = Scenario::after_a_blip().await;
    scenario.step("everything gets 503", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    assert_eq!(scenario.pass(3).await.key, reconnecting(2));
    scenario.step("the gateway is back, and the token gets 401", |gateway| {
        (gateway.everything, gateway.credential) = (Answer::Usual, Answer::Status(401));
    });
    scenario.stays(1, NEEDS_A_PERSON).await;
    scenario.step("everything gets 503 again", |gateway| {
        gateway.everything = Answer::Status(503)
    });
    scenario.stays(10, NEEDS_A_PERSON).await;
    scenario.rotate();
    scenario.stays(10, NEEDS_A_PERSON).await;
    scenario.step("the gateway is back", |gateway| {
        gateway.everything = Answer::Usual
    });
    assert_eq!(scenario.pass(10).await.key, SERVING);
    scenario.finish("outage_401_outage");
}

#[tokio::test(start_paused = true)]
async fn a_day_with_no_way_to_recover_is_calm_fresh_and_never_a_restart() {
    let mut scenario = Scenario::new().await;
    let token = scenario.site.read("token").unwrap();
    scenario
        .site
        .set("REMOTE_TASK_TOKEN_FILE", "")
        .set("REMOTE_TASK_TOKEN", token)
        .set("REMOTE_REENROLL", "off");
    scenario
        .site
        .set("SUTANDO_BRIDGE_RESTART_OWNER", "launchd")
        .set("REMOTE_OUTBOUND_SCAN_S", "3600");
    scenario.start_with_a_blip().await;
    scenario.step(
        "the token gets 401, and there is no token file",
        |gateway| gateway.credential = Answer::Status(401),
    );
    for row in scenario.watch(1440, 60).await {
        assert_eq!(row.key, NEEDS_A_PERSON);
        assert!(row.record_age <= 30.0, "{row:?}");
    }
    assert_eq!(scenario.clock.times("probe").len(), 1440);
    scenario.step("a day later, the token is restored", |gateway| {
        gateway.credential = Answer::Usual
    });
    assert_eq!(scenario.pass(10).await.key, SERVING);
    scenario.finish("day_long_auth_wait");
}

#[tokio::test(start_paused = true)]
async fn a_rejected_result_reads_down_while_the_poll_is_held_and_the_claim_hangs() {
    let mut scenario = Scenario::new().await;
    scenario.site.set("AGENT_MXID", AGENT);
    scenario.start_with_a_blip().await;
    scenario.step("a task is served", |gateway| {
        gateway.tasks = vec![json!({"id": "task-1"})]
    });
    scenario.pass(1).await;
    scenario.step("a poll is held", |gateway| gateway.poll = Answer::Hang);
    scenario.stays(2, SERVING).await;
    scenario.step("the token is revoked, and the agent answers", |gateway| {
        (gateway.credential, gateway.claim, gateway.poll) =
            (Answer::Status(401), Answer::Hang, Answer::Usual);
    });
    scenario.site.write("results/task-1.txt", "answer");
    scenario.pass(2).await;
    scenario.stays(10, NEEDS_A_PERSON).await;
    assert_eq!(
        (
            scenario.clock.times("result").len(),
            scenario.clock.times("claim").len()
        ),
        (1, 1)
    );
    scenario.rotate();
    assert_eq!(scenario.pass(2).await.key, SERVING);
    assert_eq!(
        scenario.script.lock().unwrap().accepted,
        [as_posted(json!({"id": "task-1", "body": "answer"}))]
    );
    scenario.finish("rejected_result");
}

#[tokio::test(start_paused = true)]
async fn a_rejection_on_one_route_reads_down_once_and_cannot_keep_the_link_down() {
    let routes: [fn(&mut Script) -> &mut Answer; 3] = [
        |script| &mut script.ack,
        |script| &mut script.result,
        |script| &mut script.heartbeat,
    ];
    for (route, status) in routes
        .into_iter()
        .flat_map(|route| [(route, 401), (route, 403)])
    {
        let mut scenario = Scenario::after_a_blip().await;
        scenario.step("one route rejects", |gateway| {
            *route(gateway) = Answer::Status(status);
            gateway.tasks = vec![json!({"id": "task-1"})];
        });
        let mut keys = vec![scenario.pass(1).await.key];
        scenario.site.write("results/task-1.txt", "answer");
        keys.extend(scenario.watch(200, 1).await.iter().map(|row| row.key));
        keys.dedup();
        assert!(
            keys.ends_with(&[NEEDS_A_PERSON, SERVING]) && keys.len() <= 3,
            "{keys:?}"
        );
    }
}
