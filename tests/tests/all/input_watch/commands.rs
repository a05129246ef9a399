//! Flags, exit codes and failures of the one-shot commands, against a scripted tmux.

use serde_json::json;

use super::rig::{Scratch, stdin};
use super::{answer, input_watch, summary};

#[test]
fn every_command_has_help_with_its_own_summary() {
    let help = |args: &[&str]| {
        let output = input_watch(args).arg("--help").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let overview = help(&[]);
    for command in [
        "gateway",
        "heartbeat",
        "socket",
        "probe",
        "spawned",
        "agents",
        "watcher",
        "state",
        "watch",
    ] {
        let page = help(&[command]);
        let summary = page.lines().next().unwrap();
        assert!(
            overview
                .lines()
                .any(|line| line.trim().starts_with(command) && line.ends_with(summary)),
            "{page}"
        );
    }
}

#[test]
fn bad_usage_exits_2_and_asks_tmux_nothing() {
    let scratch = Scratch::new();
    for args in [
        &["probe"][..],
        &["probe", "--session", "a", "--pane", "%1"],
        &["probe", "--pane", "sdk"],
        &["probe", "--session", ""],
        &["probe", "--session", "a.b"],
        &["probe", "--session", "a:b"],
        &["probe", "--session", "$0"],
        &["probe", "--session", "a\\b"],
        &["probe", "--session", "a\tb"],
        &["probe", "--session", "a", "--timeout=-1"],
        &["spawned", "--session", "a", "--delay", "NaN"],
        &[
            "watcher",
            "--session",
            "a",
            "--beat",
            "b",
            "--state",
            "s",
            "--held",
            "maybe",
        ],
        &["state"],
        &["watch"],
    ] {
        assert_eq!(
            scratch.command(args).output().unwrap().status.code(),
            Some(2),
            "{args:?}"
        );
    }
    assert_eq!(scratch.read("calls"), "");
    let no_socket = input_watch(&["probe", "--session", "a", "--tmux", "false"])
        .output()
        .unwrap();
    assert_eq!(no_socket.status.code(), Some(2));
}

#[test]
fn the_host_is_the_first_variable_that_is_set() {
    let scratch = Scratch::new();
    let file = |label: &str, fallback: &str| {
        let mut command = input_watch(&["heartbeat", "--workspace", scratch.root()]);
        answer(
            command
                .env("SUTANDO_HOST_LABEL", label)
                .env("SUTANDO_HOST_OVERRIDE", fallback),
        )
        .1["file"]
            .take()
    };
    assert_eq!(file("one", "two"), scratch.path("state/cores/one.alive"));
    assert_eq!(file("", "two"), scratch.path("state/cores/two.alive"));
    assert_ne!(file("", ""), scratch.path("state/cores/.alive"));
}

#[test]
fn a_plain_socket_is_the_path_alone() {
    let scratch = Scratch::new();
    scratch.write(
        "state/cores/box.alive",
        r#"{"socket": "/srv/My \"App\"/s"}"#,
    );
    let output = input_watch(&[
        "socket",
        "--workspace",
        scratch.root(),
        "--host",
        "box",
        "--plain",
    ])
    .output()
    .unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(0), &b"/srv/My \"App\"/s\n"[..])
    );
}

#[test]
fn a_tmux_that_misbehaves_is_never_a_definite_no() {
    let scratch = Scratch::new();
    for (script, timeout, expected) in [
        (
            "echo \"can't find session\" >&2; kill -KILL $$",
            "60",
            "3 unknown killed",
        ),
        (
            "echo \"can't find session\" >&2; exec sleep 600",
            "0.2",
            "3 unknown timeout",
        ),
        ("exec yes", "60", "3 unknown cannot_run"),
        ("exit 1", "60", "3 unknown inconclusive"),
    ] {
        scratch.write("has-session.sh", script);
        for command in ["probe", "spawned"] {
            assert_eq!(
                summary(&mut scratch.command(&[command, "--session", "a", "--timeout", timeout])),
                expected
            );
        }
    }
    let mut missing = scratch.command(&["probe", "--session", "a"]);
    assert_eq!(
        summary(missing.args(["--tmux", &scratch.path("none")])),
        "3 unknown cannot_run"
    );
}

#[test]
fn a_probe_shows_the_socket_and_what_tmux_said() {
    let scratch = Scratch::new();
    scratch.script_session("absent");
    let expected = json!({
        "verdict": "absent", "reason": "no_session", "socket": scratch.root(), "stderr": "can't find session: core",
    });
    assert_eq!(
        answer(&mut scratch.command(&["probe", "--session", "core"])),
        (1, expected)
    );
    assert_eq!(
        scratch.read("calls"),
        format!("-u -S {} has-session -t =core\n", scratch.root())
    );
}

