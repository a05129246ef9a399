//! Replaces a file so that no reader sees half of it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::file::cannot;

/// The umask decides who may read the file, as for any other.
#[cfg(feature = "cli")]
pub const SHARED: u32 = 0o666;
/// Only its owner may read the file.
pub const PRIVATE: u32 = 0o600;

/// Replaces `path` with `text` and a line end, creating its directory. The error names the file.
///
/// Nothing is synced: every caller writes again on its next run, and starts afresh from an empty file.
pub fn replace(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    write_and_rename(path, text, mode).map_err(|error| cannot("write", path, &error))
}

fn write_and_rename(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(directory)?;
    file.write_all(format!("{text}\n").as_bytes())?;
    file.persist(path)?;
    Ok(())
}
