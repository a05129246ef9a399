//! Replaces a file so that no reader sees half of it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Replaces `path` with `text` and a line end, creating its directory. The error names the file.
///
/// Nothing is synced: every caller writes again on its next run, and starts afresh from an empty file.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    write_and_rename(path, text).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot write {}: {error}", path.display()),
        )
    })
}

fn write_and_rename(path: &Path, text: &str) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    // The umask decides who may read it, as for any other file.
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    file.write_all(format!("{text}\n").as_bytes())?;
    file.persist(path)?;
    Ok(())
}
