//! Every case in `screens.json` and `real-screens.json` through the library, and the first through `watch` and a real tmux.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gateway_classifier::supervisor::{CoreStatus, Observation, Supervisor};
use gateway_classifier::tmux::Presence;
use serde_json::{Value, json};

use crate::input_watch::rig::{Scratch, Server, Watch, wait_until};
use crate::input_watch::{cases, text};

const NOW: f64 = 1000.0;

fn all_cases() -> Vec<Value> {
    let cases = cases(include_str!("../../../../vectors/screens.json"));
    assert_eq!(cases.len(), 52);
    cases
}

pub fn real_cases() -> Vec<Value> {
    let cases = cases(include_str!("../../../../vectors/real-screens.json"));
    assert_eq!(cases.len(), 203);
    cases
}

pub fn frames(case: &Value) -> Vec<&str> {
    case["frames"]
        .as_array()
        .expect("a list")
        .iter()
        .map(text)
        .collect()
}

fn status(case: &Value) -> String {
    let status = &case["core_status"];
    let ts = status["age_s"].as_f64().map(|age| NOW - age);
    json!({"status": status["status"], "ts": ts}).to_string()
}

/// Shows the frames in a loop. From the end of the first round on, every tick must give the answer.
fn check(case: &Value, mut tick: impl FnMut(&str) -> Value) {
    let frames = frames(case);
    let settled = frames.len().max(2) - 1;
    for (index, frame) in frames
        .iter()
        .cycle()
        .take(settled + frames.len() + 1)
        .enumerate()
    {
        let record = tick(frame);
        if index >= settled {
            let (expected, state) = (&case["expect"], &record["state"]);
            let is_among = |states: &Vec<Value>| states.contains(state);
            let kind = case.get("true_kind").or(expected.get("kind"));
            assert!(
                (expected["state"] == *state || expected["state"].as_array().is_some_and(is_among))
                    && kind.is_none_or(|kind| *kind == record["kind"]),
                "{}, tick {index}: expected {expected}, found {record}",
                case["name"]
            );
        }
    }
}

#[test]
fn through_the_library() {
    for case in all_cases().into_iter().chain(real_cases()) {
        let mut supervisor = Supervisor::new(Supervisor::DEFAULT_STABLE);
        check(&case, |frame| {
            let status = CoreStatus::parse(status(&case).as_bytes());
            let mut seen = Observation::new(Presence::Present, Some(frame.to_owned()), status);
            seen.runtime = serde_json::from_value(case["runtime"].clone()).unwrap();
            json!(supervisor.tick(&seen, true, NOW).report)
        });
    }
}

/// Draws the file `frame` whenever a line is typed, and then puts that line in the pane's title.
/// The first `cat` keeps the pane from holding only a shell.
const PAINTER: &str = r#"stty -echo; cat | while read -r n; do printf '\033[0m\033[H\033[2J'; cat "$0/frame"; printf '\033]2;%s\007' "$n"; done"#;

/// The real tmux, but each tick waits for the file `go`, so that it sees exactly one frame.
const GATED_TMUX: &str = r#"#!/bin/sh
here=${0%/*}
if [ "$4" = has-session ]; then
    : >"$here/waiting"
    until rm "$here/go" 2>/dev/null; do [ -d "$here" ] || exit 1; sleep 0.01; done
fi
exec tmux "$@"
"#;

#[test]
#[ignore = "needs tmux"]
fn through_watch_and_a_real_tmux() {
    for case in all_cases() {
        let scratch = Scratch::new();
        scratch.write("state/core-status.json", &status(&case));
        scratch.write("gate.sh", GATED_TMUX);
        // Copied by another process: a file that this one has just written may be too busy to run.
        let gate = scratch.path("gate");
        assert!(
            Command::new("cp")
                .args([&scratch.path("gate.sh"), &gate])
                .status()
                .unwrap()
                .success()
        );
        std::fs::set_permissions(&gate, PermissionsExt::from_mode(0o755)).unwrap();

        let server = Server::start("sutando-core", "exec cat");
        server.tmux(&[
            "set-environment",
            "SUTANDO_CORE_RUNTIME",
            text(&case["runtime"]),
        ]);
        server.tmux(&["resize-window", "-x", "120", "-y", "40"]);
        server.tmux(&["respawn-pane", "-k", "sh", "-c", PAINTER, scratch.root()]);
        let mut command = server.command(&["--no-gateway", "--interval", "0", "--timeout", "600"]);
        command.args(["--tmux", &gate, "--now", &NOW.to_string()]);
        let mut watch = Watch::start(&mut command, scratch.path("state/core-supervisor.json"));

        let wait_at_gate = || {
            wait_until("a tick waits", || {
                std::fs::remove_file(scratch.path("waiting")).is_ok()
            })
        };
        wait_at_gate();
        let mut drawn = 0;
        check(&case, |frame| {
            drawn += 1;
            scratch.write("frame", frame);
            server.tmux(&["send-keys", &drawn.to_string(), "Enter"]);
            wait_until("the frame is drawn", || {
                server
                    .tmux(&["display-message", "-p", "#{pane_title}"])
                    .trim()
                    == drawn.to_string()
            });
            scratch.write("go", "");
            wait_at_gate();
            watch.record()
        });
        watch.stop();
    }
}
