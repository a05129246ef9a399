//! The classifier, and the `input-watch` binary as a script sees it.

mod cards;
mod chain;
mod commands;
mod gateway;
mod lanes;
mod manual;
mod processes;
mod real_tmux;
mod rig;
mod screens;
mod vectors;
mod watch;

use std::process::Command;

use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_input-watch-under-test");

fn input_watch(args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(args);
    for name in [
        "SUTANDO_APP_SUPPORT",
        "SUTANDO_TMUX_SOCKET",
        "SUTANDO_HOST_LABEL",
        "SUTANDO_HOST_OVERRIDE",
    ] {
        command.env_remove(name);
    }
    command
}

/// Runs a command that must print one line of JSON. Gives its exit code and that line.
#[track_caller]
fn answer(command: &mut Command) -> (i32, Value) {
    let output = command.output().expect("input-watch runs");
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(
        stdout.ends_with('\n') && stdout.lines().count() == 1,
        "{output:?}"
    );
    (
        output.status.code().expect("an exit code"),
        serde_json::from_str(&stdout).expect("JSON"),
    )
}

/// The exit code, verdict and reason, like `1 absent no_session`.
#[track_caller]
fn summary(command: &mut Command) -> String {
    let (code, line) = answer(command);
    format!(
        "{code} {} {}",
        text(&line["verdict"]),
        text(&line["reason"])
    )
}

fn cases(vectors: &str) -> Vec<Value> {
    let mut vectors: Value = serde_json::from_str(vectors).expect("JSON");
    serde_json::from_value(vectors["cases"].take()).expect("a list of cases")
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
