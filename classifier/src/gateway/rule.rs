//! The 90-second rule.

use gateway_status::{ALIVE_WINDOW_S, State, cause};
use serde::Serialize;

use super::Record;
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
    /// The bridge cannot write tasks to disk.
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

/// Judges a record by itself, at `now` in Unix seconds.
pub fn classify(record: &Record, now: f64) -> Assessment {
    let age_s = record.ts.map(|ts| now - ts);
    let (Some(age), Some(connected)) = (age_s, record.connected) else {
        return Assessment {
            age_s,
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
    }
}

/// Judges a record together with what its lock says of the writer.
pub fn classify_with_writer(record: &Record, writer: Writer, now: f64) -> Assessment {
    let by_file = classify(record, now);
    if writer != Writer::Dead {
        return by_file;
    }
    let reason = match named_trouble(record) {
        Some(last_words @ (Reason::Misconfigured | Reason::Stopped)) => last_words,
        _ => Reason::WriterDead,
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
            Self::Stalled | Self::Stopped | Self::WriterDead => Action::Restart,
        }
    }
}

display_as_serialized!(Verdict, Action, Reason);

#[cfg(test)]
mod tests;
