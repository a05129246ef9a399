//! Finds damage in the ledger, and replaces a damaged one with all that can still be read of it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use gateway_bridge_core::disk::{Changes, MessageRecord};
use gateway_bridge_core::tasks::{Phase, Task, Unreadable};
use gateway_bridge_core::wire::ids::LocalId;
use rusqlite::types::Value::{self, Integer, Real, Text};
use rusqlite::{params, params_from_iter};

use super::opening::PRIVATE;
use super::pages::{Cell, Pages};
use super::side_files::{SIDE_FILES, with_ending};
use super::{Error, Ledger, json};
use crate::os::{files, syncs};
use crate::workspace::{Workspace, reviews};

/// What a salvage kept.
#[derive(Debug, Default, PartialEq)]
pub struct Salvaged {
    /// Tasks with their records.
    pub records: usize,
    /// Tasks of which only the id is left.
    pub ids: usize,
}

impl Ledger {
    /// Reads every page, and fails if any is damaged.
    pub fn check(&self) -> Result<(), Error> {
        let sql = "PRAGMA integrity_check(1)";
        let finding: String = self.connection.query_row(sql, [], |row| row.get(0))?;
        match finding.lines().last().unwrap_or_default() {
            "ok" => Ok(()),
            fault => Err(Error::Damaged(fault.to_owned())),
        }
    }

    /// Has the daemon check the ledger now. Only it may replace the file.
    pub fn request_check(workspace: &Workspace) -> io::Result<()> {
        fs::write(check_request(workspace), "")
    }

    /// Whether a check has been asked for since the last call.
    pub fn take_check_request(workspace: &Workspace) -> bool {
        let path = check_request(workspace);
        path.exists() && fs::remove_file(path).is_ok()
    }

    /// Where a damaged ledger is kept.
    pub fn damaged_path(workspace: &Workspace) -> PathBuf {
        workspace.state_file("gateway-ledger", ".damaged")
    }

    /// That file, and SQLite's beside it.
    pub fn damaged_copy(workspace: &Workspace) -> Vec<PathBuf> {
        let kept = Self::damaged_path(workspace);
        let endings = SIDE_FILES.iter().chain(&[""]);
        endings.map(|ending| with_ending(&kept, ending)).collect()
    }

    /// Replaces the ledger, which must be closed. The new one has no bookmark, so the files are imported into it.
    pub fn salvage(workspace: &Workspace) -> Result<Salvaged, Error> {
        let (path, kept) = (Self::path(workspace), Self::damaged_path(workspace));
        let new = files::stage(&path, b"")?;
        let _ = fs::set_permissions(new.path(), Permissions::from_mode(PRIVATE));
        let salvaged =
            Self::create_apart(workspace, new.path())?.fill(&Pages::with_log(&path)?, workspace)?;
        syncs::flush(new.as_file())?;

        for old in Self::damaged_copy(workspace) {
            files::remove_if_present(&old)?;
        }
        for ending in SIDE_FILES {
            files::move_if_present(&with_ending(&path, ending), &with_ending(&kept, ending))?;
        }
        // By a link, so that a crash leaves a ledger at the path. Some volumes have none.
        fs::hard_link(&path, &kept).or_else(|_| fs::rename(&path, &kept))?;
        // Closed first, since closing it later would drop SQLite's locks.
        (new.into_temp_path().persist(&path)).map_err(io::Error::from)?;
        files::sync(&workspace.state)?;
        Ok(salvaged)
    }

