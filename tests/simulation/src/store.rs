//! The daemon's work on the ledger and the workspace, on the model disk.

use std::collections::{BTreeMap, BTreeSet};

use gateway_bridge_core::disk::{
    Changes, Fault, FileMove, Findings, Known, Listing, Lists, Look, Lookup, MessageRecord,
    Presence, PutAway, Scan, Sight, Step, Survey, SyncTarget,
};
use gateway_bridge_core::tasks::{
    Conversation, End, Ending, Import, Listed, Phase, Reason, SourceFile, Task, TaskFiles,
};
use gateway_bridge_core::text::tier_map::{Caps, Entries, Reading};
use gateway_bridge_core::text::trust::Origin;
use gateway_bridge_core::text::{names, proactive};
use gateway_bridge_core::wire::ids::{ConversationId, Instance, LocalId};

use crate::Defect;
use crate::disk::Dir;
use crate::gateway::AGENT;
use crate::world::World;

/// A commit is whole and durable, as SQLite promises.
#[derive(Default)]
pub struct Ledger {
    pub tasks: BTreeMap<LocalId, Task>,
    pub texts: BTreeMap<LocalId, String>,
    pub messages: BTreeMap<String, MessageRecord>,
    pub conversations: BTreeMap<ConversationId, Conversation>,
    /// False until its first commit, and so until it has had the workspace's files imported.
    is_written: bool,
    staged_lists: Option<Lists>,
}

pub fn staged_name(id: &str) -> String {
    format!(".{id}{}", names::STAGED)
}

fn local_id(text: &str) -> Option<LocalId> {
    Instance::default().parse_local(text)
}

impl World {
    pub fn survey(&self) -> Survey {
        // Through its stored form, so that nothing survives that the real ledger would lose.
        let stored = |task: &Task| {
            serde_json::from_str(&serde_json::to_string(task).expect("JSON")).expect("a task")
        };
        let mut tasks: Vec<Task> = self
            .ledger
            .tasks
            .values()
            .filter(|task| !task.is_settled())
            .map(stored)
            .collect();
        if self.options.defect == Some(Defect::TrustReadFromFiles) {
            tasks.iter_mut().for_each(|task| {
                task.origin = self.task_files(&task.id).origin.or(Some(Origin::default()))
            });
        }
        let staged = self
            .disk
            .names(Dir::Tasks)
            .filter_map(|name| name.strip_prefix('.')?.strip_suffix(names::STAGED));
        Survey {
            tasks,
            import: (!self.ledger.is_written).then(|| self.import()),
            messages: self.ledger.messages.values().cloned().collect(),
            staged: staged.filter_map(local_id).collect(),
            abandoned: self
                .disk
                .names(Dir::Results)
                .filter(|name| proactive::parse_claim(name).is_some())
                .map(str::to_owned)
                .collect(),
            agent_id: Some(AGENT.to_owned()),
            upgrade: self.shared.upgrade.clone(),
        }
    }

    fn import(&self) -> Import {
        let read = |stem: &str| {
            self.disk
                .file(Dir::State, &format!("remote-task-{stem}.json"))
                .map_or("", |file| &file.text)
        };
        let [in_flight, mentions] = ["inflight", "mentions"]
            .map(|stem| serde_json::from_str::<BTreeSet<String>>(read(stem)).unwrap_or_default());
        let dormant: BTreeMap<String, u64> =
            serde_json::from_str(read("dormant")).unwrap_or_default();
        let aliases = self.disk.file(Dir::State, "remote-dedup-alias.json");
        let aliases: BTreeMap<LocalId, LocalId> = aliases
            .and_then(|file| serde_json::from_str(&file.text).ok())
            .unwrap_or_default();
        let listed = in_flight
            .iter()
            .chain(dormant.keys())
            .filter_map(|id| local_id(id))
            .map(|id| Listed {
                owner_mentioned: mentions.contains(id.as_str()),
                first_id: aliases.get(&id).cloned(),
                ..Listed::new(id.clone(), None, self.task_files(&id))
            });
        Import {
            listed: listed.collect(),
            ..self.import_shared()
        }
    }

