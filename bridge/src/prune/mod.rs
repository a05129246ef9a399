//! Removes the text and files of old tasks, and keeps their ids. All of it blocks.
//!
//! It works from the files and from a connection of its own to the ledger, so the command and the daemon's daily run
//! are the same, and neither needs the other to stop.

mod attachments;
mod catalog;
mod places;
mod plan;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use gateway_bridge_core::wire::ids::LocalId;

use self::places::{File, Location};
use self::plan::{Doomed, Plan};
use crate::config::Storage;
use crate::ledger::{self, Ledger, Remnant};
use crate::os::files;
use crate::workspace::{Workspace, owner, undelivered};

/// The tasks that are held in memory at once. Each round costs a few syncs.
const TASKS_IN_A_ROUND: usize = 1024;

/// Whether to remove anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Remove,
    DryRun,
}

/// What was removed, or would be.
#[derive(Default)]
pub struct Summary {
    pub tasks: Vec<LocalId>,
    files: Vec<Location>,
    pub bytes: u64,
    /// How many of the built-in worker's conversations.
    pub conversations: usize,
    /// How many tasks are as old, but not finished.
    pub unfinished: usize,
    /// Each thing that could not be removed, and why.
    pub failures: Vec<String>,
}

type Report<'a> = &'a mut dyn FnMut(usize, usize);

/// Prunes what nothing has happened to for `age`. `report` is told now and then how many tasks are done, and of how many.
pub fn run(
    storage: &Storage,
    age: Duration,
    mode: Mode,
    now: f64,
    report: Report,
) -> anyhow::Result<Summary> {
    prune(storage, age, mode, now, report).map_err(|error| match error.downcast_ref() {
        Some(ledger::Error::Damaged(_)) if Ledger::request_check(&storage.workspace).is_ok() => {
            anyhow::anyhow!(
                "{error:#}. The bridge salvages it within seconds, or when it next starts. Then prune again"
            )
        }
        _ => error,
    })
}

fn prune(
    storage: &Storage,
    age: Duration,
    mode: Mode,
    now: f64,
    report: Report,
) -> anyhow::Result<Summary> {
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
    let mut plan = Plan::new(storage, &ledger, now - age.as_secs_f64(), now)?;
    let (mut summary, mut has_judged_any) = (Summary::default(), false);
    loop {
        let round = std::iter::from_fn(|| plan.next_task().transpose()).take(TASKS_IN_A_ROUND);
        let round: Vec<_> = round.collect::<anyhow::Result<_>>()?;
        if round.is_empty() {
            break;
        }
        has_judged_any = true;
        summary.prune_round(round, &ledger, workspace, mode)?;
        report(summary.tasks.len(), summary.tasks.len() + plan.tasks_left());
    }
    let (loose, before) = (plan.loose_files(has_judged_any)?, summary.files.len());
    summary.remove(&loose, mode);
    summary.unfinished = plan.unfinished;
    summary.tasks.sort_unstable();
    summary.conversations = match mode {
        Mode::Remove => ledger.forget_conversations_before(now - age.as_secs_f64()),
        Mode::DryRun => ledger.count_conversations_before(now - age.as_secs_f64()),
    }
    .with_context(of_ledger)?;
    // Even if nothing was pruned, since the last run may have been cut short before this.
    if mode == Mode::Remove {
        sync(&summary.files[before..])?;
        tidy(workspace, &summary.files)?;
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

/// Removes what a crash left half written.
fn tidy(workspace: &Workspace, removed: &[Location]) -> io::Result<()> {
    workspace.remove_temporary_files();
    (directories_of(removed).iter())
        .try_for_each(|directory| files::remove_abandoned(directory).map_err(files::at(directory)))
}

/// Keeps a power cut from bringing these back.
fn sync(removed: &[Location]) -> io::Result<()> {
    files::sync_together(&[], &directories_of(removed))
}

fn directories_of(locations: &[Location]) -> Vec<PathBuf> {
    let mut directories = BTreeSet::new();
    directories.extend(locations.iter().map(|at| at.directory().as_os_str()));
    directories.into_iter().map(PathBuf::from).collect()
}

impl Summary {
    /// The paths of the files.
    pub fn files(&self) -> impl ExactSizeIterator<Item = String> {
        self.files.iter().map(|at| at.path().display().to_string())
    }

    fn prune_round(
        &mut self,
        mut tasks: Vec<Doomed>,
        ledger: &Ledger,
        workspace: &Workspace,
        mode: Mode,
    ) -> anyhow::Result<()> {
        let of_ledger = || format!("cannot use {}", Ledger::path(workspace).display());
        let replace = |remnants: Vec<&Remnant>| match mode {
            Mode::Remove => ledger.prune(&remnants).with_context(of_ledger),
            Mode::DryRun => Ok(Vec::new()),
        };
        // An id that only files remember is recorded before they go. Any other record goes last, since it names files,
        // and so that a full disk has space by then.
        let remnants = tasks.iter().map(|(remnant, _)| remnant);
        let changed = replace(
            remnants
                .filter(|remnant| remnant.judged.is_none())
                .collect(),
        )?;
        tasks.retain(|(remnant, _)| !changed.contains(&remnant.left.id));
        let before = self.files.len();
        tasks.retain(|(remnant, files)| {
            !is_being_resent(workspace, &remnant.left.id) && self.remove(files, mode)
        });
        if mode == Mode::Remove {
            sync(&self.files[before..])?;
        }
        let remnants = tasks.iter().map(|(remnant, _)| remnant);
        let is_still_over = |remnant: &&Remnant| !is_being_resent(workspace, &remnant.left.id);
        let changed = replace(remnants.clone().filter(is_still_over).collect())?;
        let ids = remnants.map(|remnant| remnant.left.id.clone());
        self.tasks.extend(ids.filter(|id| !changed.contains(id)));
        Ok(())
    }

    /// Whether all of them are gone.
    fn remove(&mut self, files: &[File], mode: Mode) -> bool {
        let failures = self.failures.len();
        for file in files {
            let outcome = match mode {
                Mode::Remove => files::remove_if_present(&file.location.path()),
                Mode::DryRun => Ok(()),
            };
            match outcome {
                Ok(()) => {
                    self.files.push(file.location.clone());
                    self.bytes += file.bytes;
                }
                Err(error) => self.failures.push(error.to_string()),
            }
        }
        self.failures.len() == failures
    }
}
