//! The ledger: one SQLite file for each instance, which is the truth about tasks and sends. All of it blocks.

mod conversations;
mod history;
mod listing;
mod lookup;
mod mark;
mod migrations;
mod opening;
mod pages;
mod pruning;
mod salvage;
mod side_files;
mod survey;
#[cfg(test)]
mod testing;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use gateway_bridge_core::disk::{Changes, MessageRecord};
use gateway_bridge_core::tasks::{Attempts, Phase, Task, Unreadable};
use gateway_bridge_core::wire::ids::{Instance, LocalId};
use rusqlite::{
    Connection, ErrorCode, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};

pub use self::history::{History, Progress};
pub use self::listing::First;
pub use self::lookup::look_up;
pub use self::mark::Mark;
pub use self::migrations::VERSION;
use self::opening::PATIENCE;
pub use self::pruning::Remnant;
pub use self::survey::{Gap, forget_imported, has_lost_tasks, survey};

/// SQLite takes `max` of an expression by reading every row, so the latest turn is found by sorting on its index.
const WRITE_TASK: &str =
    "INSERT INTO tasks (id, is_open, is_ours, began, record, turn) VALUES (?1, ?2, ?3, ?4, ?5, (
       SELECT latest FROM (SELECT coalesce(turn, began) AS latest FROM tasks WHERE is_ours ORDER BY 1 DESC LIMIT 1)
       WHERE latest > ?4 AND NOT ?6))
    ON CONFLICT (id) DO UPDATE SET is_open = ?2, is_ours = ?3, began = ?4, record = ?5
    WHERE NOT (?6 AND iif(json_valid(record), record ->> '$.story[0].what' IS 'pruned', FALSE))";

/// The start of a query for [`Ledger::task_in`].
const TASKS: &str = "SELECT id, is_open, is_ours, began, record FROM tasks";

/// An open ledger.
pub struct Ledger {
    connection: Connection,
    path: PathBuf,
    inode: u64,
    /// That of the write-ahead log, if it has one.
    log_inode: Option<u64>,
    /// Its format. For a command, that may be an earlier release's.
    version: u32,
    instance: Instance,
}

