//! Seats: one agent's own credentials, on a host that has others.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use bridge_tests::site::until;
use remote_gateway_bridge::sandbox::{AGENT_ID, Options, Rejection, Sandbox};
use serde_json::{Value, json};

use super::{Bridge, Rig};

const TOKEN: &str = "seat/token";
const DEVICE: &str = "seat/.env";
const HOSTS_CHANNEL: &str = "claude/channels/ag2space/.env";
const STATUS: &str = "state/gateway-status.json";
const HEX_NAME: &str = "0123456789abcdef0123456789abcdef";
const WAITING: &str = "exits in 60 s";

on_both!(
    a_seat_uses_its_own_token_and_url_and_nothing_of_the_hosts,
    a_name_of_32_hex_digits_makes_a_seat_whose_token_may_be_assignments,
    a_seats_id_is_never_the_hosts,
    a_seat_without_sound_files_says_why_and_makes_no_request,
);

/// A seat on the rig's sandbox, and the sandbox that its host's credentials are for.
async fn seat() -> (Rig, Sandbox) {
    let mut rig = Rig::new().await;
    let hosts = Sandbox::start(Options::default()).await.unwrap();
    let hosts_token = format!("{}|{}", hosts.url(), hosts.secret());
    let assigned = format!(
        "REMOTE_TASK_TOKEN={hosts_token}\nREMOTE_TASK_URL={}\n",
        hosts.url()
    );
    rig.write(DEVICE, &assigned);
    let of_host = format!("{assigned}REMOTE_TASK_TIER=guest\nAGENT_MXID=@host:sandbox.invalid\n");
    rig.write(HOSTS_CHANNEL, &of_host);
    rig.write(".config/remote-gateway-bridge/default.env", &of_host);
    rig.write(
        "state/auth/ag2space.json",
        r#"{"agent_id": "@host:sandbox.invalid"}"#,
    );
    rig.write_token(
        &format!("{}|{}\n", rig.sandbox.url(), rig.sandbox.secret()),
        0o600,
    );
    for (name, file) in [
        ("REMOTE_TASK_TOKEN_FILE", TOKEN),
        ("AG2_DEVICE_ENV", DEVICE),
        ("CLAUDE_CONFIG_DIR", "claude"),
    ] {
        let path = rig.path(file);
        rig.set(name, path);
    }
    rig.set("REMOTE_TASK_SEAT", "0")
        .set("REMOTE_TASK_TOKEN", hosts_token)
        .set("REMOTE_TASK_URL", hosts.url());
    (rig, hosts)
}

impl Rig {
    fn write_token(&self, text: &str, mode: u32) {
        self.write("seat/next", text);
        fs::set_permissions(self.path("seat/next"), Permissions::from_mode(mode)).unwrap();
        fs::rename(self.path("seat/next"), self.path(TOKEN)).unwrap();
    }

    async fn until_connected(&self) -> Value {
        self.until_json(STATUS, |status| status["connected"] == true)
            .await
    }
}

async fn a_seat_uses_its_own_token_and_url_and_nothing_of_the_hosts(bridge: Bridge) {
    let (rig, hosts) = seat().await;
    let _process = rig.run(bridge);
    let file = rig.queue("task-1", "hello", json!({})).await;
    assert!(file.contains("\naccess_tier: owner\n"), "{file}");
    rig.answer("task-1", "hi");
    assert_eq!(rig.result("task-1").await["body"], "hi");
    assert_eq!(hosts.traffic().requests, 0);
}

async fn a_name_of_32_hex_digits_makes_a_seat_whose_token_may_be_assignments(bridge: Bridge) {
    let (mut rig, hosts) = seat().await;
    rig.set("REMOTE_TASK_SEAT", "")
        .set("GATEWAY_INSTANCE", HEX_NAME);
    let (url, secret) = (rig.sandbox.url(), rig.sandbox.secret());
    rig.write_token(
        &format!("REMOTE_TASK_URL={url}\nREMOTE_TASK_TOKEN={secret}\n"),
        0o400,
    );
    fs::remove_file(rig.path(DEVICE)).unwrap();
    let _process = rig.run(bridge);
    let status = format!("state/gateway-status.{HEX_NAME}.json");
    rig.until_json(&status, |status| status["connected"] == true)
        .await;
    assert_eq!(hosts.traffic().requests, 0);
}

