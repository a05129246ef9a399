//! The ordinary mistakes that `doctor` names, and what `bugreport` leaves out.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use bridge_tests::site::{Site, until};
use remote_gateway_bridge::sandbox::Rejection;

use super::{ask, assert_doctor_blames, sandbox, serving};

fn write(site: &Site, name: &str, text: &str, mode: u32) -> String {
    site.write(name, text);
    fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
    site.path(name).display().to_string()
}

#[tokio::test]
async fn a_near_miss_and_an_open_token_file_are_named_by_doctor_and_at_start() {
    let (sandbox, mut site) = sandbox().await;
    ask(&site, &["doctor"]).await.is(0, &[]).lacks("warning");
    let lines = format!(
        "REMOTE_TASK_TOKEN={}\nREMOTE_TASK_TEIR=guest\n",
        sandbox.secret()
    );
    let file = write(&site, "token", &lines, 0o644);
    site.write("access.json", "{}");
    site.set("REMOTE_TASK_TOKEN_FILE", &file)
        .set("REMOTE_BRIDGE_PRUNE_AFTR", "30d");
    let chmod = format!("chmod 600 {file}");
    let phrases = [
        "did you mean REMOTE_TASK_TIER?",
        "did you mean REMOTE_BRIDGE_PRUNE_AFTER?",
        &chmod,
    ];
    ask(&site, &["doctor"])
        .await
        .is(0, &phrases)
        .is(0, &["access.json is not read"]);
    let bridge = serving(&site).await;
    until("the warnings", || {
        phrases.iter().all(|phrase| bridge.log().contains(phrase))
    })
    .await;
}

#[tokio::test]
async fn doctor_says_what_is_lost_without_the_agents_id() {
    let (_sandbox, mut site) = sandbox().await;
    ask(site.set("AGENT_MXID", ""), &["doctor"])
        .await
        .is(0, &["owner's DM", "set AGENT_MXID"]);
}

#[tokio::test]
async fn a_near_miss_is_named_when_it_is_why_the_settings_are_refused() {
    let mut site = Site::default();
    site.set("REMOTE_TASK_TOKNE", "made-up-secret")
        .set("REMOTE_TASK_POLL_WAIT", "5");
    for args in [&["doctor"][..], &[]] {
        let said = ask(&site, args).await;
        said.is(1, &["did you mean REMOTE_TASK_TOKEN?"])
            .lacks("made-up-secret")
            .lacks("POLL_WAIT (from")
            .lacks("doctor");
    }
}

#[tokio::test]
async fn no_setting_in_the_manual_is_taken_for_a_mistake() {
    let manual = include_str!("../../../../docs/run/configuration.md");
    let mut site = Site::default();
    for row in manual.lines().filter_map(|line| line.strip_prefix("| `")) {
        let name = row.split('`').next().unwrap();
        if name.starts_with("REMOTE_") && !name.contains('*') {
            site.set(name, "");
        }
    }
    assert!(site.env.contains_key("REMOTE_BRIDGE_PRUNE_AFTER"));
    ask(&site, &["doctor"]).await.lacks("has no effect");
}

#[tokio::test]
async fn a_hook_that_cannot_start_fails_with_its_own_fix() {
    let (_sandbox, mut site) = sandbox().await;
    for (hook, phrase) in [
        (
            "/nowhere/wake --now".to_owned(),
            "/nowhere/wake does not exist",
        ),
        ("no-such-program".to_owned(), "is not on PATH"),
        ("~/wake".to_owned(), "No shell"),
        (
            "sh /nowhere/wake".to_owned(),
            "/nowhere/wake does not exist",
        ),
        (write(&site, "plain", "#!/bin/sh\n", 0o644), "chmod +x"),
        (
            write(&site, "dos", "#!/bin/sh\r\n", 0o755),
            "Windows line ends",
        ),
        (
            write(&site, "odd", "#!/usr/bin/env no-such-program\n", 0o755),
            "no-such-program is not on PATH",
        ),
    ] {
        assert_doctor_blames(site.set("REMOTE_TASK_ON_TASK", hook), "hook", &[phrase]).await;
    }
    let good = write(&site, "good", "#!/bin/sh\ntouch ran\n", 0o755);
    ask(site.set("REMOTE_TASK_ON_TASK", good), &["doctor"])
        .await
        .is(0, &["pass  hook"]);
    assert!(!site.path("ran").exists());
}

#[tokio::test]
async fn a_bug_report_has_each_part_and_no_secret_code_or_text() {
    let (sandbox, mut site) = sandbox().await;
    site.set("REMOTE_TASK_ON_TASK", "sh -c 'cat >&2; exit 3'");
    site.write(
        "logs/gateway-bridge.log",
        "[remote-gateway-bridge] another program's private words\n",
    );
    let mut bridge = serving(&site).await;
    sandbox.send("private words");
    until("the hook", || bridge.log().contains("exit status: 3")).await;
    sandbox.revoke(Rejection::Unauthorized);
    let logged = || {
        site.read("logs/gateway-bridge.log")
            .unwrap()
            .contains("relink approve")
    };
    until("the claim", || {
        logged() && site.status()["reenroll"]["pending"] == true
    })
    .await;
    let code = site.status()["reenroll"]["approval_code"]
        .as_str()
        .unwrap()
        .to_owned();

    let parts = [
        env!("CARGO_PKG_VERSION"),
        "REMOTE_TASK_POLL_WAIT",
        "FAIL  credential",
        "auth_wait",
        "exit status: 3",
        "relink approve (hidden)",
    ];
    let report = ask(&site, &["bugreport"]).await;
    report
        .is(0, &parts)
        .lacks(&code)
        .lacks(&sandbox.secret())
        .lacks("private words");

    // The code is now in the log alone, and the secret in a setting that is refused.
    bridge.stop().await;
    fs::remove_file(site.path("state/gateway-status.json")).unwrap();
    site.set("REMOTE_TASK_POLL_WAIT", sandbox.secret());
    let report = ask(&site, &["bugreport", "--json"]).await;
    report
        .is(0, &["FAIL  settings", "relink approve (hidden)"])
        .lacks(&code)
        .lacks(&sandbox.secret())
        .json();
}
