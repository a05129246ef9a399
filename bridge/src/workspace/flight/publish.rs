//! Makes a batch of tasks durable, in an order that survives a crash at any step.
//!
//! 1. Each task is written under its staged name and synced, with the directory.
//! 2. The in-flight record gains the ids. Any earlier, a crash would leave an id in flight with nothing to show
//!    that it was never published; any later, an agent could be working on a task that no record knows.
//! 3. Each task is renamed into place.
//! 4. Both directories are synced. Only then may the gateway be told.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::records::{self, Records};
use super::{Entry, Flight};
use crate::ids::LocalId;
use crate::message::facts::Facts;
use crate::workspace::files;

/// The file system commits syncs that wait together in one go.
const SYNC_THREADS: usize = 8;

/// A task to take into flight.
pub struct NewTask<'a> {
    /// Its id.
    pub id: &'a LocalId,
    /// What its answer will be judged by.
    pub facts: Arc<Facts>,
    /// The task file's text. `None` if the task was published before.
    pub content: Option<&'a str>,
}

impl Flight {
    /// Takes tasks into flight, and calls `on_published` for each new file. Blocks.
    ///
    /// After an error, those that [`Self::contains`] were published, and none is yet safe to acknowledge.
    pub fn publish(
        &self,
        tasks: &[NewTask],
        mut on_published: impl FnMut(&NewTask),
    ) -> io::Result<()> {
        let workspace = &self.workspace;
        let mut written = self.written.lock();
        let mut next = self.state.lock().clone();
        let entry = |task: &NewTask| Entry::new(task.facts.clone());
        next.tasks
            .extend(tasks.iter().map(|task| (task.id.clone(), entry(task))));
        let records = Records::of(&next)?;
        drop(next);

        // Freeing a replaced file's blocks can take milliseconds. While these are open, that waits until the end.
        let _replaced = records::paths(workspace).map(|path| files::open_regular(&path));
        if let Err(error) = self.stage_and_record(tasks, &records, &written) {
            // The record may name these ids, so their staged files must go on saying that they were not published.
            *written = Records::unknown();
            return Err(error);
        }
        *written = records;

        for task in tasks {
            self.seen.lock().insert(task.id.as_str());
            // In flight first: an agent can answer before the rename returns.
            self.state.lock().tasks.insert(task.id.clone(), entry(task));
            if task.content.is_some() {
                let path = workspace.task_file(task.id);
                if let Err(error) = fs::rename(workspace.staged_task_file(task.id), &path) {
                    self.state.lock().tasks.remove(task.id);
                    return Err(files::at(&path)(error));
                }
                on_published(task);
            }
        }
        sync_together(&[&workspace.tasks, &workspace.state])
    }

    fn stage_and_record(
        &self,
        tasks: &[NewTask],
        records: &Records,
        written: &Records,
    ) -> io::Result<()> {
        let workspace = &self.workspace;
        let in_queue = files::at(&workspace.tasks);
        files::make_directory(&workspace.tasks).map_err(&in_queue)?;
        let mut new_files = Vec::new();
        for (id, content) in tasks
            .iter()
            .filter_map(|task| Some((task.id, task.content?)))
        {
            let path = workspace.staged_task_file(id);
            fs::write(&path, content).map_err(&in_queue)?;
            new_files.push(path);
        }
        let mut new_records = Vec::new();
        for (path, bytes) in records.changes_from(written, workspace) {
            new_records.push((files::stage(&path, bytes).map_err(files::at(&path))?, path));
        }

        // Task files are opened again one by one, since a large batch would run out of descriptors.
        let paths = new_files
            .iter()
            .map(PathBuf::as_path)
            .chain(new_records.iter().map(|(file, _)| file.path()));
        sync_together(&paths.chain([workspace.tasks.as_path()]).collect::<Vec<_>>())?;
        for (file, path) in new_records {
            file.persist(&path)
                .map_err(|error| files::at(&path)(error.error))?;
        }
        Ok(())
    }
}

fn sync_together(paths: &[&Path]) -> io::Result<()> {
    let sync = |share: &[&Path]| {
        share
            .iter()
            .try_for_each(|path| files::sync(path).map_err(files::at(path)))
    };
    std::thread::scope(|scope| {
        let mut shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS));
        let own = shares.next().unwrap_or_default();
        let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || sync(share));
        let others: Vec<_> = shares.map(spawn).collect();
        sync(own)?;
        others.into_iter().try_for_each(|thread| {
            thread?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
