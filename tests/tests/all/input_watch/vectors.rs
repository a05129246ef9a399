//! Every case in `liveness.json`, through the binary wherever one call can take it.

use std::fs;

use gateway_classifier::supervisor::{CoreStatus, Observation, Supervisor};
use serde_json::{Value, json};

use super::rig::{Scratch, stdin};
use super::{answer, cases, input_watch, text};

const RULES: [&str; 5] = ["socket", "agents", "watcher-beat", "watcher", "supervisor"];

fn cases_of(rule: &str) -> Vec<Value> {
    let mut cases = cases(include_str!("../../../vectors/liveness.json"));
    assert!(
        cases
            .iter()
            .all(|case| RULES.contains(&text(&case["rule"]))),
        "a rule has no test"
    );
    cases.retain(|case| case["rule"] == rule);
    assert!(!cases.is_empty());
    cases
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

/// Leaves a file with the given mtime, or none, or a link to itself, whose mtime cannot be read.
fn place(scratch: &Scratch, name: &str, record: &str, mtime: &Value) {
    scratch.write(name, record);
    if let Some(mtime) = mtime.as_f64() {
        return scratch.set_mtime(name, mtime);
    }
    fs::remove_file(scratch.path(name)).expect("a removable file");
    if mtime == "unreadable" {
        std::os::unix::fs::symlink(scratch.path(name), scratch.path(name)).expect("a link");
    }
}

#[test]
fn heartbeat_and_socket() {
    for case in cases_of("socket") {
        let scratch = Scratch::new();
        place(
            &scratch,
            "state/cores/box.alive",
            case["record"].as_str().unwrap_or_default(),
            &case["mtime"],
        );
        let now = case["now"].to_string();
        let ask = |command| {
            let mut command = input_watch(&[
                command,
                "--workspace",
                scratch.root(),
                "--host",
                "box",
                "--now",
                &now,
            ]);
            answer(
                command.envs(
                    case["env"]
                        .as_str()
                        .map(|socket| ("SUTANDO_TMUX_SOCKET", socket)),
                ),
            )
        };
        let ((code, heartbeat), (socket_code, socket)) = (ask("heartbeat"), ask("socket"));
        let found = json!({"heartbeat": heartbeat["verdict"], "socket": socket["socket"], "source": socket["source"]});
        assert_eq!(found, case["expect"], "{}", case["name"]);
        let expected_code = match text(&found["heartbeat"]) {
            "fresh" => 0,
            "unknown" => 3,
            _ => 1,
        };
        assert_eq!((code, socket_code), (expected_code, 0), "{}", case["name"]);
        assert_eq!(
            heartbeat["age_s"].as_f64(),
            case["mtime"]
                .as_f64()
                .map(|at| case["now"].as_f64().unwrap() - at)
        );
    }
}

#[test]
fn agents_in_either_order() {
    for case in cases_of("agents") {
        let reversed: Value = list(&case["rows"]).iter().rev().cloned().collect();
        for rows in [&case["rows"], &reversed] {
            let (_, found) = answer(input_watch(&["agents"]).stdin(stdin(&rows.to_string())));
            assert_eq!(found["agents"], case["expect"], "{}", case["name"]);
        }
    }
}

/// One `input-watch watcher` on the file `beat`.
fn watcher_tick(scratch: &Scratch, tick: &Value, period: &Value) -> Value {
    scratch.script_session(text(&tick["session"]));
    let held = tick["held"]
        .as_bool()
        .map_or("unknown", |held| if held { "yes" } else { "no" });
    let mut command = scratch.command(&["watcher", "--session", "core", "--held", held]);
    command.args([
        "--beat",
        &scratch.path("beat"),
        "--state",
        &scratch.path("evidence"),
    ]);
    command.args([
        "--now",
        &tick["now"].to_string(),
        "--period",
        &period.to_string(),
    ]);
    answer(command.args((tick["paused"] == true).then_some("--paused"))).1
}

#[test]
fn watcher_beats() {
    for case in cases_of("watcher-beat") {
        let scratch = Scratch::new();
        place(&scratch, "beat", "", &case["mtime"]);
        let found = watcher_tick(
            &scratch,
            &json!({"now": case["now"], "session": "present"}),
            &json!(300),
        );
        assert_eq!(found["beat"], case["expect"], "{}", case["name"]);
    }
}

#[test]
fn watcher_decisions() {
    for case in cases_of("watcher") {
        let scratch = Scratch::new();
        let decide = |tick: &Value| {
            let mtime = match text(&tick["beat"]) {
                "live" => tick["now"].clone(),
                "stale" => json!(1),
                "absent" => Value::Null,
                _ => json!("unreadable"),
            };
            place(&scratch, "beat", "", &mtime);
            watcher_tick(&scratch, tick, &case["period"])["verdict"].take()
        };
        assert_eq!(
            list(&case["ticks"]).iter().map(decide).collect::<Value>(),
            case["expect"],
            "{}",
            case["name"]
        );
    }
}

fn compared_keys(record: &Value) -> Value {
    json!({"state": record["state"], "kind": record["kind"], "prompt": record["prompt"]})
}

#[test]
fn supervisor_states_with_debounce() {
    for case in cases_of("supervisor") {
        let mut supervisor = Supervisor::new(case["stable"].as_u64().unwrap() as u32);
        let judge = |tick: &Value| {
            let seen = Observation::new(
                serde_json::from_value(tick["session"].clone()).unwrap(),
                tick["pane"].as_str().map(str::to_owned),
                tick["status"]
                    .as_str()
                    .map(|json| CoreStatus::parse(json.as_bytes()))
                    .unwrap_or_default(),
            );
            let finding = supervisor.tick(
                &seen,
                tick["gateway_up"] == true,
                tick["now"].as_f64().unwrap(),
            );
            compared_keys(&json!(finding.report))
        };
        assert_eq!(
            list(&case["ticks"]).iter().map(judge).collect::<Value>(),
            case["expect"],
            "{}",
            case["name"]
        );
    }
}

#[test]
fn supervisor_states_from_the_state_command() {
    for case in cases_of("supervisor")
        .iter()
        .filter(|case| case["stable"] == 1)
    {
        for (tick, expected) in list(&case["ticks"]).iter().zip(list(&case["expect"])) {
            let (scratch, now) = (Scratch::new(), &tick["now"]);
            scratch.script_session(text(&tick["session"]));
            scratch.script_screen(tick["pane"].as_str());
            let gateway = json!({"connected": tick["gateway_up"], "ts": now, "last_ok_ts": now});
            scratch.write("state/gateway-status.json", &gateway.to_string());
            if let Some(status) = tick["status"].as_str() {
                scratch.write("state/core-status.json", status);
            }
            let (code, found) = answer(&mut scratch.command(&[
                "state",
                "--workspace",
                scratch.root(),
                "--now",
                &now.to_string(),
            ]));
            let expected_code = match text(&expected["state"]) {
                "running" | "idle-ready" => 0,
                "unobserved" => 3,
                _ => 1,
            };
            assert_eq!(
                (code, &compared_keys(&found)),
                (expected_code, expected),
                "{}",
                case["name"]
            );
            assert_eq!(
                (&found["verdict"], text(&found["session"])),
                (&found["state"], "sutando-core")
            );
            assert_eq!(scratch.read("state/core-supervisor.json"), "");
        }
    }
}
