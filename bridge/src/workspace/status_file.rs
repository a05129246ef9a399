//! Writes the status file, and reads back what must survive a restart.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use gateway_bridge_core::health::Outlook;
use gateway_status::{Awake, Status};
use serde::Deserialize;
use serde_json::Value;

use crate::os::files;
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
        ..Outlook::default()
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
    /// It is 0 if there was no ledger, and `None` for the release of this bridge that had none.
    pub ledger_version: Option<u32>,
}

impl Writer {
    pub fn of(record: &Value) -> Self {
        let stated = u32::deserialize(&record["ledger_version"]).ok();
        Self {
            name: format!(
                "{} {} {}",
                record["pid"], record["start"], record["proc_start"]
            ),
            // Only the Python bridge writes no state.
            ledger_version: stated.or(record["state"].is_null().then_some(0)),
        }
    }

    pub fn had_ledger(&self) -> bool {
        self.ledger_version > Some(0)
    }

    pub fn is_first_release(&self) -> bool {
        self.ledger_version.is_none()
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
