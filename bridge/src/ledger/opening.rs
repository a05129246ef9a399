//! Opens the ledger's file, however it was made or copied, and tells when it is no longer the one that is open.

use std::fs::{self, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::side_files::{LOG, SIDE_FILES, with_ending};
use super::{Error, Ledger, migrations, pages};
use crate::os::files;
use crate::workspace::Workspace;

/// A commit survives a power cut, on macOS too and with either kind of journal. Text that is deleted is overwritten.
const SETTINGS: &str = "
    PRAGMA synchronous = EXTRA;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -256;
    PRAGMA wal_autocheckpoint = 256;
    PRAGMA journal_size_limit = 2097152;
";
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// The ledger may hold what people wrote. SQLite gives its other files the same mode.
pub(super) const PRIVATE: u32 = 0o600;
/// SQLite's usual way to reach files. On a Mac it chooses its locks by the kind of volume.
const USUAL_VFS: &str = "unix";

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    Writer,
    Reader,
    /// Sharing needs a file that the first to open the ledger writes afresh, and a full disk has no space for it.
    Alone,
}

impl Ledger {
    pub fn path(workspace: &Workspace) -> PathBuf {
        workspace.state_file("gateway-ledger", ".sqlite3")
    }

    /// Opens it for the daemon, and brings it to this release's format. `None` if there is none.
    pub fn take_over(workspace: &Workspace) -> Result<Option<Self>, Error> {
        Self::take_over_by(workspace, USUAL_VFS)
    }

    fn take_over_by(workspace: &Workspace, vfs: &str) -> Result<Option<Self>, Error> {
        let path = Self::path(workspace);
        let Some(found) = files::if_present(path.metadata())? else {
            return Ok(None);
        };
        // A copy has the mode of whatever made it. Some volumes have no modes to set.
        if found.mode() & 0o607 != PRIVATE {
            let _ = fs::set_permissions(&path, Permissions::from_mode(PRIVATE));
        }
        let had_no_log = pages::has_rollback_journal(&path)?;
        if had_no_log {
            // Any log is that of the ledger which this copy replaced, and SQLite would mix the two.
            remove_log(&path)?;
        }
        let open = |sharing| Self::open_by(workspace, sharing, vfs);
        let ledger = match open(Sharing::Writer) {
            // It has come to a volume that cannot share a log, as a Mac's network volumes cannot.
            Err(Error::CannotOpen(_)) => {
                if let Some(alone) = open(Sharing::Alone)? {
                    (alone.connection).execute_batch("PRAGMA journal_mode = DELETE")?;
                }
                open(Sharing::Writer)?
            }
            outcome => outcome?,
        };
        let ledger = ledger.map(Self::prepare).transpose()?;
        // A copy that another program has written may have text between its rows, where `prune` would not reach it.
        let has_space =
            files::free_bytes(&workspace.state).is_none_or(|room| room / 4 > found.len());
        if let Some(ledger) = &ledger
            && had_no_log
            && ledger.log_inode.is_some()
            && has_space
            && let Err(error) = ledger.connection.execute_batch("VACUUM")
        {
            tracing::debug!("cannot rewrite {}: {error}", path.display());
        }
        Ok(ledger)
    }

    /// Opens it for a command that writes, in the format that it has. `None` if there is none.
    pub fn open(workspace: &Workspace) -> Result<Option<Self>, Error> {
        let ledger = Self::open_by(workspace, Sharing::Writer, USUAL_VFS)?;
        (ledger.iter()).try_for_each(|ledger| ledger.connection.execute_batch(SETTINGS))?;
        Ok(ledger)
    }

    /// Opens it for a moment's reading, beside a running daemon or not. `None` if there is none.
    pub fn read(workspace: &Workspace) -> Result<Option<Self>, Error> {
        match Self::open_by(workspace, Sharing::Reader, USUAL_VFS) {
            Err(Error::Io(_) | Error::CannotOpen(_)) => {
                Self::open_by(workspace, Sharing::Alone, USUAL_VFS)
            }
            outcome => outcome,
        }
    }

    /// Makes an empty one in place of whatever is there.
    pub fn create(workspace: &Workspace) -> Result<Self, Error> {
        let path = Self::path(workspace);
        for ending in SIDE_FILES.iter().chain(&[""]) {
            files::if_present(fs::remove_file(with_ending(&path, ending)))?;
        }
        files::in_directory_of(&path, || {
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(PRIVATE)
                .open(&path)
        })?;
        let ledger = Self::connect(workspace, path, Sharing::Writer, USUAL_VFS)?.prepare()?;
        files::sync(&workspace.state)?;
        Ok(ledger)
    }

