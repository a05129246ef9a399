//! The pane's processes and the agents' files, under a real tmux. `cat` stands in for an agent, under its name.
//!
//! The files have the shapes that Claude Code 2.1.358 and Codex 0.177.4 write.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Scratch, Server, signal, wait_until};
use super::{answer, text};

const SCREEN: &str = r"printf '────\n❯\n────\n  ? for shortcuts\n'";
const LATER: &str = "2999-01-01T00:00:00.000Z";
const EARLIER: &str = "2020-01-01T00:00:00.000Z";
const TRANSCRIPT: &str = "my config/projects/-beds/a-1.jsonl";
const ROLLOUT: &str = "rollout-a.jsonl";
const LOCK: &str = "thread-writer-locks/a.lock";

struct Pane {
    server: Server,
    home: Scratch,
}

impl Pane {
    /// Draws an idle screen, and then runs `script` in a scratch home.
    fn running(script: &str) -> Self {
        let home = Scratch::new();
        for name in ["claude", "codex", "gardener"] {
            symlink("/bin/cat", home.path(name)).expect("a link");
        }
        home.write(LOCK, "");
        home.write(ROLLOUT, "");
        let set_up = format!(
            "cd {}; export HOME=$PWD CLAUDE_CONFIG_DIR=\"$PWD/my config\"",
            home.root()
        );
        let server = Server::start("sutando-core", &format!("{set_up}; {SCREEN}; {script}"));
        wait_until("it is drawn", || {
            server.tmux(&["capture-pane", "-p"]).contains("shortcuts")
        });
        Self { server, home }
    }

    /// The process id and start of the launcher's child, once it runs `./name`.
    fn child(&self, name: &str) -> (u32, String) {
        let shell = self.server.tmux(&["display-message", "-p", "#{pane_pid}"]);
        let read = |path: String| fs::read_to_string(path).unwrap_or_default();
        let child = || {
            read(format!("/proc/{0}/task/{0}/children", shell.trim()))
                .trim()
                .to_owned()
        };
        wait_until(name, || {
            read(format!("/proc/{}/cmdline", child())).starts_with(&format!("./{name}"))
        });
        let stat = read(format!("/proc/{}/stat", child()));
        (
            child().parse().expect("one child"),
            stat.split(' ').nth(21).expect("a start").to_owned(),
        )
    }

    fn judge(&self) -> Value {
        let flags = [
            "state",
            "--no-gateway",
            "--explain",
            "--workspace",
            self.home.root(),
        ];
        answer(&mut self.server.command(&flags)).1
    }

    fn outcome(&self) -> String {
        let found = self.judge();
        format!(
            "{} {}",
            text(&found["state"]),
            text(&found["explain"]["rule"])
        )
    }

    #[track_caller]
    fn wait_for(&self, outcome: &str) {
        wait_until(outcome, || self.outcome() == outcome);
    }

    /// In place, since Codex is known by the file that it holds open.
    fn write_lines(&self, name: &str, entries: &[Value]) {
        let lines: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
        fs::write(self.home.path(name), lines).expect("a writable file");
    }
}

/// A Claude Code with a status record, which `more` adds to.
fn record(pane: &Pane, more: Value) {
    let (pid, start) = pane.child("claude");
    let mut record = json!({"pid": pid, "procStart": start, "sessionId": "a-1", "status": "idle"});
    record
        .as_object_mut()
        .expect("an object")
        .extend(more.as_object().cloned().expect("an object"));
    pane.home.write(
        &format!("my config/sessions/{pid}.json"),
        &record.to_string(),
    );
}

fn api_error(code: &str, words: &str) -> Value {
    let message = json!({"model": "<synthetic>", "content": [{"type": "text", "text": words}]});
    json!({"type": "assistant", "timestamp": LATER, "isApiErrorMessage": true, "error": code, "message": message})
}

