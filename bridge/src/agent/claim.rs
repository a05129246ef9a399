//! The claim on a task's file, which keeps the task from running twice. All of it blocks.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use gateway_bridge_core::wire::ids::LocalId;

use crate::os::files;
use crate::workspace::Workspace;
use crate::workspace::task_files::{self, Reach};

/// A claim that will survive a power cut.
pub struct Claim {
    path: PathBuf,
    /// `None` if the task had no file.
    from: Option<PathBuf>,
}

pub enum Refusal {
    RunBefore,
    Taken,
    Fault(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Fault(error)
    }
}

/// With no `.txt`, so that no other worker takes it for a new task.
pub fn file(workspace: &Workspace, id: &LocalId) -> PathBuf {
    workspace.tasks.join(format!("{id}.claimed-exec"))
}

pub fn claim(workspace: &Workspace, id: &LocalId) -> Result<Claim, Refusal> {
    let (queued, path) = (workspace.task_file(id), file(workspace, id));
    // The bridge archives a task before its result, so in this order an answered task never looks unanswered.
    if workspace.result_file(id).symlink_metadata().is_ok() {
        return Err(Refusal::Taken);
    }
    if path.symlink_metadata().is_ok() {
        return Err(Refusal::RunBefore);
    }
    let from = match fs::rename(&queued, &path) {
        Ok(()) => Some(queued),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(files::at(&queued)(error).into());
        }
        Err(_) if !task_files::find(workspace, [id], Reach::Queue)?.is_empty() => {
            return Err(Refusal::Taken);
        }
        Err(_) => {
            files::create(&path, format!("id: {id}\n").as_bytes()).map_err(files::at(&path))?;
            None
        }
    };
    let claim = Claim { path, from };
    match files::sync(&workspace.tasks) {
        Ok(()) => Ok(claim),
        Err(error) => Err(claim.undo().err().unwrap_or(error).into()),
    }
}

impl Claim {
    /// Puts a task that has not run back in the queue.
    pub fn undo(self) -> io::Result<()> {
        match &self.from {
            Some(queued) => files::if_present(fs::rename(&self.path, queued)).map(drop),
            None => files::remove_if_present(&self.path),
        }
    }
}
