//! Reads the archives into the ledger, a piece at a time, while the bridge serves.

use std::collections::BTreeMap;
use std::io;

use gateway_bridge_core::disk::Changes;
use gateway_bridge_core::tasks::{Task, TaskFiles};
use gateway_bridge_core::wire::ids::LocalId;

use super::{Error, Ledger};
use crate::workspace::Workspace;
use crate::workspace::aliases::Aliases;
use crate::workspace::task_files::{Reach, Walk};

/// New tasks wait while a piece is written.
const FILES_AT_ONCE: usize = 500;

/// An import that is under way.
pub struct History {
    walk: Walk,
    /// How many files it has read.
    pub files: usize,
}

impl History {
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            walk: Walk::new(workspace, Reach::Everywhere),
            files: 0,
        }
    }

    /// Reads some more files. `None` once there are none.
    pub fn next_piece(
        &mut self,
        workspace: &Workspace,
    ) -> io::Result<Option<BTreeMap<LocalId, TaskFiles>>> {
        let (mut piece, before) = (BTreeMap::<_, TaskFiles>::new(), self.files);
        let aliases = Aliases::new(workspace);
        for file in self.walk.by_ref().take(FILES_AT_ONCE) {
            let file = file?;
            self.files += 1;
            // A claimed name could be an id too. That is remembered, but the headers are the claimed task's.
            let ids: Vec<_> = file.ids().collect();
            let likeliest = ids.iter().copied().min_by_key(|id| id.len());
            for id in ids.iter().filter_map(|id| aliases.parse_own(id)) {
                let is_likeliest = likeliest == Some(id.as_str());
                let files = piece.entry(id).or_default();
                let had_origin = files.origin.is_some();
                file.add_to(files);
                files.origin.take_if(|_| !had_origin && !is_likeliest);
            }
        }
        Ok((self.files > before).then_some(piece))
    }
}

impl Ledger {
    /// The records that a piece of the history adds or corrects.
    pub fn changes_for(
        &self,
        piece: &BTreeMap<LocalId, TaskFiles>,
        workspace: &Workspace,
        agent: Option<&str>,
        now: f64,
    ) -> Result<Changes, Error> {
        let mut changes = Changes::default();
        for (id, files) in piece {
            let recorded = self.task(id)?;
            let task =
                Task::from_files(id, recorded.clone(), files, &workspace.instance, agent, now);
            changes
                .tasks
                .extend(task.filter(|task| Some(task) != recorded.as_ref()));
        }
        Ok(changes)
    }
}
