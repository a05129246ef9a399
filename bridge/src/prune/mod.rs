//! Removes the text and files of old tasks, and keeps their ids. All of it blocks.
//!
//! It works from the files and from a connection of its own to the ledger, so the command and the daemon's daily run
//! are the same, and neither needs the other to stop.

mod attachments;
mod places;
mod plan;

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use anyhow::Context;
use gateway_bridge_core::wire::ids::LocalId;
use serde::Serialize;

use self::places::File;
use self::plan::Plan;
use crate::config::Storage;
use crate::ledger::{self, Ledger, Remnant};
use crate::os::files;
use crate::workspace::{Workspace, owner, undelivered};

/// Whether to remove anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Remove,
    DryRun,
}

/// What was removed, or would be.
#[derive(Default, Serialize)]
pub struct Summary {
    pub tasks: Vec<LocalId>,
    pub files: Vec<String>,
    pub bytes: u64,
    /// How many tasks are as old, but not finished.
    pub unfinished: usize,
    /// Each thing that could not be removed, and why.
    pub failures: Vec<String>,
}

/// Prunes what nothing has happened to for `age`.
pub fn run(storage: &Storage, age: Duration, mode: Mode, now: f64) -> anyhow::Result<Summary> {
    prune(storage, age, mode, now).map_err(|error| match error.downcast_ref() {
        Some(ledger::Error::Damaged(_)) if Ledger::ask_for_check(&storage.workspace).is_ok() => {
            anyhow::anyhow!(
                "{error:#}. The bridge salvages it within seconds, or when it next starts. Then prune again"
            )
        }
        _ => error,
    })
}

fn prune(storage: &Storage, age: Duration, mode: Mode, now: f64) -> anyhow::Result<Summary> {
    let workspace = &storage.workspace;
    let path = Ledger::path(workspace);
    let of_ledger = || format!("cannot use {}", path.display());
    let ledger = match mode {
        Mode::Remove => Ledger::open(workspace),
        Mode::DryRun => Ledger::read(workspace),
    };
    let ledger = ledger.with_context(of_ledger)?.with_context(|| {
        format!(
            "there is no ledger at {} to remember the ids in: start the bridge once",
            path.display()
        )
    })?;
    let Plan {
        mut tasks,
        loose,
        unfinished,
    } = Plan::make(storage, &ledger, now - age.as_secs_f64(), now)?;
    let mut summary = Summary {
        unfinished,
        ..Summary::default()
    };
    let replace = |remnants: Vec<&Remnant>| match mode {
        Mode::Remove => ledger.prune(&remnants).with_context(of_ledger),
        Mode::DryRun => Ok(Vec::new()),
    };

    // An id that only files remember is recorded before they go. Any other record goes last, since it names files, and
    // so that a full disk has room by then.
    let remnants = tasks.iter().map(|(remnant, _)| remnant);
    let changed = replace(
        remnants
            .filter(|remnant| remnant.judged.is_none())
            .collect(),
    )?;
    tasks.retain(|(remnant, _)| !changed.contains(&remnant.left.id));
    summary.remove(&loose, mode);
    tasks.retain(|(remnant, files)| {
        !is_being_resent(workspace, &remnant.left.id) && summary.remove(files, mode)
    });
    if mode == Mode::Remove {
        tidy(
            workspace,
            loose
                .iter()
                .chain(tasks.iter().flat_map(|(_, files)| files)),
        )?;
    }
    let remnants = tasks.iter().map(|(remnant, _)| remnant);
    let changed = replace(
        remnants
            .clone()
            .filter(|remnant| !is_being_resent(workspace, &remnant.left.id))
            .collect(),
    )?;
    summary.tasks = remnants
        .map(|remnant| remnant.left.id.clone())
        .filter(|id| !changed.contains(id))
        .collect();
    // Even if nothing was pruned, since the last run may have been cut short before this.
    if mode == Mode::Remove {
        let forgotten = owner::forget_words(workspace, now - age.as_secs_f64());
        summary
            .failures
            .extend(forgotten.err().map(|error| error.to_string()));
        ledger.empty_log().with_context(of_ledger)?;
    }
    Ok(summary)
}

/// A person may ask for that at any moment.
fn is_being_resent(workspace: &Workspace, id: &LocalId) -> bool {
    undelivered::is_resend_wanted(workspace, id) && workspace.result_file(id).exists()
}

/// Removes what a crash left half written, and keeps a power cut from bringing anything back.
fn tidy<'a>(workspace: &Workspace, removed: impl Iterator<Item = &'a File>) -> io::Result<()> {
    workspace.remove_temporary_files();
    let directories: BTreeSet<_> = removed.filter_map(|file| file.path.parent()).collect();
    directories.into_iter().try_for_each(|directory| {
        files::remove_abandoned(directory)
            .and_then(|()| files::sync(directory))
            .map_err(files::at(directory))
    })
}

impl Summary {
    /// Whether all of them are gone.
    fn remove(&mut self, files: &[File], mode: Mode) -> bool {
        let failures = self.failures.len();
        for file in files {
            let outcome = match mode {
                Mode::Remove => files::remove_if_present(&file.path),
                Mode::DryRun => Ok(()),
            };
            match outcome {
                Ok(()) => {
                    self.files.push(file.path.display().to_string());
                    self.bytes += file.bytes;
                }
                Err(error) => self.failures.push(error.to_string()),
            }
        }
        self.failures.len() == failures
    }
}
