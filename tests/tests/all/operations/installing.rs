//! `service install`, and what `run` does for a manager. `.ci/systemd` tries the unit under a real one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use bridge_tests::site::{Site, until};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::config_file::{bare_site, configure, token_line};
use super::{Said, ask, command, sandbox};
use crate::BRIDGE;

/// Puts managers that only note their arguments first on the path, so that no test can reach a real one.
fn with_stand_ins(site: &mut Site) {
    for name in ["bin/systemctl", "bin/launchctl"] {
        site.write(name, "#!/bin/sh\necho \"$*\" >> ~/calls\n");
        fs::set_permissions(site.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    site.set(
        "PATH",
        format!("{}:/usr/bin:/bin", site.path("bin").display()),
    );
}

#[tokio::test]
async fn a_program_in_a_cache_or_a_token_in_a_variable_is_not_installed() {
    let mut site = bare_site();
    with_stand_ins(&mut site);
    site.set("REMOTE_TASK_TOKEN", "https://gateway.invalid/relay|made-up");
    let cache = fs::canonicalize(BRIDGE).unwrap();
    site.set("UV_CACHE_DIR", cache.parent().unwrap());
    ask(&site, &["service", "install"])
        .await
        .is(1, &["may be emptied", "the token is left out"]);
    ask(&site, &["service", "uninstall"])
        .await
        .is(0, &["Nothing to do"]);
    assert_eq!(site.read("calls"), None);
}

#[tokio::test]
async fn a_definition_leaves_to_the_config_file_what_that_gives() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = bare_site();
    let lines = "REMOTE_TASK_TIER=team\nREMOTE_BRIDGE_EXEC=cat -u\nHTTPS_PROXY=proxy.invalid:1\n";
    configure(&site, "work", &(token_line(&sandbox) + lines));
    for (manager, wanted) in [
        ("systemd", [" run --agent work\n", "UMask=0077"]),
        (
            "launchd",
            [
                "<string>work</string>",
                "Library/Logs/remote-gateway-bridge-work.log",
            ],
        ),
    ] {
        let said = ask(
            &site,
            &[
                "service",
                manager,
                "--agent",
                "work",
                "--exec-timeout",
                "2m",
            ],
        )
        .await;
        said.is(0, &wanted)
            .is(0, &["REMOTE_BRIDGE_CONFIG_DIR", "PATH", "TIMEOUT_S"]);
        for left in [
            "TIER",
            "cat -u",
            "PROXY",
            "AGENT_CONNECT",
            &sandbox.secret(),
        ] {
            said.lacks(left);
        }
    }
}

#[tokio::test]
async fn launchd_is_told_to_unload_the_job_that_is_removed() {
    let mut site = bare_site();
    with_stand_ins(&mut site);
    let job = "Library/LaunchAgents/remote-gateway-bridge.plist";
    site.write(job, "");
    ask(&site, &["service", "uninstall", "--manager", "launchd"])
        .await
        .is(0, &["removed"]);
    let user = rustix::process::getuid().as_raw();
    assert_eq!(
        site.read("calls").unwrap(),
        format!("bootout gui/{user}/remote-gateway-bridge\n")
    );
    assert_eq!(site.read(job), None);
}

#[tokio::test]
async fn under_launchd_a_signal_asks_for_a_restart_and_a_refusal_leaves_a_trace() {
    let (_sandbox, mut site) = sandbox().await;
    let log = |site: &Site| site.read("logs/gateway-bridge.log").unwrap_or_default();
    let mut bridge = site.spawn(command(&site, &["run", "--launchd"]));
    until("the log", || log(&site).contains("the link is starting")).await;
    assert_eq!(bridge.stop().await, Some(143));
    assert!(
        !bridge.log().contains("the link is"),
        "nothing caps this one"
    );

    site.set("REMOTE_TASK_POLL_WAIT", "soon");
    ask(&site, &["run", "--launchd"])
        .await
        .is(0, &["REMOTE_TASK_POLL_WAIT"]);
    assert!(log(&site).contains("REMOTE_TASK_POLL_WAIT"));
}

#[tokio::test]
async fn a_supervisor_is_asked_to_retry_only_a_fault_that_may_pass() {
    let (_sandbox, mut site) = sandbox().await;
    symlink(site.path("unmounted/disk/tasks"), site.path("tasks")).unwrap();
    let code = async |site: &Site| Said::by(command(site, &[])).await.code;
    assert_eq!(code(&site).await, 1);
    assert_eq!(
        code(site.set("SUTANDO_BRIDGE_RESTART_OWNER", "systemd")).await,
        69
    );
    assert_eq!(code(site.set("REMOTE_TASK_POLL_WAIT", "soon")).await, 1);
}

#[tokio::test]
async fn a_token_file_is_retried_while_it_is_missing_but_not_once_it_is_empty() {
    for name in ["REMOTE_TASK_TOKEN_FILE", "AG2_DEVICE_ENV"] {
        let mut site = bare_site();
        let path = site.path("late/token");
        site.set(name, path)
            .set("SUTANDO_BRIDGE_RESTART_OWNER", "systemd");
        ask(&site, &["run"]).await.is(69, &["late/token"]);
        site.write("late/token", "");
        ask(&site, &["run"]).await.is(1, &["late/token"]);
    }
}
