//! Gathers what the last process left, for the core to take over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gateway_bridge_core::disk::Survey;
use gateway_bridge_core::tasks::{
    Attempts, End, FoundReview, Import, Listed, Phase, Predecessor, Task, Upload,
};
use gateway_bridge_core::text::trust::{Origin, headers};
use gateway_bridge_core::text::{names, proactive, task_file};
use gateway_bridge_core::wire::ids::LocalId;
use gateway_bridge_core::wire::served::Served;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Error, Ledger};
use crate::os::{files, process};
use crate::workspace::aliases::Aliases;
use crate::workspace::task_files::{self, Reach};
use crate::workspace::{Workspace, asks, lists, results, reviews};

/// What the ledger may have missed.
#[derive(Clone, Copy)]
pub struct Gap {
    pub predecessor: Predecessor,
    /// The ledger is an older copy, so its records may be behind the lists.
    pub is_older_copy: bool,
}

/// The files are imported if there is a gap, or the record of a task in flight cannot be read.
pub fn survey(
    ledger: Option<&Ledger>,
    workspace: &Workspace,
    agent: Option<&str>,
    mut gap: Option<Gap>,
) -> Result<Survey, Error> {
    let mut survey = Survey::default();
    if let Some(ledger) = ledger {
        (survey.tasks, survey.messages) = (ledger.open_tasks()?, ledger.messages()?);
    }
    for task in survey.tasks.iter().filter(|task| task.is_stand_in()) {
        tracing::warn!(
            "the ledger's record of {} cannot be read; rebuilding it from the workspace's files",
            task.id
        );
        gap.get_or_insert(Gap {
            predecessor: Predecessor::Other,
            is_older_copy: false,
        });
    }
    if let Some(gap) = gap {
        let open = std::mem::take(&mut survey.tasks);
        survey.import = Some(import(ledger, workspace, agent, open, gap)?);
        // A message may have set out since the copy was made.
        for record in &mut survey.messages {
            record.attempts.message_started |= gap.is_older_copy;
        }
    }
    let aliases = Aliases::new(workspace);
    // The ledger has a task a moment before the lists do.
    let open = |id: &str| survey.tasks.iter().find(|task| task.id.as_str() == id);
    let own = |id: &str| aliases.parse_own(id).or_else(|| Some(open(id)?.id.clone()));
    for name in files::names_in(&workspace.tasks).map_err(files::at(&workspace.tasks))? {
        survey.staged.extend(names::staged_id(&name).and_then(own));
    }
    for name in files::names_in(&workspace.results).unwrap_or_default() {
        // In a container, each process has the id of the one before it.
        if proactive::parse_claim(&name)
            .is_some_and(|(_, pid)| pid == std::process::id() || !process::is_running(pid))
        {
            survey.abandoned.push(name);
        } else if name.starts_with('.') && name.contains(".disposing-") {
            let path = workspace.results.join(name);
            tracing::warn!(
                "{path:?} is a result that the Python bridge was moving when it ended; it is left alone"
            );
        }
    }
    Ok(survey)
}

/// Whether the agent has a listed task of which the ledger knows nothing. The ledger is written first, so it has then
/// lost its latest writes, as when its write-ahead log is deleted after a kill.
pub fn has_lost_tasks(ledger: &Ledger, workspace: &Workspace) -> Result<bool, Error> {
    let mut unknown = Vec::new();
    for id in lists::in_flight(workspace)
        .iter()
        .filter_map(|id| workspace.instance.parse_possible(id))
    {
        if ledger.task(&id)?.is_none() {
            unknown.push(id);
        }
    }
    Ok(!task_files::find(workspace, &unknown, Reach::Queue)?.is_empty())
}

/// Removes what must not be imported twice, once the ledger has it.
pub fn forget_imported(ledger: &Ledger, workspace: &Workspace) -> Result<(), Error> {
    for (path, served) in held_tasks(workspace) {
        if ledger
            .task(&workspace.instance.local_id(&served.id))?
            .is_some()
        {
            files::remove_if_present(&path)?;
        }
    }
    let settling = settling_file(workspace);
    if !sent_ids(workspace).is_empty() {
        files::replace_json(&settling, &json!({"ids": []}))?;
    }
    Ok(())
}

