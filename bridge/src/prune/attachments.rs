//! Finds the downloaded attachments, whose names say nothing of their task.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gateway_bridge_core::text::trust::headers;
use serde_json::Value;

use super::catalog::Seen;
use super::places::{self, File};
use crate::config::Storage;
use crate::os::files;
use crate::workspace::task_files::TASK_FILE_LIMIT;

/// A download is not in any task's file until that is published.
const LONGEST_HOLD_S: f64 = 24.0 * 3600.0;

/// Those that a task's file lists, for a task that another bridge fetched. A worker can write that file, so only a path
/// in the media directory counts.
pub fn listed_in(task_file: &Path, directory: &Path) -> Vec<PathBuf> {
    let text = read(task_file);
    let listing = headers(&text).find(|(key, _)| *key == "attachments");
    let listed: Vec<Value> = listing
        .and_then(|(_, json)| serde_json::from_str(json).ok())
        .unwrap_or_default();
    let paths = listed
        .iter()
        .filter_map(|entry| entry["locator"].as_str().map(PathBuf::from));
    paths
        .filter(|path| path.parent() == Some(directory))
        .collect()
}

/// The old ones that no task file names, apart from those that are `taken`. A directory that the user chose may hold other files too.
pub fn unclaimed(storage: &Storage, taken: &Seen, time: f64, now: f64) -> io::Result<Vec<File>> {
    if !storage.has_own_media_directory() {
        return Ok(Vec::new());
    }
    let mut old = places::old_files_in(&storage.media, time.min(now - LONGEST_HOLD_S))?;
    old.retain(|file| !taken.contains(&file.location.path()));
    if old.is_empty() {
        return Ok(old);
    }
    // By the last part of the path alone, since the workspace may have been moved.
    let start = format!(
        "/{}/",
        storage.media.file_name().unwrap_or_default().display()
    );
    let mut named = BTreeSet::new();
    places::visit(&storage.workspace, |kept| {
        let path = kept.location.path();
        if !kept.is_task_file() || taken.contains(&path) {
            return;
        }
        let text = read(&path);
        let names = text
            .split(&start)
            .skip(1)
            .filter_map(|rest| rest.split(['"', ']']).next());
        named.extend(names.map(str::to_owned));
    })?;
    old.retain(|file| !named.contains(file.location.name()));
    Ok(old)
}

fn read(task_file: &Path) -> String {
    files::read_text(task_file, TASK_FILE_LIMIT)
        .ok()
        .flatten()
        .unwrap_or_default()
}
