//! Takes all but the id of a task out of the ledger, beside a running daemon or not.

use std::io;
use std::path::PathBuf;

use gateway_bridge_core::tasks::Task;
use gateway_bridge_core::wire::ids::LocalId;
use rusqlite::{TransactionBehavior, params};

use super::{Error, Ledger, SIDE_FILES, json, with_ending};
use crate::workspace::Workspace;

/// The daemon waits while these are written.
const TASKS_AT_ONCE: usize = 256;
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
    /// The ids of the settled tasks from before a time that have more in their record than an id.
    pub fn ids_to_prune(&self, time: f64) -> Result<Vec<LocalId>, Error> {
        self.records(
            "SELECT record -> 'id' FROM tasks
             WHERE NOT is_open AND began <= ? AND (is_ours OR json_array_length(record, '$.story') > 1)",
            [time],
        )
    }

    /// Replaces each record, unless something has happened to its task since it was judged. Gives the ids of those.
    pub fn prune(&self, remnants: &[&Remnant]) -> Result<Vec<LocalId>, Error> {
        let mut query = self.connection.prepare(TABLES_BY_TASK)?;
        let tables: Vec<String> = query
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let mut changed = Vec::new();
        for batch in remnants.chunks(TASKS_AT_ONCE) {
            let transaction = rusqlite::Transaction::new_unchecked(
                &self.connection,
                TransactionBehavior::Immediate,
            )?;
            for Remnant { judged, left } in batch {
                // The import of the history may have read the same files meanwhile.
                let is_news = |now: &Task| {
                    now != left
                        && Some(now) != judged.as_ref()
                        && !(now.is_settled() && now.is_only_imported())
                };
                if self.task(&left.id)?.as_ref().is_some_and(is_news) {
                    changed.push(left.id.clone());
                    continue;
                }
                transaction
                    .prepare_cached("REPLACE INTO tasks (id, is_open, is_ours, began, record) VALUES (?, FALSE, FALSE, ?, ?)")?
                    .execute(params![left.id.as_str(), left.story.began(), json(left)?])?;
                for table in &tables {
                    transaction
                        .prepare_cached(&format!("DELETE FROM \"{table}\" WHERE id = ?"))?
                        .execute([left.id.as_str()])?;
                }
            }
            transaction.commit()?;
        }
        Ok(changed)
    }

    /// Deletes a withheld answer, from the write-ahead log too.
    pub fn delete_text(&self, id: &LocalId) -> Result<(), Error> {
        self.connection
            .execute("DELETE FROM texts WHERE id = ?", [id.as_str()])?;
        self.empty_log()
    }

    /// Leaves nothing on disk of what was deleted. SQLite overwrites a row, but not every copy that moving it has left.
    pub fn scrub(&self) -> Result<(), Error> {
        self.connection.execute_batch("VACUUM")?;
        self.empty_log()
    }

    fn empty_log(&self) -> Result<(), Error> {
        // It reports a reader that outlasts the wait, and also a checkpoint of the daemon's, for which it does not wait.
        for _ in 0..3 {
            if !self
                .connection
                .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
                    row.get::<_, bool>(0)
                })?
            {
                return Ok(());
            }
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        Err(io::Error::other(
            "another program keeps reading it, so old text may be left in its log",
        )
        .into())
    }

    /// The files that [`Self::discard`] leaves.
    pub fn damaged_copy(workspace: &Workspace) -> Vec<PathBuf> {
        let kept = Self::damaged_path(workspace);
        SIDE_FILES
            .iter()
            .chain(&[""])
            .map(|ending| with_ending(&kept, ending))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::super::migrations;
    use super::*;

    #[test]
    fn every_table_is_pruned_or_known_to_hold_nothing_of_a_finished_task() {
        let connection = Connection::open_in_memory().unwrap();
        migrations::migrate(&connection).unwrap();
        let others = format!(
            "SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema WHERE type = 'table' AND name NOT IN ({TABLES_BY_TASK})"
        );
        assert_eq!(
            connection
                .query_row(&others, [], |row| row.get::<_, String>(0))
                .unwrap(),
            "bookmark messages tasks",
            "a table with rows for each task needs a column `id` with the task's; list any other here"
        );
    }
}
