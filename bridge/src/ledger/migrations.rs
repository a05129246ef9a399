//! The ledger's formats, and the steps from each to the next.

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::Error;

/// Step N makes format N from the one before, and a new ledger takes them all. Add to the end, and never change a
/// step that was released.
///
/// Only the daemon migrates, since an earlier release's may still be running when a command is. So commands must read
/// every format, and `tests/workspaces/` has a ledger of each release.
const STEPS: &[&str] = &[
    // 1. A record is the JSON of the core's own type. The columns beside it are only for finding it.
    "CREATE TABLE tasks (
        id TEXT NOT NULL UNIQUE,
        is_open INTEGER NOT NULL,
        is_ours INTEGER NOT NULL,
        began REAL NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX open_tasks ON tasks (is_open) WHERE is_open;
    CREATE INDEX our_tasks ON tasks (began) WHERE is_ours;
    CREATE TABLE texts (id TEXT NOT NULL UNIQUE, text TEXT NOT NULL);
    CREATE TABLE reviews (name TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE messages (claimed TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE bookmark (writer TEXT NOT NULL, has_history INTEGER NOT NULL);
    INSERT INTO bookmark VALUES ('', FALSE);",
    // 2. Tasks are listed by `turn`, which only a task has that came after one with a later time.
    "ALTER TABLE tasks ADD COLUMN turn REAL;
    UPDATE tasks SET turn = latest
    FROM (
        SELECT rowid AS place, max(began) OVER (ORDER BY rowid) AS latest FROM tasks
        WHERE is_ours AND instr(record, '\"what\":\"served\"')
    )
    WHERE tasks.rowid = place AND latest > began;
    DROP INDEX our_tasks;
    CREATE INDEX our_tasks ON tasks (coalesce(turn, began)) WHERE is_ours;
    ALTER TABLE bookmark ADD COLUMN commits INTEGER NOT NULL DEFAULT 0;",
    // 3. How far the import of the archives has got, as JSON.
    "ALTER TABLE bookmark ADD COLUMN progress TEXT;",
    // 4. The tasks that `prune` may have something to take from.
    "CREATE INDEX prunable ON tasks (began, id)
    WHERE NOT is_open AND (is_ours OR iif(json_valid(record), json_array_length(record, '$.story') > 1, 0));",
    // 5. The built-in worker's conversations.
    "CREATE TABLE conversations (name TEXT PRIMARY KEY, used_at REAL NOT NULL, record TEXT NOT NULL) WITHOUT ROWID;",
];

/// The format that this release writes, as SQLite's `user_version`.
pub const VERSION: u32 = STEPS.len() as u32;

/// The format that a ledger has. It is 0 until its making is complete.
pub fn version(connection: &Connection) -> Result<u32, Error> {
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        known @ ..=VERSION => Ok(known),
        newer => Err(Error::Newer(newer)),
    }
}

/// Takes every step that is left, or none. Gives the format that it then has.
pub fn migrate(connection: &Connection) -> Result<u32, Error> {
    if version(connection)? == VERSION {
        return Ok(VERSION);
    }
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    for step in &STEPS[version(connection)? as usize..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "user_version", VERSION)?;
    transaction.commit()?;
    Ok(VERSION)
}
