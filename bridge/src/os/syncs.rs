//! Makes writes survive a power cut. All of it blocks.
//!
//! On Linux `fsync` does that. On macOS it only hands the data to the drive, and a full flush of the drive's cache must
//! follow. That takes up to 20 ms and covers every file, so a batch gets one.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

const NEEDS_FULL_FLUSH: bool = cfg!(target_vendor = "apple");

/// A plain `fsync`, for when a flush follows before anything relies on it.
pub fn hand_over(file: &File) -> io::Result<()> {
    match rustix::io::retry_on_intr(|| rustix::fs::fsync(file)) {
        // Some file systems cannot sync a directory, and refusing every task there would help nobody.
        Err(errno)
            if [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP].contains(&errno) =>
        {
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}

/// Makes one file durable, as far as its file system allows.
pub fn flush(file: &File) -> io::Result<()> {
    if NEEDS_FULL_FLUSH {
        unless_refused(file.sync_all(), || hand_over(file))
    } else {
        hand_over(file)
    }
}

/// Makes files durable that were handed over, with one flush for each device.
pub fn flush_devices(paths: &[PathBuf]) -> io::Result<()> {
    if !NEEDS_FULL_FLUSH {
        return Ok(());
    }
    one_for_each_device(paths).try_for_each(|path| flush(&File::open(path)?))
}

/// From the end, where a batch has its directories, which no worker renames.
fn one_for_each_device(paths: &[PathBuf]) -> impl Iterator<Item = &Path> {
    let mut seen = std::collections::BTreeSet::new();
    let is_first = move |path: &&Path| path.metadata().is_ok_and(|found| seen.insert(found.dev()));
    paths.iter().rev().map(PathBuf::as_path).filter(is_first)
}

/// File systems refuse a full flush with all sorts of errors. Only lost data must not be hidden by a second try.
fn unless_refused(
    flushed: io::Result<()>,
    fall_back: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    match flushed.as_ref().map_err(Errno::from_io_error) {
        Ok(()) | Err(Some(Errno::IO | Errno::NOSPC | Errno::DQUOT)) => flushed,
        Err(_) => fall_back(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_on_one_device_gets_one_flush() {
        let directory = tempfile::tempdir().unwrap();
        let paths = ["a", "b", "", "missing"].map(|name| directory.path().join(name));
        paths[..2]
            .iter()
            .for_each(|path| std::fs::write(path, "").unwrap());
        assert_eq!(
            Vec::from_iter(one_for_each_device(&paths)),
            [directory.path()]
        );
    }

    #[test]
    fn a_refusal_is_survived_and_a_loss_is_not_hidden() {
        let survives = |errno: Errno| unless_refused(Err(errno.into()), || Ok(())).is_ok();
        assert_eq!(
            [Errno::NOTSUP, Errno::NOTTY, Errno::IO, Errno::NOSPC].map(survives),
            [true, true, false, false]
        );
        assert!(flush(&File::open("/dev/null").unwrap()).is_ok());
    }
}
