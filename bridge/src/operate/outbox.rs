//! The results and messages that were set aside, by either bridge, and the way back for one.
//!
//! Nothing here talks to the gateway or writes the daemon's records, so it is safe beside a running daemon.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use gateway_classifier::gateway::Verdict;
use serde::Serialize;

use super::standing::Standing;
use crate::ledger::{self, Ledger};
use crate::os::files;
use crate::workspace::undelivered::{is_ours, names};
use crate::workspace::{Workspace, reviews, undelivered};
use gateway_bridge_core::disk::{Known, RESULT_LIMIT};
use gateway_bridge_core::owner::reviews::published_body;
use gateway_bridge_core::tasks::{Decision, End, Phase, Reason, ReviewStage, Task};
use gateway_bridge_core::text::proactive::is_message;
use gateway_bridge_core::wire::ids::{LocalId, ReviewId};

/// A look-up may list every archive, and it holds the text of each task that is under review.
const LOOKED_UP_AT_ONCE: usize = 32;

/// A file in `undelivered/`.
#[derive(Clone, Serialize)]
pub struct Item {
    pub name: String,
    /// The task's id, or the message's name.
    pub id: String,
    /// When it was set aside, in Unix seconds, if its name says.
    pub at: Option<u64>,
    pub bytes: u64,
    pub reason: String,
    pub path: PathBuf,
    /// The id of the owner's review, if it was withheld.
    pub review: Option<ReviewId>,
    /// Whether its path is the review's record, as when the Python bridge withheld it.
    #[serde(skip)]
    is_record: bool,
}

/// A named instance's own, and otherwise every instance's. Oldest first.
pub fn list(workspace: &Workspace) -> anyhow::Result<Vec<Item>> {
    let names = names(workspace).map_err(files::at(&workspace.undelivered()))?;
    let mut items: Vec<_> = names
        .into_iter()
        .filter(|name| workspace.instance.name().is_none() || is_ours(workspace, name))
        .filter_map(|name| Item::read(workspace, name))
        .collect();
    items.extend(only_in_records(workspace, &items));
    items.sort_by(|a, b| (a.at, &a.name).cmp(&(b.at, &b.name)));
    Ok(items)
}

/// The answers under review that have no file of their own.
fn only_in_records(workspace: &Workspace, items: &[Item]) -> Vec<Item> {
    let ledger = Ledger::read(workspace).ok().flatten();
    let tasks = ledger.and_then(|ledger| ledger.open_tasks().ok());
    let with_file: HashSet<_> = items.iter().map(|item| &item.id).collect();
    let item = |task: Task| {
        let id = task.id.to_string();
        let review = task
            .review
            .clone()
            .filter(|_| *task.phase() == Phase::HeldForOwner(ReviewStage::Undecided))?;
        if task.chores.leftovers.is_some() || with_file.contains(&id) {
            return None;
        }
        let [path, _] = reviews::paths(workspace, &review.id);
        Some(Item {
            name: format!("{}.json", review.id),
            id,
            at: Some(task.story.began() as u64),
            bytes: reviews::withheld_body(&path)
                .filter(|text| !text.is_empty())?
                .len() as u64,
            reason: Reason::Withheld(review.reason).to_string(),
            path,
            review: Some(review.id),
            is_record: true,
        })
    };
    tasks.into_iter().flatten().filter_map(item).collect()
}

/// The one item with this file name, path, id or review.
pub fn find(workspace: &Workspace, wanted: &str) -> anyhow::Result<Item> {
    Ok(find_all(workspace, &[wanted])?.remove(0))
}

