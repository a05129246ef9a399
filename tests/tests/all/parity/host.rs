//! What sutando's loader and launchers ask of a bridge. The Python package has none of it, so only ours is run.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use bridge_tests::hop::Act;
use bridge_tests::site::{Process, until};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use remote_gateway_bridge::sandbox::{AGENT_ID, OWNER_ID};
use serde_json::{Value, json};

use super::rooms::{GUEST, SHARED, pick, text};
use super::{Bridge, Rig};

const ACTIVITY: &str = "state/last-owner-activity.json";
const NUDGE: &str = "results/proactive-1.txt";
const VOICE: &str = "results/proactive-result-1.to-ag2space.txt";
const SHIM: &str = "sutando/src/remote-gateway-bridge.py";
const HOURS_7: u64 = 7 * 3600;

impl Rig {
    /// A host on which this file shows that a channel is installed.
    async fn with_channel(file: &str) -> Self {
        let mut rig = Self::new().await;
        let root = rig.path("claude");
        rig.set("CLAUDE_CONFIG_DIR", root);
        rig.write(&format!("claude/channels/{file}"), "");
        rig
    }

    pub(super) fn write_aged(&self, path: &str, text: &str, age_s: u64) {
        self.write(path, text);
        let written = SystemTime::now() - Duration::from_secs(age_s);
        File::open(self.path(path))
            .unwrap()
            .set_modified(written)
            .unwrap();
    }

    pub(super) async fn until_said(&self, body: &str) -> String {
        self.until_message(body, |message| message.body == body)
            .await
            .room
    }

    /// Asserts that a bridge that starts now takes the nudge, or leaves it.
    async fn decide_on_the_nudge(&self, is_ours: bool) {
        let instance = self.env.get("GATEWAY_INSTANCE");
        let prefix = instance.map_or(String::new(), |name| format!("task-{}~", name.display()));
        let note = format!("results/proactive-undelivered-{prefix}task-1.to-ag2space.txt");
        self.write(&note, "later");
        let mut process = self.run(Bridge::Ours);
        // The bridge's own note is for the same room, and would have had to wait for the nudge.
        self.until_said(if is_ours { "nudge" } else { "later" })
            .await;
        assert_eq!(process.stop().await, Some(0));
        assert_eq!(self.read(NUDGE).is_none(), is_ours);
    }

    pub(super) fn write_voice_result(&self) {
        self.write(VOICE, format!("[channel: {SHARED}]\nspoken"));
    }

    pub(super) fn run_as_shim(&mut self) -> Process {
        let script = self.path(SHIM);
        self.set("REMOTE_BRIDGE_ENTRYPOINT", script);
        self.run(Bridge::Ours)
    }

    async fn print_shim(&self, which: &str, binary: &str, at: &str) {
        let binary = self.path(binary);
        let (code, script) = self
            .operate(&["shim", which, "--binary", binary.to_str().unwrap()])
            .await;
        assert_eq!(code, Some(0), "{script}");
        self.write(at, script);
    }

    /// What `doctor` says of one check, or null.
    async fn diagnosis(&self, name: &str) -> Value {
        let (_, output) = self.operate(&["doctor", "--json"]).await;
        let found: Value = serde_json::from_str(&output).unwrap();
        let mut checks = found["checks"].as_array().unwrap().iter();
        checks
            .find(|check| check["name"] == name)
            .cloned()
            .unwrap_or_default()
    }
}

#[tokio::test]
async fn a_message_is_left_for_the_living_channel_where_the_owner_last_spoke() {
    const BEAT: &str = "state/slack-bridge.heartbeat";
    const LOG: &str = "logs/slack-bridge.log";
    let on = |channel| json!({"channel": channel}).to_string();
    // What is installed, the owner's activity, the ages of signs of life and of the message, and whether it is ours.
    for (installed, activity, signs, age_s, is_ours) in [
        ("telegram/.env", on("telegram"), &[][..], 600, false),
        ("telegram/.env", on("telegram"), &[], HOURS_7, true),
        ("telegram/.env", on("ag2space"), &[], 10, true),
        ("discord/access.json", "{broken".to_owned(), &[], 600, false),
        (
            "slack/.env",
            on("slack"),
            &[(BEAT, HOURS_7), (LOG, 60)],
            HOURS_7,
            false,
        ),
        ("slack/.env", on("slack"), &[(BEAT, 60)], HOURS_7, false),
        ("slack/.env", on("slack"), &[(BEAT, HOURS_7)], 600, true),
        ("slack/.env", on("slack"), &[(BEAT, HOURS_7)], 10, false),
        ("slack/notes.txt", on("slack"), &[(BEAT, 60)], 10, true),
    ] {
        let rig = Rig::with_channel(installed).await;
        rig.write(ACTIVITY, &activity);
        for (sign, age_s) in signs {
            rig.write_aged(sign, "", *age_s);
        }
        rig.write_aged(NUDGE, "nudge", age_s);
        println!("{installed} {activity} {signs:?} {age_s}");
        rig.decide_on_the_nudge(is_ours).await;
    }
}

