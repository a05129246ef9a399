//! Several bridges in one workspace, and whose agent each is.

use bridge_tests::site::{as_posted, until};
use serde_json::json;

use super::gateway::{Route, task};
use super::rig::Rig;

#[tokio::test]
async fn two_instances_keep_apart_tasks_with_the_same_id() {
    let (mut plain, mut named) = (Rig::new().await, Rig::new().await);
    named.set("GATEWAY_INSTANCE", "dev");
    for (name, directory) in [("TASK", "tasks"), ("RESULT", "results"), ("STATE", "state")] {
        named.set(&format!("AGENT_CONNECT_{name}_DIR"), plain.path(directory));
    }
    for rig in [&mut plain, &mut named] {
        rig.start();
        rig.queue(&task("task-1", "hello")).await;
    }
    assert_eq!(plain.tree("tasks"), ["task-1.txt", "task-dev~task-1.txt"]);
    for file in [
        "gateway-status.dev.json",
        "locks/gateway-bridge.dev.lock",
        "remote-task-inflight.dev.json",
    ] {
        until(file, || plain.path("state").join(file).exists()).await;
    }

    plain.write("results/task-dev~task-1.txt", "for dev");
    plain.write("results/task-1.txt", "for the default");
    until("the archive", || plain.tree("tasks/archive").len() == 2).await;
    assert_eq!(
        plain.gateway.bodies(Route::Result),
        [as_posted(
            json!({"id": "task-1", "body": "for the default"})
        )]
    );
    assert_eq!(
        named.gateway.bodies(Route::Result),
        [as_posted(json!({"id": "task-1", "body": "for dev"}))]
    );
}

#[tokio::test]
async fn an_identity_and_a_tier_map_written_later_apply_to_the_next_task() {
    let mut rig = Rig::new().await;
    rig.env.remove("AGENT_MXID");
    let config = rig.root().to_owned();
    rig.set("CLAUDE_CONFIG_DIR", config);
    rig.start();
    rig.queue(&task("task-1", "hello")).await;
    rig.write(
        "state/auth/ag2space.json",
        r#"{"agent_id": "@late:example.org"}"#,
    );
    rig.write(
        "channels/ag2space/access.json",
        r#"{"tierMap": {"@owner:example.org": "taem"}}"#,
    );
    rig.queue(&task("task-2", "hello")).await;
    rig.queue(&task("task-3", "hello")).await;

    let (before, after) = (
        rig.read("tasks/task-1.txt").unwrap(),
        rig.read("tasks/task-2.txt").unwrap(),
    );
    assert!(
        !before.contains("receiving_instance") && before.contains("\naccess_tier: owner\n"),
        "{before}"
    );
    assert!(
        after.contains("receiving_instance: @late:example.org\n"),
        "{after}"
    );
    assert!(after.contains("\naccess_tier: guest\n"), "{after}");
    let log = rig.until_logged("task-3 came").await;
    assert_eq!(log.matches("is not owner, team or guest").count(), 1);
}