/// The same, for each of several.
pub fn find_all(workspace: &Workspace, wanted: &[impl AsRef<str>]) -> anyhow::Result<Vec<Item>> {
    let items = list(workspace)?;
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for item in &items {
        let review = item.review.as_ref().map(ReviewId::as_str);
        let names = [
            Some(&*item.name),
            Some(&*item.id),
            item.path.to_str(),
            review,
        ];
        for name in HashSet::<_>::from_iter(names.into_iter().flatten()) {
            by_name.entry(name).or_default().push(item);
        }
    }
    let find = |wanted: &str| match by_name.get(wanted).map_or(&[][..], Vec::as_slice) {
        [] => bail!("nothing called {wanted} is set aside: `outbox` lists what is"),
        [item] => Ok(Item::clone(item)),
        several => {
            let names: Vec<_> = several.iter().map(|item| item.name.as_str()).collect();
            bail!(
                "{wanted} was set aside more than once: name one of {}",
                names.join(", ")
            )
        }
    };
    wanted.iter().map(|wanted| find(wanted.as_ref())).collect()
}

/// Deletes items for good, with each copy that a review keeps. A review that is still open ends as kept private.
pub fn remove(workspace: &Workspace, items: &[Item], now: f64) -> anyhow::Result<()> {
    let mut by_instance: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for item in items {
        by_instance
            .entry(item.workspace(workspace).instance)
            .or_default()
            .push(item);
    }
    for items in by_instance.values() {
        let workspace = &items[0].workspace(workspace);
        let ledger = Ledger::read(workspace).ok().flatten();
        let mut reviewed = Vec::new();
        let removed = items.chunks(LOOKED_UP_AT_ONCE).try_for_each(|items| {
            let withheld = items.iter().filter(|item| item.review.is_some());
            let tasks = tasks_in(ledger.as_ref(), workspace, withheld.map(|item| &*item.id))?;
            for item in items {
                let task = tasks.get(&*item.id).filter(|_| item.review.is_some());
                remove_files(workspace, item, task, now)?;
                reviewed.extend(
                    task.filter(|task| task.review.is_some())
                        .map(|task| task.id.clone()),
                );
            }
            anyhow::Ok(())
        });
        drop(ledger);
        if !reviewed.is_empty() {
            let delete =
                || Ledger::open(workspace)?.map_or(Ok(()), |it| it.delete_texts(&reviewed));
            delete().context("the files are deleted, but the ledger may still hold their text")?;
        }
        removed?;
    }
    Ok(())
}

fn remove_files(
    workspace: &Workspace,
    item: &Item,
    task: Option<&Task>,
    now: f64,
) -> anyhow::Result<()> {
    let phase = task.map(Task::phase);
    ensure!(
        !matches!(
            phase,
            Some(Phase::HeldForOwner(ReviewStage::Releasing { .. }))
        ),
        "{0} has been released, and is being posted: `tasks {0}` shows what comes of that",
        item.id
    );
    // The file goes first. Once the daemon has the decision, it would move the file to the archive.
    if !item.is_record {
        files::remove_if_present(&item.path)?;
        undelivered::forget(&item.path);
    }
    match task {
        Some(task) if *task.phase() == Phase::HeldForOwner(ReviewStage::Undecided) => {
            undelivered::request_decision(workspace, task, Decision::KeepPrivate)?
        }
        // A release that the daemon has not taken up yet holds the text too.
        Some(task) if undelivered::requested_decision(workspace, &task.id).is_some() => {
            undelivered::clear_resend(workspace, &task.id)?
        }
        _ => {}
    }
    if let Some(review) = &item.review {
        reviews::delete_text(workspace, review, now)?;
    }
    Ok(())
}

