//! The link's recent changes of state, one JSON object a line.

use std::io;
use std::path::PathBuf;

use gateway_status::State;
use serde::{Deserialize, Serialize};

use super::{Workspace, files};

/// Weeks of ordinary use, in some 30 KiB.
const KEPT: usize = 300;

/// The start of a spell in one state, for one cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Unix seconds.
    pub at: u64,
    /// The state entered.
    pub state: State,
    /// Its cause.
    pub cause: Option<String>,
}

/// The changes, oldest first. A damaged line is passed over.
pub fn read(workspace: &Workspace) -> io::Result<Vec<Change>> {
    let text = files::read_text(&path(workspace), files::SETTINGS_LIMIT)?.unwrap_or_default();
    Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// Adds changes, and drops the oldest.
pub fn extend(workspace: &Workspace, new: Vec<Change>) -> io::Result<()> {
    let mut changes = read(workspace).unwrap_or_default();
    changes.extend(new);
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
