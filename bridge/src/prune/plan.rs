//! Decides what is to go, a task at a time. It changes nothing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gateway_bridge_core::tasks::{End, Phase, Task, TaskFiles};
use gateway_bridge_core::text::proactive;
use gateway_bridge_core::wire::ids::LocalId;

use super::attachments;
use super::catalog::{Catalog, Seen};
use super::places::{self, File, Named, Owner, Place};
use crate::config::Storage;
use crate::ledger::{Ledger, Remnant};
use crate::workspace::aliases::Aliases;
use crate::workspace::{cards, lists, reviews};

/// A task that is to go, with its files.
pub type Doomed = (Remnant, Vec<File>);

/// A name that is still there, with its file.
type Entry<'a> = (&'a Named, File);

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

pub struct Plan<'a> {
    storage: &'a Storage,
    ledger: &'a Ledger,
    aliases: Aliases<'a>,
    agent: Option<String>,
    /// The ids that the lists have in flight, which the ledger may not have been told of yet.
    listed: BTreeSet<String>,
    /// The finished tasks that came too lately to be pruned.
    recent: Seen,
    catalog: Catalog,
    /// The ledger's old tasks that are still to be judged, and then the names whose tasks it may not have.
    old: std::vec::IntoIter<LocalId>,
    names: std::ops::Range<usize>,
    judged: Seen,
    /// The paths that are to go.
    taken: Seen,
    /// How many tasks are as old, but not finished.
    pub unfinished: usize,
    time: f64,
    now: f64,
}

impl<'a> Plan<'a> {
    /// For all that nothing has happened to since `time`.
    pub fn new(
        storage: &'a Storage,
        ledger: &'a Ledger,
        time: f64,
        now: f64,
    ) -> anyhow::Result<Self> {
        let (workspace, mut old, mut recent) = (&storage.workspace, Vec::new(), Seen::default());
        ledger.visit_prunable(|id, began| match began <= time {
            true => old.extend(LocalId::try_from(id.to_owned())),
            false => drop(recent.insert(id)),
        })?;
        let catalog = Catalog::list(workspace, &recent)?;
        Ok(Self {
            storage,
            ledger,
            aliases: Aliases::new(workspace),
            agent: storage.identity.agent_id(),
            listed: lists::unfinished(workspace)?,
            recent,
            old: old.into_iter(),
            names: catalog.numbers(),
            catalog,
            judged: Seen::default(),
            taken: Seen::default(),
            unfinished: 0,
            time,
            now,
        })
    }

    /// How many of the ledger's old tasks are still to be judged.
    pub fn tasks_left(&self) -> usize {
        self.old.len()
    }

    /// `None` once there are no more.
    pub fn next_task(&mut self) -> anyhow::Result<Option<Doomed>> {
        while let Some(id) = self.next_id() {
            let entries = self.entries(&id);
            match self.judge(&id, &entries)? {
                Verdict::Prune(remnant) => {
                    let mut files = self.files_of(&remnant, entries)?;
                    files.retain(|file| self.taken.insert(&file.location.path()));
                    return Ok(Some((*remnant, files)));
                }
                Verdict::Unfinished => {
                    let is_old = entries.iter().any(|(_, file)| file.written_at <= self.time);
                    self.unfinished += usize::from(is_old);
                }
                Verdict::Keep | Verdict::Foreign | Verdict::NoTask => {}
            }
        }
        Ok(None)
    }

    fn next_id(&mut self) -> Option<LocalId> {
        let is_new = |id: &LocalId| self.judged.insert(id.as_str());
        if let Some(id) = self.old.find(is_new) {
            return Some(id);
        }
        while !self.names.is_empty() {
            let named = self.catalog.get(self.names.start);
            if !self.taken.contains(&named.location.path())
                && let Some(id) =
                    (self.ids_of(named).into_iter()).find(|id| self.judged.insert(id.as_str()))
            {
                return Some(id);
            }
            self.names.next();
        }
        None
    }

    fn files_of(&self, remnant: &Remnant, entries: Vec<Entry>) -> anyhow::Result<Vec<File>> {
        let mut own = Vec::new();
        for (named, file) in entries {
            // A name that could as well be that of a task that stays, stays.
            let mut others = self.ids_of(named);
            others.retain(|id| *id != remnant.left.id);
            let goes = |verdict: &Verdict| matches!(verdict, Verdict::Prune(_) | Verdict::NoTask);
            if self.verdicts(&others)?.iter().all(goes) {
                own.push((named, file));
            }
        }
        let task_files = own.iter().filter(|(named, _)| named.is_task_file());
        let reviews = remnant.judged.iter().flat_map(|task| &task.review);
        // Attachments go before the file that names them, in case this is cut short.
        let paths = task_files
            .flat_map(|(named, _)| {
                attachments::listed_in(&named.location.path(), &self.storage.media)
            })
            .chain(
                remnant
                    .judged
                    .iter()
                    .flat_map(|task| task.downloads.clone()),
            )
            .chain(reviews.flat_map(|review| reviews::paths(&self.storage.workspace, &review.id)));
        let files = paths.filter_map(File::at);
        Ok(files
            .chain(own.iter().map(|(_, file)| file.clone()))
            .collect())
    }

