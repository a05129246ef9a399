//! Locks that end with the process that holds them.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::file::cannot;

/// Takes the `flock` on `path`, creating it and its directory. `None` if another process holds it.
///
/// Closing the file frees the lock. The file stays, since a new one would be a second lock.
pub fn try_take(path: &Path) -> io::Result<Option<File>> {
    open_and_lock(path).map_err(|error| cannot("lock", path, &error))
}

fn open_and_lock(path: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(path.parent().ok_or(ErrorKind::IsADirectory)?)?;
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
