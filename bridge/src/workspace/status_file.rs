//! Writes the status file, and reads back what must survive a restart.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use gateway_bridge_core::bridge::Outlook;
use gateway_status::{Awake, Status};
use serde::Deserialize;
use serde_json::Value;

use super::files;
use gateway_bridge_core::link::Memory;

/// What the last writer, ours or the Python bridge, left at `path`.
pub fn recall(path: &Path) -> Memory {
    let record = read(path);
    let in_words = || {
        record["error"]
            .as_str()?
            .split_once("auth rejected HTTP ")?
            .1
            .get(..3)?
            .parse()
            .ok()
    };
    Memory {
        last_ok_ts: record["last_ok_ts"]
            .as_f64()
            .filter(|ts| *ts >= 0.0)
            .map(|ts| ts as u64),
        rejected_status: record["rejected_status"]
            .as_u64()
            .and_then(|status| status.try_into().ok())
            .or_else(in_words),
    }
}

/// The troubles that the last writer left at `path`, and its clock as it stands at `now`.
pub(crate) fn recall_outlook(path: &Path, now: f64) -> Outlook {
    /// A century. Only a damaged record has more, and no sum with this overflows.
    const MOST_S: f64 = 3e9;
    let record = read(path);
    // After a reboot nothing says how much of the gap was spent awake, so none of it counts.
    let gap = || {
        let awake = gateway_classifier::gateway::awake()?
            .since(&Awake::deserialize(&record["awake"]).ok()?)?;
        Some(awake.min(now - record["written_at"].as_f64()?).max(0.0))
    };
    let watched = record["watched_s"].as_f64().unwrap_or(0.0) + gap().unwrap_or(0.0);
    Outlook {
        watched: Duration::from_secs_f64(watched.clamp(0.0, MOST_S)),
        conditions: Vec::deserialize(&record["conditions"]).unwrap_or_default(),
        episodes: Vec::deserialize(&record["episodes"]).unwrap_or_default(),
    }
}

fn read(path: &Path) -> Value {
    files::read_json(path, files::SETTINGS_LIMIT)
        .ok()
        .flatten()
        .unwrap_or_default()
}

/// The process that wrote a record.
#[derive(Clone)]
pub(crate) struct Writer {
    /// It tells this process from every other.
    pub name: String,
    pub had_ledger: bool,
    /// It was the release of this bridge that had no ledger.
    pub is_first_release: bool,
}

impl Writer {
    pub fn of(record: &Value) -> Self {
        let had_ledger = !record["ledger_version"].is_null();
        Self {
            name: format!(
                "{} {} {}",
                record["pid"], record["start"], record["proc_start"]
            ),
            had_ledger,
            is_first_release: !had_ledger && !record["state"].is_null(),
        }
    }

    /// Whoever wrote the file at `path`, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        Some(Self::of(
            &files::read_json(path, files::SETTINGS_LIMIT).ok()??,
        ))
    }
}

/// Replaces the file. If that fails, as on a full disk, the error is returned and the old record is overwritten
/// where it stands, which needs no new space: a record that says `connected` must not outlive the truth.
pub fn write(path: &Path, status: &Status) -> io::Result<()> {
    let mut json = serde_json::to_vec(status)?;
    json.push(b'\n');
    files::replace(path, &json).map_err(|error| {
        if overwrite(path, json).is_err() && !status.connected {
            let _ = fs::remove_file(path);
        }
        files::at(path)(error)
    })
}

/// One write, padded to cover the old text.
fn overwrite(path: &Path, mut json: Vec<u8>) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(path)?;
    json.resize(
        json.len()
            .max(file.metadata()?.len().min(files::SETTINGS_LIMIT) as usize),
        b' ',
    );
    file.write_all(&json)
}