    /// Nothing may lead to a page any more, so each row's table is told from the types of its columns.
    fn fill(mut self, pages: &Pages, workspace: &Workspace) -> Result<Salvaged, Error> {
        let cells = || (1..=pages.count).flat_map(|page| pages.cells(page));
        let mut salvaged = Salvaged::default();
        self.connection.execute_batch("BEGIN")?;
        for Cell { rowid, values } in cells() {
            match (rowid, &values[..]) {
                (Some(rowid), [Text(_), Integer(_), Integer(_), Integer(_) | Real(_), ..]) => {
                    salvaged.records += self.copy_task(rowid, &values)?;
                }
                (Some(_), [Text(id), Text(text)]) => {
                    self.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", [id, text])?;
                }
                (None, [Text(claimed), Text(record)])
                    if serde_json::from_str::<MessageRecord>(record).is_ok() =>
                {
                    let sql = "INSERT OR IGNORE INTO messages VALUES (?, ?)";
                    self.execute(sql, [claimed, record])?;
                }
                (None, [Text(name), Integer(_) | Real(_), Text(record)]) => {
                    if let Ok(conversation) = serde_json::from_str(record) {
                        self.write_conversation(name, Some(&conversation))?;
                    }
                }
                _ => {}
            }
        }
        // The index has each id too, which is enough to keep a replay from running.
        for Cell { rowid, values } in cells() {
            if let (None, [Text(id), Integer(rowid)]) = (rowid, &values[..])
                && let Ok(id) = LocalId::try_from(id.clone())
                // It was never published, so it must be run when it is served again.
                && !self.has(&id)?
                && !workspace.staged_task_file(&id).exists()
            {
                salvaged.ids += self.remember(id, *rowid)?;
            }
        }
        self.connection.execute_batch("COMMIT")?;
        self.restore_withheld(workspace)?;
        Ok(salvaged)
    }

    fn copy_task(&self, rowid: i64, values: &[Value]) -> Result<usize, Error> {
        let record = values.get(4).cloned().unwrap_or(Text(String::new()));
        if let Text(record) = &record
            && let Ok(task) = serde_json::from_str::<Task>(record)
        {
            self.name_review(&task)?;
        }
        let turn = values.get(5).cloned().unwrap_or(Value::Null);
        let rest = [record, turn, Integer(rowid)];
        self.execute(
            "INSERT OR IGNORE INTO tasks (id, is_open, is_ours, began, record, turn, rowid) VALUES (?, ?, ?, ?, ?, ?, ?)",
            params_from_iter(values[..4].iter().chain(&rest)),
        )
    }

    fn has(&self, id: &LocalId) -> Result<bool, Error> {
        let mut query = (self.connection).prepare_cached("SELECT 1 FROM tasks WHERE id = ?")?;
        Ok(query.exists([id.as_str()])?)
    }

    /// It is dated like the row that came before its own.
    fn remember(&self, id: LocalId, rowid: i64) -> Result<usize, Error> {
        let began = self.connection.query_row(
            "SELECT coalesce(
                (SELECT began FROM tasks WHERE rowid < ? ORDER BY rowid DESC), (SELECT began FROM tasks), 0.0)",
            [rowid],
            |row| row.get(0),
        )?;
        let lost = Unreadable {
            id,
            is_open: false,
            is_ours: false,
            began,
            record: serde_json::Value::Null,
        };
        let task = lost.into_task(&self.instance);
        self.execute(
            "INSERT INTO tasks (id, is_open, is_ours, began, record) VALUES (?, FALSE, FALSE, ?, ?)",
            params![task.id.as_str(), began, json(&task)?],
        )
    }

    /// A review's own file has the answer too.
    fn restore_withheld(&mut self, workspace: &Workspace) -> Result<(), Error> {
        let mut changes = Changes::default();
        for task in self.open_tasks()? {
            if let (Phase::HeldForOwner(_), Some(review)) = (&task.phase(), &task.review)
                && self.text(&task.id)?.is_none()
            {
                let [file, _] = reviews::paths(workspace, &review.id);
                let text = reviews::withheld_body(&file);
                changes.kept_texts.extend(text.map(|text| (task.id, text)));
            }
        }
        self.commit(&changes, None)
    }
}

fn check_request(workspace: &Workspace) -> PathBuf {
    workspace.state_file("gateway-ledger", ".check")
}

#[cfg(test)]
mod tests {
    use super::super::side_files::LOG;
    use super::super::testing::{Scratch, answered};
    use super::*;

    const PAGE: usize = 4096;

    fn tasks() -> Vec<Task> {
        let task = |number| answered(&format!("task-{number}"), f64::from(number) + 0.5);
        let mut tasks: Vec<_> = (0..300).map(task).collect();
        // Its record takes several pages.
        tasks[7].downloads = vec!["x".repeat(3 * PAGE).into()];
        tasks
    }

    /// How many of these the ledger has just as they were. It must have every id.
    fn count_whole(workspace: &Workspace, tasks: &[Task]) -> usize {
        let ledger = Ledger::take_over(workspace).unwrap().unwrap();
        ledger.check().unwrap();
        let is_whole = |task: &&Task| ledger.task(&task.id).unwrap().expect("its id") == **task;
        tasks.iter().filter(is_whole).count()
    }

