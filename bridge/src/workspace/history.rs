//! The link's recent changes of state, one JSON object a line.

use std::io;
use std::path::PathBuf;

use gateway_status::{State, Status};
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::os::files;

/// Weeks of ordinary use, in some 30 KiB.
pub const KEPT: usize = 300;
/// A running bridge writes its status at least every 30 s.
const LONGEST_SILENCE_S: u64 = 35;

/// The start of a spell in one state, for one cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Unix seconds.
    pub at: u64,
    /// The state entered.
    pub state: State,
    /// Its cause.
    pub cause: Option<String>,
    /// Nothing is known of the time from this one up to `at`. 0 if not even the start of that gap is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_from: Option<u64>,
}

/// The [`Change::gap_from`] of a change that comes with `status`. Call it before that is written.
///
/// A process that is killed or frozen leaves no entry, so the record that it left is the last word of it.
pub fn gap_before(workspace: &Workspace, status: &Status) -> Option<u64> {
    let last: Option<Status> = files::read_json(&workspace.status_file(), files::SETTINGS_LIMIT)
        .ok()
        .flatten();
    let Some(last) = last.filter(|last| last.state.is_some()) else {
        return Some(0);
    };
    let unbroken = (last.pid, &last.start) == (status.pid, &status.start)
        && status.ts.saturating_sub(last.ts) <= LONGEST_SILENCE_S;
    (!unbroken && last.state != Some(State::Stopped)).then_some(last.ts)
}

/// The changes, oldest first. A damaged line is passed over.
pub fn read(workspace: &Workspace) -> io::Result<Vec<Change>> {
    let text = files::read_text(&path(workspace), files::SETTINGS_LIMIT)?.unwrap_or_default();
    Ok(text
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect())
}

/// Adds changes, and drops the oldest.
pub fn extend(workspace: &Workspace, new: &[Change]) -> io::Result<()> {
    let mut changes = read(workspace).unwrap_or_default();
    changes.extend_from_slice(new);
    let mut lines = Vec::new();
    for change in &changes[changes.len().saturating_sub(KEPT)..] {
        serde_json::to_writer(&mut lines, change)?;
        lines.push(b'\n');
    }
    files::replace(&path(workspace), &lines)
}

fn path(workspace: &Workspace) -> PathBuf {
    workspace.state_file("gateway-history", ".jsonl")
}
