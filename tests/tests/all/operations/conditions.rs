//! Conditions as the commands show them, and each way to fail to start or to die.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use bridge_tests::site::{Site, until};
use gateway_classifier::gateway::{Action, Reason};
use remote_gateway_bridge::workspace::Workspace;
use remote_gateway_bridge::workspace::locks::StatusLock;
use rustix::process::Signal;

use super::health::{assert_samples, get, listening};
use super::{ask, sandbox, serving};
use crate::BRIDGE;

fn reads(site: &Site) -> (Reason, Action) {
    (site.verdict().reason, site.verdict().action)
}

#[tokio::test]
async fn a_failing_hook_shows_with_its_fix_until_one_works_and_fails_only_a_strict_status() {
    let (sandbox, mut site) = sandbox().await;
    site.set("REMOTE_TASK_ON_TASK", "sh -c 'cat >&2; test -e mended'");
    let mut bridge = serving(&site).await;
    ask(&site, &["status", "--strict"]).await.is(0, &[]);
    sandbox.send("private words");
    until("the condition", || {
        site.verdict().conditions.contains("hook_failing")
    })
    .await;
    bridge.stop().await;
    let _bridge = serving(&site).await;

    ask(&site, &["status"])
        .await
        .is(0, &["alive", "hook_failing for", "exit code 1", "fix: "])
        .lacks("private words");
    let shown = ask(&site, &["status", "--strict", "--json"])
        .await
        .is(1, &[])
        .json();
    assert_eq!(
        shown["instances"][0]["conditions"],
        site.status()["conditions"]
    );
    site.write("mended", "");
    sandbox.send("more");
    until("its end", || site.verdict().conditions.is_empty()).await;
}

#[tokio::test]
async fn the_listener_and_status_show_a_results_directory_that_is_a_file() {
    let (_sandbox, site, _bridge, address) = listening().await;
    let storage = r#"condition_active{code="storage",action="human"}"#;
    assert_samples(
        &get(&address, "/metrics").await.1,
        &[&format!("{storage} 0")],
    );
    until("the file", || {
        fs::remove_dir(site.path("results"))
            .and_then(|()| fs::write(site.path("results"), ""))
            .is_ok()
    })
    .await;
    site.until_state("stalled").await;
    assert_eq!(get(&address, "/readyz").await.0, 503);
    assert_samples(
        &get(&address, "/metrics").await.1,
        &[&format!("{storage} 1")],
    );
    ask(&site, &["status"])
        .await
        .is(1, &["down (storage)", "/results"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hung_directory_stops_neither_the_listener_nor_the_status_file_unless_it_holds_that() {
    let hang = async |directory: &str| {
        let (sandbox, mut site) = sandbox().await;
        bridge_tests::faults::preload(&mut site);
        let (bridge, address) = super::health::listen(&mut site).await;
        site.write(
            bridge_tests::faults::HANG,
            site.path(directory).to_str().unwrap(),
        );
        sandbox.send("question");
        let start = std::time::Instant::now();
        while get(&address, "/readyz").await.0 == 200 {
            assert!(
                start.elapsed() < 2 * bridge_tests::site::PATIENCE,
                "{directory}"
            );
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        assert_samples(
            &get(&address, "/metrics").await.1,
            &[r#"action{action="human"} 1"#],
        );
        if directory != "state" {
            assert_eq!(site.until_state("stalled").await["cause"], "storage");
        }
        fs::remove_file(site.path(bridge_tests::faults::HANG)).unwrap();
        until("the recovery", || {
            bridge.log().contains("the disk answers again")
        })
        .await;
        site.until_state("serving").await;
    };
    tokio::join!(hang("tasks"), hang("results"), hang("state"));
}

#[tokio::test]
async fn a_silent_bridge_is_restarted_unless_it_could_not_write_or_has_just_started() {
    let (_sandbox, site) = sandbox().await;
    let mut bridge = serving(&site).await;
    bridge.halt(Signal::STOP);
    site.age_while_awake(120.0);
    assert_ne!(site.verdict().action, Action::Restart);
    site.age_while_awake(60.0);
    assert_eq!(reads(&site), (Reason::Frozen, Action::Restart));
    ask(&site, &["status"])
        .await
        .is(1, &["down (frozen)", "kill -KILL"]);

    let set_mode =
        |mode| fs::set_permissions(site.path("state"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o500);
    assert_eq!(reads(&site), (Reason::Storage, Action::Human));
    bridge.kill();
    assert_eq!(reads(&site), (Reason::Storage, Action::Human));
    ask(&site, &["status"])
        .await
        .is(1, &["read-only"])
        .lacks("process ");
    set_mode(0o700);
    assert_eq!(reads(&site), (Reason::WriterDead, Action::Restart));

    let [tasks, results, state] = ["tasks", "results", "state"].map(|name| site.path(name));
    let _successor = StatusLock::acquire(&Workspace {
        tasks,
        results,
        state,
        instance: Default::default(),
    })
    .unwrap();
    assert_ne!(site.verdict().action, Action::Restart);
}

#[tokio::test]
async fn a_start_that_no_restart_can_mend_never_leaves_a_call_for_one() {
    let breakages: [fn(&mut Site); 4] = [
        |site| _ = site.set("AGENT_CONNECT_RESULT_DIR", site.path("tasks")),
        |site| {
            fs::remove_dir_all(site.path("state/locks")).unwrap();
            site.write("state/locks", "");
        },
        |site| {
            let lock = site.path("state/gateway-status.lock");
            fs::remove_file(&lock)
                .and_then(|()| fs::create_dir(&lock))
                .unwrap();
        },
        |site| _ = site.set("REMOTE_TASK_TOKEN_FILE", site.path("oauth/403/token")),
    ];
    let like_a_rejection = regex::Regex::new(r"\b(401|403)\b|auth").unwrap();
    for breakage in breakages {
        let (_sandbox, mut site) = sandbox().await;
        serving(&site).await.stop().await;
        assert_eq!(reads(&site), (Reason::Stopped, Action::Restart));
        breakage(&mut site);
        assert_eq!(site.start(BRIDGE).exit_code().await, Some(1));
        assert_eq!(reads(&site), (Reason::Misconfigured, Action::Human));
        assert!(
            !like_a_rejection.is_match(site.status()["error"].as_str().unwrap()),
            "{}",
            site.status()
        );
    }
}

#[tokio::test]
async fn a_token_that_another_workspace_polls_with_needs_a_person() {
    let (sandbox, first) = sandbox().await;
    let second = Site::on(&sandbox);
    serving(&second).await.kill();
    let _bridge = serving(&first).await;
    assert_eq!(second.start(BRIDGE).exit_code().await, Some(75));
    assert_eq!(reads(&second), (Reason::Misconfigured, Action::Human));
    assert_eq!(reads(&first), (Reason::Serving, Action::None));
}
