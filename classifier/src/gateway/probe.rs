//! Reads a status file and tests its writer's lock.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gateway_status::MAX_FILE_BYTES;

use super::{Assessment, Reason, Record, Writer, classify_with_writer};

/// Judges the status file at `path`, at `now` in Unix seconds.
pub fn check(path: &Path, now: f64) -> Assessment {
    match read(path) {
        Ok(record) => classify_with_writer(&record, probe_writer(path, &record), now),
        Err(reason) => Assessment::no_opinion(reason),
    }
}

/// Reads a status file. The error is [`Reason::Missing`] or [`Reason::Unreadable`].
pub fn read(path: &Path) -> Result<Record, Reason> {
    // Opening a pipe would block, so look first.
    match fs::metadata(path) {
        Ok(found) if found.is_file() && found.len() <= MAX_FILE_BYTES => {}
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(Reason::Missing),
        _ => return Err(Reason::Unreadable),
    }
    let mut json = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut json))
        .map_err(|_| Reason::Unreadable)?;
    Record::parse(&json).ok_or(Reason::Unreadable)
}

/// Tests the lock that `record`, read from `path`, names. It holds the lock for a moment if it is free.
pub fn probe_writer(path: &Path, record: &Record) -> Writer {
    match open_lock(path, record).map(|lock| lock.try_lock_shared()) {
        Some(Ok(())) => Writer::Dead,
        Some(Err(TryLockError::WouldBlock)) => Writer::Living,
        Some(Err(TryLockError::Error(_))) | None => Writer::Unknown,
    }
}

fn open_lock(status: &Path, record: &Record) -> Option<File> {
    let lock = record.writer_lock.as_ref()?;
    let path = fs::canonicalize(status).ok()?.with_file_name(Path::new(&lock.file).file_name()?);
    fs::metadata(&path).ok().filter(|found| found.is_file() && found.ino() == lock.inode)?;
    File::open(path).ok()
}
