//! The claims of `docs/run/security.md`: when the bridge is unsure, the sender gets less.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::time::Duration;

use bridge_tests::site::{PATIENCE, until};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::gateway::{OWNER, ROOM, Route, task};
use super::rig::{Rig, SECRET};
use crate::BRIDGE;

const SAM: &str = "@sam:example.org";
const KIM: &str = "@kim:example.org";
const TRAILING_COMMA: &str = "{\"tierMap\": {\n\"@sam:example.org\": \"guest\",\n}}";

async fn with_map(text: &str) -> Rig {
    let mut rig = Rig::new().await;
    rig.set("AG2_DEVICE_ENV", "device.env");
    rig.write("access.json", text);
    rig
}

/// The tier in the file of a task that the gateway says is an owner's.
async fn tier_of(rig: &Rig, sender: &str) -> String {
    let id = format!("task-{}", rig.list("tasks").len());
    let mut entry = task(&id, "hello");
    entry["user_id"] = sender.into();
    rig.queue(&entry).await;
    let file = rig.until_task(&id).await;
    let tier = file
        .lines()
        .find_map(|line| line.strip_prefix("access_tier: "));
    tier.expect("a tier").to_owned()
}

async fn output(rig: &Rig, args: &[&str]) -> String {
    let mut command = rig.command(BRIDGE);
    command.args(args);
    let mut process = rig.spawn(command);
    process.exit_code().await;
    process.log()
}

#[tokio::test]
async fn a_broken_map_makes_guests_of_all_but_the_owner_until_it_is_mended() {
    let check = async |text, line| {
        let mut rig = with_map(text).await;
        rig.start();
        for (sender, tier) in [(OWNER, "owner"), (SAM, "guest"), (KIM, "guest")] {
            assert_eq!(tier_of(&rig, sender).await, tier, "{sender} by {text}");
        }
        until("the line in the log", || rig.log().contains(line)).await;
        let findings: Value =
            serde_json::from_str(&output(&rig, &["doctor", "--json"]).await).unwrap();
        let checks = findings["checks"].as_array().unwrap();
        let check = checks
            .iter()
            .find(|check| check["name"] == "tier_map")
            .unwrap();
        assert!(check["outcome"] == "fail" && check["detail"].to_string().contains(line));

        rig.write("access.json", json!({"tiermap": {SAM: "team"}}).to_string());
        assert_eq!(tier_of(&rig, SAM).await, "team");
        assert_eq!(tier_of(&rig, KIM).await, "owner");
    };
    tokio::join!(
        check(TRAILING_COMMA, "line 3"),
        check("{\n// Sam\n\"tierMap\": {}}", "line 2"),
        check("", "line 1")
    );
}

