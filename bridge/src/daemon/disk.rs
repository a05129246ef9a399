//! Does the core's work on the ledger and the workspace. All of it blocks, and one job runs at a time.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use gateway_bridge_core::disk::{
    Fault, Findings, Lookup, Shared, Step, StepResult, Survey, SyncTarget, perform,
};
use gateway_bridge_core::text::tier_map::Caps;
use gateway_bridge_core::wire::ids::LocalId;

use super::publisher::Desk;
use super::records::Records;
use crate::clock;
use crate::config::Settings;
use crate::os::files;
use crate::workspace::claims::Claims;
use crate::workspace::envelope::Stamper;
use crate::workspace::moves::Mover;
use crate::workspace::tier_file::TierFile;
use crate::workspace::{
    Workspace, allowed, asks, downloads, lists, owner, reviews, stops, task_files, undelivered,
};

pub struct Disk {
    settings: Arc<Settings>,
    desk: Arc<Desk>,
    pub records: Records,
    lists: Option<lists::Writer>,
    tier_file: Option<TierFile>,
    stamper: Stamper,
    claims: Claims,
}

impl Disk {
    pub fn new(settings: Arc<Settings>, desk: Arc<Desk>, records: Records) -> Self {
        Self {
            stamper: Stamper::new(settings.entrypoint.is_some()),
            desk,
            settings,
            records,
            lists: None,
            tier_file: None,
            claims: Claims::default(),
        }
    }

    pub fn load(&mut self) -> Result<Survey, Fault> {
        let survey = self.records.survey()?;
        self.settings.workspace.remove_temporary_files();
        let media = &self.settings.media.directory;
        if let Err(error) = downloads::remove_partial(media, &self.settings.workspace.instance) {
            tracing::debug!("cannot tidy {}: {error}", media.display());
        }
        // So that a broken map is logged at start, and not only when a task comes.
        self.caps();
        Ok(Survey {
            agent_id: self.settings.identity.agent_id(),
            upgrade: owner::read_upgrade(&self.settings.workspace),
            ..survey
        })
    }

    pub fn look_up(&mut self, lookup: &Lookup, now: f64) -> Result<Findings, Fault> {
        let mut known = self.records.look_up(&lookup.tasks)?;
        for (id, known) in lookup.tasks.iter().zip(&mut known) {
            if lookup.task_files.contains(id) {
                // A file that cannot be read costs only its own task.
                known.source = task_files::queued_text_of(&self.settings.workspace, id)
                    .ok()
                    .flatten();
            }
        }
        Ok(Findings {
            known,
            reviewed: self.records.reviewed(&lookup.reviews)?,
            agent_id: self.settings.identity.agent_id(),
            local_time: clock::local_time(UNIX_EPOCH + Duration::from_secs_f64(now)),
            caps: self.caps(),
            allowed: allowed::senders(&self.settings.workspace),
            conversations: self.records.conversations(&lookup.conversations)?,
        })
    }

    fn caps(&mut self) -> Caps {
        let settings = &self.settings;
        let open = || {
            TierFile::open(
                settings.tier_map.clone(),
                &settings.workspace,
                settings.tier,
            )
        };
        self.tier_file.get_or_insert_with(open).refresh()
    }

