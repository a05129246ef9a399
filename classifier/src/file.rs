//! Looking at the small files that other programs leave.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gateway_status::MAX_FILE_BYTES;

/// When a file was last written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mtime {
    /// At this time, in Unix seconds.
    At(f64),
    /// There is no such file.
    Absent,
    /// The time cannot be read.
    Unreadable,
}

impl Mtime {
    /// Looks at the file at `path`.
    pub fn of(path: &Path) -> Self {
        match fs::metadata(path) {
            Ok(found) => Self::At(found.mtime() as f64 + found.mtime_nsec() as f64 / 1e9),
            Err(error) if error.kind() == ErrorKind::NotFound => Self::Absent,
            Err(_) => Self::Unreadable,
        }
    }

    /// Seconds from then to `now`. Negative for a time in the future.
    pub fn age(self, now: f64) -> Option<f64> {
        match self {
            Self::At(time) => Some(now - time),
            Self::Absent | Self::Unreadable => None,
        }
    }
}

/// Reads a regular file of at most 1 MiB.
pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block, so look first.
    let found = fs::metadata(path)?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("not a regular file of at most 1 MiB"));
    }
    let mut bytes = Vec::with_capacity(found.len() as usize);
    File::open(path)?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Adds what was being done, and to which file.
pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot {verb} {}: {error}", path.display());
    io::Error::new(error.kind(), message)
}