    pub fn look_up(
        &self,
        Lookup {
            tasks: ids,
            reviews,
            ..
        }: &Lookup,
    ) -> Findings {
        let is_named = |task: &&Task| {
            let mut names = task.review.iter().flat_map(|review| review.names());
            names.any(|name| reviews.iter().any(|asked| asked == name))
        };
        let known = |id: &LocalId| {
            let is_forgotten = |task: &&Task| {
                self.options.defect == Some(Defect::FinishedTasksForgotten) && task.is_settled()
            };
            let task = self
                .ledger
                .tasks
                .get(id)
                .filter(|task| !is_forgotten(task))
                .cloned();
            let mut files = self.task_files(id);
            if task
                .as_ref()
                .is_some_and(|task| *task.phase() != Phase::Closed(End::Unknown))
            {
                files = TaskFiles {
                    result: files.result,
                    ..TaskFiles::default()
                };
            }
            let is_resend_wanted = self.is_resend_wanted(id);
            let source = task.as_ref().and_then(Task::source_file);
            let source = source.and_then(|source| match source {
                SourceFile::OfTask(first) => self.task_file(first),
                SourceFile::OfAsk(name) => self.disk.file(Dir::State, name),
            });
            Known {
                source: source.map(|file| file.text.clone()),
                task,
                text: self.ledger.texts.get(id).cloned(),
                files,
                is_resend_wanted,
                decision: self.requested_decision(id),
            }
        };
        Findings {
            allowed: Default::default(),
            conversations: Default::default(),
            known: ids.iter().map(known).collect(),
            agent_id: Some(AGENT.to_owned()),
            reviewed: self
                .ledger
                .tasks
                .values()
                .filter(is_named)
                .cloned()
                .collect(),
            local_time: "now".to_owned(),
            caps: Caps {
                reading: Reading::NoMap,
                last_good: Entries::new(),
                default: self.faults.cap,
                owner: None,
            },
        }
    }

    /// A request that is not empty is a decision on a review.
    fn is_resend_wanted(&self, id: &LocalId) -> bool {
        let request = self.disk.file(Dir::Resends, id.as_str());
        request.is_some_and(|file| file.text.is_empty())
    }

    pub fn queued_name(&self, id: &str) -> Option<&str> {
        self.disk
            .names(Dir::Tasks)
            .find(|name| names::live_task_ids(name).any(|found| found == id))
    }

    fn task_file(&self, id: &LocalId) -> Option<&crate::disk::File> {
        self.queued_name(id.as_str())
            .and_then(|name| self.disk.file(Dir::Tasks, name))
            .or_else(|| self.disk.file(Dir::TaskArchive, &id.file_name()))
    }

    fn task_files(&self, id: &LocalId) -> TaskFiles {
        let archived = self.disk.file(Dir::TaskArchive, &id.file_name());
        let has_result = |dir| {
            self.disk
                .names(dir)
                .any(|name| names::archived_result_ids(name).any(|found| found == id.as_str()))
        };
        let age = |file: &crate::disk::File| self.unix_time() - file.modified;
        TaskFiles {
            is_queued: self.queued_name(id.as_str()).is_some(),
            is_archived: archived.is_some(),
            origin: self.task_file(id).and_then(|file| Origin::read(&file.text)),
            archived_result: has_result(Dir::ResultArchive).then_some(End::Answered),
            set_aside: has_result(Dir::Undelivered).then_some(Reason::Imported),
            result: self
                .disk
                .stamp(Dir::Results, &id.file_name())
                .zip(self.disk.file(Dir::Results, &id.file_name()).map(age)),
            ..TaskFiles::default()
        }
    }

    pub fn scan(&self, Scan { roll_call, only }: Scan, is_unbroken: bool) -> Listing {
        let presence = |id: &LocalId| match (
            self.queued_name(id.as_str()),
            self.disk.file(Dir::TaskArchive, &id.file_name()),
        ) {
            (Some(_), _) => Presence::Queued,
            (None, Some(file)) => Presence::Archived(self.unix_time() - file.modified),
            (None, None) => Presence::Gone,
        };
        let is_in_place = |id: &LocalId| self.disk.inode(Dir::Results, &id.file_name()).is_some();
        let resends: Vec<_> = (self.disk.names(Dir::Resends).filter_map(local_id))
            .filter(|id| is_in_place(id) && self.is_resend_wanted(id))
            .collect();
        let only = only.filter(|_| is_unbroken && resends.is_empty());
        let mut names: Vec<_> = self.disk.names(Dir::Results).map(str::to_owned).collect();
        match &only {
            Some(wanted) => names.retain(|name| wanted.contains(name)),
            None => names.extend((0..self.crowd).map(|number| number.to_string())),
        }
        Listing {
            stops: Vec::new(),
            names,
            is_partial: only.is_some(),
            resends,
            decisions: self
                .disk
                .names(Dir::Resends)
                .filter_map(local_id)
                .filter(|id| !self.is_resend_wanted(id))
                .collect(),
            is_watched: self.process.can_watch,
            presence: roll_call
                .into_iter()
                .map(|id| (id.clone(), presence(&id)))
                .collect(),
        }
    }

