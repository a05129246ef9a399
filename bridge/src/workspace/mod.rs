//! The files that other programs rely on: paths, atomic writes, locks, the in-flight record and watching.

pub mod files;
pub mod flight;
pub mod history;
pub mod lease;
pub mod locks;
pub(crate) mod modes;
pub mod names;
pub mod process;
pub mod seen;
pub mod status_file;
pub(crate) mod tier_file;
pub mod undelivered;
pub mod watch;

use std::io;
use std::path::{Path, PathBuf};

use crate::ids::{Instance, LocalId};

/// The three directories, and which of their bridges this is.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// Where tasks are published.
    pub tasks: PathBuf,
    /// Where answers appear.
    pub results: PathBuf,
    /// The bridge's own records.
    pub state: PathBuf,
    /// Which bridge.
    pub instance: Instance,
}

impl Workspace {
    /// The parent of the state directory.
    pub fn root(&self) -> &Path {
        self.state.parent().unwrap_or(&self.state)
    }

    /// `state/<stem><instance><ending>`.
    pub fn state_file(&self, stem: &str, ending: &str) -> PathBuf {
        self.state
            .join(format!("{stem}{}{ending}", self.instance.suffix()))
    }

    /// The status file.
    pub fn status_file(&self) -> PathBuf {
        self.state_file("gateway-status", ".json")
    }

    /// The log that is kept when no supervisor keeps one.
    pub fn log_file(&self) -> PathBuf {
        self.root()
            .join(format!("logs/gateway-bridge{}.log", self.instance.suffix()))
    }

    /// Where a task is published.
    pub fn task_file(&self, id: &LocalId) -> PathBuf {
        self.tasks.join(id.file_name())
    }

    /// Where a task is written before it is published. While this exists, it has not been.
    pub fn staged_task_file(&self, id: &LocalId) -> PathBuf {
        self.tasks.join(format!(".{id}{}", names::STAGED))
    }

    /// Where a task goes once it is answered.
    pub fn archived_task_file(&self, id: &LocalId) -> PathBuf {
        self.tasks.join("archive").join(id.file_name())
    }

    /// Where a task's answer appears.
    pub fn result_file(&self, id: &LocalId) -> PathBuf {
        self.results.join(id.file_name())
    }

    /// Where results go that the gateway accepted.
    pub fn result_archive(&self) -> PathBuf {
        self.results.join("archive")
    }

    /// Where results go that were not delivered.
    pub fn undelivered(&self) -> PathBuf {
        self.results.join("undelivered")
    }

    /// Moves a task, under whichever name a consumer gave it, to the archive. It may be there already, or deleted.
    pub fn archive_task(&self, id: &LocalId) -> io::Result<()> {
        let archived = self.archived_task_file(id);
        if files::move_if_present(&self.task_file(id), &archived)? || archived.exists() {
            return Ok(());
        }
        for name in files::names_in(&self.tasks)? {
            if names::live_task_ids(&name).any(|found| found == id.as_str()) {
                files::move_if_present(&self.tasks.join(name), &archived)?;
            }
        }
        Ok(())
    }

    /// Gives a sent file a free name in the result archive, by calling `place` until one is not taken.
    pub fn archive_result(
        &self,
        stem: &str,
        seconds: u64,
        place: impl Fn(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let archive = self.result_archive();
        files::under_free_name(
            |step| archive.join(format!("{stem}-{}.txt", seconds + step)),
            place,
        )
        .map(drop)
    }
}
