//! Input at and past each limit.

use std::fs::{self, File};

use bridge_tests::hop::Act;
use bridge_tests::site::{soon, until};
use remote_gateway_bridge::sandbox::{self, Outcome};

use super::Rig;
use crate::BRIDGE;

#[tokio::test]
async fn a_result_of_8_mib_is_sent_and_a_larger_one_is_set_aside_unread() {
    let rig = Rig::new().await;
    let bridge = rig.start().await;
    for (id, size) in [("over", (8 << 20) + 1), ("vast", 300 << 20)] {
        rig.serve(id).await;
        File::create(rig.site.path(&format!("results/{id}.txt")))
            .unwrap()
            .set_len(size)
            .unwrap();
    }
    until("both to be set aside", || {
        bridge
            .log()
            .matches("larger than the limit of 8 MiB")
            .count()
            == 2
    })
    .await;
    assert_eq!(rig.set_aside("over").await.len(), (8 << 20) + 1);
    #[cfg(target_os = "linux")]
    assert!(super::vital(&bridge, "VmHWM") * 1024 < 100_000_000);

    rig.serve("full").await;
    rig.write_result("full", "a".repeat(8 << 20));
    assert_eq!(rig.answer("full").await.len(), 8 << 20);
}

#[tokio::test]
async fn a_settings_file_may_have_1_mib_and_no_more() {
    let mut rig = Rig::new().await;
    let token = fs::read_to_string(rig.sandbox.token_file()).unwrap();
    let padded = |size: usize| token.clone() + &"#".repeat(size - token.len());
    rig.site
        .set("REMOTE_TASK_TOKEN_FILE", "token")
        .write("token", padded((1 << 20) + 1));
    let mut refused = rig.site.start(BRIDGE);
    assert_eq!(refused.exit_code().await, Some(1));
    assert!(
        refused
            .log()
            .contains("larger than the limit of 1048576 bytes")
    );

    rig.site.write("token", padded(1 << 20));
    for file in [
        "gateway-status.json",
        "core-status.json",
        "locks/gateway-bridge.lock",
    ] {
        File::create(rig.site.path(&format!("state/{file}")))
            .unwrap()
            .set_len(300 << 20)
            .unwrap();
    }
    let _bridge = rig.start().await;
    rig.carry("task-1").await;
    #[cfg(target_os = "linux")]
    assert!(super::vital(&_bridge, "VmHWM") * 1024 < 100_000_000);
}

#[tokio::test]
async fn a_task_that_is_nested_too_deeply_costs_no_other() {
    let rig = Rig::new().await;
    let entry = |depth: usize| {
        format!(
            r#"{{"id": "{depth}", "picker_args": {}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    let entries = [1_000_000, DEPTH + 1, DEPTH].map(entry).join(",");
    rig.hop.rule(move |request| match request.is("tasks") {
        true => Act::reply(200, "", &format!(r#"{{"tasks": [{entries}]}}"#)),
        false => Act::Pass,
    });
    let rejected = [1_000_000, DEPTH + 1].map(|depth| depth.to_string());
    rig.sandbox.send_batch(
        rejected
            .iter()
            .map(|id| sandbox::task(id, "known, so that its rejection is recorded")),
    );
    let _bridge = rig.start().await;
    rig.site.until_task(&DEPTH.to_string()).await;
    soon(rig.sandbox.drained()).await;
    assert!(
        rejected
            .iter()
            .all(|id| rig.sandbox.record(id).unwrap().outcome == Some(Outcome::Rejected))
    );
    assert_eq!(rig.site.list("tasks").len(), 1);
}

const DEPTH: usize = 127;
