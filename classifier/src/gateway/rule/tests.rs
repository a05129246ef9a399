use serde_json::{Value, json};

use super::*;

const NOW: f64 = 1000.0;

/// A record written now, not connected, whose last good poll was 10 s ago, with `changes` on top.
fn record(changes: &Value) -> Record {
    let mut keys = json!({"connected": false, "ts": NOW, "last_ok_ts": NOW - 10.0, "backoff_s": 0});
    keys.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    Record::parse(keys.to_string().as_bytes()).unwrap()
}

fn words(assessment: Assessment) -> String {
    format!(
        "{} {} {}",
        assessment.verdict, assessment.reason, assessment.action
    )
}

#[track_caller]
fn reads(changes: Value, expected: &str) {
    assert_eq!(
        words(classify(&record(&changes), NOW)),
        expected,
        "{changes}"
    );
}

#[track_caller]
fn reads_with(writer: Writer, changes: Value, expected: &str) {
    assert_eq!(
        words(classify_with_writer(&record(&changes), writer, NOW)),
        expected,
        "{changes}"
    );
}

#[test]
fn connected_is_alive_only_with_a_poll_behind_it() {
    reads(json!({"connected": true}), "alive serving none");
    reads(
        json!({"connected": true, "last_ok_ts": 0}),
        "alive serving none",
    );
    reads(
        json!({"connected": true, "last_ok_ts": NOW + 5.0}),
        "alive serving none",
    );
    reads(
        json!({"connected": true, "last_ok_ts": NOW + 5.25}),
        "down starting wait",
    );
    reads(
        json!({"connected": true, "last_ok_ts": null}),
        "down starting wait",
    );
}

#[test]
fn an_error_left_in_a_connected_record_is_not_trouble() {
    reads(
        json!({"connected": true, "error": "auth rejected HTTP 401"}),
        "alive serving none",
    );
}

#[test]
fn a_transport_failure_is_forgiven_for_90_seconds_and_always_waited_out() {
    reads(json!({"backoff_s": 0.5}), "alive reconnecting wait");
    reads(
        json!({"backoff_s": 60, "last_ok_ts": NOW - 90.0}),
        "alive reconnecting wait",
    );
    reads(
        json!({"backoff_s": 60, "last_ok_ts": NOW - 90.25}),
        "down outage wait",
    );
    reads(
        json!({"backoff_s": 1, "last_ok_ts": null}),
        "down outage wait",
    );
    reads(
        json!({"backoff_s": 1, "state": "backing_off", "cause": "dns"}),
        "alive reconnecting wait",
    );
}

#[test]
fn a_restarted_bridge_gets_no_grace_from_an_earlier_poll() {
    reads(json!({"state": "starting"}), "down starting wait");
    reads(json!({"backoff_s": null}), "down starting wait");
}

#[test]
fn state_and_cause_name_the_trouble() {
    reads(
        json!({"state": "auth_wait", "cause": "auth_401"}),
        "down auth_rejected human",
    );
    reads(
        json!({"state": "auth_wait", "reenroll": {"pending": true}}),
        "down relink_pending human",
    );
    reads(
        json!({"state": "auth_wait", "reenroll": {"pending": false}}),
        "down auth_rejected human",
    );
    reads(
        json!({"state": "stopped", "cause": "config"}),
        "down misconfigured human",
    );
    reads(json!({"state": "stopped"}), "down stopped restart");
    reads(
        json!({"state": "stalled", "cause": "storage"}),
        "down storage human",
    );
    reads(json!({"state": "stalled"}), "down stalled restart");
}

#[test]
fn a_state_outranks_words_in_the_error() {
    reads(
        json!({"state": "backing_off", "backoff_s": 1, "error": "auth rejected"}),
        "alive reconnecting wait",
    );
    reads(
        json!({"state": "starting", "error": "stalled: earlier"}),
        "down starting wait",
    );
}

#[test]
fn the_python_bridges_error_names_the_trouble() {
    reads(
        json!({"error": "FATAL: no token"}),
        "down misconfigured human",
    );
    reads(json!({"error": "stalled: 600s"}), "down stalled restart");
    reads(
        json!({"error": "network: FATAL: stalled: x", "backoff_s": 2}),
        "alive reconnecting wait",
    );
    reads(
        json!({"error": "auth rejected HTTP 403", "reenroll": {"pending": true}}),
        "down relink_pending human",
    );
}

#[test]
fn a_python_auth_wait_needs_a_person_at_any_age_and_any_backoff() {
    let error = "auth rejected HTTP 401";
    reads(json!({"error": error}), "down auth_rejected human");
    reads(
        json!({"error": error, "backoff_s": 30}),
        "alive auth_rejected human",
    );
    reads(
        json!({"error": error, "backoff_s": 30, "last_ok_ts": NOW - 91.0}),
        "down auth_rejected human",
    );
    reads(
        json!({"error": error, "ts": NOW - 500.0}),
        "unknown stale human",
    );
    reads(
        json!({"error": error, "state": "a_later_word"}),
        "down auth_rejected human",
    );
}

