//! Moves tasks, results and messages. Each move is harmless to do again. All of it blocks.

use std::io;
use std::path::Path;

use gateway_bridge_core::disk::{FileMove, PutAway, Stamp};
use gateway_bridge_core::tasks::{Ending, Reason};
use gateway_bridge_core::wire::ids::LocalId;

use super::claims::Claims;
use super::results::stamp_at;
use super::{Workspace, undelivered};
use crate::os::files;

/// Does a batch of moves, with at most one listing of the queue among them.
pub struct Mover<'a> {
    workspace: &'a Workspace,
    claims: &'a mut Claims,
    queue: Option<Vec<String>>,
}

impl<'a> Mover<'a> {
    pub fn new(workspace: &'a Workspace, claims: &'a mut Claims) -> Self {
        Self {
            workspace,
            claims,
            queue: None,
        }
    }

    pub fn put_away(&mut self, PutAway { task, file }: &PutAway, now: u64) -> io::Result<()> {
        let workspace = self.workspace;
        if let Some(id) = task {
            self.archive_task(id)
                .map_err(files::at(&workspace.task_archive()))?;
        }
        let Some(file) = file else { return Ok(()) };
        let path = workspace.results.join(&file.name);
        match &file.ending {
            Ending::Closed(_) => self
                .archive_result(file, &path, now)
                .map_err(files::at(&workspace.result_archive())),
            Ending::SetAside(_)
                if task
                    .as_ref()
                    .is_some_and(|id| undelivered::is_resend_wanted(workspace, id)) =>
            {
                Ok(())
            }
            Ending::SetAside(reason) if is_as_read(&path, file.stamp)? => {
                files::sync_content(&path);
                let moved =
                    undelivered::set_aside(workspace, &path, &file.stem, &reason.to_string());
                files::was_moved(&path, moved)
                    .map(drop)
                    .map_err(files::at(&workspace.undelivered()))
            }
            Ending::SetAside(_) => Ok(()),
        }
    }

    /// Moves a task, under whichever name a worker gave it, to the archive. It may be there already, or deleted.
    pub fn archive_task(&mut self, id: &LocalId) -> io::Result<()> {
        let (workspace, archived) = (self.workspace, self.workspace.archived_task_file(id));
        if files::move_if_present(&workspace.task_file(id), &archived)? || archived.exists() {
            return Ok(());
        }
        for name in self.claims.names_of(workspace, id, &mut self.queue)? {
            files::move_if_present(&workspace.tasks.join(name), &archived)?;
        }
        Ok(())
    }

    /// The archive holds what was sent. Anything else at the name is a second result.
    fn archive_result(&self, file: &FileMove, path: &Path, now: u64) -> io::Result<()> {
        self.workspace.archive_result(&file.stem, now, |archived| {
            if is_as_read(path, file.stamp)?
                && files::was_moved(path, files::move_new(path, archived))?
            {
                // A worker can replace the file between the look and the move. Only a copy has another inode.
                let is_copy_of = |read: Stamp, found: Stamp| {
                    (read.size, read.modified) == (found.size, found.modified)
                };
                if is_as_read(archived, file.stamp)?
                    || file
                        .stamp
                        .zip(stamp_at(archived)?)
                        .is_some_and(|(read, found)| is_copy_of(read, found))
                {
                    return Ok(());
                }
                // What was appended in that moment is more of the answer, and is sent from its old place.
                let found = stamp_at(archived)?.map(|found| found.inode);
                if found == file.stamp.map(|read| read.inode)
                    && files::move_new(archived, path).is_ok()
                {
                    return Ok(());
                }
                undelivered::set_aside(
                    self.workspace,
                    archived,
                    &file.stem,
                    &Reason::Second.to_string(),
                )?;
            }
            file.sent
                .iter()
                .try_for_each(|sent| files::create(archived, sent.as_bytes()))
        })
    }

    /// False if another bridge took the file first, or it is no longer what was read.
    pub fn claim(&self, name: &str, claimed: &str, read: Stamp) -> io::Result<bool> {
        let path = self.workspace.results.join(claimed);
        if !files::move_if_present(&self.workspace.results.join(name), &path)? {
            return Ok(false);
        }
        let is_as_read = stamp_at(&path)? == Some(read);
        if !is_as_read {
            self.hand_back(claimed, name)?;
        }
        Ok(is_as_read)
    }

    /// A newer message may have taken the name. This one then gets another.
    pub fn hand_back(&self, claimed: &str, name: &str) -> io::Result<()> {
        let results = &self.workspace.results;
        let (stem, ending) = name.split_once('.').unwrap_or((name, "txt"));
        let free_name = |step| {
            results.join(if step == 0 {
                name.to_owned()
            } else {
                format!("{stem}-{step}.{ending}")
            })
        };
        files::if_present(files::under_free_name(free_name, |path| {
            files::move_new(&results.join(claimed), path)
        }))
        .map(drop)
    }
}

fn is_as_read(path: &Path, read: Option<Stamp>) -> io::Result<bool> {
    Ok(stamp_at(path)?.is_some_and(|found| read.is_none_or(|read| read.describes(found))))
}