/// How far the ledger has followed the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// The process that last wrote it, as the status file names it.
    pub writer: String,
    /// Whether it has every id in the archives.
    pub has_history: bool,
    /// How far it has got with them, until then.
    pub progress: Progress,
    /// How many commits daemons have made, for comparison with the [`Mark`].
    pub commits: i64,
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
    #[error("{0}")]
    CannotOpen(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Ledger {
    /// Moves everything into the one file, so that a copy of it is whole. False if a reader or a writer is in the way.
    pub fn checkpoint(&self) -> Result<bool, Error> {
        self.connection.busy_timeout(Duration::ZERO)?;
        let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
        let is_busy: Result<bool, _> = self.connection.query_row(sql, [], |row| row.get(0));
        self.connection.busy_timeout(PATIENCE)?;
        Ok(!is_busy?)
    }

    pub fn bookmark(&self) -> Result<Bookmark, Error> {
        // An earlier format lacks the later columns.
        let read = |row: &Row| {
            Ok(Bookmark {
                writer: row.get("writer")?,
                has_history: row.get("has_history")?,
                progress: (row.get::<_, String>("progress").ok())
                    .and_then(|json| serde_json::from_str(&json).ok())
                    .unwrap_or_default(),
                commits: row.get("commits").unwrap_or(0),
            })
        };
        Ok((self.connection).query_row("SELECT * FROM bookmark", [], read)?)
    }

    pub fn task(&self, id: &LocalId) -> Result<Option<Task>, Error> {
        Ok(self.tasks("WHERE id = ?", [id.as_str()])?.pop())
    }

    /// The task whose review has this id, or whose question to the owner is this event.
    pub fn reviewed(&self, name: &str) -> Result<Option<Task>, Error> {
        let of_review = "JOIN reviews USING (id) WHERE name = ?";
        Ok(self.tasks(of_review, [name])?.pop())
    }

    /// The task as it was served while only the ledger has it, or its answer while that is under review.
    pub fn text(&self, id: &LocalId) -> Result<Option<String>, Error> {
        let mut query = self
            .connection
            .prepare_cached("SELECT text FROM texts WHERE id = ?")?;
        let text = query.query_row([id.as_str()], |row| Ok(row.get(0).ok()));
        Ok(text.optional()?.flatten())
    }

    /// The tasks for which something is still to be done.
    pub fn open_tasks(&self) -> Result<Vec<Task>, Error> {
        self.tasks("WHERE is_open", [])
    }

    /// A message whose record cannot be read counts as perhaps posted.
    pub fn messages(&self) -> Result<Vec<MessageRecord>, Error> {
        let mut query = (self.connection).prepare("SELECT claimed, record FROM messages")?;
        let read = |row: &Row| {
            let in_doubt = |_| MessageRecord {
                claimed: String::from_utf8_lossy(bytes_in(row, 0)).into_owned(),
                attempts: Attempts {
                    message_started: true,
                    ..Attempts::default()
                },
                ending: None,
            };
            Ok(serde_json::from_slice(bytes_in(row, 1)).unwrap_or_else(in_doubt))
        };
        Ok(query.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    /// Writes all of it or none, durably.
    pub fn commit(&mut self, changes: &Changes, bookmark: Option<&Bookmark>) -> Result<(), Error> {
        let transaction = self.begin_writing()?;
        let forget_text =
            |id: &LocalId| self.execute("DELETE FROM texts WHERE id = ?", [id.as_str()]);
        for id in &changes.withdrawn {
            self.execute("DELETE FROM tasks WHERE id = ?", [id.as_str()])?;
            forget_text(id)?;
        }
        let mut tasks: Vec<_> = changes.tasks.iter().collect();
        tasks.sort_by(|a, b| a.story.began().total_cmp(&b.story.began()));
        for task in tasks {
            self.write_task(task)?;
            if !task.needs_text() {
                forget_text(&task.id)?;
            }
        }
        for (id, text) in changes.texts.iter().chain(&changes.kept_texts) {
            self.execute("REPLACE INTO texts VALUES (?, ?)", [id.as_str(), text])?;
        }
        for claimed in &changes.finished_messages {
            self.execute("DELETE FROM messages WHERE claimed = ?", [claimed])?;
        }
        for record in &changes.messages {
            let values = [&record.claimed, &json(record)?];
            self.execute("REPLACE INTO messages VALUES (?, ?)", values)?;
        }
        for (id, conversation) in &changes.conversations {
            self.write_conversation(id.as_str(), conversation.as_ref())?;
        }
        if let Some(bookmark) = bookmark {
            self.execute(
                "UPDATE bookmark SET writer = ?, has_history = ?, progress = ?, commits = ?",
                params![
                    bookmark.writer,
                    bookmark.has_history,
                    json(&bookmark.progress)?,
                    bookmark.commits
                ],
            )?;
        }
        transaction.commit()?;
        Ok(())
    }

    /// A new task whose time is before an earlier task's gets that one's as its turn. An imported one has only its time.
    ///
    /// An import that read a task's files just before they were pruned must not bring it back.
    fn write_task(&self, task: &Task) -> Result<(), Error> {
        self.execute(
            WRITE_TASK,
            params![
                task.id.as_str(),
                !task.is_settled(),
                task.origin.is_some()
                    || task.is_stand_in()
                    || !matches!(task.phase(), Phase::Closed(_)),
                task.story.began(),
                json(task)?,
                task.is_only_imported()
            ],
        )?;
        self.name_review(task)
    }

    fn name_review(&self, task: &Task) -> Result<(), Error> {
        for name in task.review.iter().flat_map(|review| review.names()) {
            self.execute(
                "REPLACE INTO reviews VALUES (?, ?)",
                [name, task.id.as_str()],
            )?;
        }
        Ok(())
    }

    fn begin_writing(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<usize, Error> {
        Ok(self.connection.prepare_cached(sql)?.execute(values)?)
    }

    fn ids(&self, sql: &str, values: impl Params) -> Result<Vec<LocalId>, Error> {
        let mut query = self.connection.prepare_cached(sql)?;
        let ids = query.query_map(values, |row| Ok(id_in(row)))?;
        Ok((ids.filter_map(Result::transpose)).collect::<Result<_, _>>()?)
    }

    fn tasks(&self, which: &str, values: impl Params) -> Result<Vec<Task>, Error> {
        let mut query = (self.connection).prepare_cached(&format!("{TASKS} {which}"))?;
        let tasks = query.query_map(values, |row| Ok(self.task_in(row)))?;
        Ok((tasks.filter_map(Result::transpose)).collect::<Result<_, _>>()?)
    }

    /// The row's task, or a stand-in if its record cannot be read. `None` if not even its id can.
    fn task_in(&self, row: &Row) -> Option<Task> {
        let (id, record) = (id_in(row)?, bytes_in(row, 4));
        let task = serde_json::from_slice::<Task>(record).ok();
        task.filter(|task| task.id == id).or_else(|| {
            let row = Unreadable {
                id,
                is_open: row.get(1).unwrap_or(true),
                is_ours: row.get(2).unwrap_or(false),
                began: row.get(3).unwrap_or(0.0),
                record: serde_json::from_slice(record).unwrap_or_default(),
            };
            Some(row.into_task(&self.instance))
        })
    }
}

/// The id in a row's first column.
fn id_in(row: &Row) -> Option<LocalId> {
    row.get::<_, String>(0).ok()?.try_into().ok()
}

fn bytes_in<'a>(row: &'a Row, column: usize) -> &'a [u8] {
    let value = row.get_ref(column).ok();
    value.and_then(|value| value.as_bytes().ok()).unwrap_or(&[])
}

fn json(value: &impl serde::Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)?)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Io(io::Error::from_raw_os_error(libc::ENOSPC)),
            Some(ErrorCode::CannotOpen) => Self::CannotOpen(error.to_string()),
            // `Unknown` is SQLite's plain error, which it gives for a table that is missing.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Io(io::Error::other(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::side_files::{LOG, with_ending};
    use super::testing::{Scratch, answered};
    use super::*;

    #[test]
    fn the_log_does_not_grow_with_the_number_of_commits() {
        let Scratch { workspace, .. } = &Scratch::new();
        let mut ledger = Ledger::create(workspace).unwrap();
        let id = workspace.instance.parse_local("task-1").unwrap();
        for letter in 'a'..='t' {
            let changes = Changes {
                texts: vec![(id.clone(), letter.to_string().repeat(1 << 20))],
                ..Changes::default()
            };
            ledger.commit(&changes, None).unwrap();
        }
        let log = fs::metadata(with_ending(&Ledger::path(workspace), LOG));
        assert!(log.unwrap().len() < 5 << 20);
    }

    #[test]
    fn writing_a_task_takes_no_more_steps_in_an_old_ledger() {
        let Scratch { workspace, .. } = &Scratch::new();
        let mut ledger = Ledger::create(workspace).unwrap();
        let mut steps_for = |numbers: std::ops::Range<u32>| {
            ledger.put(numbers.map(|number| answered(&format!("task-{number}"), number.into())));
            let write = ledger.connection.prepare_cached(WRITE_TASK).unwrap();
            write.reset_status(rusqlite::StatementStatus::VmStep)
        };
        let [_, early, _, late] = [0..1, 1..2, 2..500, 500..501].map(&mut steps_for);
        assert!(early > 0 && late == early, "{early} and {late}");
    }

    #[test]
    fn tasks_are_listed_as_they_came_whatever_the_clock_said_and_imported_ones_by_their_files() {
        let Scratch { workspace, .. } = &Scratch::new();
        let mut ledger = Ledger::create(workspace).unwrap();
        for (id, at) in [("b", 200.0), ("fast", 9e5), ("d", 300.0), ("slow", 5.0)] {
            ledger.put([answered(id, at)]);
        }
        let mut imported = answered("a", 100.0);
        imported.story = serde_json::from_str(r#"[{"at": 100.0, "what": "imported"}]"#).unwrap();
        ledger.put([imported, answered("b", 200.0)]);
        assert_eq!(ledger.listed(), ["a", "b", "fast", "d", "slow"]);
    }
}