#[test]
fn a_record_is_fresh_from_5_seconds_ahead_to_90_behind() {
    reads(
        json!({"connected": true, "ts": NOW + 5.0}),
        "alive serving none",
    );
    reads(
        json!({"connected": true, "ts": NOW + 5.25}),
        "unknown stale wait",
    );
    reads(
        json!({"connected": true, "ts": NOW - 90.0}),
        "alive serving none",
    );
    reads(
        json!({"connected": true, "ts": NOW - 90.25}),
        "unknown stale wait",
    );
}

#[test]
fn a_stale_record_never_asks_for_a_restart() {
    reads(json!({"ts": 1, "state": "stalled"}), "unknown stale wait");
    reads(json!({"ts": 1, "state": "stopped"}), "unknown stale wait");
    reads(
        json!({"ts": 1, "state": "stopped", "cause": "config"}),
        "unknown stale human",
    );
}

#[test]
fn the_age_is_given_whenever_there_is_a_time() {
    let age = |changes| classify(&record(&changes), NOW).age_s;
    assert_eq!(age(json!({"ts": NOW - 2.5})), Some(2.5));
    assert_eq!(age(json!({"ts": NOW + 100.0})), Some(-100.0));
    assert_eq!(age(json!({"ts": NOW - 7.0, "connected": "yes"})), Some(7.0));
    assert_eq!(age(json!({"ts": null})), None);
    assert_eq!(
        classify_with_writer(&record(&json!({"ts": NOW - 3.0})), Writer::Dead, NOW).age_s,
        Some(3.0)
    );
}

#[test]
fn a_record_without_its_two_main_keys_gives_no_opinion() {
    reads(json!({"connected": 1}), "unknown unreadable wait");
    reads(
        json!({"connected": true, "ts": "1000"}),
        "unknown unreadable wait",
    );
}

#[test]
fn a_dead_writer_is_down_whatever_it_last_claimed() {
    reads_with(
        Writer::Dead,
        json!({"connected": true, "state": "serving"}),
        "down writer_dead restart",
    );
    reads_with(
        Writer::Dead,
        json!({"connected": true, "ts": 1}),
        "down writer_dead restart",
    );
    reads_with(
        Writer::Dead,
        json!({"state": "stalled", "cause": "storage"}),
        "down writer_dead restart",
    );
}

#[test]
fn a_writer_that_said_why_it_left_is_believed_at_any_age() {
    reads_with(
        Writer::Dead,
        json!({"ts": 1, "state": "stopped"}),
        "down stopped restart",
    );
    reads_with(
        Writer::Dead,
        json!({"ts": 1, "state": "stopped", "cause": "config"}),
        "down misconfigured human",
    );
}

#[test]
fn a_writer_not_known_to_be_dead_leaves_the_verdict_to_the_record() {
    for writer in [Writer::Living, Writer::Unknown] {
        reads_with(writer, json!({"connected": true}), "alive serving none");
        reads_with(
            writer,
            json!({"connected": true, "ts": 1}),
            "unknown stale wait",
        );
        reads_with(
            writer,
            json!({"state": "auth_wait"}),
            "down auth_rejected human",
        );
    }
}

#[test]
fn conditions_come_through_whatever_their_codes_and_change_no_verdict() {
    let many = (0..100).map(|number| json!({"code": format!("new_{number}")}));
    let odd = [
        json!({"code": "task_overdue"}),
        json!({"code": "a b"}),
        json!(7),
        json!({"code": "task_overdue"}),
    ];
    let conditions = Vec::from_iter(odd.into_iter().chain(many));
    let found = classify(
        &record(&json!({"connected": true, "conditions": conditions})),
        NOW,
    );
    assert_eq!(words(found), "alive serving none");
    assert!(
        found
            .conditions
            .iter()
            .take(2)
            .eq(["task_overdue", "new_0"])
    );
}

#[test]
fn only_a_held_lock_and_three_minutes_awake_are_frozen_and_a_full_disk_is_not() {
    let old = record(&json!({"connected": true, "ts": 0}));
    for (writer, silent_s, directory, expected) in [
        (
            Writer::Living,
            179.9,
            Directory::Usable,
            "unknown stale wait",
        ),
        (
            Writer::Living,
            180.0,
            Directory::Usable,
            "down frozen restart",
        ),
        (
            Writer::Unknown,
            180.0,
            Directory::Usable,
            "unknown stale wait",
        ),
        (Writer::Living, 180.0, Directory::Full, "down storage human"),
        (
            Writer::Dead,
            180.0,
            Directory::Full,
            "down writer_dead restart",
        ),
        // The record has none of the keys that this rule goes by.
        (
            Writer::Dead,
            180.0,
            Directory::ReadOnly,
            "down writer_dead restart",
        ),
    ] {
        let evidence = Evidence {
            writer,
            silent_s: Some(silent_s),
            directory,
        };
        assert_eq!(
            words(classify_with_evidence(&old, evidence, NOW)),
            expected,
            "{evidence:?}"
        );
    }
}
