//! A small file beside the ledger that counts its commits, so that an older copy which is put back can be told. It
//! also lets `status` show an import without opening the ledger.
//!
//! It is written after each commit and never synced, so it can fall behind the ledger and never gets ahead.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use super::Bookmark;
use crate::os::files;
use crate::workspace::Workspace;

/// A file that has changed more than this long after the time in it has been written by another program.
const SLACK_S: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub commits: i64,
    /// How many files an import of the archives has read, or 0 if none is under way.
    pub imported: u64,
    /// It has been put here by a copy, and so perhaps with the whole state directory, after the queue had moved on.
    pub is_copy: bool,
}

impl Mark {
    /// `None` if there is none that can be read.
    pub fn read(workspace: &Workspace) -> Option<Self> {
        let path = path(workspace);
        let (commits, imported, written_at): (i64, u64, f64) =
            files::read_json(&path, 1024).ok()??;
        // No program can set this time, so even a copy that keeps the others has its own.
        let found = path.metadata().ok()?;
        let changed_at = found.ctime() as f64 + found.ctime_nsec() as f64 / 1e9;
        Some(Self {
            commits,
            imported,
            is_copy: changed_at > written_at + SLACK_S,
        })
    }

    /// Whether the ledger is an older copy. Beside a running daemon, read the mark first.
    pub fn is_ahead_of(self, ledger: &Bookmark) -> bool {
        // One that is new or salvaged names no writer.
        self.commits > ledger.commits && !ledger.writer.is_empty()
    }

    /// In place and at one length, so that it needs no space on a full disk.
    pub fn write(workspace: &Workspace, bookmark: &Bookmark) -> io::Result<()> {
        let (commits, imported) = (bookmark.commits, bookmark.progress.files);
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let mut options = OpenOptions::new();
        let file = options.write(true).create(true).open(path(workspace))?;
        file.write_all_at(
            format!("[{commits:20}, {imported:20}, {now:20.3}]\n").as_bytes(),
            0,
        )
    }
}

fn path(workspace: &Workspace) -> PathBuf {
    workspace.state_file("gateway-ledger", ".mark")
}
