//! The files that other programs rely on: paths, locks, the lists of tasks in flight, and watching.

pub(crate) mod aliases;
pub(crate) mod allowed;
pub(crate) mod asks;
pub(crate) mod attachment;
pub(crate) mod binding;
pub(crate) mod cards;
pub(crate) mod claims;
pub(crate) mod downloads;
pub(crate) mod envelope;
pub(crate) mod history;
pub(crate) mod host;
pub(crate) mod lease;
pub(crate) mod lists;
pub mod locks;
pub(crate) mod moves;
pub(crate) mod owner;
pub(crate) mod results;
pub(crate) mod reviews;
pub(crate) mod room_checks;
pub(crate) mod status_file;
pub(crate) mod stderr;
pub(crate) mod stops;
pub(crate) mod task_files;
pub(crate) mod tier_file;
pub(crate) mod undelivered;
pub(crate) mod watch;

use std::io;
use std::path::{Path, PathBuf};

use gateway_bridge_core::text::names;
use gateway_bridge_core::wire::ids::{Instance, LocalId};

use crate::os::files;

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
        self.task_archive().join(id.file_name())
    }

    pub(crate) fn task_archive(&self) -> PathBuf {
        self.tasks.join("archive")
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
        moves::Mover::new(self, &mut claims::Claims::default()).archive_task(id)
    }

    /// Removes what processes that were killed left half written.
    pub(crate) fn remove_temporary_files(&self) {
        let reasons = self.undelivered().join(undelivered::REASONS);
        let lock = lease::directory(self);
        let [reviews, old_reviews] = reviews::directories(self);
        let written_in = [
            &self.state,
            &self.results,
            &lock,
            &reasons,
            &reviews,
            &old_reviews,
        ];
        let moved_to = [
            self.task_archive(),
            self.result_archive(),
            self.undelivered(),
            self.results.clone(),
        ];
        let written = written_in
            .into_iter()
            .map(|directory| (directory, files::remove_abandoned(directory)));
        let moved = moved_to
            .iter()
            .map(|directory| (directory, files::remove_abandoned_copies(directory)));
        for (directory, outcome) in written.chain(moved) {
            if let Err(error) = outcome {
                tracing::debug!("cannot tidy {}: {error}", directory.display());
            }
        }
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