#[test]
fn a_spawn_whose_panes_cannot_be_listed_is_unknown() {
    let scratch = Scratch::new();
    scratch.script_session("present");
    scratch.write("list-panes.sh", "exit 1");
    assert_eq!(
        summary(&mut scratch.command(&["spawned", "--session", "a", "--delay", "0"])),
        "3 unknown inconclusive"
    );
}

#[test]
fn one_listing_serves_thousands_of_agents() {
    let scratch = Scratch::new();
    // More than a socket's buffer holds, so it must be read while tmux still runs.
    scratch.write(
        "panes",
        &(0..40_000)
            .map(|n| format!("%{n} {}\n", n % 2))
            .collect::<String>(),
    );
    scratch.write("list-panes.sh", "cat \"$3/panes\"");
    let rows: Vec<_> = (38_000..40_000)
        .map(|n| json!({"id": n.to_string(), "pane_id": format!("%{n}")}))
        .collect();
    let (code, found) = answer(
        scratch
            .command(&["agents"])
            .stdin(stdin(&json!(rows).to_string())),
    );
    assert_eq!(
        (code, &found["agents"]["39998"]["liveness"]),
        (1, &json!("alive"))
    );
    assert_eq!(found["agents"]["39999"]["liveness"], "dead");
    assert_eq!(scratch.read("calls").lines().count(), 1);
}

#[test]
fn the_worst_agent_decides_the_exit_code() {
    let judge = |executors: &[&str]| {
        let rows: Vec<_> = executors
            .iter()
            .map(|word| json!({"id": word, "pane_id": "sdk", "executor": word}))
            .collect();
        summary(input_watch(&["agents"]).stdin(stdin(&format!("\u{feff}{}\r\n", json!(rows)))))
    };
    assert_eq!(judge(&[]), "0 alive no_agents");
    assert_eq!(judge(&["idle", "working"]), "0 alive all_alive");
    assert_eq!(judge(&["idle", "unreadable"]), "3 unknown some_unknown");
    assert_eq!(judge(&["idle", "done", "unreadable"]), "1 dead some_dead");
}

#[test]
fn rows_that_cannot_be_judged_are_refused_with_the_cause() {
    for (rows, cause) in [
        ("{}", "not a JSON array"),
        (r#"[{"id": "a", "paneId": "%1"}]"#, "pane_id"),
        (r#"[{"id": "a", "pane_id": "%1"}]"#, "--socket"),
        (&" ".repeat((16 << 20) + 1), "16 MiB"),
    ] {
        let output = input_watch(&["agents"])
            .stdin(stdin(rows))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}

fn watcher(scratch: &Scratch, held: &str, now: &str) -> std::process::Command {
    let mut command =
        scratch.command(&["watcher", "--session", "core", "--held", held, "--now", now]);
    command
        .current_dir(scratch.root())
        .args(["--beat", "beat", "--state", "evidence"]);
    command
}

#[test]
fn the_watchers_exit_code_tells_kept_evidence_from_a_decision() {
    let scratch = Scratch::new();
    scratch.script_session("present");
    scratch.write("evidence", "");
    assert_eq!(summary(&mut watcher(&scratch, "no", "0")), "0 nothing lost");
    assert_eq!(
        summary(&mut watcher(&scratch, "unknown", "300")),
        "3 nothing cannot_tell"
    );
    assert_eq!(
        summary(watcher(&scratch, "no", "600").arg("--paused")),
        "3 nothing paused"
    );
    assert_eq!(
        summary(&mut watcher(&scratch, "no", "5000")),
        "3 nothing host_slept"
    );
    assert_eq!(answer(&mut watcher(&scratch, "no", "5300")).1["count"], 2);
    assert_eq!(
        summary(&mut watcher(&scratch, "no", "5600")),
        "1 rearm_watcher lost"
    );
    assert_eq!(
        summary(&mut watcher(&scratch, "no", "5900")),
        "1 escalate lost"
    );
    assert_eq!(
        summary(&mut watcher(&scratch, "yes", "6200")),
        "0 nothing held"
    );
}

#[test]
fn a_file_that_is_not_the_watchers_own_is_left_alone() {
    let scratch = Scratch::new();
    scratch.script_session("present");
    for other in [r#"{"status": "idle"}"#, "notes"] {
        scratch.write("evidence", other);
        assert_eq!(
            summary(&mut watcher(&scratch, "no", "0")),
            "3 unknown error"
        );
        assert_eq!(scratch.read("evidence"), other);
    }
}
