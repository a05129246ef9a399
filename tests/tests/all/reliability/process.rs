//! Second daemons, signals, the stall exit and swapped token files.

use std::fs;
use std::os::unix::fs::symlink;

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use remote_gateway_bridge::sandbox::Rejection;
use serde_json::json;

use super::{Rig, in_flight, until_landed};
use crate::BRIDGE;

#[tokio::test]
async fn a_second_daemon_exits_75_names_the_holder_and_leaves_its_status_alone() {
    let rig = Rig::new().await;
    let holder = rig.start().await;
    let elsewhere = rig.hop.site(&rig.sandbox);
    for site in [&rig.site, &elsewhere] {
        let mut second = site.start(BRIDGE);
        assert_eq!(second.exit_code().await, Some(75));
        assert!(second.log().contains(&format!("process {} ", holder.pid())));
        let status = rig.site.status();
        assert_eq!(
            (&status["pid"], &status["connected"]),
            (&json!(holder.pid()), &json!(true))
        );
    }
    assert!(elsewhere.status().is_null());
    assert_eq!(
        rig.sandbox
            .traffic()
            .polls
            .iter()
            .filter(|poll| poll.wait.is_zero())
            .count(),
        1
    );
    rig.carry("task-1").await;
}

#[tokio::test]
async fn a_kill_leaves_no_lock_that_stops_the_next_daemon_here_or_elsewhere() {
    let mut rig = Rig::new().await;
    let mut first = rig.start().await;
    rig.serve("task-1").await;
    // Not reaped, as under a supervisor that is slow to notice.
    first.halt(rustix::process::Signal::KILL);
    let mut second = rig.start().await;
    rig.write_result("task-1", "answer");
    assert_eq!(rig.answer("task-1").await, "answer");

    second.kill();
    rig.site = rig.hop.site(&rig.sandbox);
    rig.start().await;
}

#[tokio::test]
async fn a_stall_exits_69_only_for_a_supervisor() {
    let mut rig = Rig::new().await;
    rig.sandbox.begin_outage(502);
    let mut alone = rig
        .site
        .set("REMOTE_TASK_POLL_STALL_EXIT_S", "1")
        .start(BRIDGE);
    until("the stall in the log", || alone.log().contains("stalled: ")).await;
    until("the stall in the status", || {
        rig.site.status()["error"].to_string().contains("stalled: ")
    })
    .await;
    assert_eq!(alone.stop().await, Some(0));

    let mut supervised = rig
        .site
        .set("SUTANDO_BRIDGE_RESTART_OWNER", "launchd")
        .start(BRIDGE);
    assert_eq!(supervised.exit_code().await, Some(69));
    assert_eq!(rig.site.status()["connected"], false);
}

#[tokio::test]
async fn sigterm_in_a_poll_and_a_hung_post_exits_0_and_keeps_the_result() {
    let rig = Rig::new().await;
    rig.hop.once("results", Act::SILENCE);
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    rig.write_result("task-1", "answer");
    until("the post, and a held poll", || {
        rig.hop.requests("results").len() == 1 && rig.hop.requests("tasks").len() == 3
    })
    .await;
    assert_eq!(bridge.stop().await, Some(0));
    assert_eq!(rig.hop.requests("tasks").len(), 3);
    assert_eq!(
        (&rig.site.status()["connected"], in_flight(&rig.site)),
        (&json!(false), json!(["task-1"]))
    );

    let _bridge = rig.start().await;
    until_landed(&rig.site).await;
    assert_eq!(rig.posted("task-1"), ["answer"]);
}

#[tokio::test]
async fn sigterm_in_a_burst_stores_every_task_that_it_acknowledges() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.sandbox
        .send_batch((0..50).map(bridge_tests::agent::task));
    until("the reply to be taken in", || {
        rig.hop.requests("tasks").len() == 3
    })
    .await;
    assert_eq!(bridge.stop().await, Some(0));
    let (queued, recorded) = (rig.site.list("tasks"), in_flight(&rig.site));
    for id in rig
        .sandbox
        .records()
        .iter()
        .filter(|task| !task.acks.is_empty())
        .map(|task| &task.id)
    {
        assert!(
            queued.contains(&format!("{id}.txt"))
                && recorded.as_array().unwrap().contains(&json!(id))
        );
    }
    // A slow disk may not finish in the second that a stop allows, but the tasks were not dropped.
    assert!(queued.len() == 50 || !super::temporary_files(&rig.site.path("tasks")).is_empty());
}

#[tokio::test]
async fn a_token_file_is_followed_through_renames_link_swaps_and_gaps() {
    let mut rig = Rig::new().await;
    let token = rig.site.path("token");
    rig.site
        .set("REMOTE_TASK_TOKEN_FILE", &token)
        .set("REMOTE_AUTH_RECHECK_INTERVAL", "1")
        .set("REMOTE_REENROLL_PROBE_EVERY", "2");
    let current = || fs::read(rig.sandbox.token_file()).unwrap();
    rig.site.write("token", current());
    let _bridge = rig.start().await;

    for (round, by_link) in [false, true, true].into_iter().enumerate() {
        rig.sandbox.rotate().unwrap();
        rig.site.until_state("auth_wait").await;
        if by_link {
            rig.site.write(&format!("version-{round}"), current());
            symlink(format!("version-{round}"), rig.site.path("next")).unwrap();
            fs::rename(rig.site.path("next"), &token).unwrap();
        } else {
            fs::remove_file(&token).unwrap();
            // The file is read many times between two probes.
            let probes = || rig.hop.requests("agents").len();
            let before = probes();
            until("a probe", || probes() > before).await;
            rig.site.write("token", current());
        }
        rig.site.until_state("serving").await;
    }

    fs::remove_file(&token).unwrap();
    rig.sandbox.revoke(Rejection::Unauthorized);
    rig.site.until_state("auth_wait").await;
    rig.sandbox.restore();
    rig.carry("task-1").await;
}
