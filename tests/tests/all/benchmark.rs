//! The benchmark command works. No test here depends on how fast anything is.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::BRIDGE;

const INPUT_WATCH: &str = env!("CARGO_BIN_EXE_input-watch-under-test");

fn tiny_run(out: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_benchmark"));
    command
        .args(["--tiny", "--input-watch", INPUT_WATCH])
        .args(arguments);
    command
        .arg("--out")
        .arg(out)
        .arg("--scratch")
        .arg(out)
        .output()
        .expect("a run")
}

fn rows(out: &Path, run: &Output) -> Vec<Value> {
    assert!(
        run.status.success(),
        "{}",
        String::from_utf8_lossy(&run.stderr)
    );
    let report: Value =
        serde_json::from_slice(&fs::read(out.join("benchmark.json")).expect("a report"))
            .expect("JSON");
    report["rows"].as_array().expect("rows").clone()
}

#[test]
fn a_tiny_run_fills_every_row_and_replaces_only_the_manuals_results() {
    let out = tempfile::tempdir().unwrap();
    let manual = include_str!("../../../docs/develop/benchmark.md");
    fs::write(out.path().join("benchmark.md"), manual).unwrap();
    // Our own bridge stands in for the other side, so that the test needs no Python.
    let run = tiny_run(
        out.path(),
        &[
            "--bridge",
            BRIDGE,
            "--python",
            &shell_words::join([BRIDGE, "run"]),
            "--adapter",
            env!("CARGO_BIN_EXE_scripted-agent"),
        ],
    );

    let rows = rows(out.path(), &run);
    assert_eq!(rows.len(), if cfg!(target_os = "linux") { 33 } else { 25 });
    for row in &rows {
        let metric = row["metric"].as_str().unwrap();
        let may_be_zero = metric == "idle_wake_ups" || metric.ends_with("idle_cpu");
        assert!(
            row["ours"]["value"]
                .as_f64()
                .is_some_and(|value| value > 0.0 || may_be_zero),
            "{row}"
        );
        assert_eq!(row["ours"]["lower_bound"], false, "{row}");
        let is_ours_alone = ["input_watch", "old_", "crowd_", "follow_up"]
            .iter()
            .any(|start| metric.starts_with(start));
        assert_eq!(row["python"].is_object(), !is_ours_alone, "{row}");
        let has_floor = [
            "first_request",
            "one_task",
            "burst",
            "flood",
            "owner_wait",
            "follow_up",
        ]
        .iter()
        .any(|start| metric.starts_with(start) && !metric.ends_with("tls"));
        assert_eq!(row["floor"].is_object(), has_floor, "{row}");
    }
    let row = |metric: &str| rows.iter().find(|row| row["metric"] == metric).unwrap();
    assert!(
        row("burst_time")["floor"]["value"].as_f64().unwrap() >= 0.04,
        "an ack and a result wait 20 ms each"
    );
    assert_eq!(row("burst_requests")["targets"][0]["outcome"], "met");
    assert_eq!(row("input_watch")["targets"][0]["outcome"], "not_judged");

    let page = fs::read_to_string(out.path().join("benchmark.md")).unwrap();
    assert!(
        page.contains(str::from_utf8(&run.stdout).unwrap())
            && page.contains("| 40 tasks, all answered |")
    );
    assert_eq!(page.matches("| Start to first request | ").count(), 1);
    assert_eq!(
        (page.lines().next(), page.lines().last()),
        (manual.lines().next(), manual.lines().last())
    );
    assert!(
        fs::read_to_string(out.path().join("benchmark.svg"))
            .unwrap()
            .contains(">40 tasks, all answered</text>")
    );
    assert_eq!(
        fs::read_dir(out.path()).unwrap().count(),
        3,
        "the scratch files are gone"
    );
}

#[test]
fn one_measure_brings_the_one_that_its_target_refers_to() {
    let out = tempfile::tempdir().unwrap();
    let rows = rows(
        out.path(),
        &tiny_run(out.path(), &["--bridge", BRIDGE, "--only", "one-task-tls"]),
    );
    let metrics: Vec<_> = rows
        .iter()
        .map(|row| row["metric"].as_str().unwrap())
        .collect();
    let expected = [
        "one_task_p50",
        "one_task_p95",
        "one_task_tls",
        "used_memory",
    ];
    assert_eq!(
        metrics,
        expected[..if cfg!(target_os = "linux") { 4 } else { 3 }]
    );
    assert_eq!(rows[0]["targets"][0]["outcome"], "not_judged");
    assert_ne!(rows[2]["targets"][0]["outcome"], "not_judged");
}

#[test]
fn a_follow_up_is_timed_through_the_bridge_and_on_the_bare_agent() {
    let out = tempfile::tempdir().unwrap();
    let only = ["--bridge", BRIDGE, "--only", "follow-up"];
    let refusal = tiny_run(out.path(), &only).stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("needs --adapter"));
    let adapter = ["--adapter", env!("CARGO_BIN_EXE_scripted-agent")];
    let rows = rows(
        out.path(),
        &tiny_run(out.path(), &[&only[..], &adapter].concat()),
    );
    let count = |side: &str| rows[0][side]["samples"].as_array().map(Vec::len);
    assert_eq!(
        ["ours", "floor", "python"].map(count),
        [Some(2), Some(2), None]
    );
    assert_ne!(rows[0]["targets"][1]["outcome"], "not_judged");
}

#[test]
fn a_bridge_that_is_missing_or_exits_fails_the_run_with_the_reason() {
    for (bridge, reason) in [
        ("./no-such-bridge", "cargo build --release"),
        ("sh -c 'echo no luck'", "exited:\n    no luck"),
    ] {
        let out = tempfile::tempdir().unwrap();
        let run = tiny_run(out.path(), &["--bridge", bridge]);
        let said = String::from_utf8_lossy(&run.stderr);
        assert!(!run.status.success() && said.contains(reason), "{said}");
        assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
    }
}