async fn a_seats_id_is_never_the_hosts(bridge: Bridge) {
    const IN_FILE: &str = "@file:sandbox.invalid";
    for (variable, in_file, id) in [
        (AGENT_ID, IN_FILE, AGENT_ID),
        ("", IN_FILE, IN_FILE),
        ("", "", ""),
    ] {
        let (mut rig, _hosts) = seat().await;
        rig.set("AGENT_MXID", variable);
        rig.write(DEVICE, format!("AGENT_MXID={in_file}\n"));
        let _process = rig.run(bridge);
        let status = rig.until_connected().await;
        assert_eq!(status["agent_id"].as_str().unwrap_or_default(), id);
    }
}

async fn a_seat_without_sound_files_says_why_and_makes_no_request(bridge: Bridge) {
    fn chmod(rig: &Rig, mode: u32) {
        rig.write_token(&rig.read(TOKEN).unwrap(), mode);
    }
    let faults: [fn(&mut Rig); 9] = [
        |rig| chmod(rig, 0o640),
        |rig| chmod(rig, 0o601),
        |rig| {
            fs::rename(rig.path(TOKEN), rig.path("seat/real")).unwrap();
            symlink("real", rig.path(TOKEN)).unwrap();
        },
        |rig| {
            fs::remove_file(rig.path(TOKEN)).unwrap();
            fs::create_dir(rig.path(TOKEN)).unwrap();
        },
        |rig| fs::remove_file(rig.path(TOKEN)).unwrap(),
        |rig| rig.write_token("", 0o600),
        |rig| rig.write_token(&rig.sandbox.secret(), 0o600),
        |rig| _ = rig.set("REMOTE_TASK_TOKEN_FILE", ""),
        |rig| _ = rig.set("AG2_DEVICE_ENV", ""),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let (mut rig, hosts) = seat().await;
        fault(&mut rig);
        let mut process = rig.run(bridge);
        let is_refusal = |status: &Value| {
            status["error"]
                .as_str()
                .is_some_and(|why| why.starts_with("FATAL"))
        };
        let status = rig.until_json(STATUS, is_refusal).await;
        assert_eq!(status["connected"], false);
        let setting = match &rig.env["AG2_DEVICE_ENV"] {
            path if path.is_empty() => "AG2_DEVICE_ENV",
            _ => "REMOTE_TASK_TOKEN_FILE",
        };
        assert!(status.to_string().contains(setting), "{number}: {status}");
        if bridge == Bridge::Ours {
            process.until_logged(WAITING).await;
            assert!(process.is_running(), "{number}");
            // The wait is longer than the test's patience.
            assert_eq!(process.stop().await, Some(1), "{number}");
        }
        assert_eq!(
            rig.sandbox.traffic().requests + hosts.traffic().requests,
            0,
            "{number}"
        );
        assert!(!format!("{status}{}", process.log()).contains(&rig.sandbox.secret()));
    }
}

#[tokio::test]
async fn a_refused_seat_leaves_a_live_bridges_status_alone() {
    let (mut rig, _hosts) = seat().await;
    let live = rig.run(Bridge::Ours);
    rig.until_connected().await;
    rig.set("AG2_DEVICE_ENV", "");
    let refused = rig.run(Bridge::Ours);
    refused.until_logged(WAITING).await;
    assert_eq!(rig.status()["pid"], live.pid());
}

#[tokio::test]
async fn a_new_token_is_taken_only_from_a_private_file() {
    let (rig, _hosts) = seat().await;
    let process = rig.run(Bridge::Ours);
    rig.until_connected().await;
    rig.sandbox.revoke(Rejection::Unauthorized);
    rig.until_state("auth_wait").await;
    rig.sandbox.rotate().unwrap();
    let token = format!("{}|{}", rig.sandbox.url(), rig.sandbox.secret());
    rig.write_token(&token, 0o644);
    process.until_logged("opens it to other users").await;
    assert_eq!(rig.status()["state"], "auth_wait");
    rig.write_token(&token, 0o600);
    until("the new token to work", || {
        rig.status()["connected"] == true
    })
    .await;
}

#[tokio::test]
async fn a_seat_does_not_ask_which_channels_its_host_has() {
    let (rig, _hosts) = seat().await;
    rig.write("claude/channels/discord/.env", "");
    rig.write("results/proactive-1.txt", "news");
    let _process = rig.run(Bridge::Ours);
    rig.until_message("the message", |message| message.body == "news")
        .await;
}
