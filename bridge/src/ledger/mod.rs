//! The ledger: one SQLite file for each instance, which is the truth about tasks and sends. All of it blocks.

mod history;
mod lookup;
mod migrations;
mod pruning;
mod survey;

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gateway_bridge_core::disk::{Changes, MessageRecord};
use gateway_bridge_core::tasks::{Phase, Task};
use gateway_bridge_core::wire::ids::LocalId;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;

pub use self::history::History;
pub use self::lookup::look_up;
pub use self::migrations::VERSION;
pub use self::pruning::Remnant;
pub use self::survey::{forget_imported, has_lost_tasks, survey};
use crate::os::files;
use crate::workspace::Workspace;

/// A commit survives a power cut, on macOS too, and text that is deleted is overwritten.
const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -256;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA journal_size_limit = 2097152;
";
/// How long the write-ahead log may grow, in pages, before it is folded into the file.
const LONGEST_LOG: i64 = 256;
const PATIENCE: Duration = Duration::from_secs(5);
/// What the names of SQLite's files beside the ledger end with.
const SIDE_FILES: [&str; 2] = ["-wal", "-shm"];

/// An open ledger.
pub struct Ledger {
    connection: Connection,
    path: PathBuf,
    inode: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    Writer,
    Reader,
    /// Sharing needs a file that the first to open the ledger writes afresh, and a full disk has no room for it.
    Alone,
}

/// How far the ledger has followed the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// The process that last wrote it, as the status file names it.
    pub writer: String,
    /// Whether it has every id in the archives.
    pub has_history: bool,
}

