//! What takes several ticks to see: motion, a settled dialog and an outdated banner.

use gateway_classifier::supervisor::{CoreStatus, State, Supervisor};
use gateway_classifier::tmux::Presence;

use super::{ANSWERED, BANNER, outcome, showing};

/// The outcome of the last of `screens`.
fn after(stable: u32, screens: &[&str]) -> String {
    let mut supervisor = Supervisor::new(stable);
    let mut tick = |screen| outcome(&supervisor.tick(&showing(screen), true, 0.0));
    screens.iter().fold(String::new(), |_, screen| tick(screen))
}

fn working(rows: &str) -> String {
    format!("❯ dig\n{rows}\n✻ Baking…\n[composer]")
}

const TICKING: [(&str, &str); 13] = [
    ("at 9:59 AM", "at 10:00 PM"),
    ("12:00:01", "12:00:04"),
    ("resets 5pm", "resets 11am"),
    ("ran 59s", "ran 1m 2s"),
    ("ran (950ms)", "ran (1.2s)"),
    ("ran 1m30s", "ran 2 minutes"),
    ("↓ 999 tokens", "↓ 1.1k tokens"),
    ("[  9%]", "[ 10.5%]"),
    ("step 3/10", "step 4/10"),
    ("attempt 3", "Attempt 4/10"),
    ("  ⎿  Tip: use a\n     spade", "  ⎿  Tip: rest"),
    ("⏺ Bash(make)", "  Bash(make)"),
    ("x\n✢ Sifting… (esc)", "x"),
];

const PROGRESS: [(&str, &str); 5] = [
    ("Read 60 lines", "Read 61 lines"),
    ("3 seeds", "4 seeds"),
    ("tray3s", "tray4s"),
    ("5 maps", "6 maps"),
    ("⏺ Bash(a) 3s", "⏺ Bash(b) 3s"),
];

#[test]
fn what_changes_unaided_is_neither_motion_nor_another_dialog() {
    let dialog = |rows| format!("{rows}\nAllow this action\nEsc to cancel");
    for (pairs, motion, debounce) in [
        (&TICKING[..], "turn-still", "dialog permission"),
        (&PROGRESS[..], "turn-moving", "settling"),
    ] {
        for (one, two) in pairs {
            assert_eq!(after(2, &[&working(one), &working(two)]), motion, "{one}");
            assert_eq!(after(2, &[&dialog(one), &dialog(two)]), debounce, "{one}");
        }
    }
}

#[test]
fn motion_lasts_90_seconds_and_outranks_an_idle_status() {
    let mut supervisor = Supervisor::new(2);
    let mut tick = |rows, now| {
        let mut seen = showing(&working(rows));
        seen.status = CoreStatus::parse(br#"{"status": "idle"}"#);
        outcome(&supervisor.tick(&seen, true, now))
    };
    assert_eq!(
        [
            tick("a", 0.0),
            tick("b", 10.0),
            tick("b", 100.0),
            tick("b", 100.5)
        ],
        ["status-idle", "turn-moving", "turn-moving", "status-idle"]
    );
}

#[test]
fn a_failed_capture_or_a_restart_is_no_motion() {
    for (session, second) in [(Presence::Present, "a"), (Presence::Absent, "b")] {
        let mut gap = showing("");
        (gap.session, gap.pane) = (session, None);
        let mut supervisor = Supervisor::new(2);
        supervisor.tick(&showing(&working("a")), true, 0.0);
        supervisor.tick(&gap, true, 3.0);
        assert_eq!(
            outcome(&supervisor.tick(&showing(&working(second)), true, 6.0)),
            "turn-still"
        );
    }
}

#[test]
fn history_may_change_under_a_dialog_and_a_limit_may_change_its_words() {
    let under = |history| format!("{history}\n✻ Baked\nEsc to cancel");
    assert_eq!(after(2, &[&under("a"), &under("b")]), "dialog unknown");
    let limit = |words| format!("{words}\nEsc to cancel");
    let (session, weekly) = (
        limit("hit your session limit"),
        limit("hit your weekly limit"),
    );
    assert_eq!(after(2, &[&session, &weekly]), "dialog session-limit");
    assert_eq!(
        after(2, &[&session, &limit("Usage limit reached")]),
        "settling"
    );

    let refused = |words| format!("❯ dig\n  ⎿  {words}\n✻ Baked\n[composer]");
    assert_eq!(after(2, &[&refused("/usage-credits")]), "settling");
    assert_eq!(
        after(
            2,
            &[&refused("/usage-credits"), &refused("out of usage credits")]
        ),
        "refused-turn"
    );
    assert_eq!(after(2, &[&refused("Login expired")]), "login-refusal");
}

#[test]
fn a_dialog_keeps_the_first_prompt_under_a_clock() {
    let mut supervisor = Supervisor::new(2);
    let reports = ["3s", "6s", "9s"].map(|clock| {
        let seen = showing(&format!("Esc to cancel ({clock})"));
        let report = supervisor.tick(&seen, true, 0.0).report;
        (report.state, report.prompt)
    });
    let first = (State::BlockedHuman, Some("Esc to cancel (3s)".to_owned()));
    assert_eq!(reports, [(State::Running, None), first.clone(), first]);
}

#[test]
fn a_banner_is_dropped_only_after_another_turn_has_run() {
    let screen = |history: &str| format!("{history}[composer]\n{BANNER}");
    let first = screen(ANSWERED);
    for (history, expected) in [
        ("❯ dig\n⏺ Dug.\n✻ Baked for 2s\n", "idle-footer"),
        (
            "❯ dig\n⏺ Dug.\n✻ Baked for 12s · done 9:14 AM\n",
            "idle-footer",
        ),
        ("❯ dig\n✻ Baked for 1s\n", "dialog usage-limit"),
        ("❯ dig\n⏺ Dug.\n", "dialog usage-limit"),
        (
            "❯ dig\n⏺ Dug.\n  ⎿  You hit your usage limit\n✻ Baked for 5m\n",
            "dialog usage-limit",
        ),
        // The same turn: scrolled, wrapped, and with a note added.
        ("✻ Baked for 12s · done 9:14 AM\n", "dialog usage-limit"),
        (
            "❯ count the\n  trays\n⏺ Nine.\n✻ Baked for 12s · done 9:14 AM · 1 shell\n",
            "dialog usage-limit",
        ),
    ] {
        assert_eq!(after(1, &[&first, &screen(history)]), expected, "{history}");
    }

    let served = screen("❯ dig\n⏺ Dug.\n✻ Baked for 2s\n");
    assert_eq!(after(1, &[&first, &served, "", &first]), "idle-footer");
    assert_eq!(
        after(1, &[&first, &served, &served.replace("5pm", "9pm")]),
        "dialog usage-limit"
    );
    assert_eq!(
        after(1, &[&first, &served, "[composer]", &served]),
        "dialog usage-limit"
    );
    let asking = format!("Allow this action\nEsc to cancel\n{BANNER}");
    assert_eq!(after(1, &[&first, &served, &asking]), "dialog permission");
}
