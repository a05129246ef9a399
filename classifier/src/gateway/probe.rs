//! Reads a status file and tests its writer's lock.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gateway_status::Awake;
use rustix::fs::Access;
use rustix::io::Errno;

use super::{
    Assessment, Directory, Evidence, Reason, Record, Writer, awake, classify_with_evidence, mount,
};
use crate::file::read_small;

/// Judges the status file at `path`, at `now` in Unix seconds.
pub fn check(path: &Path, now: f64) -> Assessment {
    match read(path) {
        Ok(record) => classify_with_evidence(&record, probe(path, &record), now),
        Err(reason) => Assessment::no_opinion(reason),
    }
}

/// Reads a status file. The error is [`Reason::Missing`] or [`Reason::Unreadable`].
pub fn read(path: &Path) -> Result<Record, Reason> {
    let json = read_small(path).map_err(|error| {
        if error.kind() == ErrorKind::NotFound {
            Reason::Missing
        } else {
            Reason::Unreadable
        }
    })?;
    Record::parse(&json).ok_or(Reason::Unreadable)
}

/// Looks at the lock, the clock and the directory of `record`, read from `path`. It writes nothing.
pub fn probe(path: &Path, record: &Record) -> Evidence {
    let (writer, lock) = (probe_writer(path, record), lock_path(path, record));
    Evidence {
        writer,
        silent_s: lock.as_deref().and_then(|lock| silence(lock, record)),
        directory: lock
            .as_deref()
            .and_then(Path::parent)
            .map_or(Directory::Usable, probe_directory),
    }
}

/// A bridge that has just started holds the lock beside its predecessor's record, so it notes the time in the lock.
fn silence(lock: &Path, record: &Record) -> Option<f64> {
    let (written, now) = (record.awake.as_ref()?, awake()?);
    let since_locked =
        || now.since(&serde_json::from_slice::<Awake>(&read_small(lock).ok()?).ok()?);
    Some(
        now.since(written)?
            .min(since_locked().unwrap_or(f64::INFINITY)),
    )
}

fn probe_directory(directory: &Path) -> Directory {
    let is_sealed = match rustix::fs::access(directory, Access::WRITE_OK) {
        Err(Errno::ROFS) => !mount::is_read_only_view(directory),
        Err(Errno::PERM) => true,
        // A reader may be another user, so that it is denied says nothing of the bridge.
        _ => false,
    };
    if is_sealed || fs::metadata(directory).is_ok_and(|found| found.permissions().readonly()) {
        return Directory::ReadOnly;
    }
    // Some file systems keep no count, and give zero for the total too.
    match rustix::fs::statvfs(directory) {
        Ok(disk)
            if (disk.f_blocks > 0 && disk.f_bavail == 0)
                || (disk.f_files > 0 && disk.f_ffree == 0) =>
        {
            Directory::Full
        }
        _ => Directory::Usable,
    }
}

/// Tests the lock that `record`, read from `path`, names. It holds the lock for a moment if it is free.
pub fn probe_writer(path: &Path, record: &Record) -> Writer {
    let lock = lock_path(path, record).and_then(|lock| File::open(lock).ok());
    match lock.map(|lock| lock.try_lock_shared()) {
        Some(Ok(())) => Writer::Dead,
        Some(Err(TryLockError::WouldBlock)) => Writer::Living,
        Some(Err(TryLockError::Error(_))) | None => Writer::Unknown,
    }
}

fn lock_path(status: &Path, record: &Record) -> Option<PathBuf> {
    let lock = record.writer_lock.as_ref()?;
    let path = fs::canonicalize(status)
        .ok()?
        .with_file_name(Path::new(&lock.file).file_name()?);
    fs::metadata(&path)
        .ok()
        .filter(|found| found.is_file() && found.ino() == lock.inode)?;
    Some(path)
}

#[cfg(test)]
mod tests {
    use gateway_status::MAX_FILE_BYTES;
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;
    use crate::gateway::{Action, Verdict};

    const NOW: f64 = 1000.0;

    /// A serving bridge's two files. The lock is free until a test takes it.
    struct Files {
        dir: TempDir,
        status: PathBuf,
        lock: PathBuf,
    }