fn import(
    ledger: Option<&Ledger>,
    workspace: &Workspace,
    agent: Option<&str>,
    open: Vec<Task>,
    gap: Gap,
) -> Result<Import, Error> {
    let [
        aliases,
        marks,
        manifest,
        rooms,
        dormant,
        mentions,
        leases,
        acks,
        in_flight,
    ] = lists::paths(workspace);
    let has_lists = matches!(
        files::read_json::<Vec<String>>(&in_flight, lists::LIMIT),
        Ok(Some(_))
    );
    let [rooms, leases, acks]: [BTreeMap<String, Value>; 3] =
        [rooms, leases, acks].map(|path| read(&path));
    let [mentions, in_flight]: [BTreeSet<String>; 2] =
        [mentions, in_flight].map(|path| read(&path));
    let dormant: BTreeMap<String, u64> = read(&dormant);
    let aliases: BTreeMap<String, String> = read(&aliases);
    let marks: BTreeMap<String, Value> = read(&marks);
    let mut held_asks = asks::entries(workspace, read(&manifest));
    let sent = sent_ids(workspace);

    let own = |text: &String| workspace.instance.parse_possible(text);
    let listed = in_flight
        .iter()
        .chain(dormant.keys())
        .chain(&sent)
        .filter_map(own)
        .chain(held_asks.keys().cloned());
    let mut ids: BTreeSet<LocalId> = listed.collect();
    let unlisted: BTreeSet<_> = (open.iter().map(|task| task.id.clone()))
        .filter(|id| has_lists && !ids.contains(id))
        .collect();
    ids.extend(open.into_iter().map(|task| task.id));
    let mut stranded = BTreeMap::new();
    if let Some(ledger) = ledger {
        stranded = ledger.stranded_tasks()?;
        ids.extend(stranded.keys().cloned());
        ids.extend(ledger.ids_set_aside()?);
    }
    let mut found = task_files::find(workspace, &ids, Reach::Everywhere)?;
    let mut import = Import {
        predecessor: gap.predecessor,
        held: held_tasks(workspace)
            .into_iter()
            .map(|(_, served)| served)
            .collect(),
        listed: Vec::new(),
        reviews: own_reviews(ledger, workspace, agent)?,
        consumed: reviews::find_owed(workspace),
    };
    for id in ids {
        let text_in =
            |list: &BTreeMap<String, Value>| Some(list.get(id.as_str())?.as_str()?.to_owned());
        let mut files = found.remove(&id).unwrap_or_default();
        files.result = results::stamp_and_age(&workspace.result_file(&id));
        let mut recorded = ledger.map_or(Ok(None), |ledger| ledger.task(&id))?;
        if let Some(served) = stranded.remove(&id).filter(|_| !files.show_publication()) {
            // It is taken in afresh, as one is that was withdrawn and is served again.
            import.held.push(served);
            let Some(task) = &mut recorded else { continue };
            task.import_as_withdrawn();
        }
        let is_behind = gap.is_older_copy || recorded.as_ref().is_some_and(Task::is_stand_in);
        let first_id = aliases.get(id.as_str()).and_then(own);
        let is_first_listed = |first: &LocalId| in_flight.contains(first.as_str());
        if first_id.as_ref().is_some_and(is_first_listed) && !files.show_publication() {
            // The Python bridge ended before it published it.
            continue;
        }
        if aliases.contains_key(id.reasked().as_str()) && files.archived_result.is_some() {
            files.archived_result = Some(End::AskedAgain);
        }
        if first_id.is_none() && is_reasked(workspace, &id)? {
            // Nothing says which task it is for, so its answer must be set aside.
            files.origin = None;
        }
        let wire_id = workspace
            .instance
            .gateway_id(first_id.as_ref().unwrap_or(&id));
        let held = held_asks.remove(&id).map(|entry| {
            let origin = asks::read(workspace, &entry.staged).and_then(|text| Origin::read(&text));
            (entry, origin)
        });
        import.listed.push(Listed {
            missing_since: dormant
                .get(id.as_str())
                .copied()
                .filter(|_| !in_flight.contains(id.as_str())),
            has_left_lists: is_behind && unlisted.contains(&id),
            room: text_in(&rooms),
            owner_mentioned: mentions.contains(id.as_str()),
            owes_ack: acks.contains_key(id.as_str()),
            lease: text_in(&leases),
            was_sent: sent.contains(id.as_str()),
            first_id,
            attempts: tried_uploads(workspace, &id),
            is_ask: marks.contains_key(wire_id.as_str()),
            held,
            ..Listed::new(id.clone(), recorded, files)
        });
    }
    Ok(import)
}

impl Ledger {
    /// The tasks that only the ledger has, and of which it has lost the record but not the text.
    fn stranded_tasks(&self) -> Result<BTreeMap<LocalId, Served>, Error> {
        let mut stranded = BTreeMap::new();
        for id in self.ids("SELECT id FROM texts", [])? {
            let is_lost = |task: Task| *task.phase() == Phase::Closed(End::Unknown);
            if self.task(&id)?.is_none_or(is_lost)
                && let Some(served) = self.text(&id)?.and_then(|text| Served::parse(&text).ok())
                && self.instance.local_id(&served.id) == id
            {
                stranded.insert(id, served);
            }
        }
        Ok(stranded)
    }

