//! What the ledger's tests share.

use gateway_bridge_core::disk::Changes;
use gateway_bridge_core::tasks::Task;
use serde_json::json;

use super::{First, Ledger};
use crate::workspace::Workspace;

pub struct Scratch {
    pub workspace: Workspace,
    _directory: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            workspace: Workspace {
                tasks: directory.path().join("tasks"),
                results: directory.path().join("results"),
                state: directory.path().to_owned(),
                instance: Default::default(),
            },
            _directory: directory,
        }
    }
}

/// A task that was served at this time, and answered.
pub fn answered(id: &str, at: f64) -> Task {
    let mut task: Task = serde_json::from_value(json!({
        "id": id, "wire_id": id, "origin": null, "phase": {"closed": "answered"},
        "story": [{"at": at, "what": "served"}],
    }))
    .unwrap();
    task.origin = Some(Default::default());
    task
}

impl Ledger {
    pub(super) fn put(&mut self, tasks: impl IntoIterator<Item = Task>) {
        let changes = Changes {
            tasks: tasks.into_iter().collect(),
            ..Changes::default()
        };
        self.commit(&changes, None).unwrap();
    }

    /// The ids that `tasks` would list, in its order.
    pub(super) fn listed(&self) -> Vec<String> {
        let tasks = self.tasks_since(f64::MIN, First::Earliest);
        tasks.map(|task| task.unwrap().id.to_string()).collect()
    }
}