#[tokio::test]
async fn a_first_restriction_that_breaks_the_file_still_holds() {
    let mut rig = with_map(r#"{"allowFrom": []}"#).await;
    rig.start();
    assert_eq!(tier_of(&rig, SAM).await, "owner");
    rig.write("access.json", TRAILING_COMMA);
    assert_eq!(tier_of(&rig, SAM).await, "guest");
}

#[tokio::test]
async fn if_the_gateway_names_no_owner_tasks_still_come_and_all_are_guests() {
    let silent = ResponseTemplate::new(200).set_delay(PATIENCE + Duration::from_secs(30));
    for reply in [silent, ResponseTemplate::new(401)] {
        let mut rig = with_map(TRAILING_COMMA).await;
        rig.gateway.reply_always(Route::Agents, reply);
        rig.start();
        assert_eq!(tier_of(&rig, OWNER).await, "guest");
    }
}

#[tokio::test]
async fn the_lowest_tier_from_any_source_holds_and_an_entry_overrides_it() {
    for (file, line, tier) in [
        ("token", "REMOTE_TASK_TIER=team", "team"),
        ("device.env", "export AG2_REMOTE_TIER='team' # all", "team"),
        ("channels/ag2space/.env", "remote_task_tier: Team", "team"),
        (
            "token",
            "REMOTE_TASK_TIER=team\nREMOTE_TASK_TIER=owner",
            "team",
        ),
        ("token", "REMOTE_TASK_TIER=taem", "guest"),
        ("channels/ag2space/.env", "R\0E\0M\0", "guest"),
    ] {
        let mut rig = with_map(&json!({"tierMap": {KIM: "owner"}}).to_string()).await;
        rig.set("REMOTE_TASK_TIER", "owner")
            .set("REMOTE_TASK_TOKEN_FILE", "token")
            .set("CLAUDE_CONFIG_DIR", ".");
        rig.write(file, line);
        rig.start();
        assert_eq!(tier_of(&rig, SAM).await, tier, "{line}");
        assert_eq!(tier_of(&rig, KIM).await, "owner", "{line}");
        let unit = output(&rig, &["service", "systemd"]).await;
        assert!(unit.contains(&format!("REMOTE_TASK_TIER={tier}")), "{unit}");
    }
}

#[tokio::test]
async fn quotes_or_a_comment_round_its_directory_do_not_lose_the_map() {
    for directory in ["\"config\"", "config  # mine"] {
        let mut rig = Rig::new().await;
        rig.set("CLAUDE_CONFIG_DIR", directory);
        let map = json!({"tierMap": {SAM: "team"}});
        rig.write("config/channels/ag2space/access.json", map.to_string());
        rig.start();
        assert_eq!(tier_of(&rig, SAM).await, "team", "{directory}");
    }
}

#[tokio::test]
async fn a_link_or_a_pipe_in_results_is_set_aside_unread() {
    let mut rig = Rig::new().await;
    rig.write("private", format!("[channel: {ROOM}]\nmy diary"));
    rig.start();
    for id in ["task-link", "task-dangling", "task-pipe"] {
        rig.queue(&task(id, "hello")).await;
    }
    for (target, name) in [
        ("private", "task-link"),
        ("nothing", "task-dangling"),
        ("private", "proactive-link"),
    ] {
        symlink(rig.path(target), rig.path(&format!("results/{name}.txt"))).unwrap();
    }
    let pipe = rig.command("mkfifo").arg("results/task-pipe.txt").status();
    assert!(pipe.unwrap().success());
    until("all to be set aside", || {
        rig.list("results/undelivered").len() == 4
    })
    .await;

    for notice in rig.requests(Route::Result, 3).await {
        let body = notice["body"].as_str().unwrap();
        assert!(body.contains("could not be delivered"), "{body}");
    }
    for message in rig.gateway.bodies(Route::Message) {
        assert!(!message.to_string().contains("my diary"), "{message}");
    }
    assert!(output(&rig, &["outbox"]).await.contains("it is a link"));
    let shown = output(&rig, &["outbox", "show", "task-link"]).await;
    assert!(!shown.contains("my diary"), "{shown}");
}

#[tokio::test]
async fn no_secret_of_the_bridge_leaves_in_an_answer_a_message_or_an_upload() {
    const SECOND: &str = "made-up-second-secret";
    const NEXT: &str = "made-up-and-not-yet-used";
    let mut rig = Rig::new().await;
    rig.set("REMOTE_TASK_TOKEN_FILE", "token")
        .write("token", SECRET);
    rig.start();
    rig.queue(&task("task-1", "hello")).await;
    rig.write("token", SECOND);
    rig.gateway
        .reply_once(Route::Poll, ResponseTemplate::new(401));
    let bearer = Some(format!("Bearer {SECOND}"));
    until("the second secret to be used", || {
        rig.gateway
            .seen(&[Route::Poll])
            .iter()
            .any(|poll| poll.authorization == bearer)
    })
    .await;
    rig.write("token", NEXT);

    let mut text = format!("a {SECRET} b {SECOND} c {NEXT}");
    for (name, content) in [
        ("env.bin", SECRET),
        (SECOND, "plain"),
        ("fine.bin", "plain"),
    ] {
        let name = format!("results/files/{name}");
        rig.write(&name, content);
        text += &format!("\n[file: {}]", rig.path(&name).display());
    }
    rig.write("results/task-1.txt", &text);
    rig.write("results/proactive-1.txt", &text);
    for route in [Route::Result, Route::Message] {
        let sent = rig.requests(route, 1).await[0].to_string();
        assert!(!sent.contains("made-up"), "{sent}");
        assert!(
            sent.contains("a [REDACTED-") && sent.contains("not sent: env.bin"),
            "{sent}"
        );
    }
    let uploads = rig.gateway.bodies(Route::Upload);
    let names: Vec<_> = uploads.iter().map(|upload| &upload["filename"]).collect();
    assert_eq!(names, ["fine.bin", "fine.bin"]);
}

#[tokio::test]
async fn only_the_media_routes_are_fetched_for_a_sender() {
    let mut rig = Rig::new().await;
    rig.start();
    let routes = [
        "v1/rooms/x/state",
        "admin",
        "v1/media/..%2Frooms",
        "v1/media/ok",
        "media/ok",
    ];
    for (number, route) in routes.iter().enumerate() {
        let marker = format!("[ag2space-media: {}/{route}]", rig.gateway.url());
        rig.queue(&task(&format!("task-{number}"), &marker)).await;
        rig.until_task(&format!("task-{number}")).await;
    }
    let fetched = rig.gateway.seen(&[Route::Download]);
    let paths: Vec<_> = fetched.iter().map(|seen| &seen.path).collect();
    assert_eq!(paths, ["/relay/v1/media/ok", "/relay/media/ok"]);
}

#[tokio::test]
async fn hooks_run_a_few_at_a_time_in_order_and_cannot_speak_to_systemd() {
    const HOOK: &str = r#"
        echo "$SPARROW_ACCESS_TIER$NOTIFY_SOCKET$WATCHDOG_USEC$WATCHDOG_PID" >"started/$SPARROW_TASK_ID"
        while [ -d "$HOME" ] && [ ! -e "end-$SPARROW_TASK_ID" ]; do sleep 0.2; done"#;
    for (setting, limit) in [("", 16), ("2", 2)] {
        let mut rig = Rig::new().await;
        rig.write("started/.hook", HOOK);
        rig.set("REMOTE_TASK_ON_TASK", "sh started/.hook")
            .set("REMOTE_BRIDGE_MAX_HOOKS", setting)
            .set("NOTIFY_SOCKET", "nowhere")
            .set("WATCHDOG_USEC", "60000000")
            .set("WATCHDOG_PID", "1");
        let ids: Vec<_> = (10..40).map(|number| format!("task-{number}")).collect();
        let entries: Vec<_> = ids.iter().map(|id| task(id, "hello").to_string()).collect();
        rig.gateway.serve(entries.join(","));
        rig.start();
        rig.requests(Route::Ack, ids.len()).await;
        // A worker may claim a task whose hook still waits.
        let next = &ids[limit];
        let claimed = rig.path(&format!("tasks/{next}.claimed-worker.txt"));
        fs::rename(rig.path(&format!("tasks/{next}.txt")), claimed).unwrap();

        for ended in 0..2 {
            let expected = &ids[..limit + ended];
            let said = |id| rig.read(&format!("started/{id}")).unwrap_or_default();
            until("the hooks", || {
                expected.iter().all(|id| said(id).ends_with('\n'))
            })
            .await;
            rig.queue(&task(&format!("task-later-{ended}"), "hello"))
                .await;
            assert_eq!(rig.list("started"), expected);
            assert!(expected.iter().all(|id| said(id) == "owner\n"));
            rig.write("end-task-10", "");
        }
    }
}

#[tokio::test]
async fn default_directories_and_the_log_are_private_and_other_modes_stay() {
    let mut rig = Rig::new().await;
    rig.env.remove("AGENT_CONNECT_TASK_DIR");
    rig.env.remove("AGENT_CONNECT_STATE_DIR");
    let mode = |path| {
        rig.path(path)
            .metadata()
            .map(|found| found.mode() & 0o777)
            .ok()
    };
    let start = async |id| {
        let mut command = rig.command("sh");
        command.args(["-c", "umask 022; exec \"$0\"", BRIDGE]);
        let mut bridge = rig.spawn(command);
        rig.queue(&task(id, "hello")).await;
        bridge.stop().await;
    };
    start("task-1").await;
    for (path, expected) in [
        (".ag2-sparrow", 0o700),
        (".ag2-sparrow/task_dir", 0o700),
        (".ag2-sparrow/state", 0o700),
        (".ag2-sparrow/logs", 0o700),
        (".ag2-sparrow/logs/gateway-bridge.log", 0o600),
        ("results", 0o755),
    ] {
        assert_eq!(mode(path), Some(expected), "{path}");
    }

    let shared = fs::Permissions::from_mode(0o775);
    fs::set_permissions(rig.path(".ag2-sparrow/task_dir"), shared).unwrap();
    rig.write("results/task-1.txt", "answer");
    start("task-2").await;
    assert_eq!(mode(".ag2-sparrow/task_dir"), Some(0o775));
    assert_eq!(mode(".ag2-sparrow/task_dir/task-2.txt"), Some(0o644));
}