/// Why the ledger cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error(
        "a newer release wrote it (format {0}, and this one knows {VERSION}): install that release again"
    )]
    Newer(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Ledger {
    pub fn path(workspace: &Workspace) -> PathBuf {
        workspace.state_file("gateway-ledger", ".sqlite3")
    }

    /// Opens it for the daemon, and brings it to this release's format. `None` if there is none.
    pub fn take_over(workspace: &Workspace) -> Result<Option<Self>, Error> {
        let ledger = Self::open(workspace)?;
        (ledger.iter()).try_for_each(|ledger| migrations::migrate(&ledger.connection))?;
        Ok(ledger)
    }

    /// Opens it for a command that writes, in the format that it has. `None` if there is none.
    pub fn open(workspace: &Workspace) -> Result<Option<Self>, Error> {
        let ledger = Self::open_with(&Self::path(workspace), Sharing::Writer)?;
        ledger
            .iter()
            .try_for_each(|ledger| ledger.connection.execute_batch(SETTINGS))?;
        Ok(ledger)
    }

    /// Opens it for a moment's reading, beside a running daemon or not. `None` if there is none.
    pub fn read(workspace: &Workspace) -> Result<Option<Self>, Error> {
        let path = Self::path(workspace);
        match Self::open_with(&path, Sharing::Reader) {
            Err(Error::Io(_)) => Self::open_with(&path, Sharing::Alone),
            outcome => outcome,
        }
    }

    /// Makes an empty one in place of whatever is there.
    pub fn create(workspace: &Workspace) -> Result<Self, Error> {
        let path = Self::path(workspace);
        for ending in SIDE_FILES.iter().chain(&[""]) {
            files::if_present(fs::remove_file(with_ending(&path, ending)))?;
        }
        // It may hold what people wrote. SQLite gives its other files the same mode.
        files::in_directory_of(&path, || {
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)
        })?;
        let ledger = Self::connect(&path, Sharing::Writer)?;
        (ledger.connection).execute_batch(&format!("{SETTINGS} PRAGMA journal_mode = WAL"))?;
        migrations::migrate(&ledger.connection)?;
        files::sync(&workspace.state)?;
        Ok(ledger)
    }

    /// Moves a damaged one out of the way, where a person may still get something out of it. Gives its new path.
    pub fn discard(workspace: &Workspace) -> io::Result<PathBuf> {
        let (path, kept) = (Self::path(workspace), Self::damaged_path(workspace));
        for ending in SIDE_FILES.iter().chain(&[""]) {
            files::move_if_present(&with_ending(&path, ending), &with_ending(&kept, ending))?;
        }
        Ok(kept)
    }

    fn damaged_path(workspace: &Workspace) -> PathBuf {
        workspace.state_file("gateway-ledger", ".damaged")
    }

    fn open_with(path: &Path, sharing: Sharing) -> Result<Option<Self>, Error> {
        if !path.try_exists()? {
            return Ok(None);
        }
        let ledger = Self::connect(path, sharing)?;
        Ok((migrations::version(&ledger.connection)? > 0).then_some(ledger))
    }

    fn connect(path: &Path, sharing: Sharing) -> Result<Self, Error> {
        let flags = match sharing {
            Sharing::Reader => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Sharing::Writer | Sharing::Alone => OpenFlags::SQLITE_OPEN_READ_WRITE,
        };
        let connection =
            Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(PATIENCE)?;
        if sharing == Sharing::Alone {
            connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        }
        // A connection that only looked must change nothing, not even in a ledger that it refuses.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(Self {
            connection,
            path: path.to_owned(),
            inode: path.metadata()?.ino(),
        })
    }

    /// False once its file has been deleted or replaced, after which nothing written to it would last.
    pub fn is_in_place(&self) -> bool {
        let is_there = |path: &Path| path.try_exists().unwrap_or(true);
        let is_same = files::if_present(self.path.metadata()).map_or(true, |found| {
            found.is_some_and(|found| found.ino() == self.inode)
        });
        is_same && is_there(&with_ending(&self.path, SIDE_FILES[0]))
    }

    /// Moves everything into the one file, so that a copy of it is whole.
    pub fn checkpoint(&self) -> Result<(), Error> {
        // A stop does not wait for a reader.
        self.connection.busy_timeout(Duration::ZERO)?;
        self.connection
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(self.connection.busy_timeout(PATIENCE)?)
    }

    pub fn bookmark(&self) -> Result<Bookmark, Error> {
        let read = |row: &rusqlite::Row| {
            Ok(Bookmark {
                writer: row.get(0)?,
                has_history: row.get(1)?,
            })
        };
        Ok(self
            .connection
            .query_row("SELECT writer, has_history FROM bookmark", [], read)?)
    }

    pub fn task(&self, id: &LocalId) -> Result<Option<Task>, Error> {
        Ok(self
            .records("SELECT record FROM tasks WHERE id = ?", [id.as_str()])?
            .pop())
    }

    /// The task whose review has this id, or whose question to the owner is this event.
    pub fn reviewed(&self, name: &str) -> Result<Option<Task>, Error> {
        let sql = "SELECT record FROM reviews JOIN tasks USING (id) WHERE name = ?";
        Ok(self.records(sql, [name])?.pop())
    }

    /// The task as it was served while only the ledger has it, or its answer while that is under review.
    pub fn text(&self, id: &LocalId) -> Result<Option<String>, Error> {
        let mut query = self
            .connection
            .prepare_cached("SELECT text FROM texts WHERE id = ?")?;
        Ok(query
            .query_row([id.as_str()], |row| row.get(0))
            .optional()?)
    }

    /// The tasks for which something is still to be done.
    pub fn open_tasks(&self) -> Result<Vec<Task>, Error> {
        self.records("SELECT record FROM tasks WHERE is_open", [])
    }

    pub fn messages(&self) -> Result<Vec<MessageRecord>, Error> {
        self.records("SELECT record FROM messages", [])
    }

    /// Shows `visit` this bridge's tasks from a time on, newest first, until it gives false.
    pub fn visit_tasks(
        &self,
        since: f64,
        mut visit: impl FnMut(Task) -> bool,
    ) -> Result<(), Error> {
        let mut query = self.connection.prepare(
            "SELECT record FROM tasks WHERE is_ours AND began >= ? ORDER BY began DESC, rowid DESC",
        )?;
        let mut rows = query.query([since])?;
        while let Some(row) = rows.next()?
            && visit(parse(row)?)
        {}
        Ok(())
    }

    /// Writes all of it or none, durably.
    pub fn commit(&mut self, changes: &Changes, bookmark: Option<&Bookmark>) -> Result<(), Error> {
        let transaction = self.connection.transaction()?;
        let execute =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
        let forget_text =
            |id: &LocalId| execute("DELETE FROM texts WHERE id = ?", params![id.as_str()]);
        for id in &changes.withdrawn {
            execute("DELETE FROM tasks WHERE id = ?", params![id.as_str()])?;
            forget_text(id)?;
        }
        for task in &changes.tasks {
            let is_ours = task.origin.is_some() || !matches!(task.phase, Phase::Closed(_));
            // An import that read a task's files just before they were pruned must not bring it back.
            execute(
                "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT (id) DO UPDATE SET is_open = ?2, is_ours = ?3, began = ?4, record = ?5
                 WHERE NOT (?6 AND record ->> '$.story[0].what' = 'pruned')",
                params![
                    task.id.as_str(),
                    !task.is_settled(),
                    is_ours,
                    task.story.began(),
                    json(task)?,
                    task.is_only_imported()
                ],
            )?;
            for name in task.review.iter().flat_map(|review| review.names()) {
                execute(
                    "REPLACE INTO reviews VALUES (?, ?)",
                    params![name, task.id.as_str()],
                )?;
            }
            if !task.phase.needs_text() {
                forget_text(&task.id)?;
            }
        }
        for (id, text) in changes.texts.iter().chain(&changes.withheld) {
            execute(
                "REPLACE INTO texts VALUES (?, ?)",
                params![id.as_str(), text],
            )?;
        }
        for claimed in &changes.finished_messages {
            execute("DELETE FROM messages WHERE claimed = ?", params![claimed])?;
        }
        for record in &changes.messages {
            execute(
                "REPLACE INTO messages VALUES (?, ?)",
                params![record.claimed, json(record)?],
            )?;
        }
        if let Some(Bookmark {
            writer,
            has_history,
        }) = bookmark
        {
            execute(
                "UPDATE bookmark SET writer = ?, has_history = ?",
                params![writer, has_history],
            )?;
        }
        transaction.commit()?;
        if !changes.holds_up_acks {
            // The commit stands whatever comes of this, and the next one tries again.
            let _ = self.fold_log();
        }
        Ok(())
    }

    /// This costs three flushes, which SQLite would add to whichever commits came.
    fn fold_log(&self) -> rusqlite::Result<()> {
        let pages = |mode| {
            let sql = format!("PRAGMA wal_checkpoint({mode})");
            let logged_and_folded =
                |row: &rusqlite::Row| Ok((row.get::<_, i64>(1)?, row.get::<_, i64>(2)?));
            self.connection.query_row(&sql, [], logged_and_folded)
        };
        if pages("NOOP")?.0 < LONGEST_LOG {
            return Ok(());
        }
        match pages("PASSIVE")? {
            // The next write starts the log afresh, so one that changes nothing is made now.
            (logged, folded) if logged == folded => {
                self.connection.pragma_update(None, "user_version", VERSION)
            }
            _ => Ok(()),
        }
    }

    fn records<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Params,
    ) -> Result<Vec<T>, Error> {
        let mut query = self.connection.prepare_cached(sql)?;
        query.query_and_then(values, parse)?.collect()
    }
}

