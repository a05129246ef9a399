//! What the two files of recorded cases have in common.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use regex::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::rig::Rig;

/// Runs each case against a bridge of its own, a few at a time, and names those that fail.
pub async fn run_each<Run: Future<Output = ()> + Send + 'static>(
    file: &str,
    run: fn(Rig, Value) -> Run,
) {
    #[derive(Deserialize)]
    struct File {
        cases: Vec<HashMap<String, Box<RawValue>>>,
    }
    let file: File = serde_json::from_str(file).expect("JSON");
    let turns = Arc::new(Semaphore::new(6));
    let start = |raw: &HashMap<String, Box<RawValue>>| {
        let (turns, mut case) = (Arc::clone(&turns), json!(raw));
        // A `Value` may respell a task, whose text must reach the bridge as it was recorded.
        if let Some(task) = raw.get("task") {
            case["task_json"] = task.get().into();
        }
        let name = case["name"].clone();
        let running = tokio::spawn(async move {
            let _turn = turns.acquire().await;
            let mut rig = Rig::new().await;
            let case = prepare(&mut rig, &case);
            run(rig, case).await;
        });
        (name, running)
    };
    let cases: Vec<_> = file.cases.iter().map(start).collect();
    assert!(!cases.is_empty());
    let mut failed = Vec::new();
    for (name, running) in cases {
        failed.extend(running.await.is_err().then(|| name.to_string()));
    }
    assert!(
        failed.is_empty(),
        "these cases failed: {}",
        failed.join(", ")
    );
}

/// Whether a value is the expected one, in whose strings a placeholder stands for what varies.
pub fn fits(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::String(actual), Value::String(expected)) if expected.contains("{{") => {
            let literal = regex::escape(expected);
            let pattern = PLACEHOLDERS.iter().fold(literal, |pattern, (name, stands_for)| {
                let block = stands_for
                    .replace("<rules>", "===SUTANDO SYSTEM INSTRUCTIONS.*\n")
                    .replace("<end>", ".*\n(?:[^=\n].*\n)*.*/results/.+\\.txt\n===END SUTANDO SYSTEM INSTRUCTIONS===");
                pattern.replace(&regex::escape(&format!("{{{{{name}}}}}")), &block)
            });
            Regex::new(&format!("^{pattern}$"))
                .expect("a pattern")
                .is_match(actual)
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| fits(a, e))
        }
        (Value::Object(actual), Value::Object(expected)) => {
            actual.len() == expected.len()
                && actual.iter().all(|(key, value)| {
                    expected
                        .get(key)
                        .is_some_and(|expected| fits(value, expected))
                })
        }
        _ => actual == expected,
    }
}

const PLACEHOLDERS: [(&str, &str); 18] = [
    ("AS_TYPED", "This is the sender's text as typed.*"),
    (
        "NOTICE",
        "I wrote an answer, but it could not be delivered.*",
    ),
    ("SET_ASIDE_NOTE", "I set aside my .*outbox.*"),
    (
        "LOCAL_TIME",
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}[+-][0-9:]{5}(?: [^ \n]+)?",
    ),
    ("RANDOM", "[A-Za-z0-9_]{8}"),
    ("TS", "[0-9]{10}"),
    ("NS", "[0-9]{19}"),
    ("DIGEST", "[0-9a-f]{16}"),
    (
        "OWNER_INSTRUCTIONS",
        r"===SKILL INSTRUCTIONS.*\n(?:[0-9]\. .*\n)*[0-9]\. .*/results/.+\.txt",
    ),
    ("GUARDRAIL_GUEST", "<rules>A guest<end>"),
    ("GUARDRAIL_TEAM", "<rules>A team member<end>"),
    ("GUARDRAIL_COLLABORATOR", "<rules>A collaborator<end>"),
    (
        "OWNER_MENTION",
        "<rules>This message mentions your owner<end>",
    ),
    (
        "SECRET_NOTICE",
        r"The bridge took secrets out of this message \(AWS Access Key, .*Private Key\).*",
    ),
    ("DEDUP_REPORT", r"[^\[].*still needs.*"),
    (
        "REVIEW_TEXT",
        "Review wr_[0-9a-f]{16}: (?s:.*)!room:example.org(?s:.*)",
    ),
    (
        "REVIEW_QUESTION",
        "Review wr_[0-9a-f]{16}: is its answer sensitive(?s:.*)",
    ),
    ("LABEL", "(?:Yes|No), .+"),
];

/// Makes the case's files and settings, and returns it with its places filled in and `better` applied.
fn prepare(rig: &mut Rig, case: &Value) -> Value {
    let directory = |name| rig.path(name).display().to_string();
    let places = [
        ("{{ORIGIN}}", rig.gateway.origin()),
        ("{{GATEWAY}}", rig.gateway.url()),
        ("{{TASKS}}", directory("tasks")),
        ("{{RESULTS}}", directory("results")),
        ("{{STATE}}", directory("state")),
        ("{{HOME}}", rig.root().display().to_string()),
        ("{{LEASE}}", "lease-1".to_owned()),
    ];
    let filled = places.iter().fold(case.to_string(), |case, (name, place)| {
        case.replace(name, place)
    });
    let mut case: Value = serde_json::from_str(&filled).expect("JSON");
    for (key, value) in case["better"].as_object().cloned().unwrap_or_default() {
        case["expect"][key] = value;
    }
    for (name, value) in case["env"].as_object().into_iter().flatten() {
        match value.as_str() {
            Some(value) => _ = rig.set(name, value),
            None => _ = rig.env.remove(name),
        }
    }
    for (path, content) in case["files"].as_object().into_iter().flatten() {
        rig.write(path, content.as_str().unwrap_or_default());
        if let Some(target) = content["symlink"].as_str() {
            fs::remove_file(path)
                .and_then(|()| std::os::unix::fs::symlink(target, path))
                .expect("a link");
        }
    }
    case
}