    /// Makes one in this empty file, which nobody else knows of. The caller syncs it.
    pub(super) fn create_apart(workspace: &Workspace, path: &Path) -> Result<Self, Error> {
        let mut ledger = Self::connect(workspace, path.to_owned(), Sharing::Alone, USUAL_VFS)?;
        let settings = format!("{SETTINGS} PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
        ledger.connection.execute_batch(&settings)?;
        ledger.version = migrations::migrate(&ledger.connection)?;
        Ok(ledger)
    }

    /// Where SQLite refuses a write-ahead log, it keeps its rollback journal, which is as safe and slower.
    fn prepare(mut self) -> Result<Self, Error> {
        (self.connection).execute_batch(&format!("{SETTINGS} PRAGMA journal_mode = WAL"))?;
        self.version = migrations::migrate(&self.connection)?;
        self.log_inode = inode(&with_ending(&self.path, LOG))?;
        Ok(self)
    }

    fn open_by(workspace: &Workspace, sharing: Sharing, vfs: &str) -> Result<Option<Self>, Error> {
        let path = Self::path(workspace);
        if !path.try_exists()? {
            return Ok(None);
        }
        let mut ledger = Self::connect(workspace, path, sharing, vfs)?;
        ledger.version = migrations::version(&ledger.connection)?;
        ledger.log_inode = inode(&with_ending(&ledger.path, LOG))?;
        Ok((ledger.version > 0).then_some(ledger))
    }

    fn connect(
        workspace: &Workspace,
        path: PathBuf,
        sharing: Sharing,
        vfs: &str,
    ) -> Result<Self, Error> {
        let flags = OpenFlags::SQLITE_OPEN_NO_MUTEX
            | match sharing {
                Sharing::Reader => OpenFlags::SQLITE_OPEN_READ_ONLY,
                Sharing::Writer | Sharing::Alone => OpenFlags::SQLITE_OPEN_READ_WRITE,
            };
        let connection = Connection::open_with_flags_and_vfs(&path, flags, vfs)?;
        connection.busy_timeout(PATIENCE)?;
        if sharing == Sharing::Alone {
            connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        }
        // A connection that only looked must change nothing, not even in a ledger that it refuses.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(Self {
            connection,
            inode: path.metadata()?.ino(),
            path,
            log_inode: None,
            version: 0,
            instance: workspace.instance.clone(),
        })
    }

    /// False once its file or its log has been deleted or replaced, after which nothing written to it would last.
    pub fn is_in_place(&self) -> bool {
        let is_same = |path: &Path, was| inode(path).map_or(true, |now| now == Some(was));
        is_same(&self.path, self.inode)
            && (self.log_inode).is_none_or(|was| is_same(&with_ending(&self.path, LOG), was))
    }

    /// Closes one that is not in place. Its log must not be taken for that of a file which has replaced it.
    pub fn abandon(self) -> io::Result<()> {
        let log = inode(&with_ending(&self.path, LOG))?;
        if log.is_some() && log == self.log_inode && inode(&self.path)? != Some(self.inode) {
            remove_log(&self.path)?;
        }
        Ok(())
    }
}

fn remove_log(path: &Path) -> io::Result<()> {
    [LOG, "-shm"]
        .iter()
        .try_for_each(|ending| files::remove_if_present(&with_ending(path, ending)))
}

fn inode(path: &Path) -> io::Result<Option<u64>> {
    Ok(files::if_present(path.metadata())?.map(|found| found.ino()))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Scratch, answered};
    use super::*;

    /// It has no shared memory, like the one that SQLite chooses on a Mac's network volume.
    const WITHOUT_SHARED_MEMORY: &str = "unix-dotfile";

    #[test]
    fn on_a_volume_that_refuses_a_log_it_is_written_and_stays_in_place() {
        let scratch = Scratch::new();
        let mut ledger = Ledger::create(&scratch.workspace).unwrap();
        ledger.put([answered("task-1", 100.0)]);
        drop(ledger);
        // First as it was copied from a local disk, and then as the first start left it.
        for id in ["task-2", "task-3"] {
            let ledger = Ledger::take_over_by(&scratch.workspace, WITHOUT_SHARED_MEMORY);
            let mut ledger = ledger.unwrap().unwrap();
            ledger.put([answered(id, 100.0)]);
            assert!(ledger.is_in_place() && ledger.log_inode.is_none());
        }
        let ledger = Ledger::read(&scratch.workspace).unwrap().unwrap();
        assert_eq!(ledger.listed(), ["task-1", "task-2", "task-3"]);
    }
}
