//! Reads the archives into the ledger, a piece at a time, while the bridge serves.
//!
//! It goes in the order of the names, so that the next process can go on from where this one stopped.

use std::collections::{BTreeMap, BinaryHeap};
use std::fs;
use std::io;
use std::path::Path;

use gateway_bridge_core::disk::Changes;
use gateway_bridge_core::tasks::{Task, TaskFiles};
use gateway_bridge_core::wire::ids::LocalId;
use serde::{Deserialize, Serialize};

use super::{Error, Ledger};
use crate::os::files;
use crate::workspace::Workspace;
use crate::workspace::aliases::Aliases;
use crate::workspace::task_files::{self, Found};

/// New tasks wait while a piece is written.
const FILES_AT_ONCE: usize = 500;
/// A larger directory is listed again for each this many names, so that memory does not grow with it.
const NAMES_AT_ONCE: usize = 32_000;

/// How far an import has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// How many files it has read.
    pub files: u64,
    /// Which of [`task_files::directories`] it is in.
    root: usize,
    /// The directory below that, or nothing.
    below: String,
    /// The last name that it has read there.
    after: String,
}

/// An import that is under way.
pub struct History {
    pub progress: Progress,
    /// The next names in its directory, and then the next directories below its root. The last is next.
    names: Vec<String>,
    directories: Vec<String>,
}

impl History {
    pub fn from(progress: Progress) -> Self {
        Self {
            progress,
            names: Vec::new(),
            directories: Vec::new(),
        }
    }

    /// Reads some more files. `None` once there are none.
    pub fn next_piece(
        &mut self,
        workspace: &Workspace,
    ) -> io::Result<Option<BTreeMap<LocalId, TaskFiles>>> {
        let found = self.next_files(workspace)?;
        let mut piece = BTreeMap::<_, TaskFiles>::new();
        let aliases = Aliases::new(workspace);
        for file in &found {
            // A claimed name could be an id too. That is remembered, but the headers are the claimed task's.
            let ids: Vec<_> = file.ids().collect();
            let likeliest = ids.iter().copied().min_by_key(|id| id.len());
            for id in ids.iter().filter_map(|id| aliases.parse_own(id)) {
                let is_likeliest = likeliest == Some(id.as_str());
                let files = piece.entry(id).or_default();
                let had_origin = files.origin.is_some();
                file.add_to(files);
                files.origin.take_if(|_| !had_origin && !is_likeliest);
            }
        }
        Ok((!found.is_empty()).then_some(piece))
    }

    fn next_files(&mut self, workspace: &Workspace) -> io::Result<Vec<Found>> {
        let (roots, at) = (task_files::directories(workspace), &mut self.progress);
        let mut found = Vec::new();
        while let Some((root, place, depth)) = roots.get(at.root)
            && found.len() < FILES_AT_ONCE
        {
            let directory = root.join(&at.below);
            if self.names.is_empty() {
                self.names = names_after(&directory, &at.after, Kind::File)?;
            }
            if let Some(name) = self.names.pop() {
                (at.files, at.after) = (at.files + 1, name.clone());
                let (place, path) = (*place, directory.join(&name));
                found.push(Found { place, name, path });
                continue;
            }
            if self.directories.is_empty() && *depth > 0 {
                self.directories = names_after(root, &at.below, Kind::Directory)?;
            }
            let below = self.directories.pop();
            at.root += usize::from(below.is_none());
            (at.below, at.after) = (below.unwrap_or_default(), String::new());
        }
        Ok(found)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Directory,
}

/// The first names that come after this one, the first of them last.
fn names_after(directory: &Path, after: &str, kind: Kind) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if files::is_absence(&error) => return Ok(Vec::new()),
        entries => entries.map_err(files::at(directory))?,
    };
    let mut first = BinaryHeap::new();
    for entry in entries {
        let entry = entry.map_err(files::at(directory))?;
        if entry.file_type().is_ok_and(|found| found.is_dir()) == (kind == Kind::Directory)
            && let Ok(name) = entry.file_name().into_string()
            && *name > *after
            && (first.len() < NAMES_AT_ONCE || first.peek() > Some(&name))
        {
            first.push(name);
            if first.len() > NAMES_AT_ONCE {
                first.pop();
            }
        }
    }
    Ok(first.into_sorted_vec().into_iter().rev().collect())
}

impl Ledger {
    /// The records that a piece of the history adds or corrects.
    pub fn changes_for(
        &self,
        piece: &BTreeMap<LocalId, TaskFiles>,
        workspace: &Workspace,
        agent: Option<&str>,
        now: f64,
    ) -> Result<Changes, Error> {
        let mut changes = Changes::default();
        for (id, files) in piece {
            let recorded = self.task(id)?;
            let task =
                Task::from_files(id, recorded.clone(), files, &workspace.instance, agent, now);
            changes
                .tasks
                .extend(task.filter(|task| Some(task) != recorded.as_ref()));
        }
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::Scratch;
    use super::*;

    #[test]
    fn one_that_is_begun_again_after_each_piece_reads_every_file_once() {
        let Scratch { workspace, .. } = &Scratch::new();
        let archive = workspace.task_archive();
        let mut written = Vec::new();
        for (directory, count) in [
            (workspace.tasks.clone(), 3),
            (archive.clone(), 600),
            (archive.join("2020-01"), 397),
            (archive.join("2020-02"), 0),
            (archive.join("2020-03"), 501),
            (workspace.result_archive(), 2),
        ] {
            fs::create_dir_all(&directory).unwrap();
            written.extend((0..count).map(|number| directory.join(format!("task-{number}.txt"))));
        }
        written.iter().for_each(|path| fs::write(path, "").unwrap());
        let (mut progress, mut read) = (Progress::default(), Vec::new());
        for _ in 0..5 {
            let mut history = History::from(progress);
            let found = history.next_files(workspace).unwrap();
            read.extend(found.into_iter().map(|file| file.path));
            progress = history.progress;
        }
        read.sort();
        written.sort();
        assert!(read == written && progress.files == 1503);
    }
}
