//! Claude Code's status record, `sessions/<pid>.json`, and its transcript.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::log::{self, Log};
use super::system::{Process, System};
use super::values::{Activity, Failure, LastTurn, Signs};
use crate::file::read_small;
use crate::json::Object;
use crate::screen::{Cause, Runtime};

pub fn read(system: &System, agent: &Process) -> Signs {
    let home = system.config_directory(agent.pid, "CLAUDE_CONFIG_DIR", ".claude");
    home.and_then(|home| read_in(&home, agent))
        .unwrap_or_default()
}

fn read_in(home: &Path, agent: &Process) -> Option<Signs> {
    let json = read_small(&home.join(format!("sessions/{}.json", agent.pid))).ok()?;
    // The record survives SIGKILL, and its process id is used again.
    let record = Object::parse(&json).filter(|record| {
        let start = record.get::<String>("procStart").unwrap_or_default();
        record.get("pid") == Some(agent.pid)
            && start
                .split_whitespace()
                .eq(agent.start_mark.split_whitespace())
    })?;
    let transcript = record
        .get::<String>("sessionId")
        .and_then(|id| transcript(home, &id));
    Some(Signs {
        activity: activity(&record),
        last_turn: transcript
            .as_ref()
            .and_then(|log| last_turn(log, agent.started)),
        log_bytes: transcript.map(|log| log.bytes),
        ..Signs::default()
    })
}

fn activity(record: &Object) -> Option<Activity> {
    let waiting_for = record.get::<String>("waitingFor");
    Some(
        match (
            record.get::<String>("status")?.as_str(),
            waiting_for.as_deref(),
        ) {
            ("busy", _) => Activity::Busy,
            // `shell` is idle beside a command in the background.
            ("idle" | "shell", _) => Activity::Idle,
            ("waiting", Some("permission prompt")) => Activity::Approval,
            ("waiting", Some("dialog open")) => Activity::Menu,
            ("waiting", _) => Activity::Question,
            _ => return None,
        },
    )
}

fn transcript(home: &Path, id: &str) -> Option<Log> {
    if !id
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return None;
    }
    let projects = fs::read_dir(home.join("projects")).ok()?.flatten();
    let files = projects.map(|project| project.path().join(format!("{id}.jsonl")));
    Log::read(log::newest_first(files).first()?)
}

fn last_turn(transcript: &Log, started: f64) -> Option<LastTurn> {
    let mut asked_since = false;
    for entry in transcript.entries() {
        let kind = entry.get::<String>("type").unwrap_or_default();
        if entry.get("isSidechain") == Some(true) {
            continue;
        } else if kind == "assistant" {
            let outcome = outcome(&entry).filter(|_| log::is_since(&entry, started))?;
            // A failure stands until the model answers. An answer says nothing of the next prompt.
            return (outcome != LastTurn::Answered || !asked_since).then_some(outcome);
        } else if is_mending(&entry) {
            return None;
        }
        asked_since |= kind == "user";
    }
    None
}

/// A person has signed in or changed the model, so an earlier failure may be over.
fn is_mending(entry: &Object) -> bool {
    let in_message = || entry.object("message")?.get::<String>("content");
    let text = entry.get("content").or_else(in_message).unwrap_or_default();
    text.strip_prefix("<local-command-stdout>")
        .is_some_and(|output| Runtime::Claude.tells_of_mending(output))
}

fn outcome(entry: &Object) -> Option<LastTurn> {
    let message = entry.object("message")?;
    if entry.get("isApiErrorMessage") != Some(true) {
        // The runtime's own messages come from the model `<synthetic>`.
        let from_model = !message.get::<String>("model")?.starts_with('<');
        return from_model.then_some(LastTurn::Answered);
    }
    let content = message.get::<Value>("content").unwrap_or_default();
    let text = content[0]["text"]
        .as_str()
        .or(content.as_str())
        .unwrap_or_default();
    let by_words = Runtime::Claude.cause_in(text);
    let cause = match entry.get::<String>("error").as_deref() {
        _ if entry.get("apiErrorIsTransient") == Some(true) => Cause::Passing,
        // Signing in again cannot help a disabled organisation.
        _ if by_words == Some(Cause::Refused) => Cause::Refused,
        Some("authentication_failed") => Cause::Login,
        Some("billing_error") => Cause::Limit,
        // A plan's limit and a busy minute share this code.
        Some("rate_limit") => by_words.unwrap_or(Cause::Limit),
        Some("server_error" | "overloaded" | "max_output_tokens") => Cause::Passing,
        _ if entry.get::<u16>("apiErrorStatus") >= Some(500) => Cause::Passing,
        _ => by_words.unwrap_or(Cause::Refused),
    };
    let limits = entry
        .object("quotaLimits")
        .filter(|_| cause == Cause::Limit);
    Some(LastTurn::Failed(Failure {
        resets_at: limits.and_then(|limits| limits.get("resetsAt")),
        ..Failure::new(cause, text)
    }))
}
