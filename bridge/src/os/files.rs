//! Reading within limits, and writing so that no reader sees half a file. All of it blocks.
//!
//! A directory is made when a write finds it missing, since a clean-up can remove one at any time.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gateway_bridge_core::wire::json;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, PersistError};

use super::syncs;

/// The largest settings or status file, in bytes.
pub const SETTINGS_LIMIT: u64 = gateway_status::MAX_FILE_BYTES;
/// How the name of a temporary file starts. The writer's process id follows.
const STAGED_BY: &str = ".gateway-bridge-";
/// The directory in an archive for its temporary files, so that finding those costs no listing of the archive.
const STAGING: &str = ".staging";
const STAGING_TRIES: usize = 32;
const LONGEST_WRITE: Duration = Duration::from_secs(3600);

/// Opens a regular file. A pipe in its place is refused, not waited for.
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_with(path, 0)
}

/// Opens a file that a worker wrote. A link is refused too: the bridge may be able to read what the worker cannot.
pub(crate) fn open_no_follow(path: &Path) -> io::Result<File> {
    open_with(path, libc::O_NOFOLLOW)
}

/// Reads such a file as text. `None` if there is none.
pub(crate) fn read_text_no_follow(path: &Path, limit: u64) -> io::Result<Option<String>> {
    if_present(open_no_follow(path))?
        .map(|file| {
            Ok(encoding_rs::UTF_8
                .decode(&read_within(&file, limit)?)
                .0
                .into_owned())
        })
        .transpose()
}

fn open_with(path: &Path, flags: libc::c_int) -> io::Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | flags)
        .open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads an open file, unless it has more than `limit` bytes.
pub fn read_within(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || {
        io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is larger than the limit of {limit} bytes"),
        )
    };
    let size = file.metadata()?.len();
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

/// The last `limit` bytes of an open file, as text.
pub(crate) fn read_end(mut file: File, limit: u64) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(limit);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reads a regular file of at most `limit` bytes. `None` if there is none.
pub fn read_if_present(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    if_present(open_regular(path))?
        .map(|file| read_within(&file, limit))
        .transpose()
}

/// Reads such a file as text.
pub fn read_text(path: &Path, limit: u64) -> io::Result<Option<String>> {
    Ok(read_if_present(path, limit)?.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

/// Reads such a file as JSON.
pub fn read_json<T: DeserializeOwned>(path: &Path, limit: u64) -> io::Result<Option<T>> {
    let parse = |text: String| {
        // A file that may be larger may have a larger tree.
        if json::tree_size(&text) > json::TREE_LIMIT * limit.div_ceil(SETTINGS_LIMIT) as usize {
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                "it holds too many values",
            ));
        }
        Ok(serde_json::from_str(&text)?)
    };
    read_text(path, limit)?.map(parse).transpose()
}

/// The names in a directory that are text. A missing directory has none.
pub fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    let entries = if_present(fs::read_dir(directory))?.into_iter().flatten();
    entries
        .filter_map(|entry| {
            entry
                .map(|entry| entry.file_name().into_string().ok())
                .transpose()
        })
        .collect()
}

