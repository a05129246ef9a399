//! How the agent's process and records rank against its screen.

use gateway_classifier::supervisor::{CoreStatus, Observation, Runtime, State, Supervisor};
use serde_json::{Value, json};

use super::{ANSWERED, showing};

const IDLE: &str = "❯ dig\n⏺ Dug.\n✻ Baked for 3s\n[composer]";
const WORKING: &str = "❯ dig\n✻ Baking…\n[composer]";
const DIALOG: &str = "❯ 1. Yes\n  2. No\nEsc to cancel";
const EXPIRED: &str = "❯ dig\n∷ Please run /login\n[composer]";

/// The program is an agent unless `signs` says otherwise.
fn with(screen: &str, mut signs: Value) -> Observation {
    if signs["program"].is_null() {
        signs["program"] = json!("agent");
    }
    let mut seen = showing(screen);
    seen.signs = serde_json::from_value(signs).expect("signs");
    seen
}

fn judge(supervisor: &mut Supervisor, seen: &Observation, now: f64) -> String {
    let finding = supervisor.tick(seen, true, now);
    format!("{} {}", finding.report.state, finding.explanation.rule)
}

fn failed(cause: &str, more: Value) -> Value {
    let mut failure = json!({"cause": cause, "text": "It failed."});
    failure
        .as_object_mut()
        .expect("an object")
        .extend(more.as_object().cloned().unwrap_or_default());
    json!({"failed": failure})
}

#[test]
fn the_agent_is_asked_before_its_screen() {
    let doing = |activity| json!({"activity": activity});
    let after =
        |cause, activity| json!({"activity": activity, "last_turn": failed(cause, json!({}))});
    let limit_until = |end| json!({"last_turn": failed("limit", json!({"resets_at": end}))});
    let answered = json!({"last_turn": "answered"});
    let viewer = "────\n  Showing detailed transcript";
    for (screen, signs, expected) in [
        ("", doing("idle"), "idle-ready record-idle"),
        (IDLE, doing("busy"), "running record-busy"),
        (WORKING, doing("menu"), "unobserved turn-still"),
        (IDLE, doing("question"), "blocked-human record-waiting"),
        (
            "Trust this folder?\nEsc to cancel",
            doing("menu"),
            "blocked-known record-waiting",
        ),
        (DIALOG, doing("idle"), "blocked-human dialog"),
        (viewer, doing("idle"), "unobserved viewer-open"),
        (
            "▔▔▔▔\n  Usage\n  esc to close",
            doing("busy"),
            "running record-busy",
        ),
        (
            "✻ Waiting for 1 background agent\n[composer]",
            doing("busy"),
            "idle-ready idle-footer",
        ),
        (IDLE, after("login", "busy"), "logged-out transcript-error"),
        (
            IDLE,
            after("refused", "idle"),
            "blocked-human transcript-error",
        ),
        (IDLE, after("limit", "busy"), "running record-busy"),
        (
            "❯ dig\n∷ No beds are free\n[composer]",
            after("passing", "idle"),
            "idle-ready record-idle",
        ),
        (IDLE, limit_until(1001), "blocked-human transcript-error"),
        (IDLE, limit_until(999), "idle-ready idle-footer"),
        (EXPIRED, json!({}), "logged-out login-refusal"),
        (EXPIRED, answered.clone(), "idle-ready idle-footer"),
        (
            "[composer]\n  Not logged in · Run /login",
            answered,
            "logged-out login-refusal",
        ),
        (
            DIALOG,
            json!({"program": "stopped-agent"}),
            "hung process-stopped",
        ),
        (
            IDLE,
            json!({"program": "other", "activity": "busy"}),
            "idle-ready idle-footer",
        ),
    ] {
        let found = judge(
            &mut Supervisor::new(1),
            &with(screen, signs.clone()),
            1000.0,
        );
        assert_eq!(found, expected, "{signs}\n{screen}");
    }
    let approval = Supervisor::new(1).tick(&with(DIALOG, doing("approval")), true, 0.0);
    assert_eq!(json!(approval.report.kind), "permission");
}

