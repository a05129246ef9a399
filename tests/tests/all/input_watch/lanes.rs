//! Which bridge's status file is judged.

use serde_json::{Value, json};

use super::answer;
use super::rig::Scratch;

const LONG: &str = "a23456789012345678901234567890123";

fn primary(instance: &str) -> Value {
    json!({"schema_version": 1, "connections": [
        {"instance": "spare", "primary": false},
        {"instance": instance, "primary": true},
    ]})
}

/// Whether the gateway reads up when only the file of `serving` is fresh. Every lane has a file but `gone`.
fn is_up(active: &str, connections: &str, serving: &str) -> bool {
    let scratch = Scratch::new();
    for lane in [
        "",
        ".east",
        ".west",
        ".spare",
        ".all",
        ".primary",
        ".a.b",
        &format!(".{LONG}"),
    ] {
        let ts = if lane == serving { 1000 } else { 1 };
        let record = json!({"connected": true, "ts": ts, "last_ok_ts": ts});
        scratch.write(
            &format!("state/gateway-status{lane}.json"),
            &record.to_string(),
        );
    }
    scratch.write("channels/active-gateway-lane", active);
    scratch.write("state/connections.json", connections);
    scratch.script_session("present");
    scratch.script_screen(Some("? for shortcuts"));
    let mut state = scratch.command(&["state", "--workspace", scratch.root(), "--now", "1000"]);
    answer(state.env("SUTANDO_APP_SUPPORT", scratch.root())).1["state"] == "idle-ready"
}

#[test]
fn the_active_lane_comes_before_the_primary_one_and_that_before_the_unnamed() {
    let west = primary("west").to_string();
    assert!(is_up(" east \r\nwest\n", &west, ".east"));
    assert!(!is_up("east", &west, ".west"));
    assert!(is_up("", &west, ".west"));
    assert!(!is_up("", &west, ""));
}

#[test]
fn an_active_lane_with_no_file_or_a_bad_name_falls_through() {
    for active in ["gone", "all", "primary", "a.b", "\neast", LONG] {
        assert!(
            is_up(active, &primary("west").to_string(), ".west"),
            "{active}"
        );
    }
}

#[test]
fn unusable_connections_fall_through() {
    let mut newer = primary("west");
    newer["schema_version"] = json!(2);
    let no_primary =
        json!({"schema_version": 1, "connections": [7, {"instance": "west", "primary": "true"}]});
    for connections in [
        primary(""),
        primary("a.b"),
        primary(LONG),
        newer,
        no_primary,
        json!([]),
    ] {
        assert!(is_up("", &connections.to_string(), ""), "{connections}");
    }
    assert!(is_up("", "{\"schema_version\": 1, \"conn", ""));
}
