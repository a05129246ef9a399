//! The health row and the health report, as the gateway gets them in the heartbeat.

use std::fs::File;

use bridge_tests::site::{Process, Site, eventually, until};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use serde_json::{Value, json};

use super::{Bridge, with};
use crate::messages::gateway::{Route, task};
use crate::messages::rig::{Rig, SECRET};

const CAPABILITY: &str = "worker_health.v1";

on_both!(
    a_row_is_sent_with_its_five_keys_and_the_bridges_own_motion,
    a_command_that_gives_no_valid_row_adds_nothing,
    the_report_overrules_the_core_only_when_it_has_something_to_say,
);

fn run(rig: &Rig, bridge: Bridge) -> Process {
    match bridge {
        Bridge::Ours => Site::start(rig, crate::BRIDGE),
        Bridge::Python => rig.start_python(),
    }
}

async fn with_command(script: &str) -> Rig {
    let mut rig = Rig::new().await;
    rig.write("my health.sh", script);
    rig.set("REMOTE_HEALTH_COMMAND", "sh 'my health.sh'");
    rig
}

async fn until_beat(rig: &Rig, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
    let last = || rig.gateway.bodies(Route::Heartbeat).pop();
    eventually(what, || last().filter(&fits)).await
}

fn offers_health(beat: &Value) -> bool {
    let capabilities = beat["capabilities"].as_array().unwrap();
    capabilities.contains(&json!(CAPABILITY))
}

/// Each wait ends well before the minute in which a heartbeat would have come anyway.
async fn a_row_is_sent_with_its_five_keys_and_the_bridges_own_motion(bridge: Bridge) {
    let row = json!({"motion": "unknown", "condition": "abnormal", "reason": "no-quota", "path": "/private"});
    let mut rig = with_command(&format!("env > env; cat; echo '{row}'")).await;
    rig.set("COPY", SECRET);
    let _bridge = run(&rig, bridge);
    let beat = until_beat(&rig, "a row", |beat| beat["health"].is_object()).await;
    let sent = json!({"alive": null, "motion": "idle", "condition": "abnormal", "reason": "no-quota", "since": null});
    assert_eq!(beat["health"], sent);
    assert!(offers_health(&beat));
    assert!(!rig.read("env").unwrap().contains(SECRET));

    rig.queue(&task("task-1", "hello")).await;
    until_beat(&rig, "motion", |beat| beat["health"]["motion"] == "moving").await;
    rig.write("results/task-1.txt", "done");
    until_beat(&rig, "rest", |beat| beat["health"] == sent).await;
}

async fn a_command_that_gives_no_valid_row_adds_nothing(bridge: Bridge) {
    let good = r#"echo '{"motion": "unknown", "condition": "healthy"}'"#;
    for (script, words) in [
        (format!("{good}; exit 3"), "exit status: 3"),
        (format!("{good}; printf %5000s"), "over 4096 bytes"),
        (good.replace("healthy", "fine"), "`condition` must be"),
    ] {
        let rig = with_command(&script).await;
        let process = run(&rig, bridge);
        until("the fault", || process.log().contains("health command")).await;
        if bridge == Bridge::Ours {
            assert!(until_condition(&rig).await.contains(words), "{script}");
        }
        // With a row, this task would change its motion and so bring a heartbeat.
        rig.queue(&task("task-1", "hello")).await;
        for beat in rig.requests(Route::Heartbeat, 1).await {
            assert!(beat.get("health").is_none() && !offers_health(&beat));
        }
    }
}

async fn until_condition(rig: &Rig) -> String {
    eventually("the condition", || {
        let conditions = rig.status()["conditions"].as_array()?.clone();
        let found = (conditions.iter()).find(|one| one["code"] == "health_failing")?;
        Some(found["message"].to_string())
    })
    .await
}

async fn the_report_overrules_the_core_only_when_it_has_something_to_say(bridge: Bridge) {
    let now = SystemClock.unix_now();
    let report = |fields| {
        let failing = json!({"version": 1, "checked_at": now - 5.0, "total": 9, "failures": 7, "names": ["private"]});
        with(failing, fields).to_string()
    };
    for (core, report, status, step) in [
        ("running", report(json!({})), "error", "7"),
        ("offline", report(json!({})), "offline", "own"),
        ("error", "{".to_owned(), "error", "own"),
        ("running", "{".to_owned(), "unknown", "unavailable"),
        (
            "running",
            report(json!({"total": 0, "failures": 0})),
            "unknown",
            "unavailable",
        ),
        (
            "running",
            report(json!({"checked_at": now + 3600.0})),
            "unknown",
            "unavailable",
        ),
        (
            "running",
            report(json!({"checked_at": now - 2200.0})),
            "running",
            "own",
        ),
        ("running", report(json!({"failures": 0})), "running", "own"),
    ] {
        let rig = Rig::new().await;
        let core = json!({"status": core, "step": "own"});
        rig.write("state/core-status.json", core.to_string());
        rig.write("state/agent-health.json", &report);
        let _bridge = run(&rig, bridge);
        let beat = until_beat(&rig, "a heartbeat", |_| true).await;
        assert_eq!(beat["status"], status, "{report}");
        assert!(beat["step"].to_string().contains(step), "{beat}");
        assert!(!beat.to_string().contains("private"));
    }
}

/// The pipe ends only when the command's child, which holds it open, has gone too.
#[tokio::test]
async fn a_command_that_hangs_is_ended_with_its_children_and_holds_up_no_task() {
    for is_stopped in [true, false] {
        let rig = with_command("sleep 100 > pipe & wait").await;
        assert!(
            rig.command("mkfifo")
                .arg("pipe")
                .status()
                .unwrap()
                .success()
        );
        let path = rig.path("pipe");
        let mut bridge = run(&rig, Bridge::Ours);
        let opened = std::thread::spawn(move || File::open(path).unwrap());
        until("the command's child", || opened.is_finished()).await;
        let read = std::thread::spawn(move || std::io::read_to_string(opened.join().unwrap()));
        rig.queue(&task("task-1", "hello")).await;
        if is_stopped {
            assert_eq!(bridge.stop().await, Some(0));
        } else {
            assert!(until_condition(&rig).await.contains("ended after 10 s"));
        }
        until("the child's end", || read.is_finished()).await;
    }
}

#[tokio::test]
async fn a_child_that_outlives_the_command_does_not_cost_the_row() {
    let row = json!({"motion": "idle", "condition": "healthy"});
    let linger = "while [ -e 'my health.sh' ]; do sleep 1; done &";
    let rig = with_command(&format!("{linger} echo '{row}'")).await;
    let _bridge = run(&rig, Bridge::Ours);
    until_beat(&rig, "a row", offers_health).await;
}