#[tokio::test]
async fn a_message_that_names_the_gateway_or_a_room_is_never_left() {
    let rig = Rig::with_channel("discord/.env").await;
    rig.write("results/proactive-1.to-ag2space.txt", "by name");
    rig.write(
        "results/proactive-2.txt",
        format!("[channel: {SHARED}]\nby room"),
    );
    let _process = rig.run(Bridge::Ours);
    rig.until_said("by name").await;
    assert_eq!(rig.until_said("by room").await, SHARED);
}

#[tokio::test]
async fn only_under_the_shim_are_channels_sought_in_the_home_directory() {
    for is_shim in [true, false] {
        let mut rig = Rig::new().await;
        rig.set("REMOTE_BRIDGE_ENTRYPOINT", if is_shim { SHIM } else { "" });
        rig.write(".claude/channels/discord/.env", "");
        rig.write_aged(NUDGE, "nudge", 10);
        rig.decide_on_the_nudge(!is_shim).await;
    }
}

#[tokio::test]
async fn only_the_primary_lane_sends_a_message_that_names_no_room() {
    for (primary, instance, is_ours) in [
        ("dev", Some("dev"), true),
        ("dev", None, false),
        ("dev", Some("other"), false),
        ("not a name", None, true),
    ] {
        let mut rig = Rig::new().await;
        if let Some(name) = instance {
            rig.set("GATEWAY_INSTANCE", name);
        }
        let rows = json!([{"instance": "other"}, {"instance": primary, "primary": true}]);
        let connections = json!({"schema_version": 1, "connections": rows});
        rig.write("state/connections.json", connections.to_string());
        rig.write_aged(NUDGE, "nudge", 10);
        println!("{primary} {instance:?}");
        rig.decide_on_the_nudge(is_ours).await;
    }
}

#[tokio::test]
async fn a_voice_result_waits_until_both_are_in_its_room_and_holds_up_nothing() {
    for (members, why) in [
        ([AGENT_ID, GUEST], "the owner is not in its room"),
        ([OWNER_ID, GUEST], "the agent is not in its room"),
    ] {
        let rig = Rig::new().await;
        rig.sandbox.set_members(SHARED, &members);
        rig.write_voice_result();
        rig.write(
            "results/proactive-result-2.txt",
            format!("[channel: {SHARED}]\nwritten"),
        );
        let process = rig.run(Bridge::Ours);
        process.until_logged(why).await;
        rig.until_said("written").await;
        assert!(rig.sandbox.messages().len() == 1 && rig.read(VOICE).is_some());

        rig.sandbox
            .set_members(SHARED, &[AGENT_ID, OWNER_ID, GUEST]);
        assert_eq!(rig.until_said("spoken").await, SHARED);
        process.until_logged("no voice result is held").await;
    }
}

#[tokio::test]
async fn a_room_that_will_not_show_its_members_gets_no_text_or_file_and_costs_no_link() {
    let (rig, hop) = Rig::behind_hop().await;
    hop.rule(|request| match request.json["room_id"] == SHARED {
        true => Act::reply(
            403,
            "content-type: application/json\r\n",
            r#"{"error": "forbidden"}"#,
        ),
        false => Act::Pass,
    });
    rig.write("results/chart.png", "picture");
    let file = rig.path("results/chart.png");
    rig.write(
        VOICE,
        format!("[channel: {SHARED}]\nspoken [file: {}]", file.display()),
    );
    let process = rig.run(Bridge::Ours);
    process.until_logged("members cannot be seen").await;
    rig.carry_a_guests_task("task-1").await;
    assert!(rig.sandbox.traffic().uploads.is_empty() && rig.read(VOICE).is_some());
    assert!(!process.log().contains("auth_wait"));

    hop.mend();
    assert_eq!(rig.until_said("spoken").await, SHARED);
    assert_eq!(rig.sandbox.traffic().uploads.len(), 1);
}

