//! Reads the status file as a supervisor would, and keeps every change that it sees.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use gateway_classifier::gateway::{self, Action, Reason, Verdict};
use gateway_status::State;
use serde::Serialize;
use serde_json::Value;

use super::Clock;
use super::secrets::Secrets;

/// The fields of one status record, and the classifier's judgement of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// When it was read.
    pub at_s: f64,
    /// The record's `connected`.
    pub connected: Option<bool>,
    /// The record's `backoff_s`.
    pub backoff_s: Option<f64>,
    /// The record's `last_ok_ts`.
    pub last_ok_ts: Option<f64>,
    /// The record's `state`.
    pub state: Option<State>,
    /// The record's `cause`.
    pub cause: Option<String>,
    /// The verdict.
    pub verdict: Verdict,
    /// Its reason.
    pub reason: Reason,
    /// What a supervisor would do.
    pub action: Action,
}

impl Reading {
    pub(super) fn is_alive(&self) -> bool {
        self.verdict == Verdict::Alive
    }

    pub(super) fn is_serving(&self) -> bool {
        self.is_alive() && self.connected == Some(true)
    }

    pub(super) fn is_backing_off(&self) -> bool {
        self.connected == Some(false) && self.backoff_s.is_some_and(|delay| delay > 0.0)
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn shown(value: Option<impl ToString>) -> String {
            value.map_or("null".to_owned(), |value| value.to_string())
        }
        let Self {
            connected,
            backoff_s,
            last_ok_ts,
            verdict,
            reason,
            action,
            ..
        } = *self;
        write!(
            out,
            "connected={} backoff_s={} last_ok_ts={}",
            shown(connected),
            shown(backoff_s),
            shown(last_ok_ts)
        )?;
        if let Some(cause) = &self.cause {
            write!(out, " cause={cause}")?;
        }
        write!(out, " -> {verdict} ({reason}), action {action}")
    }
}

pub(super) struct Probe {
    pub file: PathBuf,
    pub clock: Clock,
    pub secrets: Secrets,
}

impl Probe {
    /// Takes a reading, and adds it to `timeline` if it differs from the last.
    pub fn read(&self, timeline: &mut Vec<Reading>) -> Reading {
        let record = gateway::read(&self.file);
        let judged = match &record {
            Ok(record) => gateway::classify_with_writer(
                record,
                gateway::probe_writer(&self.file, record),
                unix_now(),
            ),
            Err(_) => gateway::classify(&gateway::Record::default(), unix_now()),
        };
        let reason = record.as_ref().err().copied().unwrap_or(judged.reason);
        let record = record.unwrap_or_default();
        let reading = Reading {
            at_s: self.clock.now(),
            connected: record.connected,
            backoff_s: record.backoff_s,
            last_ok_ts: record.last_ok_ts,
            state: record.state,
            cause: record.cause.map(|cause| self.secrets.clean(&cause)),
            verdict: judged.verdict,
            reason,
            action: judged.action,
        };
        if timeline.last().is_none_or(|last| {
            *last
                != Reading {
                    at_s: last.at_s,
                    ..reading.clone()
                }
        }) {
            timeline.push(reading.clone());
        }
        reading
    }

    /// When the file was last replaced.
    pub fn written(&self) -> Option<SystemTime> {
        fs::metadata(&self.file)
            .and_then(|found| found.modified())
            .ok()
    }

    /// The approval code that the file shows to the owner.
    pub fn approval_code(&self) -> Option<String> {
        gateway::read(&self.file)
            .ok()
            .filter(|record| record.relink_pending)?;
        let status: Value = serde_json::from_slice(&fs::read(&self.file).ok()?).ok()?;
        status["reenroll"]["approval_code"]
            .as_str()
            .map(str::to_owned)
    }
}

pub(super) fn unix_now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}
