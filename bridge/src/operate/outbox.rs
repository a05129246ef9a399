//! The results and messages that were set aside, by either bridge, and the way back for one.
//!
//! Nothing here talks to the gateway or writes the daemon's records, so it is safe beside a running daemon.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use gateway_classifier::gateway::Verdict;
use serde::Serialize;

use super::standing::Standing;
use crate::ledger::{self, Ledger};
use crate::workspace::undelivered::{is_ours, names};
use crate::workspace::{Workspace, files, undelivered};
use gateway_bridge_core::disk::RESULT_LIMIT;
use gateway_bridge_core::tasks::{Phase, Task};
use gateway_bridge_core::text::proactive::is_message;
use gateway_bridge_core::wire::ids::LocalId;

/// A file in `undelivered/`.
#[derive(Serialize)]
pub struct Item {
    pub name: String,
    /// The task's id, or the message's name.
    pub id: String,
    /// When it was set aside, in Unix seconds, if its name says.
    pub at: Option<u64>,
    pub bytes: u64,
    pub reason: String,
    pub path: PathBuf,
}

/// A named instance's own, and otherwise every instance's. Oldest first.
pub fn list(workspace: &Workspace) -> anyhow::Result<Vec<Item>> {
    let names = names(workspace).map_err(files::at(&workspace.undelivered()))?;
    let mut items: Vec<_> = names
        .into_iter()
        .filter(|name| workspace.instance.name().is_none() || is_ours(workspace, name))
        .filter_map(|name| Item::read(workspace, name))
        .collect();
    items.sort_by(|a, b| (a.at, &a.name).cmp(&(b.at, &b.name)));
    Ok(items)
}

/// The one item with this file name, path or id.
pub fn find(workspace: &Workspace, wanted: &str) -> anyhow::Result<Item> {
    let mut items = list(workspace)?;
    items
        .retain(|item| item.name == wanted || item.id == wanted || item.path.as_os_str() == wanted);
    let names: Vec<_> = items.iter().map(|item| item.name.as_str()).collect();
    ensure!(
        names.len() < 2,
        "{wanted} was set aside more than once: name one of {}",
        names.join(", ")
    );
    items
        .pop()
        .with_context(|| format!("nothing called {wanted} is set aside: `outbox` lists what is"))
}

/// Deletes an item for good.
pub fn remove(item: &Item) -> io::Result<()> {
    files::remove_if_present(&item.path)?;
    undelivered::forget(&item.path);
    Ok(())
}

/// Hands an item back to the daemon, and says what will come of it.
pub fn resend(workspace: &Workspace, item: &Item, now: f64) -> anyhow::Result<String> {
    ensure!(
        item.bytes <= RESULT_LIMIT,
        "it is larger than the limit of {} MiB: shorten {} first",
        RESULT_LIMIT >> 20,
        item.path.display()
    );
    let name = format!("{}.txt", item.id);
    let workspace = &Workspace {
        instance: undelivered::instance_of(&item.path),
        ..workspace.clone()
    };
    let standing = Standing::read(workspace, now);
    let task = if is_message(&name) {
        None
    } else {
        Some(open_task(workspace, item, &standing)?)
    };

    let place = workspace.results.join(name);
    let taken = || {
        format!(
            "{} is waiting to be sent, and would be overwritten: try again later",
            place.display()
        )
    };
    ensure!(!place.exists(), taken());
    // The request comes first. Without it the daemon would take the file for a second answer.
    if let Some(id) = &task {
        let request = undelivered::resend_requests(workspace).join(id.as_str());
        files::replace_durably(&request, b"").map_err(files::at(&request))?;
    }
    match files::move_new(&item.path, &place) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(taken()),
        moved => moved.map_err(files::at(&item.path))?,
    }
    undelivered::forget(&item.path);
    let when = if standing.assessment.verdict == Verdict::Alive {
        "now"
    } else {
        "once it is serving again"
    };
    Ok(format!(
        "{} is back in the queue. The bridge sends it {when}; if that is refused, it returns here.",
        item.id
    ))
}

/// The item's task, if sending the item could still reach whoever asked.
fn open_task(workspace: &Workspace, item: &Item, standing: &Standing) -> anyhow::Result<LocalId> {
    const BY_HAND: &str = "Read it with `outbox show`, and pass it on yourself if it should go out";
    let id = workspace
        .instance
        .parse_local(&item.id)
        .filter(|_| !item.id.starts_with("proactive-"))
        .with_context(|| {
            format!("it is neither a task's result nor a message that this bridge sends. {BY_HAND}")
        })?;
    // A ledger that cannot be read is about to be rebuilt from the same files that are looked at here.
    let ledger = Ledger::read(workspace).ok().flatten();
    let known = ledger::look_up(ledger.as_ref(), false, workspace, std::slice::from_ref(&id))?
        .pop()
        .unwrap_or_default();
    match Task::from_files(
        &id,
        known.task,
        &known.files,
        &workspace.instance,
        None,
        0.0,
    )
    .filter(|task| !task.may_be_resent())
    {
        Some(Task {
            phase: Phase::SetAside(_),
            ..
        }) => bail!("it would be withheld again, and its task is closed. {BY_HAND}"),
        Some(_) => {
            bail!("its task has been answered, and the gateway posts only one answer. {BY_HAND}")
        }
        None => {}
    }
    ensure!(
        !(standing.is_running() && standing.state.is_none()),
        "the Python bridge is running here, and would not send it: use its `ag2-sparrow-outbox`"
    );
    Ok(id)
}

impl Item {
    /// `None` if it is no file, or has just gone.
    fn read(workspace: &Workspace, name: String) -> Option<Self> {
        let path = workspace.undelivered().join(&name);
        let bytes = fs::symlink_metadata(&path)
            .ok()
            .filter(|found| !found.is_dir())?
            .len();
        let (id, at, named_reason) = undelivered::parse_name(&name);
        let noted =
            files::read_text_no_follow(&undelivered::reason_file(&path), files::SETTINGS_LIMIT)
                .ok()
                .flatten();
        let reason = noted.unwrap_or_else(|| {
            named_reason
                .unwrap_or("no reason was recorded; see the log")
                .to_owned()
        });
        Some(Self {
            id: id.to_owned(),
            at,
            bytes,
            reason,
            path,
            name,
        })
    }
}