#[tokio::test]
async fn a_wrapper_that_is_the_hosts_launchd_job_gets_the_usual_exit_codes() {
    let mut rig = Rig::new().await;
    rig.set("SUTANDO_BRIDGE_RESTART_OWNER", "launchd")
        .set("XPC_SERVICE_NAME", "com.sutando.gateway-bridge");
    let mut process = rig.run_as_shim();
    rig.until_state("serving").await;
    assert_eq!(rig.run_as_shim().exit_code().await, Some(75));
    assert_eq!(process.stop().await, Some(0));
}

#[tokio::test]
async fn a_refused_start_names_its_script_and_does_not_read_as_a_rejected_token() {
    let mut rig = Rig::new().await;
    let dead = json!({"pid": i32::MAX, "host": "the-label", "heartbeat_at": SystemClock.unix_now() as u64});
    rig.write("state/locks/gateway-bridge.lock", dead.to_string());
    rig.set("SUTANDO_HOST_LABEL", "the-label")
        .set("SUTANDO_BRIDGE_RESTART_OWNER", "launchd")
        .set("REMOTE_TASK_TOKEN_FILE", "auth/OAuth 403/401");
    assert_eq!(rig.run_as_shim().exit_code().await, Some(69));
    let status = rig.status();
    assert_eq!(status["runtime"]["entrypoint"], json!(rig.path(SHIM)));
    let (error, rejection) = (
        text(&status["error"]),
        regex::Regex::new(r"(?i)\b(401|403)\b|auth"),
    );
    assert!(
        error.contains("does not exist") && !rejection.unwrap().is_match(error),
        "{error}"
    );
}

#[tokio::test]
async fn doctor_finds_a_shim_that_is_out_of_date_or_has_lost_its_program() {
    const PROGRAM: &str = "a \"b' \\n\n{é}";
    const WATCH: &str = "sutando/src/core-input-watch.py";
    let mut rig = Rig::new().await;
    symlink(crate::BRIDGE, rig.path(PROGRAM)).unwrap();
    rig.print_shim("bridge", PROGRAM, SHIM).await;
    rig.write(WATCH, "# sutando's own");
    let mut process = rig.run_as_shim();
    assert_eq!(rig.diagnosis("bridge_shim").await["outcome"], "pass");
    assert_eq!(rig.diagnosis("watch_shim").await, Value::Null);

    rig.print_shim("watch", PROGRAM, WATCH).await;
    rig.write(WATCH, rig.read(WATCH).unwrap().replace("sys.argv", "[]"));
    let check = rig.diagnosis("watch_shim").await;
    assert!(
        text(&check["detail"]).contains("out of date")
            && text(&check["fix"]).contains("shim install watch")
    );

    // The shell empties the file before a `shim` command that then fails.
    rig.write(WATCH, "");
    assert_eq!(rig.diagnosis("watch_shim").await["outcome"], "fail");

    // With no shim to start it, `doctor` goes by the status file, or by the directory that it is in.
    until("the status", || !rig.status().is_null()).await;
    process.stop().await;
    rig.set("REMOTE_BRIDGE_ENTRYPOINT", "");
    fs::remove_file(rig.path(PROGRAM)).unwrap();
    let check = rig.diagnosis("bridge_shim").await;
    assert!(
        check["outcome"] == "fail" && text(&check["detail"]).contains("has gone"),
        "{check}"
    );
    fs::rename(rig.path("sutando/src"), rig.path("src")).unwrap();
    let check = rig.diagnosis("bridge_shim").await;
    assert_eq!(
        pick(&check, ["name", "outcome"]),
        json!(["bridge_shim", "fail"])
    );
}

#[tokio::test]
async fn doctor_finds_a_key_that_can_stamp_nothing() {
    let rig = Rig::new().await;
    assert_eq!(rig.diagnosis("stamp").await, Value::Null);
    for (key, outcome) in [("junk".to_owned(), "fail"), ("7".repeat(64), "pass")] {
        rig.write("state/auth/task-hmac.key", &key);
        let check = rig.diagnosis("stamp").await;
        assert!(
            check["outcome"] == outcome && !check.to_string().contains(&key),
            "{check}"
        );
    }
}
