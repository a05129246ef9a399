//! The real agents' screens, as they were captured and with their words changed.

use gateway_classifier::supervisor::{State, Supervisor};
use serde_json::Value;

use super::showing;
use super::vectors::{frames, real_cases};
use crate::input_watch::text;

fn state(case: &Value, screen: &str) -> State {
    let mut seen = showing(screen);
    seen.runtime = serde_json::from_value(case["runtime"].clone()).expect("a runtime");
    Supervisor::new(1).tick(&seen, true, 0.0).report.state
}

fn named(pattern: &str) -> Vec<Value> {
    let pattern = regex::Regex::new(pattern).expect("a pattern");
    let mut cases = real_cases();
    cases.retain(|case| pattern.is_match(text(&case["name"])));
    assert!(!cases.is_empty(), "{pattern}");
    cases
}

/// The vectors allow either state for these.
#[test]
fn a_lost_login_is_told_from_a_limit_or_a_refusal() {
    for (pattern, expected) in [
        (
            r"\.out-(expired|bad-key$|no-cred|revoked)",
            State::LoggedOut,
        ),
        (r"[.-](limit|refused-)", State::BlockedHuman),
    ] {
        for case in named(pattern) {
            assert_eq!(state(&case, frames(&case)[0]), expected, "{}", case["name"]);
        }
    }
}

#[test]
fn a_capture_without_escapes_reads_the_same() {
    let escape = regex::Regex::new("\x1b\\[[0-9;:]*m").unwrap();
    for case in real_cases() {
        let screen = frames(&case)[0];
        let plain = escape.replace_all(screen, "");
        assert_eq!(
            state(&case, &plain),
            state(&case, screen),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn a_failed_turn_in_new_words_fetches_a_person_unless_it_is_an_overload() {
    // An error's words, to the end of their colour or row, and the advice in the composer.
    let words = "(Please run /login|Credit balance|You.ve hit|Quota exc|Your ANTHROPIC|unexpected status)[^\x1b\n]*";
    let words = regex::Regex::new(words).unwrap();
    for case in named(r"\.(out-expired|refused-|limit-mid-turn-after-esc$|limit-usage)") {
        let screen = frames(&case)[0].replace("nce fixed", "r not");
        if screen.contains("Usage limit reached") {
            continue;
        }
        for (new, expected) in [
            ("Your seat was given to a gardener.", State::BlockedHuman),
            ("Upstream error 503, no beds are free.", State::IdleReady),
        ] {
            let changed = words.replace(&screen, new);
            assert!(changed.contains(new), "{}", case["name"]);
            assert_eq!(state(&case, &changed), expected, "{}: {new}", case["name"]);
        }
    }
}

#[test]
fn no_part_of_a_screen_permits_a_restart() {
    for case in real_cases() {
        let rows: Vec<_> = frames(&case)[0].lines().collect();
        for drawn in (0..rows.len()).step_by(5) {
            let found = state(&case, &rows[..drawn].join("\n"));
            assert!(
                !matches!(found, State::Hung | State::Crashed),
                "{}",
                case["name"]
            );
        }
    }
}
