//! The files of held voice asks, where the Python bridge keeps its own. All of it blocks.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use gateway_bridge_core::tasks::ManifestEntry;
use gateway_bridge_core::wire::ids::LocalId;
use serde_json::Value;

use super::Workspace;
use super::task_files::TASK_FILE_LIMIT;
use crate::os::files;

fn directory(workspace: &Workspace) -> PathBuf {
    let name = format!(".ack-first{}", workspace.instance.suffix());
    workspace.tasks.join(name)
}

pub fn write(workspace: &Workspace, name: &str, text: &str) -> io::Result<()> {
    let directory = directory(workspace);
    files::replace_durably(&directory.join(name), text.as_bytes()).map_err(files::at(&directory))
}

/// `None` if it is gone, or is not a file that could be a task's.
pub fn read(workspace: &Workspace, name: &str) -> Option<String> {
    files::read_text_no_follow(&directory(workspace).join(name), TASK_FILE_LIMIT).ok()?
}

/// This instance's entries of a manifest, without those that are malformed.
pub fn entries(
    workspace: &Workspace,
    manifest: BTreeMap<String, Value>,
) -> BTreeMap<LocalId, ManifestEntry> {
    let entry = |(key, value): (String, Value)| {
        let entry = serde_json::from_value::<ManifestEntry>(value).ok();
        let found = workspace.instance.parse_local(&key).zip(entry);
        found.filter(|(id, entry)| entry.is_for(id)).or_else(|| {
            tracing::warn!("ignoring the held voice ask {key:?}, whose entry is malformed");
            None
        })
    };
    manifest.into_iter().filter_map(entry).collect()
}

/// Removes each file that the manifest does not name.
pub fn sweep(workspace: &Workspace, held: &BTreeMap<String, ManifestEntry>) -> io::Result<()> {
    let directory = directory(workspace);
    for name in files::names_in(&directory)? {
        if !held.values().any(|entry| entry.staged == name) {
            files::remove_if_present(&directory.join(name))?;
        }
    }
    Ok(())
}