fn but(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

#[test]
#[ignore = "needs tmux"]
fn a_stopped_agent_is_hung_and_a_killed_one_has_crashed_however_its_launcher_lives_on() {
    for afterwards in ["exec sh", "read -r line", "sleep 600; :", "exec sleep 600"] {
        let pane = Pane::running(&format!("./claude; {afterwards}"));
        record(&pane, json!({"status": "busy"}));
        let (pid, _) = pane.child("claude");
        signal(pid, Signal::STOP);
        pane.wait_for("hung process-stopped");
        signal(pid, Signal::CONT);
        pane.wait_for("running record-busy");
        signal(pid, Signal::KILL);
        pane.wait_for("crashed process-gone");
    }
}

#[test]
#[ignore = "needs tmux"]
fn another_program_is_judged_by_its_screen_alone() {
    let pane = Pane::running("./gardener; exec sh");
    signal(pane.child("gardener").0, Signal::STOP);
    assert_eq!(pane.outcome(), "idle-ready idle-footer");
    signal(pane.child("gardener").0, Signal::KILL);
    assert_eq!(
        Pane::running("sleep 600; :").outcome(),
        "idle-ready idle-footer"
    );
}

#[test]
#[ignore = "needs tmux"]
fn claudes_record_counts_only_if_it_is_this_processs_and_makes_sense() {
    let pane = Pane::running("./claude; :");
    for (more, expected) in [
        (json!({"status": "shell"}), "idle-ready record-idle"),
        (json!({"status": "waiting"}), "blocked-human record-waiting"),
        (
            json!({"status": "busy", "sessionId": 7}),
            "running record-busy",
        ),
        (
            json!({"status": "busy", "procStart": "1"}),
            "idle-ready idle-footer",
        ),
        (
            json!({"status": "busy", "pid": 1}),
            "idle-ready idle-footer",
        ),
        (json!({"status": "dreaming"}), "idle-ready idle-footer"),
    ] {
        record(&pane, more.clone());
        assert_eq!(pane.outcome(), expected, "{more}");
    }
    record(
        &pane,
        json!({"status": "waiting", "waitingFor": "permission prompt"}),
    );
    assert_eq!(pane.judge()["kind"], "permission");
}

#[test]
#[ignore = "needs tmux"]
fn claudes_transcript_tells_how_its_last_turn_ended() {
    const IDLE: &str = "idle-ready record-idle";
    const OUT: &str = "logged-out transcript-error";
    const REFUSED: &str = "blocked-human transcript-error";
    let pane = Pane::running("./claude; :");
    record(&pane, json!({}));
    pane.home.write(TRANSCRIPT, "");
    let expired = || api_error("authentication_failed", "No.");
    let user = |words: &str| json!({"type": "user", "message": {"content": words}});
    let answer = json!({"type": "assistant", "timestamp": LATER, "message": {"model": "opus"}});
    for (entries, expected) in [
        (
            vec![expired(), user("again"), json!({"type": "mode"}), json!(7)],
            OUT,
        ),
        (
            vec![expired(), but(answer.clone(), "isSidechain", json!(true))],
            OUT,
        ),
        (vec![expired(), answer], IDLE),
        (
            vec![expired(), user("<local-command-stdout>Login successful")],
            IDLE,
        ),
        (vec![but(expired(), "timestamp", json!(EARLIER))], IDLE),
        (
            vec![api_error(
                "authentication_failed",
                "It is a disabled organization",
            )],
            REFUSED,
        ),
        (vec![api_error("a_new_code", "No.")], REFUSED),
        (vec![api_error("rate_limit", "No.")], REFUSED),
        (
            vec![but(
                api_error("rate_limit", "No."),
                "apiErrorIsTransient",
                json!(true),
            )],
            IDLE,
        ),
        (
            vec![but(
                api_error("rate_limit", "No."),
                "quotaLimits",
                json!({"resetsAt": 9}),
            )],
            IDLE,
        ),
        (vec![api_error("server_error", "No.")], IDLE),
    ] {
        pane.write_lines(TRANSCRIPT, &entries);
        assert_eq!(pane.outcome(), expected, "{entries:?}");
    }

    // Most of this terabyte is a hole, and a reader of the whole would not finish.
    let end = format!("\n{}\n{}\n{{\"type\": \"assis", user("a secret"), expired());
    let file = File::create(pane.home.path(TRANSCRIPT)).unwrap();
    file.write_all_at(end.as_bytes(), 1 << 40).unwrap();
    let found = pane.judge();
    assert_eq!(
        (text(&found["state"]), text(&found["prompt"])),
        ("logged-out", "No.")
    );
    assert!(!found.to_string().contains("secret"));
}

#[test]
#[ignore = "needs tmux"]
fn codex_is_known_by_its_process_and_read_from_its_title_and_its_open_rollout() {
    const IDLE: &str = "idle-ready idle-footer";
    let pane = Pane::running(&format!("./codex 7<{ROLLOUT} 8<{LOCK}; :"));
    pane.child("codex");
    for (title, expected) in [
        ("⠹ Beds | demo", "running title-busy"),
        (
            "[ ! ] Action Required | Beds | demo",
            "blocked-human title-waiting",
        ),
        ("Action Required on the beds | demo", IDLE),
    ] {
        pane.server.tmux(&["select-pane", "-T", title]);
        assert_eq!(pane.outcome(), expected, "{title}");
    }
    let event = |payload| json!({"timestamp": LATER, "type": "event_msg", "payload": payload});
    let failed = |code| {
        event(
            json!({"type": "task_complete", "error": {"message": "No.", "codex_error_info": code}}),
        )
    };
    let http = |status| failed(json!({"http_connection_failed": {"http_status_code": status}}));
    let mut helpers = http(401);
    helpers["payload"]["root_turn_id"] = json!("another");
    for (entries, expected) in [
        (
            vec![http(401), event(json!({"type": "token_count"}))],
            "logged-out rollout-error",
        ),
        (
            vec![failed(json!("usage_limit_exceeded"))],
            "blocked-human rollout-error",
        ),
        (
            vec![failed(json!("a_new_code"))],
            "blocked-human rollout-error",
        ),
        (vec![http(529)], IDLE),
        (
            vec![http(401), event(json!({"type": "task_started"}))],
            IDLE,
        ),
        (vec![but(http(401), "timestamp", json!(EARLIER))], IDLE),
        (vec![helpers], IDLE),
    ] {
        pane.write_lines(ROLLOUT, &entries);
        assert_eq!(pane.outcome(), expected, "{entries:?}");
    }

    // After `/new`, the failure is an earlier conversation's.
    pane.write_lines(ROLLOUT, &[http(401)]);
    pane.home.set_mtime(ROLLOUT, 9.0);
    assert_eq!(pane.outcome(), IDLE);
}