    /// A person may have had their results sent since.
    fn ids_set_aside(&self) -> Result<Vec<LocalId>, Error> {
        let sql = r#"SELECT id FROM tasks WHERE instr(record, '"phase":{"set_aside"')"#;
        self.ids(sql, [])
    }

    /// Brings the records up to date that a running bridge does not have, in a ledger that has replaced its own.
    ///
    /// It has every open task, so the others have ended. The history will show how, unless a review does.
    pub fn endings_apart_from(
        &self,
        known: &[Task],
        workspace: &Workspace,
    ) -> Result<Vec<Task>, Error> {
        let known: BTreeSet<_> = known.iter().map(|task| &task.id).collect();
        let (mut tasks, set_aside) = (self.open_tasks()?, self.ids_set_aside()?);
        for id in &set_aside {
            tasks.extend(self.task(id)?.filter(Task::is_settled));
        }
        tasks.retain(|task| !known.contains(&task.id));
        let files = task_files::find(workspace, &set_aside, Reach::Everywhere)?;
        let reviews = reviews::find_all(workspace).into_iter();
        let reviews: BTreeMap<_, _> = reviews
            .map(|(_, found)| (found.task.clone(), found))
            .collect();
        for task in &mut tasks {
            task.end_as_found(files.get(&task.id), reviews.get(&task.id));
        }
        Ok(tasks)
    }
}

/// Every instance keeps its records in the one directory.
fn own_reviews(
    ledger: Option<&Ledger>,
    workspace: &Workspace,
    agent: Option<&str>,
) -> Result<Vec<FoundReview>, Error> {
    let (mut own, aliases) = (Vec::new(), Aliases::new(workspace));
    for (id, mut found) in reviews::find_all(workspace) {
        if let Some(ledger) = ledger {
            found.recorded = ledger.reviewed(id.as_str())?.or(ledger.task(&found.task)?);
        }
        found.result = results::stamp_at(&workspace.result_file(&found.task)).unwrap_or_default();
        let is_own = match found.agent().zip(agent) {
            // Such an id names no instance, and its alias may have gone with its lease.
            Some((its, ours)) if found.task.may_be_reasked() => its == ours,
            _ => aliases.parse_own(found.task.as_str()).is_some(),
        };
        if is_own || found.recorded.is_some() {
            own.push(found);
        }
    }
    Ok(own)
}

fn is_reasked(workspace: &Workspace, id: &LocalId) -> Result<bool, Error> {
    let has_count = |text: String| headers(&text).any(|(key, _)| key == task_file::AGAIN);
    Ok(id.may_be_reasked() && task_files::text_of(workspace, id)?.is_some_and(has_count))
}

fn settling_file(workspace: &Workspace) -> PathBuf {
    workspace.state_file("remote-task-settle-pending", ".json")
}

/// The tasks whose result the Python bridge sent and did not get to archive.
fn sent_ids(workspace: &Workspace) -> BTreeSet<String> {
    let settling: Value = read(&settling_file(workspace));
    settling["ids"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|id| Some(id.as_str()?.to_owned()))
        .collect()
}

/// The first release kept each such task in a file of its own. One that is imported twice counts as served again.
fn held_tasks(workspace: &Workspace) -> Vec<(PathBuf, Served)> {
    let directory = workspace.state_file("remote-task-held", "");
    let names = files::names_in(&directory).unwrap_or_default();
    let read = |name| {
        let path = directory.join(name);
        let text = files::read_text(&path, task_files::TASK_FILE_LIMIT).ok()??;
        Some((path, Served::parse(&text).ok()?))
    };
    names.into_iter().filter_map(read).collect()
}

/// The first release noted each path that it had tried, with why it was not sent if it was not.
fn tried_uploads(workspace: &Workspace, id: &LocalId) -> Attempts {
    let tried: BTreeMap<String, Option<String>> = read(
        &workspace
            .state_file("remote-task-uploads", "")
            .join(id.as_str()),
    );
    let uploads = tried
        .into_iter()
        .map(|(path, fault)| (path, fault.map_or(Upload::Sent, Upload::Failed)));
    Attempts {
        uploads: uploads.collect(),
        ..Attempts::default()
    }
}

/// A damaged file counts as empty: refusing to start would strand every task, not only these.
fn read<T: DeserializeOwned + Default>(path: &Path) -> T {
    files::read_json(path, lists::LIMIT)
        .map(Option::unwrap_or_default)
        .unwrap_or_else(|error| {
            tracing::warn!("ignoring {}, which is damaged: {error}", path.display());
            T::default()
        })
}