/// Fails if something is at `path` that cannot be listed.
pub(crate) fn check_directory(path: &Path) -> io::Result<()> {
    match fs::read_dir(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// The room on a directory's disk. `None` for a file system that keeps no count.
pub(crate) fn free_bytes(directory: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(directory).ok()?;
    (disk.f_blocks > 0).then_some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// How long ago a file was last written. Zero if it is dated in the future.
pub fn age(path: &Path) -> io::Result<Duration> {
    Ok(SystemTime::now()
        .duration_since(fs::symlink_metadata(path)?.modified()?)
        .unwrap_or_default())
}

/// Writes `bytes` under a hidden name beside `path`, to be renamed to it. Dropping it removes it.
pub fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    // The umask applies, as for any file. The default of 0600 would shut out readers.
    stage_with_mode(path, bytes, 0o666)
}

pub(super) fn stage_with_mode(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let create = |name: &Path| {
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(name)
    };
    let prefix = format!("{STAGED_BY}{}-", std::process::id());
    let mut file = in_directory_of(path, || {
        tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(".tmp")
            .make_in(parent(path), create)
    })?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

/// Removes what [`stage`] wrote in a directory for processes that were killed before the rename.
pub fn remove_abandoned(directory: &Path) -> io::Result<()> {
    for name in names_in(directory)? {
        let writer = name
            .strip_prefix(STAGED_BY)
            .and_then(|rest| rest.strip_suffix(".tmp")?.split_once('-'));
        let Some(pid) = writer.and_then(|(pid, _)| pid.parse().ok()) else {
            continue;
        };
        let path = directory.join(name);
        // In a container, each process has the id of the one before it.
        if !super::process::is_running(pid) || age(&path).is_ok_and(|age| age > LONGEST_WRITE) {
            if_present(fs::remove_file(path))?;
        }
    }
    Ok(())
}

/// The same, for what [`create`] and a move between file systems left in a directory of any size.
pub(crate) fn remove_abandoned_copies(directory: &Path) -> io::Result<()> {
    let staging = directory.join(STAGING);
    remove_abandoned(&staging)?;
    // Another bridge may be using it.
    let _ = fs::remove_dir(staging);
    Ok(())
}

/// Has `finish` fill an empty temporary file, and rename it to `path`.
fn stage_apart(
    path: &Path,
    finish: impl FnOnce(NamedTempFile) -> io::Result<()>,
) -> io::Result<()> {
    let staging = parent(path).join(STAGING);
    let begin = || stage(&staging.join("file"), b"");
    // Another writer removes the directory if it is empty, which it is for a moment while this one makes it.
    let is_lost_race =
        |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
    let staged = (1..STAGING_TRIES)
        .map(|_| begin())
        .find(|staged| !staged.as_ref().is_err_and(is_lost_race))
        .unwrap_or_else(begin);
    let outcome = staged.and_then(finish);
    let _ = fs::remove_dir(staging);
    outcome
}

/// Replaces a file by rename, without syncing: for what is soon written again.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    stage(path, bytes)?.persist(path)?;
    Ok(())
}

/// Replaces a file by rename, so that it survives a power cut.
pub fn replace_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = stage(path, bytes)?;
    syncs::flush(file.as_file())?;
    file.persist(path)?;
    sync(parent(path))
}

/// The same, for a value as JSON.
pub fn replace_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace_durably(path, &serde_json::to_vec(value)?)
}

/// Publishes a synced file, unless its name is taken.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    stage_apart(path, |mut file| {
        file.write_all(bytes)?;
        syncs::flush(file.as_file())?;
        file.persist_noclobber(path)?;
        Ok(())
    })
}

/// Moves a file over whatever is at `to`. False if there was none.
pub fn move_if_present(from: &Path, to: &Path) -> io::Result<bool> {
    if from.symlink_metadata().is_err() {
        return Ok(false);
    }
    let moved = in_directory_of(to, || match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            move_by_copy(from, to, |file| file.persist(to))
        }
        outcome => outcome,
    });
    was_moved(from, moved)
}

/// Whether a move of `from` was made. False if there was no such file, and an error if it had nowhere to go.
pub(crate) fn was_moved<T>(from: &Path, outcome: io::Result<T>) -> io::Result<bool> {
    // A missing directory gives the same error as a file that has just gone.
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound && from.symlink_metadata().is_err() => {
            Ok(false)
        }
        outcome => outcome.map(|_| true),
    }
}

/// Moves a file, unless the name `to` is taken.
pub fn move_new(from: &Path, to: &Path) -> io::Result<()> {
    in_directory_of(to, || {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // Network and FUSE file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if to.exists() => {
                Err(ErrorKind::AlreadyExists.into())
            }
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::rename(from, to),
            Err(Errno::XDEV) => move_by_copy(from, to, |file| file.persist_noclobber(to)),
            outcome => Ok(outcome?),
        }
    })
}

/// For a directory that a user has linked to another file system. The copy is durable before the file goes.
fn move_by_copy(
    from: &Path,
    to: &Path,
    place: impl FnOnce(NamedTempFile) -> Result<File, PersistError>,
) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    stage_apart(to, |mut copy| {
        // What a link points to is not ours to read, and a pipe holds nothing.
        if found.is_file() {
            copy.as_file().set_permissions(found.permissions())?;
            io::copy(&mut open_no_follow(from)?, &mut copy)?;
        }
        copy.as_file().set_modified(found.modified()?)?;
        syncs::flush(copy.as_file())?;
        place(copy)?;
        Ok(())
    })?;
    sync(parent(to))?;
    fs::remove_file(from)
}