    #[test]
    fn whichever_page_is_zeroed_every_id_and_every_row_of_the_other_pages_is_kept() {
        let (scratch, tasks) = (Scratch::new(), tasks());
        let mut ledger = Ledger::create(&scratch.workspace).unwrap();
        ledger.put(tasks.clone());
        ledger.checkpoint().unwrap();
        let sound = fs::read(Ledger::path(&scratch.workspace)).unwrap();
        let mut lost_in_all = 0;
        for page in 0..sound.len() / PAGE {
            let Scratch { workspace, .. } = &Scratch::new();
            let mut bytes = sound.clone();
            bytes[page * PAGE..][..PAGE].fill(0);
            fs::write(Ledger::path(workspace), &bytes).unwrap();
            Ledger::salvage(workspace).unwrap();
            lost_in_all += tasks.len() - count_whole(workspace, &tasks);
            assert!(fs::read(Ledger::damaged_path(workspace)).unwrap() == bytes);
        }
        // Each row is lost with its own page alone, and the long one with each of its three further pages too.
        assert_eq!(lost_in_all, tasks.len() + 3);
    }

    #[test]
    fn what_only_the_log_has_is_kept_up_to_its_first_damaged_commit() {
        for (is_log_damaged, expected) in [(false, "later"), (true, "first")] {
            let (Scratch { workspace, .. }, tasks) = (&Scratch::new(), tasks());
            let (path, id) = (Ledger::path(workspace), &tasks[0].id);
            let mut ledger = Ledger::create(workspace).unwrap();
            let message: MessageRecord =
                serde_json::from_str(r#"{"claimed": "proactive-1", "attempts": {}}"#).unwrap();
            for (tasks, text) in [(tasks.clone(), "first"), (Vec::new(), "later")] {
                let changes = Changes {
                    tasks,
                    texts: vec![(id.clone(), text.to_owned())],
                    messages: vec![message.clone()],
                    ..Changes::default()
                };
                ledger.commit(&changes, None).unwrap();
            }
            drop(ledger);
            fs::write(&path, [0; PAGE]).unwrap();
            let mut log = fs::read(with_ending(&path, LOG)).unwrap();
            *log.last_mut().unwrap() ^= u8::from(is_log_damaged);
            fs::write(with_ending(&path, LOG), log).unwrap();

            Ledger::salvage(workspace).unwrap();
            assert_eq!(count_whole(workspace, &tasks), tasks.len());
            let ledger = Ledger::read(workspace).unwrap().unwrap();
            assert_eq!(ledger.text(id).unwrap().unwrap(), expected);
            assert_eq!(ledger.messages().unwrap(), [message]);
        }
    }

    #[test]
    fn no_garbage_stops_a_salvage() {
        let scratch = Scratch::new();
        let mut ledger = Ledger::create(&scratch.workspace).unwrap();
        ledger.put(tasks().into_iter().take(40));
        ledger.checkpoint().unwrap();
        let sound = fs::read(Ledger::path(&scratch.workspace)).unwrap();
        for stride in (17..400).step_by(13) {
            let Scratch { workspace, .. } = &Scratch::new();
            let mut bytes = sound.clone();
            for (byte, count) in bytes.iter_mut().step_by(stride).zip(0_usize..) {
                *byte = (count * stride * 31) as u8;
            }
            fs::write(Ledger::path(workspace), bytes).unwrap();
            Ledger::salvage(workspace).unwrap();
            let ledger = Ledger::take_over(workspace).unwrap().unwrap();
            ledger.check().unwrap();
            assert!(ledger.listed().len() <= 40 && ledger.open_tasks().is_ok());
        }
    }

    #[test]
    fn every_table_is_salvaged_or_made_again() {
        let scratch = Scratch::new();
        let ledger = Ledger::create(&scratch.workspace).unwrap();
        let sql =
            "SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema WHERE type = 'table'";
        let tables: String = (ledger.connection.query_row(sql, [], |row| row.get(0))).unwrap();
        assert_eq!(
            tables, "bookmark conversations messages reviews tasks texts",
            "have `fill` copy a new table's rows, and then list it here"
        );
    }
}
