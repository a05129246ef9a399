//! `input-watch watch` and the files it keeps, against a scripted tmux.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::input_watch;
use super::rig::{SCRIPTED_TMUX, Scratch, Watch, wait_until};

const OUT: &str = "state/core-supervisor.json";
const DIALOG: &str = "Do you want to proceed?\nEsc to cancel";

fn idle_core() -> Scratch {
    let scratch = Scratch::new();
    scratch.script_session("present");
    scratch.script_screen(Some("⏵⏵ bypass permissions on\n"));
    scratch
}

/// Runs one tick, and gives the record that it wrote.
fn once(scratch: &Scratch, command: &mut Command) -> Value {
    let output = command
        .args(["--once", "--out", &scratch.path(OUT)])
        .output()
        .expect("input-watch runs");
    assert!(
        output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
        "{output:?}"
    );
    serde_json::from_str(&scratch.read(OUT)).expect("JSON")
}

#[test]
fn the_python_watchers_launch_line_works_unchanged() {
    let scratch = idle_core();
    scratch.write(
        "state/gateway-status.json",
        r#"{"connected": true, "ts": 1000, "last_ok_ts": 1000}"#,
    );
    scratch.write(
        "state/core-status.json",
        r#"{"status": "running", "ts": 1000}"#,
    );
    let mut line = scratch.command(&[
        "--session",
        "main",
        "--app-data",
        "",
        "--interval",
        "3.0",
        "--stable=2",
    ]);
    line.args([
        "--no-auto-answer",
        "--no-chat-escalation",
        "--seat",
        "",
        "--now",
        "1000.5",
    ]);
    assert_eq!(
        once(&scratch, &mut line),
        json!({"state": "running", "detail": "the core is working", "prompt": null, "kind": null, "session": "main"})
    );
    assert_eq!(scratch.read("state/core-supervisor-heartbeat"), "1000\n");
}

