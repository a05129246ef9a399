//! Codex's title, and the rollout file that it holds open.

use std::path::Path;

use serde_json::Value;

use super::log::{self, Log};
use super::system::{Process, System};
use super::values::{Activity, Failure, LastTurn, Signs};
use crate::file::read_small;
use crate::json::Object;
use crate::screen::{Cause, Runtime};

/// A server may hold a file for each of many conversations.
const MAX_ROLLOUTS: usize = 4;

pub fn read(system: &System, agent: &Process, title: &str) -> Signs {
    let mut signs = Signs {
        activity: activity(title),
        ..Signs::default()
    };
    let own: Vec<_> = rollouts(system, agent.pid).collect();
    if let Some(newest) = own.first() {
        signs.log_bytes = Some(newest.bytes);
        let event = own.iter().find_map(last_event);
        signs.last_turn = event.and_then(|event| outcome(&event, agent.started));
    } else if let Some(server) = server(system, agent) {
        // Nothing says which of the server's conversations is this pane's.
        signs.last_turn = rollouts(system, server).find_map(|rollout| {
            match outcome(&last_event(&rollout)?, agent.started)? {
                LastTurn::Failed(failure) => Some(LastTurn::Failed(Failure {
                    shared: true,
                    ..failure
                })),
                LastTurn::Answered => None,
            }
        });
    }
    signs
}

/// The title starts with a braille spinner, or with `[ ! ] Action Required`.
fn activity(title: &str) -> Option<Activity> {
    let first = title.split('|').next()?;
    if first.trim_matches(|c: char| !c.is_alphanumeric()) == "Action Required" {
        Some(Activity::Question)
    } else {
        let is_braille = |c| ('\u{2801}'..='\u{28ff}').contains(&c);
        title.starts_with(is_braille).then_some(Activity::Busy)
    }
}

/// Unless it has `--no-daemon`, Codex leaves its conversations to a server, which all its panes share.
fn server(system: &System, agent: &Process) -> Option<u32> {
    let home = system.config_directory(agent.pid, "CODEX_HOME", ".codex")?;
    Object::parse(&read_small(&home.join("app-server-daemon/daemon.pid")).ok()?)?.get("pid")
}

/// The last written first. After `/new`, the old file stays open beside a lock for a conversation that has none yet.
fn rollouts(system: &System, pid: u32) -> impl Iterator<Item = Log> {
    let is_lock = |path: &Path| {
        path.parent()
            .is_some_and(|folder| folder.ends_with("thread-writer-locks"))
    };
    let files = system.open_files(pid).into_iter().filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        is_lock(path) || (name.starts_with("rollout-") && name.ends_with(".jsonl"))
    });
    let newest = log::newest_first(files).into_iter().take(MAX_ROLLOUTS);
    newest
        .take_while(move |path| !is_lock(path))
        .filter_map(|path| Log::read(&path))
}

/// The entry that last began or ended a turn. `None` in a helper's rollout, whose turns have another as their root.
fn last_event(rollout: &Log) -> Option<Object<'_>> {
    let kind = |entry: &Object| entry.object("payload")?.get::<String>("type");
    let event = rollout.entries().find(|entry| {
        matches!(
            kind(entry).as_deref(),
            Some("task_started" | "task_complete" | "turn_aborted")
        )
    })?;
    let payload = event.object("payload")?;
    let root = payload.get::<String>("root_turn_id");
    (root.is_none() || root == payload.get("turn_id")).then_some(event)
}

fn outcome(event: &Object, started: f64) -> Option<LastTurn> {
    let payload = event.object("payload")?;
    if payload.get::<String>("type")? != "task_complete" || !log::is_since(event, started) {
        return None;
    }
    let error = payload.get::<Value>("error").unwrap_or_default();
    if error.is_null() {
        // With neither an answer nor an error, the error may have moved to a key that is not known.
        return payload
            .get::<String>("last_agent_message")
            .map(|_| LastTurn::Answered);
    }
    let text = error["message"].as_str()?;
    // The code is a word, or an object whose one key is that word.
    let (code, status) = match &error["codex_error_info"] {
        Value::Object(keys) => {
            let (code, details) = keys.iter().next()?;
            (code.as_str(), details["http_status_code"].as_u64())
        }
        word => (word.as_str().unwrap_or_default(), None),
    };
    let cause = match (code, status) {
        ("unauthorized", _) | (_, Some(401)) => Cause::Login,
        ("usage_limit_exceeded", _) => Cause::Limit,
        (_, Some(408 | 429 | 500..)) => Cause::Passing,
        (_, Some(400..)) => Cause::Refused,
        ("server_overloaded" | "internal_server_error" | "http_connection_failed", _) => {
            Cause::Passing
        }
        _ if code.starts_with("response_") => Cause::Passing,
        _ => Runtime::Codex.cause_in(text).unwrap_or(Cause::Refused),
    };
    Some(LastTurn::Failed(Failure::new(cause, text)))
}
