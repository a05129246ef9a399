//! `service install`, and what `run` does for a manager. `.ci/systemd` tries the unit under a real one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use bridge_tests::site::{Site, until};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::config_file::{bare_site, configure, token_line};
use super::{Said, ask, assert_doctor_blames, command, sandbox};
use crate::BRIDGE;

/// Puts managers that only note their arguments first on the path, so that no test can reach a real one.
pub fn with_stand_ins(site: &mut Site) {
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

const DEFINITIONS: [(&str, &str); 2] = [
    (
        "systemd",
        ".config/systemd/user/remote-gateway-bridge.service",
    ),
    (
        "launchd",
        "Library/LaunchAgents/remote-gateway-bridge.plist",
    ),
];

/// An agent that is a script for Node, beside a stand-in for that, as nvm keeps them.
fn with_node(site: &mut Site, version: &str) {
    for (name, text) in [
        ("agent", "#!/usr/bin/env made-up-node\n"),
        ("made-up-node", "#!/bin/sh\n"),
    ] {
        let path = format!("{version}/{name}");
        site.write(&path, text);
        fs::set_permissions(site.path(&path), Permissions::from_mode(0o755)).unwrap();
    }
    site.set("PATH", site.path(version));
}

#[tokio::test]
async fn doctor_judges_a_service_by_its_own_path_and_directory() {
    for (manager, file) in DEFINITIONS {
        let (_sandbox, mut site) = sandbox().await;
        with_node(&mut site, "v20");
        fs::create_dir(site.path("project")).unwrap();
        let mut print = command(&site, &["service", manager, "--exec", "agent"]);
        print.current_dir(site.path("project"));
        site.write(file, Said::by(print).await.out);
        with_node(&mut site, "v22");
        site.set("REMOTE_BRIDGE_EXEC", "agent");
        ask(&site, &["doctor"]).await.is(0, &["pass  service"]);

        for (removed, phrase) in [
            ("v20/made-up-node", "made-up-node is not on PATH ("),
            ("v20/agent", "agent is not on PATH ("),
        ] {
            fs::remove_file(site.path(removed)).unwrap();
            assert_doctor_blames(
                &site,
                "service",
                &[phrase, "/v20)", "service install` again"],
            )
            .await;
        }
        fs::remove_dir(site.path("project")).unwrap();
        assert_doctor_blames(&site, "service", &["project", "has gone"]).await;
    }
}

#[tokio::test]
async fn doctor_reads_a_units_drop_ins_and_misses_its_program() {
    let ((_sandbox, site), (manager, unit)) = (sandbox().await, DEFINITIONS[0]);
    site.write(unit, ask(&site, &["service", manager]).await.out);
    site.write("more", "REMOTE_TASK_POLL_WAIT=later\n");
    for (line, phrase) in [
        ("Environment=A=b REMOTE_TASK_POLL_WAIT=soon", "soon"),
        (
            "EnvironmentFile=-%h/more\nEnvironment=REMOTE_TASK_POLL_WAIT=1",
            "later",
        ),
        ("ExecStart=\nExecStart=%h/moved run", "moved, has gone"),
    ] {
        site.write(
            &format!("{unit}.d/override.conf"),
            format!("[Service]\n{line}\n"),
        );
        assert_doctor_blames(&site, "service", &[phrase]).await;
    }
}

#[tokio::test]
async fn what_macos_keeps_from_a_service_is_said_only_where_it_applies() {
    let mut site = Site::at("https://gateway.invalid/relay");
    ask(&site, &["service", "launchd"])
        .await
        .is(0, &[])
        .lacks("Privacy");
    let said = ask(&site, &["service", "launchd", "--exec", "cat"]).await;
    said.is(0, &["the agent lacks Terminal's access"]);

    let tasks = site.path("Documents/tasks");
    site.set("AGENT_CONNECT_TASK_DIR", tasks)
        .write("token", "https://made-up.local/relay|made-up-secret");
    let said = ask(&site, &["service", "launchd"]).await;
    said.is(0, &["Documents until you allow it", "Local Network"]);
    ask(&site, &["service", "systemd"])
        .await
        .is(0, &[])
        .lacks("Privacy");
}

#[tokio::test]
async fn an_agent_is_not_set_up_under_anothers_name_in_another_case() {
    let (sandbox, site) = (
        Sandbox::start(Options::default()).await.unwrap(),
        bare_site(),
    );
    configure(&site, "work", &token_line(&sandbox));
    for (name, twin) in [("Work", "--agent work"), ("DEFAULT", "--agent default")] {
        for verb in ["setup", "run", "retire"] {
            ask(&site, &[verb, "--agent", name])
                .await
                .is(1, &["only in case", twin]);
        }
    }
    // Where the disk tells them apart, two that an earlier release set up both go on working.
    configure(&site, "Work", &token_line(&sandbox));
    if site.list(".config/remote-gateway-bridge").len() == 2 {
        for name in ["work", "Work"] {
            ask(&site, &["doctor", "--agent", name]).await.is(0, &[]);
        }
    }
}

#[tokio::test]
async fn an_instance_does_not_start_under_anothers_name_in_another_case() {
    let (_sandbox, mut site) = sandbox().await;
    site.write("state/gateway-status.dev.json", "{}");
    site.set("GATEWAY_INSTANCE", "Dev");
    let mut bridge = site.start(BRIDGE);
    assert_eq!(bridge.exit_code().await, Some(1));
    assert!(bridge.log().contains("only in case"));
    assert_eq!(site.list("state"), ["gateway-status.dev.json"]);
    site.set("GATEWAY_INSTANCE", "dev");
    site.start(BRIDGE).until_logged("polling").await;
}