#[test]
fn a_worker_has_its_own_heartbeat_and_borrows_nothing_from_the_core() {
    let scratch = idle_core();
    scratch.write("state/core-status.json", r#"{"status": "running"}"#);
    let out = "state/core-supervisor.beds.json";
    let output = scratch
        .command(&["--session=beds", "--seat=Beds", "--no-gateway", "--once"])
        .arg(format!("--out={}", scratch.path(out)))
        .arg(format!(
            "--retry-cmd=touch {}",
            scratch.path("state/retried")
        ))
        .args(["--helper-receipt-dir", &scratch.path("state/receipts")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("--helper-receipt-dir is ignored"));
    assert!(scratch.read(out).contains("idle-ready"));
    assert_eq!(
        scratch.list("state"),
        [
            "core-status.json",
            "core-supervisor.beds-heartbeat",
            "core-supervisor.beds.json"
        ]
    );
}

#[test]
fn a_second_watcher_of_one_file_exits_0_until_the_first_has_gone() {
    let scratch = idle_core();
    let watcher =
        |session| scratch.command(&["--no-gateway", "--interval", "3600", "--session", session]);
    let first = Watch::start(&mut watcher("first"), scratch.path(OUT));
    first.wait_for("idle-ready");

    let mut second = Watch::start(&mut watcher("second"), scratch.path(OUT));
    assert_eq!(second.wait_for_exit(), Some(0));
    assert_eq!(first.record()["session"], "first");
    Watch::start(&mut watcher("other"), scratch.path("state/other.json")).wait_for("idle-ready");
    assert_eq!(once(&scratch, &mut watcher("once"))["session"], "once");

    // SIGKILL, so only the end of the process frees the lock.
    drop(first);
    let third = Watch::start(&mut watcher("third"), scratch.path(OUT));
    wait_until("the third takes over", || {
        third.record()["session"] == "third"
    });
}

#[test]
fn a_failed_listing_is_a_failed_capture_and_a_failed_runtime_read_keeps_the_last() {
    let scratch = idle_core();
    scratch.script_screen(Some("›\n  gpt-5.5 · ~/orchard\n"));
    let watch = Watch::start(
        &mut scratch.command(&["--no-gateway", "--interval", "0.02"]),
        scratch.path(OUT),
    );
    watch.wait_for("unobserved");
    for (script, state) in [
        ("echo SUTANDO_CORE_RUNTIME=codex", "idle-ready"),
        (
            "echo 'server exited unexpectedly' >&2; exit 1",
            "idle-ready",
        ),
        ("exit 0", "idle-ready"),
        ("echo -SUTANDO_CORE_RUNTIME", "unobserved"),
        ("echo SUTANDO_CORE_RUNTIME=codex", "idle-ready"),
        (
            "echo 'unknown variable: SUTANDO_CORE_RUNTIME' >&2; exit 1",
            "unobserved",
        ),
    ] {
        scratch.write("show-environment.sh", script);
        watch.wait_a_whole_tick();
        assert_eq!(watch.record()["state"], state, "{script}");
    }
    scratch.write("show-environment.sh", "echo SUTANDO_CORE_RUNTIME=codex");
    watch.wait_for("idle-ready");
    scratch.write("list-panes.sh", "exit 1");
    watch.wait_for("unobserved");
}

#[test]
fn tmux_is_only_ever_asked_questions() {
    let scratch = idle_core();
    scratch.script_screen(Some("Press Enter to continue"));
    assert_eq!(
        once(&scratch, &mut scratch.command(&["--no-gateway"]))["state"],
        "blocked-known"
    );
    let calls = scratch.read("calls");
    let commands: Vec<_> = calls
        .lines()
        .filter_map(|call| call.split(' ').nth(3))
        .collect();
    assert_eq!(
        commands,
        [
            "has-session",
            "list-panes",
            "capture-pane",
            "show-environment"
        ]
    );
}

#[test]
fn one_tick_reports_a_dialog_unless_more_are_asked_for() {
    let scratch = idle_core();
    scratch.script_screen(Some(DIALOG));
    assert_eq!(
        once(&scratch, &mut scratch.command(&["watch", "--no-gateway"]))["prompt"],
        DIALOG
    );
    assert_eq!(
        once(
            &scratch,
            &mut scratch.command(&["watch", "--no-gateway", "--stable", "2"])
        )["state"],
        "running"
    );
}

#[test]
fn by_default_a_dialog_waits_for_a_second_tick() {
    let scratch = idle_core();
    scratch.script_screen(Some(DIALOG));
    let mut watch = Watch::start(
        &mut scratch.command(&["--no-gateway", "--interval", "3600"]),
        scratch.path(OUT),
    );
    watch.wait_for("running");
    watch.stop();
}

#[test]
fn the_record_is_replaced_only_on_change_and_the_heartbeat_on_every_tick() {
    let scratch = idle_core();
    let mut watch = Watch::start(
        &mut scratch.command(&["--no-gateway", "--interval", "0.02"]),
        scratch.path(OUT),
    );
    watch.wait_for("idle-ready");
    let first = watch.version();
    watch.wait_a_whole_tick();
    assert_eq!(watch.version(), first);

    scratch.script_screen(Some(DIALOG));
    watch.wait_for("blocked-human");
    scratch.script_session("absent");
    watch.wait_for("crashed");
    watch.stop();
    assert_eq!(
        scratch.list("state"),
        [
            "core-supervisor-heartbeat",
            "core-supervisor.json",
            "core-supervisor.json.lock",
            "hitl"
        ]
    );
}

#[test]
fn the_socket_is_resolved_again_on_every_tick() {
    let (workspace, first, second) = (Scratch::new(), idle_core(), Scratch::new());
    second.script_session("absent");
    let move_to = |core: &Scratch| {
        workspace.write(
            "state/cores/box.alive",
            &json!({"socket": core.root()}).to_string(),
        )
    };
    move_to(&first);
    let mut command = input_watch(&[
        "--workspace",
        workspace.root(),
        "--host",
        "box",
        "--tmux",
        SCRIPTED_TMUX,
    ]);
    let watch = Watch::start(
        command.args(["--no-gateway", "--interval", "0.02"]),
        workspace.path(OUT),
    );
    watch.wait_for("idle-ready");
    move_to(&second);
    watch.wait_for("crashed");
}

#[test]
fn sigterm_during_a_probe_ends_it_and_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write("has-session.sh", "exec sleep 600");
    let mut watch = Watch::start(
        &mut scratch.command(&["--no-gateway", "--timeout", "600"]),
        scratch.path(OUT),
    );
    wait_until("tmux is asked", || !scratch.read("calls").is_empty());
    watch.stop();
    assert_eq!(scratch.list("state"), ["core-supervisor.json.lock"]);
}

#[test]
fn a_file_that_cannot_be_written_exits_3_and_is_named() {
    let scratch = idle_core();
    scratch.write("state", "a file where the directory should be");
    let output = scratch
        .command(&["--no-gateway", "--out", &scratch.path(OUT)])
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(3), &b""[..]));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(&scratch.path(OUT)),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs pgrep"]
fn the_process_list_is_searched_only_when_there_is_no_status_file() {
    let scratch = idle_core();
    let app_data = scratch.path("My App (1)+[x]");
    let runtime = format!("{app_data}/engine/runtime/python");
    // The seat's name puts the sought text in the watcher's own command line.
    let state = || {
        once(
            &scratch,
            &mut scratch.command(&["--app-data", &app_data, "--seat", &runtime]),
        )["state"]
            .take()
    };
    assert_eq!(state(), "gateway-down");

    // It ends when its stdin closes.
    let mut bridge = Command::new("sh")
        .args(["-c", "read -r line", &runtime])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(state(), "idle-ready");
    for no_opinion in ["torn", r#"{"connected": true, "ts": 1, "last_ok_ts": 1}"#] {
        scratch.write("state/gateway-status.json", no_opinion);
        assert_eq!(state(), "gateway-down");
    }
    bridge.wait().unwrap();
}
