//! The 90-second rule.

use gateway_status::{ALIVE_WINDOW_S, FROZEN_AFTER_S, State, cause};
use serde::Serialize;

use super::{Conditions, Record};
use crate::json::display_as_serialized;

const WINDOW: f64 = ALIVE_WINDOW_S as f64;
/// A writer may replace the file just after the reader took `now`.
const AHEAD: f64 = 5.0;

/// A verdict, why, and what to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Assessment {
    /// Whether the bridge is serving.
    pub verdict: Verdict,
    /// Why.
    pub reason: Reason,
    /// What a supervisor should do.
    pub action: Action,
    /// Seconds since the record was written, if it says.
    pub age_s: Option<f64>,
    /// What kept messages from their answers when it was written. They do not change the verdict.
    pub conditions: Conditions,
}

/// Whether the bridge is serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is, or it was within the window and is reconnecting.
    Alive,
    /// It is not.
    Down,
    /// The file gives no opinion.
    Unknown,
}

/// What a supervisor should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Nothing.
    None,
    /// Look again later.
    Wait,
    /// Fetch a person. A restart cannot help.
    Human,
    /// Start the bridge again.
    Restart,
}

/// Why a verdict was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Polls are completing.
    Serving,
    /// A transport failure, within the window of a good poll.
    Reconnecting,
    /// A transport failure, with no good poll in the window.
    Outage,
    /// The first poll has not finished.
    Starting,
    /// The gateway rejected the credential.
    AuthRejected,
    /// The gateway rejected the credential, and a re-link waits for approval.
    RelinkPending,
    /// The bridge refused a setting and exited.
    Misconfigured,
    /// The bridge cannot use one of its directories.
    Storage,
    /// The bridge makes no progress.
    Stalled,
    /// The bridge exited cleanly.
    Stopped,
    /// The bridge died without a word: its lock is free.
    WriterDead,
    /// There is no status file.
    Missing,
    /// The file cannot be read, or is not a status record.
    Unreadable,
    /// The record is too old, or dated in the future.
    Stale,
    /// The bridge holds its lock, but has written nothing for three minutes in which the machine was awake.
    Frozen,
}

/// What is known of the process that wrote a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Its lock is held.
    Living,
    /// Its lock is free.
    Dead,
    /// The record names no lock, or the lock cannot be tested.
    Unknown,
}

/// What can be seen around a record.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// What its lock says.
    pub writer: Writer,
    /// The seconds awake since the lock's holder last gave a sign. `None` if that cannot be told from here.
    pub silent_s: Option<f64>,
    /// The directory that it lies in.
    pub directory: Directory,
}

/// Whether a bridge could write in the state directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Directory {
    /// Nothing shows that it could not.
    Usable,
    /// Its disk has no room.
    Full,
    /// It cannot be changed.
    ReadOnly,
}

impl From<Writer> for Evidence {
    fn from(writer: Writer) -> Self {
        Self {
            writer,
            silent_s: None,
            directory: Directory::Usable,
        }
    }
}

/// Judges a record by itself, at `now` in Unix seconds.
pub fn classify(record: &Record, now: f64) -> Assessment {
    let (age_s, conditions) = (record.ts.map(|ts| now - ts), record.conditions);
    let (Some(age), Some(connected)) = (age_s, record.connected) else {
        return Assessment {
            age_s,
            conditions,
            ..Assessment::no_opinion(Reason::Unreadable)
        };
    };
    let trouble = (!connected).then(|| named_trouble(record)).flatten();
    if !(-AHEAD..=WINDOW).contains(&age) {
        // Cannot tell never leads to a restart, but what needed a person still does.
        let action = trouble
            .map(Reason::action)
            .filter(|action| *action == Action::Human)
            .unwrap_or(Action::Wait);
        return Assessment {
            verdict: Verdict::Unknown,
            reason: Reason::Stale,
            action,
            age_s,
            conditions,
        };
    }

    let since_ok = record
        .last_ok_ts
        .map(|ts| now - ts)
        .filter(|age| *age >= -AHEAD);
    let retrying = record.backoff_s.is_some_and(|delay| delay > 0.0);
    let (verdict, reason) = match since_ok {
        Some(_) if connected => (Verdict::Alive, Reason::Serving),
        Some(age) if retrying && age <= WINDOW => (Verdict::Alive, Reason::Reconnecting),
        _ if retrying => (Verdict::Down, Reason::Outage),
        _ => (Verdict::Down, Reason::Starting),
    };
    let reason = trouble.unwrap_or(reason);
    Assessment {
        verdict,
        reason,
        action: reason.action(),
        age_s,
        conditions,
    }
}

