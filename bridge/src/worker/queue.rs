//! The worker's side of `tasks/` and `results/`. All of it blocks.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gateway_bridge_core::wire::ids::LocalId;

use super::plan::Failure;
use crate::os::files;
use crate::workspace::aliases::Aliases;
use crate::workspace::task_files::TASK_FILE_LIMIT;
use crate::workspace::{Workspace, stderr};

/// With no `.txt`, so that no other worker takes it for a new task.
const CLAIMED: &str = ".claimed-exec";

/// A task's file, open.
pub struct Task {
    pub id: LocalId,
    pub path: PathBuf,
    pub text: String,
    /// Locked once it is claimed, which tells a run that goes on from one whose bridge has died.
    file: File,
}

/// The ids of the unclaimed tasks that may be this instance's, oldest first.
pub fn unclaimed(workspace: &Workspace) -> io::Result<Vec<LocalId>> {
    let mut ids = ids_before(workspace, ".txt")?;
    // A task is published by rename, which sets the first of these.
    ids.sort_by_cached_key(|id| {
        let found = workspace.task_file(id).symlink_metadata().ok();
        found.map(|found| {
            (
                found.ctime(),
                found.ctime_nsec(),
                found.modified().ok(),
                found.ino(),
            )
        })
    });
    Ok(ids)
}

/// The tasks that an earlier process claimed and did not answer.
pub fn abandoned(workspace: &Workspace) -> io::Result<Vec<Task>> {
    let open = |id: LocalId| Task::open(workspace, claimed_file(workspace, &id), id).ok()?;
    let tasks = ids_before(workspace, CLAIMED)?.into_iter().filter_map(open);
    Ok(tasks.filter(Task::lock).collect())
}

impl Task {
    /// `None` if it has been taken or answered, or is another instance's.
    pub fn unclaimed(workspace: &Workspace, id: LocalId) -> io::Result<Option<Self>> {
        Self::open(workspace, workspace.task_file(&id), id)
    }

    /// The bridge archives a task before its result, so in this order an answered task never looks unanswered.
    fn open(workspace: &Workspace, path: PathBuf, id: LocalId) -> io::Result<Option<Self>> {
        if Aliases::new(workspace).parse_own(id.as_str()).is_none()
            || workspace.result_file(&id).symlink_metadata().is_ok()
        {
            return Ok(None);
        }
        let Some(file) = files::if_present(files::open_no_follow(&path))? else {
            return Ok(None);
        };
        let bytes = files::read_within(&file, TASK_FILE_LIMIT)?;
        Ok(Some(Self {
            text: String::from_utf8_lossy(&bytes).into_owned(),
            id,
            path,
            file,
        }))
    }

    /// False if another worker was first. Call [`files::sync`] on the queue before the task is run.
    pub fn claim(&mut self, workspace: &Workspace) -> io::Result<bool> {
        let claimed = claimed_file(workspace, &self.id);
        let is_ours = self.lock() && files::if_present(fs::rename(&self.path, &claimed))?.is_some();
        self.path = claimed;
        Ok(is_ours)
    }

    fn lock(&self) -> bool {
        !matches!(self.file.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Does nothing if the task has been answered or withdrawn meanwhile.
    pub fn answer(&self, workspace: &Workspace, answer: &[u8]) -> io::Result<()> {
        let result = workspace.result_file(&self.id);
        if result.symlink_metadata().is_ok() || !self.path.try_exists()? {
            return Ok(());
        }
        match files::create(&result, answer) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && result.exists() => Ok(()),
            outcome => outcome,
        }
    }
}

/// Where standard error is kept during a run. The task's own file would not do: a wake hook that ends removes it.
pub fn running_stderr(workspace: &Workspace, id: &LocalId) -> PathBuf {
    workspace.stderr_file(id).with_extension("exec")
}

/// Moves it to where `tasks ID` looks, with a last line that says what went wrong.
pub fn keep_stderr(
    workspace: &Workspace,
    id: &LocalId,
    failure: Option<&Failure>,
) -> io::Result<()> {
    let running = running_stderr(workspace, id);
    let mut said = stderr::read(&running)?.0;
    if let Some(failure) = failure {
        said = format!("{}\n(the command {failure})\n", said.trim_end());
    }
    if !said.trim().is_empty() {
        stderr::create(&workspace.stderr_file(id))?
            .write_all(said.trim_start_matches('\n').as_bytes())?;
    }
    files::remove_if_present(&running)
}

fn claimed_file(workspace: &Workspace, id: &LocalId) -> PathBuf {
    workspace.tasks.join(format!("{id}{CLAIMED}"))
}

fn ids_before(workspace: &Workspace, ending: &str) -> io::Result<Vec<LocalId>> {
    let directory: &Path = &workspace.tasks;
    let names = files::names_in(directory).map_err(files::at(directory))?;
    let parse = |name: &String| {
        workspace
            .instance
            .parse_possible(name.strip_suffix(ending)?)
    };
    Ok(names.iter().filter_map(parse).collect())
}