    impl Files {
        fn new() -> Self {
            let dir = TempDir::new().unwrap();
            let files = Self {
                status: dir.path().join("status.json"),
                lock: dir.path().join("writer.lock"),
                dir,
            };
            File::create(&files.lock).unwrap();
            files.name_lock("writer.lock");
            files
        }

        fn name_lock(&self, file: &str) {
            let lock = json!({"file": file, "inode": fs::metadata(&self.lock).unwrap().ino()});
            let record =
                json!({"connected": true, "ts": NOW, "last_ok_ts": NOW, "writer_lock": lock});
            fs::write(&self.status, record.to_string()).unwrap();
        }

        fn hold(&self) -> File {
            let lock = File::open(&self.lock).unwrap();
            lock.lock().unwrap();
            lock
        }
    }

    fn writer(status: &Path) -> Writer {
        probe_writer(status, &read(status).unwrap())
    }

    #[test]
    fn a_held_lock_is_a_living_writer() {
        let files = Files::new();
        let _held = files.hold();
        assert_eq!(writer(&files.status), Writer::Living);
        assert_eq!(check(&files.status, NOW).verdict, Verdict::Alive);
    }

    #[test]
    fn a_free_lock_is_a_dead_writer() {
        let found = check(&Files::new().status, NOW);
        assert_eq!(
            (found.verdict, found.reason, found.action),
            (Verdict::Down, Reason::WriterDead, Action::Restart)
        );
    }

    #[test]
    fn another_reader_is_not_taken_for_the_writer() {
        let files = Files::new();
        let reader = File::open(&files.lock).unwrap();
        reader.lock_shared().unwrap();
        assert_eq!(writer(&files.status), Writer::Dead);
    }

    #[test]
    fn a_missing_or_replaced_lock_says_nothing() {
        let files = Files::new();
        let _held = files.hold();
        fs::remove_file(&files.lock).unwrap();
        assert_eq!(writer(&files.status), Writer::Unknown);
        assert!(!files.lock.exists());
        File::create(&files.lock).unwrap();
        assert_eq!(writer(&files.status), Writer::Unknown);
        assert_eq!(check(&files.status, NOW).verdict, Verdict::Alive);
    }

    #[test]
    fn a_copied_directory_says_nothing_but_a_link_leads_to_the_real_lock() {
        let (files, elsewhere) = (Files::new(), TempDir::new().unwrap());
        let _held = files.hold();
        let (copy, link) = (
            elsewhere.path().join("status.json"),
            elsewhere.path().join("link.json"),
        );
        fs::copy(&files.status, &copy).unwrap();
        fs::copy(&files.lock, elsewhere.path().join("writer.lock")).unwrap();
        std::os::unix::fs::symlink(&files.status, &link).unwrap();
        assert_eq!(writer(&copy), Writer::Unknown);
        assert_eq!(writer(&link), Writer::Living);
    }

    #[test]
    fn a_lock_is_only_sought_beside_the_status_file() {
        let files = Files::new();
        files.name_lock("below/writer.lock");
        fs::create_dir(files.dir.path().join("below")).unwrap();
        fs::rename(&files.lock, files.dir.path().join("below/writer.lock")).unwrap();
        assert_eq!(writer(&files.status), Writer::Unknown);
    }

    #[test]
    fn what_is_not_a_status_file_gives_no_opinion() {
        let files = Files::new();
        assert_eq!(
            check(&files.dir.path().join("none"), NOW),
            Assessment::no_opinion(Reason::Missing)
        );
        assert_eq!(read(files.dir.path()), Err(Reason::Unreadable));
        assert_eq!(read(&files.status.join("below")), Err(Reason::Unreadable));
        assert_eq!(read(&files.lock), Err(Reason::Unreadable));
    }

    #[test]
    fn a_file_is_read_up_to_the_limit_and_refused_past_it() {
        let files = Files::new();
        let padded = |size: u64| format!("{{}}{}", " ".repeat(size as usize - 2));
        fs::write(&files.status, padded(MAX_FILE_BYTES)).unwrap();
        assert_eq!(read(&files.status), Ok(Record::default()));
        fs::write(&files.status, padded(MAX_FILE_BYTES + 1)).unwrap();
        assert_eq!(read(&files.status), Err(Reason::Unreadable));
    }
}
