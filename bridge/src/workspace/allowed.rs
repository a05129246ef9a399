//! The senders whom the owner has admitted to the built-in worker. All of it blocks.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Workspace, files};
use crate::os::private;

#[derive(Serialize, Deserialize)]
struct List {
    allowed: BTreeSet<String>,
}

pub fn path(workspace: &Workspace) -> PathBuf {
    workspace.state_file("allowed-senders", ".json")
}

/// Their ids. A list that cannot be read admits nobody.
pub fn senders(workspace: &Workspace) -> BTreeSet<String> {
    read(workspace).unwrap_or_default()
}

/// Their ids, or why the list cannot be read.
pub fn read(workspace: &Workspace) -> io::Result<BTreeSet<String>> {
    let list: Option<List> = files::read_json(&path(workspace), files::SETTINGS_LIMIT)?;
    Ok(list.map(|list| list.allowed).unwrap_or_default())
}

/// Applies `edit`, which says whether it changed anything, and passes that on. A damaged list is left as it is.
pub fn change(
    workspace: &Workspace,
    edit: impl FnOnce(&mut BTreeSet<String>) -> bool,
) -> io::Result<bool> {
    // Without the lock, another command could write back a sender whom this one has just removed.
    let _lock = private::lock(&workspace.state_file("allowed-senders", ".lock"))?;
    let mut allowed = read(workspace)?;
    let is_changed = edit(&mut allowed);
    if is_changed {
        let text = serde_json::to_string_pretty(&List { allowed })? + "\n";
        private::replace(&path(workspace), text.as_bytes())?;
    }
    Ok(is_changed)
}
