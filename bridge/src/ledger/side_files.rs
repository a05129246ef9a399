//! The files that SQLite keeps beside the ledger.

use std::path::{Path, PathBuf};

/// What the name of the write-ahead log ends with.
pub(super) const LOG: &str = "-wal";
/// The same, for each of SQLite's files beside the ledger.
pub(super) const SIDE_FILES: [&str; 3] = [LOG, "-shm", "-journal"];

pub(super) fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}
