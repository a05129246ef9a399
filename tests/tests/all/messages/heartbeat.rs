//! What the bridge says about itself.

use serde_json::json;

use super::gateway::Route;
use super::rig::Rig;

#[tokio::test]
async fn the_heartbeat_advertises_only_what_is_done() {
    let mut rig = Rig::new().await;
    rig.set("REMOTE_HEALTH_COMMAND", "true");
    rig.start();
    let expected = json!({
        "client": "sutando-gateway-client",
        "protocol_version": 1,
        "provider": "remote",
        "tier": "owner",
        "inflight": 0,
        "package_version": env!("CARGO_PKG_VERSION"),
        "capabilities": ["task-ack", "heartbeat", "result-skip-markers", "core-status", "team-collaborator", "voice-outcome-v1"],
    });
    assert_eq!(rig.requests(Route::Heartbeat, 1).await[0], expected);
}

#[tokio::test]
async fn the_heartbeat_gives_the_cap_and_counts_tasks_from_before_the_start() {
    let mut rig = Rig::new().await;
    rig.set("REMOTE_TASK_TIER", "team");
    rig.set("REMOTE_TASK_PROVIDER", "relay");
    rig.write("state/remote-task-inflight.json", r#"["task-1"]"#);
    rig.write(
        "tasks/task-1.txt",
        "id: task-1\ntask_layout: mid\ntask: hello\naccess_tier: team\n",
    );
    rig.start();
    let beat = &rig.requests(Route::Heartbeat, 1).await[0];
    assert_eq!(
        json!([beat["tier"], beat["provider"], beat["inflight"]]),
        json!(["team", "relay", 1])
    );
}

#[tokio::test]
async fn the_agents_status_is_forwarded_only_as_short_text() {
    let long = json!({"status": " running ", "step": "é".repeat(600)}).to_string();
    for (file, status, step) in [
        (
            long.as_str(),
            Some(json!("running")),
            Some(json!("é".repeat(500))),
        ),
        (
            r#"{"status": "idle", "step": "stale"}"#,
            Some(json!("idle")),
            None,
        ),
        (r#"{"status": 7, "step": ["a"]}"#, None, None),
        ("{", None, None),
    ] {
        let mut rig = Rig::new().await;
        rig.write("state/core-status.json", file);
        rig.start();
        let beat = &rig.requests(Route::Heartbeat, 1).await[0];
        assert_eq!(
            (beat.get("status"), beat.get("step")),
            (status.as_ref(), step.as_ref()),
            "{file}"
        );
    }
}
