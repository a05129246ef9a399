//! Locks on files.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::files;

/// Why a lock was not taken.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// Another process has it. The text names that process.
    #[error("{0}")]
    Held(String),
    /// Its file cannot be used.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Takes an exclusive `flock`. `None` if another process still has it after `patience`.
pub fn lock_file(path: &Path, patience: Duration) -> io::Result<Option<File>> {
    let open = || {
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
    };
    let file = files::in_directory_of(path, open).map_err(files::at(path))?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            Err(TryLockError::Error(error)) => return Err(files::at(path)(error)),
        }
    }
}
