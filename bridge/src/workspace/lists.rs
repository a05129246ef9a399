//! The files that list the tasks in flight for the Python bridge. They are written from the ledger. All of it blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use gateway_bridge_core::disk::Lists;
use tempfile::NamedTempFile;

use super::{Workspace, asks};
use crate::os::files;

/// Some million ids.
pub const LIMIT: u64 = 64 << 20;

/// In the order of [`Lists::NAMES`].
pub fn paths(workspace: &Workspace) -> [PathBuf; Lists::NAMES.len()] {
    Lists::NAMES.map(|(stem, ending)| workspace.state_file(stem, ending))
}

/// The ids in flight, whichever bridge listed them, for a reader that is not the daemon.
pub fn in_flight(workspace: &Workspace) -> Vec<String> {
    let [.., path] = paths(workspace);
    files::read_json(&path, LIMIT)
        .ok()
        .flatten()
        .unwrap_or_default()
}

/// The ids in flight and the dormant ones. A list that cannot be read is an error, since it may name any task.
pub fn unfinished(workspace: &Workspace) -> io::Result<BTreeSet<String>> {
    let [.., dormant, _, _, _, in_flight] = paths(workspace);
    let ids: Option<BTreeSet<String>> =
        files::read_json(&in_flight, LIMIT).map_err(files::at(&in_flight))?;
    let more: Option<BTreeMap<String, u64>> =
        files::read_json(&dormant, LIMIT).map_err(files::at(&dormant))?;
    Ok(ids
        .into_iter()
        .flatten()
        .chain(more.unwrap_or_default().into_keys())
        .collect())
}

/// Writes only the lists that have changed, since each is written whole.
pub struct Writer {
    paths: [PathBuf; Lists::NAMES.len()],
    /// What each file holds, where that is known.
    written: [Option<Vec<u8>>; Lists::NAMES.len()],
    staged: Vec<(usize, NamedTempFile, Vec<u8>)>,
    /// The manifest as it was when the files of held asks were last swept.
    swept_for: Option<Vec<u8>>,
}

impl Writer {
    /// A file that is missing counts as empty, and so is not written until it is needed.
    pub fn new(workspace: &Workspace) -> Self {
        let (paths, Lists(empty)) = (paths(workspace), Lists::empty());
        let read = |index: usize| {
            Some(
                files::read_if_present(&paths[index], LIMIT)
                    .ok()?
                    .unwrap_or_else(|| empty[index].clone()),
            )
        };
        Self {
            written: std::array::from_fn(read),
            paths,
            staged: Vec::new(),
            swept_for: None,
        }
    }

    pub fn stage(&mut self, Lists(lists): &Lists) -> io::Result<()> {
        self.staged.clear();
        for (index, (path, text)) in self.paths.iter().zip(lists).enumerate() {
            let is_lost = || text.len() > "[]".len() && !path.is_file();
            if self.written[index].as_ref() != Some(text) || is_lost() {
                self.staged.push((
                    index,
                    files::stage(path, text).map_err(files::at(path))?,
                    text.clone(),
                ));
            }
        }
        Ok(())
    }

    pub fn staged(&self) -> impl Iterator<Item = &Path> {
        self.staged.iter().map(|(_, file, _)| file.path())
    }

    pub fn replace(&mut self, workspace: &Workspace) -> io::Result<()> {
        for (index, file, text) in self.staged.drain(..) {
            let path = &self.paths[index];
            file.persist(path)
                .map_err(|error| files::at(path)(error.error))?;
            self.written[index] = Some(text);
        }
        let [_, _, manifest, ..] = &self.written;
        if self.swept_for != *manifest {
            self.swept_for = manifest.clone();
            let [_, _, path, ..] = &self.paths;
            let swept = files::read_json(path, LIMIT)
                .and_then(|held| asks::sweep(workspace, &held.unwrap_or_default()));
            if let Err(error) = swept {
                tracing::warn!("cannot remove the files of finished voice asks: {error}");
            }
        }
        Ok(())
    }

    pub fn discard_staged(&mut self) {
        self.staged.clear();
    }
}