fn parse<T: DeserializeOwned>(row: &rusqlite::Row) -> Result<T, Error> {
    // The parser's own words could quote what someone wrote.
    serde_json::from_str(&row.get::<_, String>(0)?)
        .map_err(|_| Error::Damaged("a record cannot be read".to_owned()))
}

fn json(value: &impl serde::Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)?)
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Io(io::Error::from_raw_os_error(libc::ENOSPC)),
            // `Unknown` is SQLite's plain error, which it gives for a table that is missing.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Io(io::Error::other(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use gateway_bridge_core::wire::ids::Instance;

    use super::*;

    #[test]
    fn a_commit_that_acks_wait_for_neither_folds_the_log_nor_starts_it_afresh() {
        let directory = tempfile::tempdir().unwrap();
        let workspace = Workspace {
            tasks: PathBuf::new(),
            results: PathBuf::new(),
            state: directory.path().to_owned(),
            instance: Instance::default(),
        };
        let mut ledger = Ledger::create(&workspace).unwrap();
        let file_and_log_header = || {
            let read = |ending| fs::read(with_ending(&Ledger::path(&workspace), ending)).unwrap();
            (read(""), read("-wal")[..32].to_vec())
        };
        for letter in ["a", "b"] {
            let mut changes = Changes {
                texts: vec![(
                    workspace.instance.parse_local("task-1").unwrap(),
                    letter.repeat(2 << 20),
                )],
                holds_up_acks: true,
                ..Changes::default()
            };
            let before = file_and_log_header();
            ledger.commit(&changes, None).unwrap();
            assert!(file_and_log_header() == before);
            changes = Changes::default();
            ledger.commit(&changes, None).unwrap();
            assert!(file_and_log_header().0 != before.0);
        }
    }
}
