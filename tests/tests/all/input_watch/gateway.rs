use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::json;
use tempfile::NamedTempFile;

use super::{answer, cases, input_watch, text};

/// Python reads `NaN` and `Infinity`. They are not JSON, so here the whole record gives no opinion.
const KNOWN_DIFFERENCES: [&str; 5] = [
    "connected-last-ok-nan",
    "connected-last-ok-infinity",
    "disconnected-backoff-nan",
    "disconnected-backoff-infinity",
    "connected-backoff-nan",
];

#[test]
fn every_recorded_case_gets_its_verdict_and_exit_code() {
    let file = NamedTempFile::new().unwrap();
    let cases = cases(include_str!("../../../vectors/verdicts.json"));
    assert_eq!(cases.len(), 126);
    for case in cases {
        let name = text(&case["name"]);
        fs::write(&file, text(&case["record"])).unwrap();
        let (code, found) =
            answer(input_watch(&["gateway", "--now", &case["now"].to_string()]).arg(file.path()));

        let differs = KNOWN_DIFFERENCES.contains(&name);
        assert!(!differs || case["lenient_json"] == true, "{name}");
        let expected = if differs {
            "unknown"
        } else {
            text(&case["expect"])
        };
        let expected_code = match expected {
            "alive" => 0,
            "down" => 1,
            _ => 3,
        };
        assert_eq!(
            (text(&found["verdict"]), code),
            (expected, expected_code),
            "{name}"
        );
        assert_ne!(found["action"], "restart", "{name}");
        if text(&case["record"]).contains("auth rejected") {
            assert_eq!(found["action"], "human", "{name}");
        }
    }
}

#[test]
fn the_line_has_verdict_reason_action_and_age() {
    let file = NamedTempFile::new().unwrap();
    fs::write(
        &file,
        r#"{"connected": false, "ts": 100, "state": "auth_wait"}"#,
    )
    .unwrap();
    assert_eq!(
        answer(input_watch(&["gateway", "--now", "102.5"]).arg(file.path())),
        (
            1,
            json!({"verdict": "down", "reason": "auth_rejected", "action": "human", "age_s": 2.5, "conditions": []})
        )
    );
    assert_eq!(
        answer(input_watch(&["gateway"]).arg(file.path().with_extension("none"))),
        (
            3,
            json!({"verdict": "unknown", "reason": "missing", "action": "wait", "age_s": null, "conditions": []})
        )
    );
}

#[test]
fn without_now_the_clock_is_used() {
    let (file, now) = (
        NamedTempFile::new().unwrap(),
        UNIX_EPOCH.elapsed().unwrap().as_secs(),
    );
    fs::write(
        &file,
        json!({"connected": true, "ts": now, "last_ok_ts": now}).to_string(),
    )
    .unwrap();
    assert_eq!(answer(input_watch(&["gateway"]).arg(file.path())).0, 0);
}

#[test]
fn a_time_that_is_not_a_number_is_bad_usage() {
    for now in ["NaN", "inf", "soon"] {
        assert_eq!(
            input_watch(&["gateway", "status.json", "--now", now])
                .output()
                .unwrap()
                .status
                .code(),
            Some(2)
        );
    }
}

#[test]
fn an_answer_that_cannot_be_printed_is_not_a_definite_no() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, r#"{"connected": false, "ts": 100}"#).unwrap();
    let (closed, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
    closed.shutdown(std::net::Shutdown::Write).unwrap();
    let mut command = input_watch(&["gateway", "--now", "100"]);
    command
        .arg(file.path())
        .stdout(std::os::fd::OwnedFd::from(closed));
    assert_eq!(command.output().unwrap().status.code(), Some(3));
}

/// A dead bridge's files on a file system of their own, read through a read-only mount of it.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root or user namespaces"]
fn a_read_only_mount_reads_restart_until_the_file_system_itself_is_read_only() {
    const SCRIPT: &str = r#"
        mkdir state 'side car'
        mount -t tmpfs none state
        : >state/lock
        printf '{"connected": true, "ts": 9, "last_ok_ts": 9, "awake": %s, "writer_lock": {"file": "lock", "inode": %s}}' \
            "$1" "$(stat -c %i state/lock)" >state/status.json
        mount --bind -o ro state 'side car'
        judge() { "$0" gateway "$1/status.json" --now 10 || :; }
        judge 'side car'
        mount -o remount,ro state
        judge 'side car'
        judge state"#;
    let directory = tempfile::tempdir().unwrap();
    let output = std::process::Command::new("unshare")
        .args([
            "--map-root-user",
            "--mount",
            "sh",
            "-ec",
            SCRIPT,
            super::BINARY,
        ])
        .arg(json!(gateway_classifier::gateway::awake()).to_string())
        .current_dir(&directory)
        .output()
        .unwrap();
    let found: Vec<_> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .map(Result::unwrap)
        .map(|line| format!("{} {}", text(&line["reason"]), text(&line["action"])))
        .collect();
    assert_eq!(
        found,
        ["writer_dead restart", "storage human", "storage human"],
        "{output:?}"
    );
}