    pub fn write(&mut self, steps: Vec<Step>, now: u64) -> Vec<(Step, StepResult)> {
        let workspace = &self.settings.workspace;
        let lists = self
            .lists
            .get_or_insert_with(|| lists::Writer::new(workspace));
        let mut mover = Mover::new(workspace, &mut self.claims);
        let results = perform(steps, |step| {
            let outcome = match step {
                Step::Commit(changes) => return self.records.commit(changes),
                Step::Claim {
                    name,
                    claimed,
                    stamp,
                } => match mover.claim(name, claimed, *stamp) {
                    Ok(false) => return Err(Fault::Changed),
                    outcome => outcome.map(drop).map_err(files::at(&workspace.results)),
                },
                Step::Stage(id, text) => stage(workspace, id, &self.stamper.apply(workspace, text)),
                Step::StageAsk(name, text) => {
                    asks::write(workspace, name, &self.stamper.apply(workspace, text))
                }
                Step::StageLists(new) => lists.stage(new),
                Step::Sync(places) => sync(workspace, places, lists),
                Step::Preserve(names) => {
                    names
                        .iter()
                        .for_each(|name| files::sync_content(&workspace.results.join(name)));
                    sync(workspace, &[SyncTarget::Results], lists)
                }
                Step::ReplaceLists => lists.replace(workspace),
                Step::Publish(id) => {
                    fs::rename(workspace.staged_task_file(id), workspace.task_file(id))
                        .map_err(files::at(&workspace.task_file(id)))
                }
                Step::RemoveStaged(id) => files::remove_if_present(&workspace.staged_task_file(id)),
                Step::ClearRequest(id) => {
                    stops::clear(workspace, id).and(undelivered::clear_resend(workspace, id))
                }
                Step::LeaveNote(_, note) => files::replace_durably(
                    &workspace.results.join(&note.name),
                    note.text.as_bytes(),
                )
                .map_err(files::at(&workspace.results)),
                Step::LeaveResult(id, text) => {
                    match files::create(&workspace.result_file(id), text.as_bytes()) {
                        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                        outcome => outcome.map_err(files::at(&workspace.results)),
                    }
                }
                Step::Share(_, content) => {
                    return share(content, &self.settings, &self.desk, &self.records, now);
                }
                Step::HandBack { claimed, name } => mover.hand_back(claimed, name),
                Step::PutAway(files) => mover.put_away(files, now),
            };
            outcome.map_err(|error| Fault::Io(error.to_string()))
        });
        lists.discard_staged();
        results
    }
}

fn share(
    content: &Shared,
    settings: &Settings,
    desk: &Desk,
    records: &Records,
    now: u64,
) -> Result<(), Fault> {
    let workspace = &settings.workspace;
    let outcome = match content {
        Shared::Routing(agent, dm) => {
            let routing = owner::Routing {
                agent,
                gateway: &settings.credential.url.to_string(),
                binding: desk.bind(settings, agent),
                dm: dm.as_deref(),
            };
            owner::write_routing(workspace, routing)
        }
        Shared::Upgrade(upgrade) => owner::write_upgrade(workspace, upgrade.as_ref()),
        Shared::Activity(activity) => owner::write_activity(workspace, activity),
        Shared::OwedResult(id, body) => reviews::write_owed(workspace, id, body.as_deref()),
        Shared::Review(record) => {
            let text = records.withheld(&record.task)?;
            let archived = match record.is_dealt_with {
                true => undelivered::archive_withheld(workspace, &record.task, now),
                false => Ok(()),
            };
            reviews::write(workspace, record, text, now).and(archived)
        }
    };
    outcome.map_err(|error| Fault::Io(error.to_string()))
}

/// A task that can get no answer is better left with the gateway.
fn stage(workspace: &Workspace, id: &LocalId, text: &str) -> io::Result<()> {
    files::check_directory(&workspace.results).map_err(files::at(&workspace.results))?;
    files::make_directory(&workspace.tasks)
        .and_then(|()| fs::write(workspace.staged_task_file(id), text))
        .map_err(files::at(&workspace.tasks))
}

fn sync(workspace: &Workspace, places: &[SyncTarget], lists: &lists::Writer) -> io::Result<()> {
    let (mut staged, mut directories) = (Vec::new(), Vec::new());
    for place in places {
        match place {
            SyncTarget::Staged(id) => staged.push(workspace.staged_task_file(id)),
            SyncTarget::StagedLists => staged.extend(lists.staged().map(PathBuf::from)),
            SyncTarget::Result(name) => files::sync_content(&workspace.results.join(name)),
            SyncTarget::Tasks => directories.push(workspace.tasks.clone()),
            SyncTarget::TaskArchive => directories.push(workspace.task_archive()),
            SyncTarget::Results => directories.push(workspace.results.clone()),
            SyncTarget::ResultArchive => directories.push(workspace.result_archive()),
            SyncTarget::Undelivered => directories.push(workspace.undelivered()),
            SyncTarget::State => directories.push(workspace.state.clone()),
        }
    }
    files::sync_together(&staged, &directories)
}
