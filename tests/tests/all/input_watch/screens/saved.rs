//! `input-watch state --screen`, and every capture that has been kept as a test.

use std::fs;

use serde_json::json;

use crate::input_watch::rig::{Scratch, stdin};
use crate::input_watch::{answer, input_watch, summary};

const CAPTURES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/all/input_watch/screens/captures"
);

/// A file is named `RUNTIME.RULE.anything.txt`.
#[test]
fn each_capture_is_decided_by_the_rule_in_its_name() {
    let files: Vec<_> = fs::read_dir(CAPTURES)
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert!(!files.is_empty());
    for file in files {
        let name = file.file_name().into_string().unwrap();
        let parts: Vec<_> = name.split('.').collect();
        let mut state = input_watch(&["state", "--explain", "--runtime", parts[0], "--screen"]);
        let (_, found) = answer(state.arg(file.path()));
        assert_eq!(found["explain"]["rule"], parts[1], "{name}: {found}");
    }
}

#[test]
fn the_explanation_counts_blank_lines_and_is_printed_only_when_asked_for() {
    let judge = |flags: &[&str]| {
        let screen = stdin("\u{feff}❯ dig\r\n\r\n  ⎿  Login expired\r\n");
        answer(
            input_watch(&["state", "--screen", "-"])
                .args(flags)
                .stdin(screen),
        )
    };
    let (code, found) = judge(&["--explain"]);
    let expected = json!({"rule": "login-refusal", "runtime": "claude", "line": 3, "row": "  ⎿  Login expired"});
    assert_eq!((code, &found["explain"]), (1, &expected));
    assert_eq!(judge(&[]).1.get("explain"), None);
}

#[test]
fn a_workspace_adds_its_files_and_tmux_is_not_asked() {
    let scratch = Scratch::new();
    scratch.write("saved", "? for shortcuts");
    scratch.write("state/core-status.json", r#"{"status": "running"}"#);
    scratch.write("state/gateway-status.json", "{}");
    let state = |flags: &[&str]| {
        answer(
            scratch
                .command(&["state", "--screen", &scratch.path("saved")])
                .args(flags),
        )
        .1["state"]
            .take()
    };
    assert_eq!(state(&[]), "idle-ready");
    assert_eq!(state(&["--workspace", scratch.root()]), "gateway-down");
    assert_eq!(
        state(&["--workspace", scratch.root(), "--no-gateway"]),
        "running"
    );
    assert_eq!(scratch.read("calls"), "");
}

#[test]
fn a_file_that_is_missing_or_endless_cannot_tell() {
    for file in [&Scratch::new().path("none"), "/dev/zero"] {
        assert_eq!(
            summary(&mut input_watch(&["state", "--screen", file])),
            "3 unknown error"
        );
    }
}