/// Removes a file, if there is one.
pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if is_absence(&error) => Ok(()),
        outcome => outcome.map_err(at(path)),
    }
}

/// Whether the error means that nothing is at the path.
pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Calls `place` with `name(0)`, `name(1)` and so on until one is not taken, and gives that one.
pub fn under_free_name(
    name: impl Fn(u64) -> PathBuf,
    place: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    for path in (0..1000).map(name) {
        match place(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| path),
        }
    }
    Err(io::Error::other(
        "every name is taken, or a file stands where a directory should",
    ))
}

/// Makes a file's content, or the renames into a directory, survive a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    syncs::flush(&File::open(path)?)
}

fn hand_over(path: &Path) -> io::Result<()> {
    syncs::hand_over(&File::open(path)?)
}

/// Syncs those of the paths that exist. Each is opened in its turn, since a large batch would run out of descriptors.
///
/// The directories get no thread of their own: one sync leaves the next little to write.
pub(crate) fn sync_together(files: &[PathBuf], directories: &[PathBuf]) -> io::Result<()> {
    /// The file system commits syncs that wait together in one go.
    const THREADS: usize = 8;
    let sync_each = |share: &[PathBuf]| {
        share.iter().try_for_each(|path| match hand_over(path) {
            Err(error) if is_absence(&error) => Ok(()),
            outcome => outcome.map_err(at(path)),
        })
    };
    std::thread::scope(|scope| {
        let mut shares = files.chunks(files.len().div_ceil(THREADS).max(1));
        let own = shares.next().unwrap_or_default();
        let spawn =
            |share| std::thread::Builder::new().spawn_scoped(scope, move || sync_each(share));
        let others: Vec<_> = shares.map(spawn).collect();
        sync_each(own).and_then(|()| sync_each(directories))?;
        others.into_iter().try_for_each(|thread| {
            thread?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    syncs::flush_devices(&[files, directories].concat())
}

/// Syncs a file that a worker wrote, if that can be done. It is no less worth sending or keeping if not.
///
/// The sync of its directory, which follows, has the flush.
pub(crate) fn sync_content(path: &Path) {
    let _ = open_no_follow(path).and_then(|file| syncs::hand_over(&file));
}

/// Runs `write`, and once more after making the directory of `path` if that was missing.
pub fn in_directory_of<T>(path: &Path, write: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match write() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            make_directory(parent(path)).and_then(|()| write())
        }
        outcome => outcome,
    }
}

/// Makes a directory that survives a power cut, as the files synced into it must.
pub fn make_directory(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    // A user's link may have outlived what it points to. Its parent is not made: that may be a disk that is unplugged.
    if let Ok(target) = fs::read_link(directory) {
        return fs::create_dir(parent(directory).join(target));
    }
    if let Some(above) = directory
        .parent()
        .filter(|above| !above.as_os_str().is_empty())
    {
        make_directory(above)?;
    }
    // Recursive only so that another thread may have made it first.
    DirBuilder::new()
        .recursive(true)
        .mode(super::modes::for_directory(directory))
        .create(directory)?;
    // Their sync has the flush.
    hand_over(parent(directory))
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// For `map_err`: puts the path in front of an error.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error + '_ {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_that_share_a_directory_do_not_trip_each_other() {
        let directory = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for writer in 0..3 {
                let path = |number: u32| directory.path().join(number.to_string());
                scope.spawn(move || {
                    (0..300)
                        .for_each(|number| create(&path(writer * 300 + number), b"text").unwrap())
                });
            }
        });
        assert_eq!(names_in(directory.path()).unwrap().len(), 900);
    }

    #[test]
    fn only_our_own_temporary_files_go_and_only_once_their_writer_has() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        let (live, old) = (
            stage(&path("a"), b"").unwrap(),
            stage(&path("b"), b"").unwrap(),
        );
        old.as_file()
            .set_modified(SystemTime::now() - 2 * LONGEST_WRITE)
            .unwrap();
        let (dead, foreign) = (
            path(&format!("{STAGED_BY}{}-x.tmp", i32::MAX)),
            path(".1-x.tmp"),
        );
        [&dead, &foreign]
            .iter()
            .for_each(|path| fs::write(path, "").unwrap());
        remove_abandoned(directory.path()).unwrap();
        assert_eq!(
            [live.path(), &foreign, old.path(), &dead].map(Path::exists),
            [true, true, false, false]
        );
    }
}
