//! The probes against a real tmux server, each on a socket of its own.

use std::path::Path;
use std::process::Command;

use gateway_classifier::supervisor::{self, Rule, Supervisor};
use gateway_classifier::tmux::Tmux;
use serde_json::json;

use super::rig::{Scratch, Server, stdin, wait_until};
use super::{answer, input_watch, summary};

const LIVES: &str = "exec cat";

fn probe(server: &Server, flag: &str, name: &str) -> String {
    summary(&mut server.command(&["probe", flag, name]))
}

fn spawned(server: &Server, session: &str) -> String {
    summary(&mut server.command(&["spawned", "--session", session]))
}

fn state(server: &Server, workspace: &Scratch) -> Command {
    server.command(&[
        "state",
        "--workspace",
        workspace.root(),
        "--session",
        "core",
        "--no-gateway",
    ])
}

#[test]
#[ignore = "needs tmux"]
fn a_live_session_is_present() {
    let server = Server::start("core", LIVES);
    assert_eq!(probe(&server, "--session", "core"), "0 present found");
    assert_eq!(probe(&server, "--pane", "%0"), "0 present found");
    assert_eq!(probe(&server, "--pane", "%1"), "1 absent no_pane");
    assert_eq!(spawned(&server, "core"), "0 started found");

    let nowhere = Scratch::new();
    let mut short_path = server.command(&["probe", "--session", "core"]);
    assert_eq!(
        summary(short_path.env("PATH", nowhere.root())),
        "0 present found"
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_name_matches_exactly_and_is_never_a_prefix_a_pattern_or_a_command() {
    let server = Server::start("core-input", LIVES);
    for name in ["core", "core*", "core-input;"] {
        assert_eq!(
            probe(&server, "--session", name),
            "1 absent no_session",
            "{name}"
        );
    }
    server.tmux(&["new-session", "-d", "-s", "é 'x'\\;", LIVES]);
    assert_eq!(spawned(&server, "é 'x';"), "0 started found");
}

#[test]
#[ignore = "needs tmux"]
fn a_command_that_dies_at_once_has_died() {
    let server = Server::start("other", LIVES);
    server.tmux(&["new-session", "-d", "-s", "core", "exit 2"]);
    wait_until("the session ends", || {
        server.tmux(&["list-sessions", "-F", "#S"]) == "other\n"
    });
    assert_eq!(spawned(&server, "core"), "1 died no_session");

    // The only session takes the server with it. While that is leaving, it cannot be asked.
    let alone = Server::start("core", "exit 2");
    wait_until("the server has left", || {
        spawned(&alone, "core") == "1 died no_server"
    });
}

#[test]
#[ignore = "needs tmux"]
fn a_dead_pane_is_absent_though_its_session_remains() {
    let server = Server::start("other", LIVES);
    server.tmux(&["set-option", "-g", "remain-on-exit", "on"]);
    server.tmux(&["new-session", "-d", "-s", "core", "exit 2"]);
    wait_until("the pane dies", || {
        probe(&server, "--pane", "%1") == "1 absent pane_dead"
    });
    assert_eq!(probe(&server, "--session", "core"), "0 present found");
    assert_eq!(spawned(&server, "core"), "1 died pane_dead");

    let rows = json!([{"id": "a", "pane_id": "%0", "state": "idle"}, {"id": "b", "pane_id": "%1", "state": "idle"}]);
    let (_, found) = answer(server.command(&["agents"]).stdin(stdin(&rows.to_string())));
    let expected = json!({"a": {"liveness": "alive", "state": "idle"}, "b": {"liveness": "dead", "state": "idle"}});
    assert_eq!(found["agents"], expected);

    server.tmux(&["new-window", "-t", "=core:", LIVES]);
    server.tmux(&["select-window", "-t", "=core:^"]);
    assert_eq!(spawned(&server, "core"), "0 started found");
}

#[test]
#[ignore = "needs tmux"]
fn a_frozen_server_cannot_tell_and_is_not_waited_for() {
    let (server, workspace) = (Server::start("core", LIVES), Scratch::new());
    let frozen = server.freeze();
    let started = std::time::Instant::now();
    let briefly = |mut command: Command| answer(command.args(["--timeout", "0.3"]));
    for args in [
        ["probe", "--session", "core"],
        ["probe", "--pane", "%0"],
        ["spawned", "--session", "core"],
    ] {
        let (code, found) = briefly(server.command(&args));
        assert_eq!((code, &found["reason"]), (3, &json!("timeout")), "{args:?}");
    }
    assert_eq!(briefly(state(&server, &workspace)).1["state"], "unobserved");
    // Four default deadlines would be 32 s.
    assert!(started.elapsed().as_secs() < 20);
    drop(frozen);
    assert_eq!(probe(&server, "--session", "core"), "0 present found");
}

#[test]
#[ignore = "needs tmux"]
fn a_path_with_no_server_is_absent_and_a_bad_path_is_unknown() {
    let scratch = Scratch::new();
    scratch.write("plain", "");
    let probe = |name: &str| {
        summary(&mut input_watch(&[
            "probe",
            "--session",
            "core",
            "--socket",
            &scratch.path(name),
        ]))
    };
    assert_eq!(probe("none"), "1 absent no_socket");
    assert_eq!(probe("plain"), "1 absent no_server");
    assert_eq!(probe("plain/below"), "3 unknown inconclusive");
    assert_eq!(probe(&"x".repeat(200)), "3 unknown inconclusive");
}

#[test]
#[ignore = "needs tmux"]
fn the_socket_is_found_through_the_heartbeat_file() {
    let (server, workspace) = (Server::start("core", LIVES), Scratch::new());
    workspace.write(
        "state/cores/box.alive",
        &json!({"socket": server.socket}).to_string(),
    );
    workspace.set_mtime("state/cores/box.alive", 1000.0);
    let flags = [
        "--workspace",
        workspace.root(),
        "--host",
        "box",
        "--now",
        "1010",
    ];
    // Checked first, so that a fault here never sends a probe to the default socket.
    assert_eq!(
        answer(input_watch(&["socket"]).args(flags)).1["socket"],
        server.socket
    );
    assert_eq!(
        summary(input_watch(&["probe", "--session", "core"]).args(flags)),
        "0 present found"
    );
    workspace.write("state/core-status.json", r#"{"status": "idle"}"#);
    let mut state = input_watch(&["state", "--session", "core", "--no-gateway"]);
    assert_eq!(answer(state.args(flags)).1["state"], "idle-ready");
}

#[test]
#[ignore = "needs tmux"]
fn a_dialog_is_read_from_the_first_window_of_the_exact_session() {
    let (server, workspace) = (
        Server::start("core-input", "echo Not logged in; exec cat"),
        Scratch::new(),
    );
    server.tmux(&[
        "new-session",
        "-d",
        "-s",
        "core",
        "printf 'Select login method\\n\\n❯ 1. Account\\n'; exec cat",
    ]);
    server.tmux(&["new-window", "-t", "=core:", LIVES]);
    let found = || answer(state(&server, &workspace).env("LC_ALL", "C")).1;
    wait_until("the dialog is drawn", || {
        found()["prompt"] == "Select login method\n❯ 1. Account"
    });
    assert_eq!(
        (&found()["state"], &found()["kind"]),
        (&json!("blocked-human"), &json!("login"))
    );
}

const PERMISSION: &str = "printf 'Do you want to proceed?\\nEsc to cancel\\n'; exec cat";

#[track_caller]
fn wait_for_rule(server: &Server, rule: &str) {
    let workspace = Scratch::new();
    wait_until(rule, || {
        answer(state(server, &workspace).arg("--explain")).1["explain"]["rule"] == rule
    });
}

#[test]
#[ignore = "needs tmux"]
fn the_owners_shell_does_not_hide_the_core() {
    let server = Server::start("core", PERMISSION);
    // Above the core's pane and active, so neither its place nor the focus picks the core.
    server.tmux(&["split-window", "-b", "-t", "=core:", LIVES]);
    wait_for_rule(&server, "dialog");
}

#[test]
#[ignore = "needs tmux"]
fn a_core_that_exits_has_crashed_though_its_screen_remains_and_a_new_one_is_found_by_name() {
    let server = Server::start("core", "echo '? for shortcuts'; head -n 1");
    server.tmux(&["set-option", "-g", "remain-on-exit", "on"]);
    server.tmux(&["split-window", "-d", "-t", "=core:", LIVES]);
    wait_for_rule(&server, "idle-footer");
    server.tmux(&["send-keys", "-t", "%0", "Enter"]);
    wait_for_rule(&server, "pane-dead");
    assert_eq!(
        answer(&mut state(&server, &Scratch::new())).1["state"],
        "crashed"
    );

    server.tmux(&[
        "new-window",
        "-d",
        "-t",
        "=core:",
        "sh",
        "-c",
        PERMISSION,
        "--name",
        "core",
    ]);
    wait_for_rule(&server, "dialog");
}

#[test]
#[ignore = "needs tmux"]
fn the_library_keeps_the_escapes_that_mark_a_suggestion() {
    let server = Server::start(
        "core",
        r"printf '❯ \033[2mready to accept\033[0m'; exec cat",
    );
    let (tmux, name) = (Tmux::new(&server.socket), "core".parse().unwrap());
    let observe = || supervisor::observe(&tmux, &name, Path::new(""));
    wait_until("it is drawn", || observe().pane.unwrap().contains("accept"));
    let rule = |seen| Supervisor::new(1).tick(&seen, true, 0.0).explanation.rule;
    assert_ne!(rule(observe()), Rule::Dialog);
    let mut plain = observe();
    plain.pane = tmux.capture(&name);
    assert_eq!(rule(plain), Rule::Dialog);
}
