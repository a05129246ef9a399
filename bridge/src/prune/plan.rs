//! Decides what is to go. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gateway_bridge_core::tasks::{End, Phase, Task, TaskFiles};
use gateway_bridge_core::text::proactive;
use gateway_bridge_core::wire::ids::LocalId;

use super::attachments;
use super::places::{self, Entry, File, Owner, Place};
use crate::config::Storage;
use crate::ledger::{Ledger, Remnant};
use crate::workspace::aliases::Aliases;
use crate::workspace::{Workspace, cards, lists, reviews};

pub struct Plan {
    /// Each with its files.
    pub tasks: Vec<(Remnant, Vec<File>)>,
    /// Files that go without a task.
    pub loose: Vec<File>,
    pub unfinished: usize,
}

enum Verdict {
    Prune(Box<Remnant>),
    /// Too new, or with nothing left to prune.
    Keep,
    Unfinished,
    /// Another program's task.
    Foreign,
    /// Nothing says that it is a task at all. It may be only another way to read a name.
    NoTask,
}

struct Judge<'a> {
    workspace: &'a Workspace,
    ledger: &'a Ledger,
    aliases: Aliases<'a>,
    agent: Option<String>,
    /// The ids that the lists have in flight, which the ledger may not have been told of yet.
    listed: BTreeSet<String>,
    time: f64,
    now: f64,
}

impl Plan {
    /// For all that nothing has happened to since `time`.
    pub fn make(storage: &Storage, ledger: &Ledger, time: f64, now: f64) -> anyhow::Result<Self> {
        let workspace = &storage.workspace;
        let entries = places::list(workspace)?;
        let mut by_id: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
        by_id.extend(
            ledger
                .ids_to_prune(time)?
                .into_iter()
                .map(|id| (id, Vec::new())),
        );
        for entry in &entries {
            for id in ids_of(entry, workspace) {
                by_id.entry(id).or_default().push(entry);
            }
        }
        let judge = Judge {
            workspace,
            ledger,
            aliases: Aliases::new(workspace),
            agent: storage.identity.agent_id(),
            listed: lists::unfinished(workspace)?,
            time,
            now,
        };
        let verdicts = by_id
            .iter()
            .map(|(id, entries)| Ok((id, judge.judge(id, entries)?)));
        let verdicts: BTreeMap<_, _> = verdicts.collect::<anyhow::Result<_>>()?;

        // A name that could as well be that of a task that stays, stays.
        let is_free = |entry: &Entry| {
            let mut verdicts = ids_of(entry, workspace)
                .into_iter()
                .map(|id| &verdicts[&id]);
            verdicts.all(|verdict| matches!(verdict, Verdict::Prune(_) | Verdict::NoTask))
        };
        let (mut taken, mut files_of) = (BTreeSet::new(), BTreeMap::new());
        for (id, verdict) in &verdicts {
            let Verdict::Prune(remnant) = verdict else {
                continue;
            };
            let own: Vec<_> = by_id[*id].iter().filter(|entry| is_free(entry)).collect();
            let task_files = own.iter().filter(|entry| entry.is_task_file());
            let review = remnant
                .judged
                .as_ref()
                .and_then(|task| task.review.as_ref());
            // Attachments go before the file that names them, in case this is cut short.
            let paths = task_files
                .flat_map(|entry| attachments::listed_in(&entry.file.path, &storage.media))
                .chain(
                    remnant
                        .judged
                        .iter()
                        .flat_map(|task| task.downloads.clone()),
                )
                .chain(
                    review
                        .into_iter()
                        .flat_map(|review| reviews::paths(workspace, &review.id)),
                );
            let files = paths
                .filter_map(File::at)
                .chain(own.iter().map(|entry| entry.file.clone()));
            let files: Vec<_> = files
                .filter(|file| taken.insert(file.path.clone()))
                .collect();
            files_of.insert(*id, files);
        }

        let is_loose = |entry: &&Entry| match (entry.owner(), entry.place) {
            (Owner::Message, _)
            | (Owner::Note(_), _)
            | (_, Place::Stderr | Place::Reasons | Place::Records) => {
                let ids = ids_of(entry, workspace);
                let is_nobodys = |id| match &verdicts[id] {
                    Verdict::Foreign => entry.place == Place::Stderr,
                    verdict => matches!(verdict, Verdict::NoTask),
                };
                matches!(entry.owner(), Owner::Message)
                    || !ids.is_empty() && ids.iter().all(is_nobodys)
            }
            _ => false,
        };
        let mut loose: Vec<_> = entries
            .iter()
            .filter(is_loose)
            .map(|entry| entry.file.clone())
            .collect();
        // A card keeps the note that came with its click. Only the instance with no name has cards.
        if workspace.instance.name().is_none() {
            loose.extend(places::files_in(&cards::archive(workspace), false)?);
        }
        loose.retain(|file| file.written_at <= time);
        let kept = entries
            .iter()
            .filter(|entry| entry.is_task_file() && !taken.contains(&entry.file.path));
        let unclaimed = attachments::unclaimed(
            storage,
            kept.map(|entry| entry.file.path.as_path()),
            time,
            now,
        )?;
        let awaited: BTreeSet<PathBuf> = ledger
            .open_tasks()?
            .into_iter()
            .flat_map(|task| task.downloads)
            .collect();
        loose.extend(
            unclaimed
                .into_iter()
                .filter(|file| !taken.contains(&file.path) && !awaited.contains(&file.path)),
        );
        // Nobody can tell whose text a damaged ledger has.
        let damaged = Ledger::damaged_copy(workspace)
            .into_iter()
            .filter_map(File::at);
        loose.extend(damaged.filter(|file| !files_of.is_empty() || file.written_at <= time));

        let unfinished = verdicts.iter().filter(|(id, verdict)| {
            matches!(verdict, Verdict::Unfinished)
                && by_id[**id]
                    .iter()
                    .any(|entry| entry.file.written_at <= time)
        });
        Ok(Self {
            unfinished: unfinished.count(),
            loose,
            tasks: verdicts
                .into_iter()
                .filter_map(|(id, verdict)| match verdict {
                    Verdict::Prune(remnant) => Some((*remnant, files_of.remove(id)?)),
                    _ => None,
                })
                .collect(),
        })
    }
}