    pub fn look(&self, look: &Look) -> Sight {
        let (Some(file), Some(stamp)) = (
            self.disk.file(Dir::Results, &look.name),
            self.disk.stamp(Dir::Results, &look.name),
        ) else {
            return Sight::Absent;
        };
        match look.time_to_wait(
            stamp,
            self.unix_time() - file.modified,
            self.process.sees_writers.then_some(file.writers > 0),
        ) {
            wait if wait.is_zero() => Sight::Text(stamp, file.text.clone()),
            wait => Sight::Unfinished(stamp, wait),
        }
    }

    pub fn perform(&mut self, step: &Step) -> Result<(), Fault> {
        self.between_steps()?;
        let now = self.unix_time();
        match step {
            Step::Stage(id, text) => {
                self.faults.use_queue()?;
                self.disk
                    .write(Dir::Tasks, &staged_name(id.as_str()), "", now);
                self.faults.use_space()?;
                self.disk
                    .write(Dir::Tasks, &staged_name(id.as_str()), text, now);
            }
            Step::StageAsk(name, text) => {
                self.faults.use_queue()?;
                self.faults.use_space()?;
                self.disk.create(Dir::State, name, text, now);
                self.disk.sync_file(Dir::State, name);
                self.disk.sync_dir(Dir::State);
            }
            Step::StageLists(lists) => {
                self.faults.use_space()?;
                self.ledger.staged_lists = Some(lists.clone());
            }
            Step::Sync(places) => places.iter().for_each(|place| self.sync(place)),
            Step::Preserve(_) if self.options.defect == Some(Defect::AnswersNotSynced) => {}
            Step::Preserve(names) => {
                names
                    .iter()
                    .for_each(|name| self.disk.sync_file(Dir::Results, name));
                self.disk.sync_dir(Dir::Results);
            }
            Step::Commit(changes) => self.commit(changes)?,
            Step::ReplaceLists => self.replace_lists(),
            Step::Publish(id) => {
                self.faults.use_queue()?;
                assert!(
                    self.disk.rename(
                        (Dir::Tasks, &staged_name(id.as_str())),
                        (Dir::Tasks, &id.file_name())
                    ),
                    "{id} was never staged"
                );
                self.meet_task_asked_again(id);
                self.check_publication(id.as_str());
                // With a hook, the agent sleeps until that wakes it.
                if (!self.process.has_hook || self.faults.may_lose_ledger) && !self.turns.are_on() {
                    self.take_task(id.as_str());
                }
            }
            Step::RemoveStaged(id) => self.disk.remove(Dir::Tasks, &staged_name(id.as_str())),
            Step::ClearRequest(id) => {
                self.disk.remove(Dir::Resends, id.as_str());
                self.disk.sync_dir(Dir::Resends);
            }
            Step::LeaveResult(id, text) => self.leave_result(id, text)?,
            Step::LeaveNote(_, note) => {
                self.faults.use_space()?;
                self.put_result(&note.name, &note.text);
                self.disk.sync_file(Dir::Results, &note.name);
                self.disk.sync_dir(Dir::Results);
            }
            Step::Claim { name, stamp, .. }
                if self.disk.stamp(Dir::Results, name) != Some(*stamp) =>
            {
                return Err(Fault::Changed);
            }
            Step::Claim { name, claimed, .. } => {
                _ = self
                    .disk
                    .rename((Dir::Results, name), (Dir::Results, claimed))
            }
            Step::HandBack { claimed, name } => {
                _ = self
                    .disk
                    .rename((Dir::Results, claimed), (Dir::Results, name))
            }
            Step::Share(_, content) => self.share(content)?,
            Step::PutAway(files) => self.put_away(files)?,
        }
        Ok(())
    }

