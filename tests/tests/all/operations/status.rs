use bridge_tests::site::{Site, eventually, until};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use remote_gateway_bridge::sandbox::Rejection;
use serde_json::{Value, json};

use super::{Said, ask, command, sandbox, serving};
use crate::BRIDGE;

/// A record as the Python bridge writes it: no state, cause or lock.
fn python_record(age: u64, fields: Value) -> String {
    let ts = SystemClock.unix_now() as u64 - age;
    let mut record =
        json!({"connected": true, "ts": ts, "last_ok_ts": ts, "backoff_s": 0, "error": null});
    record
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    record.to_string()
}

#[tokio::test]
async fn watching_shows_each_change_and_the_code_to_approve() {
    let (sandbox, site) = sandbox().await;
    let mut bridge = serving(&site).await;
    let watcher = site.spawn(command(&site, &["status", "--watch", "--json"]));
    let shown = async |key: &str, value: Value| {
        let last = || serde_json::from_str::<Value>(watcher.log().lines().last()?).ok();
        until(&format!("{key} to be {value}"), || {
            last().is_some_and(|look| look["instances"][0][key] == value)
        })
        .await;
    };
    shown("reason", json!("serving")).await;
    sandbox.send("work");
    shown("in_flight", json!(1)).await;

    sandbox.revoke(Rejection::Unauthorized);
    let code = eventually("a claim", || sandbox.pending_code()).await;
    shown("approval_code", json!(code)).await;
    let step = format!(
        "send `relink approve {code}` to the gateway's concierge, or give a new token to `setup` or the token file."
    );
    ask(&site, &["status"])
        .await
        .is(1, &["down (relink_pending) for ", &step])
        .lacks("\x1b");

    bridge.kill();
    shown("reason", json!("writer_dead")).await;
    ask(&site, &["status"])
        .await
        .is(1, &["last heard from", "Start it again"]);
}