    /// The files that go without a task. Ask once every task has been given.
    pub fn loose_files(&self, has_pruned: bool) -> anyhow::Result<Vec<File>> {
        let (workspace, mut loose) = (&self.storage.workspace, Vec::new());
        for named in self
            .catalog
            .numbers()
            .map(|number| self.catalog.get(number))
        {
            let is_loose = match (named.owner(), named.place) {
                (Owner::Message, _) => true,
                (Owner::Note(_), _) | (_, Place::Stderr | Place::Reasons | Place::Records)
                    if !self.taken.contains(&named.location.path()) =>
                {
                    let verdicts = self.verdicts(&self.ids_of(named))?;
                    let is_nobodys = |verdict: &Verdict| match verdict {
                        Verdict::Foreign => named.place == Place::Stderr,
                        verdict => matches!(verdict, Verdict::NoTask),
                    };
                    !verdicts.is_empty() && verdicts.iter().all(is_nobodys)
                }
                _ => false,
            };
            let file = is_loose.then(|| named.location.file()).flatten();
            loose.extend(file.filter(|file| file.written_at <= self.time));
        }
        // A card keeps the note that came with its click. Only the instance with no name has cards.
        if workspace.instance.name().is_none() {
            loose.extend(places::old_files_in(&cards::archive(workspace), self.time)?);
        }
        let open = self.ledger.open_tasks()?.into_iter();
        let awaited: BTreeSet<PathBuf> = open.flat_map(|task| task.downloads).collect();
        let mut unclaimed = attachments::unclaimed(self.storage, &self.taken, self.time, self.now)?;
        unclaimed.retain(|file| !awaited.contains(&file.location.path()));
        loose.extend(unclaimed);
        // Nobody can tell whose text a damaged ledger has.
        let damaged = Ledger::damaged_copy(workspace)
            .into_iter()
            .filter_map(File::at);
        loose.extend(damaged.filter(|file| has_pruned || file.written_at <= self.time));
        Ok(loose)
    }

    /// This instance's tasks that a file may belong to.
    fn ids_of(&self, named: &Named) -> Vec<LocalId> {
        let parse = |stem| self.storage.workspace.instance.parse_possible(stem);
        named.stems().into_iter().filter_map(parse).collect()
    }

    fn entries(&self, id: &LocalId) -> Vec<Entry<'_>> {
        let names = self.catalog.of(id);
        names
            .filter_map(|named| Some((named, named.location.file()?)))
            .collect()
    }

    fn verdicts(&self, ids: &[LocalId]) -> anyhow::Result<Vec<Verdict>> {
        ids.iter()
            .map(|id| self.judge(id, &self.entries(id)))
            .collect()
    }

    fn judge(&self, id: &LocalId, entries: &[Entry]) -> anyhow::Result<Verdict> {
        let workspace = &self.storage.workspace;
        let recorded = self.ledger.task(id)?;
        if recorded.is_none() && self.aliases.parse_own(id.as_str()).is_none() {
            return Ok(Verdict::Foreign);
        }
        let has = |wanted: &dyn Fn(&Named) -> bool| entries.iter().any(|(named, _)| wanted(named));
        let is_in = |place| has(&|entry| entry.place == place);
        let is_being_sent = has(&|entry| {
            entry.place == Place::Results && proactive::parse_claim(entry.location.name()).is_some()
        });
        if self.listed.contains(id.as_str())
            || recorded
                .as_ref()
                .map_or(is_in(Place::Held), |task| !task.is_settled())
            || is_being_sent
            || is_in(Place::Results) && super::is_being_resent(workspace, id)
        {
            return Ok(Verdict::Unfinished);
        }
        let is_new = entries.iter().any(|(_, file)| file.written_at > self.time);
        if self.recent.contains(id.as_str())
            || is_new && recorded.as_ref().is_some_and(Task::is_ours)
        {
            return Ok(Verdict::Keep);
        }

        // Reading the files is slow, and they add nothing to the record of a task whose end the bridge saw.
        let is_known = recorded.as_ref().is_some_and(|task| {
            !task.is_only_imported() && *task.phase() != Phase::Closed(End::Unknown)
        });
        let mut files = TaskFiles::default();
        entries
            .iter()
            .filter(|_| !is_known)
            .filter_map(|(named, _)| named.as_evidence())
            .for_each(|found| found.add_to(&mut files));
        let (instance, agent) = (&workspace.instance, self.agent.as_deref());
        let Some(task) = Task::from_files(id, recorded.clone(), &files, instance, agent, self.now)
        else {
            return Ok(Verdict::NoTask);
        };
        let is_dated_by_files = task.is_only_imported() && !entries.is_empty();
        let only_we_write = |entry: &Named| {
            matches!(entry.place, Place::Reasons | Place::Records | Place::Held)
                || matches!(entry.owner(), Owner::Note(_))
        };
        Ok(if !task.is_ours() && !has(&only_we_write) {
            if has(&Named::is_task_file) {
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