/// Has the daemon post a withheld answer as its file now stands, and says what will come of it.
pub fn release(workspace: &Workspace, item: &Item, now: f64) -> anyhow::Result<String> {
    let workspace = &item.workspace(workspace);
    let task =
        task_of(workspace, &item.id)?.filter(|task| task.was_withheld() && item.review.is_some());
    let task = task.context("it was not withheld: to send it again, use `outbox resend`")?;
    ensure!(
        task.may_be_decided_from_a_shell(),
        "its review is already decided: `tasks {}` says how",
        task.id
    );
    let room = task
        .room()
        .context("its task names no room to post it in")?;
    let text = item.text()?;
    if let Err(why) = published_body(&text) {
        bail!("{why}: edit {} first", item.path.display());
    }
    let standing = Standing::read(workspace, now);
    ensure!(
        !standing.is_running_python(),
        "the Python bridge is running here, and would not post it: answer its question in your DM"
    );
    undelivered::request_decision(workspace, &task, Decision::Release(Some(text)))?;
    Ok(format!(
        "{0} is released. The bridge posts it in {room} {1}; `tasks {0}` shows what came of that.",
        task.id,
        when(&standing)
    ))
}

fn when(standing: &Standing) -> &'static str {
    match standing.assessment.verdict {
        Verdict::Alive => "now",
        _ => "once it is serving again",
    }
}

/// What is known of a task. A ledger that cannot be read is about to be rebuilt from the files that are looked at here.
fn task_of(workspace: &Workspace, id: &str) -> anyhow::Result<Option<Task>> {
    let ledger = Ledger::read(workspace).ok().flatten();
    Ok(tasks_in(ledger.as_ref(), workspace, [id])?.remove(id))
}

fn tasks_in<'a>(
    ledger: Option<&Ledger>,
    workspace: &Workspace,
    ids: impl IntoIterator<Item = &'a str>,
) -> anyhow::Result<BTreeMap<LocalId, Task>> {
    let parse = |id: &str| LocalId::try_from(id.to_owned()).ok();
    let ids: Vec<_> = ids.into_iter().filter_map(parse).collect();
    let all = ledger::look_up(ledger, false, workspace, &ids)?;
    let task = |(id, known): (LocalId, Known)| {
        let task = Task::from_files(
            &id,
            known.task,
            &known.files,
            &workspace.instance,
            None,
            0.0,
        )?;
        Some((id, task))
    };
    Ok(ids.into_iter().zip(all).filter_map(task).collect())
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
    let workspace = &item.workspace(workspace);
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
    let when = when(&standing);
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
        .parse_possible(&item.id)
        .filter(|_| !item.id.starts_with("proactive-"))
        .with_context(|| {
            format!("it is neither a task's result nor a message that this bridge sends. {BY_HAND}")
        })?;
    match task_of(workspace, &item.id)?.filter(|task| !task.may_be_resent()) {
        Some(task) if task.was_withheld() => bail!(
            "it would be withheld again, and its task is closed. Read it with `outbox show`, and post it with `outbox release` if it may go out"
        ),
        Some(task) if *task.phase() == Phase::Closed(End::AskedAgain) => {
            bail!("its task was asked again, and only that one's answer is posted. {BY_HAND}")
        }
        Some(_) => {
            bail!("its task has been answered, and the gateway posts only one answer. {BY_HAND}")
        }
        None => {}
    }
    ensure!(
        !standing.is_running_python(),
        "the Python bridge is running here, and would not send it: use its `ag2-sparrow-outbox`"
    );
    Ok(id)
}

impl Item {
    /// What it says.
    pub fn text(&self) -> io::Result<String> {
        let text = match self.is_record {
            true => Ok(reviews::withheld_body(&self.path)),
            false => files::read_text_no_follow(&self.path, RESULT_LIMIT),
        };
        Ok(text.map_err(files::at(&self.path))?.unwrap_or_default())
    }

    /// As the instance that it belongs to sees it.
    fn workspace(&self, workspace: &Workspace) -> Workspace {
        let mut own = workspace.clone();
        if !self.is_record {
            own.instance = undelivered::instance_of(&self.path);
        }
        own
    }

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
            review: LocalId::try_from(id.to_owned())
                .ok()
                .filter(|_| matches!(undelivered::imported_reason(&path), Reason::Withheld(_)))
                .map(|id| ReviewId::of(&id)),
            is_record: false,
            path,
            name,
        })
    }
}
