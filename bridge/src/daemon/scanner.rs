//! Lists the results directory, and keeps a watch on it. All of it blocks.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use gateway_bridge_core::disk::{Fault, Listing, Presence, Scan};
use gateway_bridge_core::retry::Streak;
use gateway_bridge_core::text::names;
use gateway_bridge_core::wire::ids::LocalId;
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Settings;
use crate::os::files;
use crate::workspace::watch::{WatchEvent, Watcher};
use crate::workspace::{Workspace, stops, undelivered};

pub struct Scanner {
    events: UnboundedSender<WatchEvent>,
    watcher: Option<Watcher>,
    watch_failures: Streak,
}

impl Scanner {
    pub fn new(events: UnboundedSender<WatchEvent>) -> Self {
        Self {
            events,
            watcher: None,
            watch_failures: Streak::default(),
        }
    }

    pub fn scan(
        &mut self,
        settings: &Settings,
        Scan { roll_call, only }: Scan,
    ) -> Result<Listing, Fault> {
        let (workspace, directory) = (&settings.workspace, &settings.workspace.results);
        let fault = |error| Fault::Io(files::at(directory)(error).to_string());
        files::make_directory(directory).map_err(fault)?;
        let is_unbroken =
            (self.watcher.as_ref()).is_some_and(|watcher| watcher.is_watching(directory));
        if settings.watch_results && !is_unbroken {
            self.start_watching(directory);
        }
        let resends = undelivered::requested_resends(workspace).unwrap_or_default();
        let only = only.filter(|_| is_unbroken && resends.is_empty());
        Ok(Listing {
            stops: stops::requested(workspace).unwrap_or_default(),
            is_partial: only.is_some(),
            names: match only {
                Some(names) => those_in(directory, names),
                None => files::names_in(directory),
            }
            .map_err(fault)?,
            resends,
            decisions: undelivered::requested_decisions(workspace).unwrap_or_default(),
            is_watched: self.watcher.is_some(),
            // A queue that cannot be listed says nothing of any task.
            presence: call_roll(workspace, roll_call).unwrap_or_default(),
        })
    }

    fn start_watching(&mut self, directory: &Path) {
        let started = Watcher::start(directory, self.events.clone());
        if let Err(error) = &started
            && self.watch_failures.extend().is_some()
        {
            tracing::warn!(
                "cannot watch {}: {error}; scanning it instead",
                directory.display()
            );
        }
        self.watcher = started.ok();
        if self.watcher.is_some() {
            self.watch_failures = Streak::default();
        }
    }
}

fn those_in(directory: &Path, mut names: Vec<String>) -> io::Result<Vec<String>> {
    files::check_directory(directory)?;
    names.retain(|name| directory.join(name).symlink_metadata().is_ok());
    Ok(names)
}

fn call_roll(workspace: &Workspace, ids: Vec<LocalId>) -> io::Result<Vec<(LocalId, Presence)>> {
    // Only a task that a worker has renamed or moved costs a listing.
    if ids.iter().all(|id| workspace.task_file(id).exists()) {
        return Ok(ids.into_iter().map(|id| (id, Presence::Queued)).collect());
    }
    let queue = files::names_in(&workspace.tasks)?;
    let queued: HashSet<_> = queue
        .iter()
        .flat_map(|name| names::live_task_ids(name))
        .collect();
    let presence = |id: &LocalId| {
        if queued.contains(id.as_str()) {
            return Presence::Queued;
        }
        files::age(&workspace.archived_task_file(id)).map_or(Presence::Gone, Presence::Archived)
    };
    Ok(ids
        .into_iter()
        .map(|id| (id.clone(), presence(&id)))
        .collect())
}
