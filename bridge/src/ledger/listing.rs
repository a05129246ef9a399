//! Goes through this bridge's tasks in the order in which they came.

use gateway_bridge_core::tasks::Task;
use rusqlite::params;

use super::{Error, Ledger};

/// No transaction outlasts a read of this many, so a reader that waits for a pager never holds up the daemon.
const TASKS_AT_ONCE: usize = 256;

/// Which end to start from.
#[derive(Clone, Copy)]
pub enum First {
    Earliest,
    Latest,
}

impl Ledger {
    /// The tasks that are dated `since` or later.
    pub fn tasks_since(
        &self,
        since: f64,
        first: First,
    ) -> impl Iterator<Item = Result<Task, Error>> {
        // A task's turn is never before its date.
        let (turn, least) = match self.version {
            1 => ("rowid", f64::MIN),
            _ => ("coalesce(turn, began)", since),
        };
        let (past, direction, start) = match first {
            First::Earliest => (">", "ASC", (least, i64::MIN)),
            First::Latest => ("<", "DESC", (f64::MAX, i64::MAX)),
        };
        let sql = format!(
            "SELECT id, is_open, is_ours, began, record, {turn}, rowid FROM tasks
             WHERE is_ours AND began >= ?1 AND {turn} {past}= ?2 AND ({turn} != ?2 OR rowid {past} ?3)
             ORDER BY {turn} {direction}, rowid {direction} LIMIT {TASKS_AT_ONCE}"
        );
        let read = move |(turn, rowid): (f64, i64)| {
            let mut query = self.connection.prepare_cached(&sql)?;
            let rows = query.query_map(params![since, turn, rowid], |row| {
                Ok((self.task_in(row), row.get(5).ok().zip(row.get(6).ok())))
            })?;
            rows.collect::<rusqlite::Result<Vec<_>>>()
        };
        let mut next = Some(start);
        let pieces = std::iter::from_fn(move || {
            Some(match read(next.take()?) {
                Ok(rows) => {
                    next = rows.iter().rev().find_map(|(_, place)| *place);
                    rows.into_iter()
                        .filter_map(|(task, _)| Some(Ok(task?)))
                        .collect()
                }
                Err(error) => vec![Err(error.into())],
            })
        });
        pieces.flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Scratch, answered};
    use super::*;

    #[test]
    fn each_task_comes_once_from_either_end_though_many_share_a_time() {
        let Scratch { workspace, .. } = &Scratch::new();
        let mut ledger = Ledger::create(workspace).unwrap();
        let task = |number: u32| answered(&format!("task-{number}"), f64::from(number / 300));
        ledger.put((0..1000).map(task));
        let from = |first| Vec::from_iter(ledger.tasks_since(1.0, first).map(Result::unwrap));
        assert!(from(First::Earliest).into_iter().eq((300..1000).map(task)));
        assert!(
            from(First::Latest)
                .into_iter()
                .eq((300..1000).rev().map(task))
        );
    }
}
