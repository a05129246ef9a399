//! Files that only this user may read, and the locks under which other programs change them too. All of it blocks.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use super::{files, syncs};

/// Writers hold a lock for a moment. One that is frozen must not freeze the bridge too.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(5);

/// Makes a directory of mode 0700, unless there is one.
pub fn make_directory(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    let above = files::parent(directory);
    files::make_directory(above)?;
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700).create(directory)?;
    files::sync(above)
}

/// Opens a regular file, unless it is a link, another user's, or open to others.
pub fn open(path: &Path) -> io::Result<File> {
    let file = files::open_no_follow(path).map_err(|error| match error.raw_os_error() {
        Some(libc::ELOOP) => io::Error::other("it is a link"),
        _ => error,
    })?;
    let found = file.metadata()?;
    if found.uid() != uzers::get_effective_uid() {
        return Err(io::Error::other("it is another user's"));
    }
    match found.mode() & 0o777 {
        mode if mode & 0o077 != 0 => Err(io::Error::other(format!(
            "its mode, {mode:o}, opens it to other users"
        ))),
        _ => Ok(file),
    }
}

/// Replaces a file with one of mode 0600, so that it survives a power cut.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let write = || {
        make_directory(files::parent(path))?;
        let file = files::stage_with_mode(path, bytes, 0o600)?;
        syncs::flush(file.as_file())?;
        file.persist(path)?;
        files::sync(files::parent(path))
    };
    write().map_err(files::at(path))
}

/// Makes a file of mode 0600 that survives a power cut. One that is already there stays as it is.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    make_directory(files::parent(path))?;
    let file = files::stage_with_mode(path, bytes, 0o600)?;
    syncs::flush(file.as_file())?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => files::sync(files::parent(path)),
    }
}

/// Takes the `flock` on a file, until what it gives is dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    let take = || {
        make_directory(files::parent(path))?;
        let mut options = OpenOptions::new();
        options.create(true).append(true).mode(0o600);
        let file = options.custom_flags(libc::O_NONBLOCK).open(path)?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Err(io::Error::new(
            ErrorKind::TimedOut,
            "another program holds it",
        ))
    };
    take().map_err(files::at(path))
}