#[tokio::test]
async fn each_instance_is_judged_by_its_own_file_and_the_worst_gives_the_exit_code() {
    let mut site = Site::default();
    ask(&site, &["status"])
        .await
        .is(3, &["cannot tell (missing)"]);
    site.write("state/gateway-status.json", python_record(0, json!({})));
    site.write("state/remote-task-inflight.json", r#"["task-1", "task-2"]"#);
    site.write(
        "results/undelivered/task-dev~task-3-1700000000000000000.txt",
        "text",
    );
    ask(&site, &["status"])
        .await
        .is(0, &["bridge: alive (serving)"]);

    site.write(
        "state/gateway-status.old.json",
        python_record(4000, json!({})),
    );
    ask(&site, &["status"])
        .await
        .is(3, &["old: cannot tell (stale), last heard from 1h 6m ago"]);

    let rejected = json!({
        "connected": false,
        "error": "auth rejected HTTP 401\u{1b}[2J",
        "reenroll": {"pending": true, "approval_code": "a1b2c3d4"},
    });
    site.write(
        "state/gateway-status.dev.json",
        python_record(0, rejected.clone()),
    );
    ask(&site, &["status"])
        .await
        .is(
            1,
            &["dev: down (relink_pending)", "relink approve a1b2c3d4"],
        )
        .lacks("\x1b");
    let look = ask(&site, &["status", "--json"]).await.json();
    let rows = look["instances"].as_array().unwrap().iter();
    let rows: Vec<_> = rows
        .map(|row| {
            json!([
                row["instance"],
                row["action"],
                row["in_flight"],
                row["set_aside"]
            ])
        })
        .collect();
    assert_eq!(
        json!(rows),
        json!([
            [null, "none", 2, 0],
            ["dev", "human", 0, 1],
            ["old", "wait", 0, 0]
        ])
    );

    site.write(
        "state/gateway-status.old.json",
        python_record(4000, rejected),
    );
    ask(site.set("GATEWAY_INSTANCE", "old"), &["status"])
        .await
        .is(3, &["relink approve"])
        .lacks("dev:");
    site.write("state/gateway-status.old.json", "{\"connected\": tr");
    ask(&site, &["status"]).await.is(3, &["(unreadable)"]);
}

#[tokio::test]
async fn the_history_claims_nothing_for_the_time_after_a_kill() {
    let (sandbox, site) = sandbox().await;
    let recorded = async |count| {
        let lines = || {
            site.read("state/gateway-history.jsonl")
                .unwrap_or_default()
                .lines()
                .count()
        };
        until("the history", || lines() == count).await;
    };
    let spells = async || {
        ask(&site, &["status", "--history", "--json"]).await.json()["instances"][0]["spells"].take()
    };
    let states = async || {
        spells()
            .await
            .as_array()
            .unwrap()
            .iter()
            .map(|spell| spell["state"].clone())
            .collect::<Vec<_>>()
    };

    serving(&site).await.stop().await;
    let mut bridge = serving(&site).await;
    recorded(5).await;
    bridge.kill();
    let before = [
        "starting", "serving", "stopped", "starting", "serving", "unknown",
    ];
    assert_eq!(states().await, before);

    sandbox.begin_outage(503);
    let _bridge = site.start(BRIDGE);
    recorded(7).await;
    assert_eq!(
        states().await,
        [&before[..], &["starting", "backing_off"]].concat()
    );
    assert_eq!(spells().await[7]["cause"], "http_503");
}

#[tokio::test]
async fn the_history_adds_up_how_long_it_was_down() {
    let mut site = Site::default();
    let changes = [
        json!({"at": 0, "state": "serving"}),
        json!({"at": 3600, "state": "backing_off", "cause": "dns"}),
        json!({"at": 3725, "state": "serving"}),
    ];
    site.write(
        "state/gateway-history.jsonl",
        changes.map(|change| format!("{change}\n")).concat(),
    );
    site.write(
        "state/gateway-status.json",
        r#"{"connected": true, "ts": 7325, "state": "serving"}"#,
    );
    let phrases = [
        "serving 2h, not serving 2m 5s, unknown",
        "1970-01-01 02:00:00 CET      2m 5s  backing_off  dns",
    ];
    ask(site.set("TZ", "CET-1"), &["status", "--history"])
        .await
        .is(3, &phrases);
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn the_commands_read_a_running_python_bridge() {
    let (sandbox, site) = sandbox().await;
    let id = sandbox.send("work");
    let python = site.start_python();
    let has_taken_it = || site.json("state/remote-task-inflight.json") == json!([id]);
    until("it to serve", || {
        has_taken_it() && site.status()["connected"] == true
    })
    .await;
    ask(&site, &["status"])
        .await
        .is(0, &["alive (serving)", "tasks in flight  1"]);
    ask(&site, &["doctor"])
        .await
        .is(0, &[&format!("process {}", python.pid())]);
    site.write("results/undelivered/task-1-1700000000000000000.txt", "text");
    ask(&site, &["outbox", "resend", "task-1"])
        .await
        .is(1, &["ag2-sparrow-outbox"]);

    sandbox.revoke(Rejection::Unauthorized);
    let code = eventually("a claim", || {
        site.status()["reenroll"]["approval_code"]
            .as_str()
            .map(str::to_owned)
    })
    .await;
    ask(&site, &["status"])
        .await
        .is(1, &[&format!("send `relink approve {code}`")]);
}

#[tokio::test]
#[ignore = "needs python3, for a terminal"]
async fn a_terminal_gets_colour_unless_it_asks_for_none_and_no_result_steers_it() {
    let mut site = Site::default();
    let on_terminal = async |site: &Site, args: &[&str]| {
        let mut python = site.command("python3");
        python
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", BRIDGE])
            .args(args);
        Said::by(python).await
    };
    on_terminal(&site, &["status"])
        .await
        .is(0, &["\x1b[1;33mcannot tell\x1b[0m"]);
    site.write(
        "results/undelivered/task-1-1700000000.txt",
        "before\x1b[2Jafter",
    );
    on_terminal(&site, &["outbox", "show", "task-1"])
        .await
        .is(0, &["after"])
        .lacks("\x1b");
    on_terminal(site.set("NO_COLOR", "1"), &["status"])
        .await
        .is(0, &["cannot tell"])
        .lacks("\x1b");
}