#[test]
fn a_shared_servers_failure_counts_only_in_the_pane_that_shows_it() {
    for (rows, expected) in [
        ("■ It fai\nled.", "logged-out rollout-error"),
        ("■ It failed.\n› again\n• Dug.", "idle-ready idle-footer"),
        ("■ No beds.", "blocked-human refused-turn"),
    ] {
        let signs = json!({"last_turn": failed("login", json!({"shared": true}))});
        let mut seen = with(&format!("› dig\n{rows}\n────\n›\n────"), signs);
        seen.runtime = Some(Runtime::Codex);
        assert_eq!(
            judge(&mut Supervisor::new(1), &seen, 0.0),
            expected,
            "{rows}"
        );
    }
}

#[test]
fn a_shell_has_crashed_only_if_something_shows_that_no_agent_is_coming() {
    let is_crashed = |supervisor: &mut Supervisor, screen, program, pane_pid| {
        let seen = with(screen, json!({"program": program, "pane_pid": pane_pid}));
        supervisor.tick(&seen, true, 0.0).report.state == State::Crashed
    };
    for (program, screen, at_first_sight, after_an_agent) in [
        ("shell", "$", true, true),
        ("shell", "", false, true),
        ("launcher", IDLE, true, true),
        ("launcher", DIALOG, true, true),
        ("launcher", "Press Enter to continue", false, true),
        ("busy-shell", IDLE, false, true),
        ("other", IDLE, false, false),
    ] {
        let mut supervisor = Supervisor::new(1);
        // As `claude --version` would, before the agent itself starts.
        is_crashed(&mut supervisor, "2.1.358", "agent", 7);
        assert_eq!(
            is_crashed(&mut supervisor, screen, program, 7),
            at_first_sight,
            "{program}"
        );
        is_crashed(&mut supervisor, IDLE, "agent", 7);
        assert_eq!(
            is_crashed(&mut supervisor, screen, program, 7),
            after_an_agent,
            "{program}"
        );
        assert_eq!(
            is_crashed(&mut supervisor, screen, program, 8),
            at_first_sight,
            "{program}"
        );
    }
}

#[test]
fn a_turn_is_hung_after_an_hour_in_which_it_was_watched_and_nothing_changed() {
    let first_hung_minute = |step: usize, see: &dyn Fn(usize) -> Observation| {
        let mut supervisor = Supervisor::new(1);
        let mut minutes = (0..=180).step_by(step);
        minutes.find(|&minute| {
            judge(&mut supervisor, &see(minute), minute as f64 * 60.0) == "hung turn-stuck"
        })
    };
    let busy = |screen: &str, bytes| with(screen, json!({"activity": "busy", "log_bytes": bytes}));
    assert_eq!(first_hung_minute(5, &|_| showing(WORKING)), Some(60));
    assert_eq!(first_hung_minute(5, &|_| busy(WORKING, 0)), Some(60));
    assert_eq!(
        first_hung_minute(5, &|minute| busy(WORKING, minute.min(30))),
        Some(90)
    );
    assert_eq!(
        first_hung_minute(5, &|minute| busy(
            &format!("row {}\n{WORKING}", minute.min(30)),
            0
        )),
        Some(90)
    );
    assert_eq!(
        first_hung_minute(5, &|minute| busy(
            if minute < 70 { DIALOG } else { WORKING },
            0
        )),
        Some(130)
    );

    assert_eq!(
        first_hung_minute(90, &|_| showing(WORKING)),
        None,
        "the machine slept"
    );
    for screen in ["", "odd", "✻ Offline · retrying in 9s\n[composer]"] {
        assert_eq!(first_hung_minute(5, &|_| showing(screen)), None, "{screen}");
    }
    let idle_status = |_| {
        let mut seen = showing(WORKING);
        seen.status = CoreStatus::parse(br#"{"status": "idle"}"#);
        seen
    };
    assert_eq!(first_hung_minute(5, &idle_status), None);
}

#[test]
fn an_answer_that_grows_is_running_only_until_it_is_closed_or_still() {
    let (one, two) = (
        "❯ dig\n⏺ One.\n[composer x]",
        "❯ dig\n⏺ One.\n  Two.\n[composer x]",
    );
    let mut supervisor = Supervisor::new(1);
    let closed = format!("{ANSWERED}[composer x]");
    let found = [(one, 0.0), (two, 3.0), (two, 14.0), (&closed, 17.0)]
        .map(|(screen, now)| judge(&mut supervisor, &showing(screen), now));
    let idle = "idle-ready idle-footer";
    assert_eq!(found, [idle, "running answer-streaming", idle, idle]);
}
