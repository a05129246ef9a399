//! Takes all but the id of a task out of the ledger, beside a running daemon or not.
//!
//! It works in place and in small commits, so that it needs little room and the daemon never waits long.

use std::io;
use std::time::{Duration, Instant};

use gateway_bridge_core::tasks::Task;
use gateway_bridge_core::wire::ids::LocalId;
use rusqlite::{OptionalExtension, params};

use super::opening::PATIENCE;
use super::{Error, Ledger, json};
use crate::os::files;

/// The daemon waits while these are written.
const TASKS_AT_ONCE: u64 = 256;
/// Several times what pruning one task can add to the log, so that the daemon is left most of the room.
const ROOM_FOR_A_TASK: u64 = 128 << 10;
const PAUSE: Duration = Duration::from_millis(10);
/// A table whose rows belong to tasks names the task in a column `id`. That is all it takes for them to be pruned.
const TABLES_BY_TASK: &str = "
    SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND tables.name != 'tasks' AND columns.name = 'id'";

/// What is to be left of a task.
pub struct Remnant {
    /// The record by which it was judged, if there was one.
    pub judged: Option<Task>,
    pub left: Task,
}

impl Ledger {
    /// Shows `visit` the id and the date of each settled task that has more in its record than an id, oldest first.
    pub fn visit_prunable(&self, mut visit: impl FnMut(&str, f64)) -> Result<(), Error> {
        // In the words of the index `prunable`, so that no record is read.
        let mut query = self.connection.prepare(
            "SELECT id, began FROM tasks
             WHERE NOT is_open AND (is_ours OR iif(json_valid(record), json_array_length(record, '$.story') > 1, 0))
             ORDER BY began",
        )?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            if let Ok(id) = row.get_ref(0)?.as_str() {
                visit(id, row.get(1).unwrap_or(0.0));
            }
        }
        Ok(())
    }

    /// Replaces each record, unless something has happened to its task since it was judged. Gives the ids of those.
    pub fn prune(&self, mut remnants: &[&Remnant]) -> Result<Vec<LocalId>, Error> {
        let mut query = self.connection.prepare(TABLES_BY_TASK)?;
        let tables: Vec<String> = query
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let mut changed = Vec::new();
        while !remnants.is_empty() {
            let room = files::free_bytes(files::parent(&self.path)).unwrap_or(u64::MAX);
            let count = (room / ROOM_FOR_A_TASK).clamp(1, TASKS_AT_ONCE);
            if count < TASKS_AT_ONCE {
                self.empty_log()?;
            }
            let batch;
            (batch, remnants) = remnants.split_at(remnants.len().min(count as usize));
            let transaction = self.begin_writing()?;
            for remnant in batch {
                if !self.prune_one(remnant, &tables)? {
                    changed.push(remnant.left.id.clone());
                }
            }
            transaction.commit()?;
            // The daemon tries for the lock only now and then.
            if !remnants.is_empty() {
                std::thread::sleep(PAUSE);
            }
        }
        Ok(changed)
    }

    fn prune_one(&self, remnant: &Remnant, tables: &[String]) -> Result<bool, Error> {
        let (Remnant { judged, left }, id) = (remnant, remnant.left.id.as_str());
        // The import of the history may have read the same files meanwhile.
        let is_news = |now: &Task| {
            now != left
                && Some(now) != judged.as_ref()
                && !(now.is_settled() && now.is_only_imported())
        };
        if self.task(&left.id)?.as_ref().is_some_and(is_news) {
            return Ok(false);
        }
        // Only a deletion frees pages, and a row that is put back where it was takes no new one.
        let rowid: Option<i64> = self
            .connection
            .prepare_cached("DELETE FROM tasks WHERE id = ? RETURNING rowid")?
            .query_row([id], |row| row.get(0))
            .optional()?;
        self.execute(
            "INSERT INTO tasks (rowid, id, is_open, is_ours, began, record) VALUES (?, ?, FALSE, FALSE, ?, ?)",
            params![rowid, id, left.story.began(), json(left)?],
        )?;
        for table in tables {
            self.execute(&format!("DELETE FROM \"{table}\" WHERE id = ?"), [id])?;
        }
        Ok(true)
    }

    /// Deletes withheld answers, from the write-ahead log too.
    pub fn delete_texts(&self, ids: &[LocalId]) -> Result<(), Error> {
        let transaction = self.begin_writing()?;
        for id in ids {
            self.execute("DELETE FROM texts WHERE id = ?", [id.as_str()])?;
        }
        transaction.commit()?;
        self.empty_log()
    }

    /// Leaves nothing on disk of what was deleted: SQLite has overwritten that in the pages, but the log has old ones.
    ///
    /// It does not wait inside SQLite, which would keep the daemon waiting too.
    pub fn empty_log(&self) -> Result<(), Error> {
        let began = Instant::now();
        while !self.checkpoint()? {
            if began.elapsed() > 3 * PATIENCE {
                let why = "another program keeps reading it, so old text may be left in its log";
                return Err(io::Error::other(why).into());
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::side_files::{LOG, with_ending};
    use super::super::testing::{Scratch, answered};
    use super::*;

    #[test]
    fn every_table_is_pruned_or_known_to_hold_nothing_of_a_finished_task() {
        let scratch = Scratch::new();
        let connection = Ledger::create(&scratch.workspace).unwrap().connection;
        let others = format!(
            "SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema WHERE type = 'table' AND name NOT IN ({TABLES_BY_TASK})"
        );
        assert_eq!(
            connection
                .query_row(&others, [], |row| row.get::<_, String>(0))
                .unwrap(),
            "bookmark conversations messages tasks",
            "a table with rows for each task needs a column `id` with the task's; list any other here"
        );
    }

    #[test]
    fn no_byte_of_a_pruned_row_is_left_though_it_has_moved_or_the_ledger_is_a_copy() {
        for is_copy in [false, true] {
            let Scratch { workspace, .. } = &Scratch::new();
            let (path, mut daemon) = (Ledger::path(workspace), Ledger::create(workspace).unwrap());
            let task = |number: usize, round: usize| {
                let mut task = answered(&format!("task-{number}"), 100.0);
                let padding = "x".repeat(number * round * 37 % 400);
                task.downloads = vec![format!("{padding}<{number}>").into()];
                task
            };
            // Rows that grow and shrink are moved between pages.
            for round in 1..4 {
                daemon.put((0..600).map(|number| task(number * 7 % 600, round)));
            }
            if is_copy {
                // As another program makes it, with SQLite's defaults.
                let (other, copy) = (
                    rusqlite::Connection::open(&path).unwrap(),
                    with_ending(&path, "-copy"),
                );
                other.execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
                drop((other, daemon));
                std::fs::rename(copy, &path).unwrap();
                daemon = Ledger::take_over(workspace).unwrap().unwrap();
            }
            let (kept, old): (Vec<_>, Vec<_>) = (0..600).partition(|number| number % 3 == 1);
            let remnant = |number| Remnant {
                left: task(number, 3).pruned(200.0),
                judged: Some(task(number, 3)),
            };
            let remnants: Vec<_> = old.into_iter().map(remnant).collect();
            let pruner = Ledger::open(workspace).unwrap().unwrap();
            assert_eq!(pruner.prune(&Vec::from_iter(&remnants)).unwrap(), []);
            pruner.empty_log().unwrap();

            let files = ["", LOG].map(|ending| std::fs::read(with_ending(&path, ending)).unwrap());
            let text = String::from_utf8_lossy(&files.concat()).into_owned();
            let left = (0..600).filter(|number| text.contains(&format!("<{number}>")));
            assert_eq!(Vec::from_iter(left), kept, "a copy: {is_copy}");
            daemon.check().unwrap();
        }
    }
}