    fn sync(&mut self, place: &SyncTarget) {
        let is_left_out = match self.options.defect {
            Some(Defect::ArchivesNotSynced) => self.process.is_putting_away,
            Some(Defect::MessagesNotRecorded) => {
                matches!(place, SyncTarget::Results | SyncTarget::ResultArchive)
            }
            _ => false,
        };
        match place {
            _ if is_left_out => {}
            SyncTarget::Staged(id) => self.disk.sync_file(Dir::Tasks, &staged_name(id.as_str())),
            SyncTarget::StagedLists => {}
            SyncTarget::Result(name) => self.disk.sync_file(Dir::Results, name),
            SyncTarget::Tasks => self.disk.sync_dir(Dir::Tasks),
            SyncTarget::TaskArchive => self.disk.sync_dir(Dir::TaskArchive),
            SyncTarget::Results => self.disk.sync_dir(Dir::Results),
            SyncTarget::ResultArchive => self.disk.sync_dir(Dir::ResultArchive),
            SyncTarget::Undelivered => self.disk.sync_dir(Dir::Undelivered),
            SyncTarget::State => self.disk.sync_dir(Dir::State),
        }
    }

    fn commit(&mut self, changes: &Changes) -> Result<(), Fault> {
        self.faults.use_space()?;
        for task in &changes.tasks {
            self.check_consumption(task);
            self.check_decision(task);
        }
        let ledger = &mut self.ledger;
        ledger.is_written = true;
        for id in &changes.withdrawn {
            ledger.tasks.remove(id);
            ledger.texts.remove(id);
        }
        for task in &changes.tasks {
            ledger.tasks.insert(task.id.clone(), task.clone());
            if !task.needs_text() {
                ledger.texts.remove(&task.id);
            }
        }
        ledger
            .texts
            .extend(changes.texts.iter().chain(&changes.kept_texts).cloned());
        ledger
            .messages
            .retain(|claimed, _| !changes.finished_messages.contains(claimed));
        ledger.messages.extend(
            changes
                .messages
                .iter()
                .map(|record| (record.claimed.clone(), record.clone())),
        );
        for (id, record) in changes.conversations.iter().cloned() {
            match record {
                Some(record) => ledger.conversations.insert(id, record),
                None => ledger.conversations.remove(&id),
            };
        }
        // A failed sync leaves it unknown whether the commit will last.
        self.fail_now_and_then()
    }

    fn replace_lists(&mut self) {
        let Some(Lists(lists)) = self.ledger.staged_lists.take() else {
            return;
        };
        for ((stem, ending), text) in Lists::NAMES.iter().zip(lists) {
            let (name, text) = (
                format!("{stem}{ending}"),
                String::from_utf8(text).expect("JSON"),
            );
            if self
                .disk
                .file(Dir::State, &name)
                .map_or(text.len() > 2, |file| file.text != text)
            {
                self.disk.create(Dir::State, &name, &text, self.unix_time());
                self.disk.sync_file(Dir::State, &name);
            }
        }
    }

    fn put_away(&mut self, PutAway { task, file }: &PutAway) -> Result<(), Fault> {
        self.process.is_putting_away = true;
        if let Some(id) = task {
            self.faults.use_archives()?;
            if let Some(name) = self.queued_name(id.as_str()).map(str::to_owned) {
                self.disk
                    .rename((Dir::Tasks, &name), (Dir::TaskArchive, &id.file_name()));
            }
            self.between_steps()?;
        }
        let Some(FileMove {
            name,
            stem,
            stamp,
            ending,
            sent,
        }) = file
        else {
            return Ok(());
        };
        let is_as_read = self
            .disk
            .stamp(Dir::Results, name)
            .is_some_and(|found| stamp.is_none_or(|read| read.describes(found)));
        let new_name = format!("{stem}-{}.txt", self.unix_time().as_nanos());
        match ending {
            Ending::Closed(_) if !is_as_read => {
                if let Some(sent) = sent {
                    let now = self.unix_time();
                    self.disk.create(Dir::ResultArchive, &new_name, sent, now);
                    self.disk.sync_file(Dir::ResultArchive, &new_name);
                }
            }
            _ if !is_as_read => {}
            Ending::Closed(_) => {
                _ = self
                    .disk
                    .rename((Dir::Results, name), (Dir::ResultArchive, &new_name))
            }
            Ending::SetAside(_) if task.as_ref().is_some_and(|id| self.is_resend_wanted(id)) => {}
            Ending::SetAside(_) => {
                self.disk.sync_file(Dir::Results, name);
                self.disk
                    .rename((Dir::Results, name), (Dir::Undelivered, &new_name));
            }
        }
        Ok(())
    }
}