/// This instance's tasks that a file may belong to.
fn ids_of(entry: &Entry, workspace: &Workspace) -> Vec<LocalId> {
    let names = match entry.owner() {
        Owner::Task(names) => names,
        Owner::Note(name) => vec![name],
        Owner::Message => Vec::new(),
    };
    names
        .into_iter()
        .filter_map(|name| workspace.instance.parse_possible(name))
        .collect()
}

impl Judge<'_> {
    fn judge(&self, id: &LocalId, entries: &[&Entry]) -> anyhow::Result<Verdict> {
        let recorded = self.ledger.task(id)?;
        if recorded.is_none() && self.aliases.parse_own(id.as_str()).is_none() {
            return Ok(Verdict::Foreign);
        }
        let has = |wanted: &dyn Fn(&Entry) -> bool| entries.iter().any(|entry| wanted(entry));
        let is_in = |place| has(&|entry| entry.place == place);
        let is_being_sent = has(&|entry| {
            entry.place == Place::Results && proactive::parse_claim(entry.file.name()).is_some()
        });
        if self.listed.contains(id.as_str())
            || recorded
                .as_ref()
                .map_or(is_in(Place::Held), |task| !task.is_settled())
            || is_being_sent
            || is_in(Place::Results) && super::is_being_resent(self.workspace, id)
        {
            return Ok(Verdict::Unfinished);
        }
        let is_new = has(&|entry| entry.file.written_at > self.time);
        if is_new && recorded.as_ref().is_some_and(Task::is_ours) {
            return Ok(Verdict::Keep);
        }

        let mut files = TaskFiles::default();
        entries
            .iter()
            .filter_map(|entry| entry.as_evidence())
            .for_each(|found| found.add_to(&mut files));
        let (instance, agent) = (&self.workspace.instance, self.agent.as_deref());
        let Some(task) = Task::from_files(id, recorded.clone(), &files, instance, agent, self.now)
        else {
            return Ok(Verdict::NoTask);
        };
        let is_dated_by_files = task.is_only_imported() && !entries.is_empty();
        let only_we_write = |entry: &Entry| {
            matches!(entry.place, Place::Reasons | Place::Records | Place::Held)
                || matches!(entry.owner(), Owner::Note(_))
        };
        Ok(if !task.is_ours() && !has(&only_we_write) {
            if has(&Entry::is_task_file) {
                Verdict::Foreign
            } else {
                Verdict::NoTask
            }
        } else if *task.phase() == Phase::Closed(End::Unknown)
            && !task.was_pruned()
            && (files.is_queued || is_in(Place::Results))
        {
            Verdict::Unfinished
        } else if is_new || !(task.was_over_by(self.time) || is_dated_by_files) {
            Verdict::Keep
        } else {
            Verdict::Prune(Box::new(Remnant {
                judged: recorded,
                left: task.pruned(self.now),
            }))
        })
    }
}