/// Judges a record together with what its lock says of the writer.
pub fn classify_with_writer(record: &Record, writer: Writer, now: f64) -> Assessment {
    classify_with_evidence(record, writer.into(), now)
}

/// Judges a record together with all that can be seen around it.
pub fn classify_with_evidence(record: &Record, evidence: Evidence, now: f64) -> Assessment {
    let by_file = classify(record, now);
    let is_silent = evidence
        .silent_s
        .is_some_and(|seconds| seconds >= FROZEN_AFTER_S as f64);
    let reason = match (evidence.writer, evidence.directory, named_trouble(record)) {
        (Writer::Dead, _, Some(Reason::Misconfigured)) => Reason::Misconfigured,
        // No bridge can start there, or say so. One can on a full disk, and sends the answers that wait.
        (Writer::Dead, Directory::ReadOnly, _) if record.awake.is_some() => Reason::Storage,
        (Writer::Dead, _, Some(Reason::Stopped)) => Reason::Stopped,
        (Writer::Dead, ..) => Reason::WriterDead,
        (Writer::Living, Directory::Usable, _) if is_silent => Reason::Frozen,
        (Writer::Living, ..) if is_silent => Reason::Storage,
        _ => return by_file,
    };
    Assessment {
        verdict: Verdict::Down,
        reason,
        action: reason.action(),
        ..by_file
    }
}

/// Trouble that the writer named: by `state` and `cause`, or in the Python bridge's `error`.
fn named_trouble(record: &Record) -> Option<Reason> {
    let rejected = if record.relink_pending {
        Reason::RelinkPending
    } else {
        Reason::AuthRejected
    };
    let error = record.error.as_deref().unwrap_or_default();
    match (record.state, record.cause.as_deref()) {
        (Some(State::AuthWait), _) => Some(rejected),
        (Some(State::Stopped), Some(cause::CONFIG)) => Some(Reason::Misconfigured),
        (Some(State::Stopped), _) => Some(Reason::Stopped),
        (Some(State::Stalled), Some(cause::STORAGE)) => Some(Reason::Storage),
        (Some(State::Stalled), _) => Some(Reason::Stalled),
        (Some(_), _) => None,
        (None, _) if error.contains("auth rejected") => Some(rejected),
        (None, _) if error.starts_with("FATAL:") => Some(Reason::Misconfigured),
        (None, _) if error.starts_with("stalled:") => Some(Reason::Stalled),
        (None, _) => None,
    }
}

impl Assessment {
    pub(super) fn no_opinion(reason: Reason) -> Self {
        Self {
            verdict: Verdict::Unknown,
            reason,
            action: reason.action(),
            age_s: None,
            conditions: Conditions::default(),
        }
    }
}

impl Reason {
    fn action(self) -> Action {
        match self {
            Self::Serving => Action::None,
            Self::Reconnecting
            | Self::Outage
            | Self::Starting
            | Self::Missing
            | Self::Unreadable
            | Self::Stale => Action::Wait,
            Self::AuthRejected | Self::RelinkPending | Self::Misconfigured | Self::Storage => {
                Action::Human
            }
            Self::Stalled | Self::Stopped | Self::WriterDead | Self::Frozen => Action::Restart,
        }
    }
}

display_as_serialized!(Verdict, Action, Reason);

#[cfg(test)]
mod tests;
