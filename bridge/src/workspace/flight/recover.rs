//! Takes over what the last process left, whether it was ours or the Python bridge, and however it ended.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::records::{self, Records};
use super::{Entry, Flight, State};
use crate::ids::LocalId;
use crate::message::facts::Facts;
use crate::sync::Shared;
use crate::workspace::seen::{self, Seen, Traces};
use crate::workspace::{Workspace, files, lease, names, undelivered};

impl Flight {
    /// Reads the record and sets it right by the directories. Blocks.
    pub fn recover(workspace: &Workspace, now: u64) -> io::Result<Self> {
        let own = |text: &str| workspace.instance.parse_local(text);
        let [rooms, dormant, mentions, leases, acks, in_flight] = records::paths(workspace);
        let rooms: BTreeMap<String, Value> = records::read(&rooms);
        let dormant: BTreeMap<String, u64> = records::read(&dormant);
        let mentions: BTreeSet<String> = records::read(&mentions);
        let in_flight: BTreeSet<String> = records::read(&in_flight);
        let settle_file = workspace.state_file("remote-task-settle-pending", ".json");
        let settling: Value = records::read(&settle_file);
        let sent: BTreeSet<_> = settling["ids"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|id| own(id.as_str()?))
            .collect();

        let listed = in_flight
            .iter()
            .chain(dormant.keys())
            .filter_map(|id| own(id));
        let ids: BTreeSet<_> = listed.chain(sent.iter().cloned()).collect();
        let staged = staged_ids(workspace)?;
        let mut traces = seen::find(workspace, &ids)?;
        let mut state = State::default();
        for id in ids {
            let found = traces.remove(&id);
            if found.is_none() && staged.contains(&id) {
                // Never published, so never acknowledged: the gateway serves it again.
                continue;
            }
            let found = found.unwrap_or_default();
            if found.archived_result.is_some() || sent.contains(&id) {
                finish_archiving(workspace, &id, &found, now)?;
                continue;
            }
            if found.set_aside && found.live_task.is_none() && !workspace.result_file(&id).exists()
            {
                continue;
            }
            let room = rooms
                .get(id.as_str())
                .and_then(Value::as_str)
                .map(str::to_owned);
            let owner_mentioned = mentions.contains(id.as_str());
            let facts = found.facts(workspace, &id).unwrap_or(Facts {
                room,
                owner_mentioned,
                ..Facts::default()
            });
            let facts = Arc::new(facts);
            let dormant_since = dormant
                .get(id.as_str())
                .copied()
                .filter(|_| !in_flight.contains(id.as_str()));
            state.tasks.insert(
                id,
                Entry {
                    dormant_since,
                    ..Entry::new(facts)
                },
            );
        }

        let leases: BTreeMap<String, Value> = records::read(&leases);
        for id in records::read::<BTreeMap<String, Value>>(&acks)
            .keys()
            .filter_map(|id| own(id))
        {
            if state.tasks.contains_key(&id) {
                let lease = leases
                    .get(id.as_str())
                    .and_then(Value::as_str)
                    .map(str::to_owned);
                state.unconfirmed.insert(id, lease);
            }
        }
        let aliases: BTreeMap<String, String> =
            records::read(&workspace.state_file("remote-dedup-alias", ".json"));
        let mut seen = Seen::scan(workspace)?;
        state.tasks.keys().for_each(|id| seen.insert(id.as_str()));
        let flight = Self {
            workspace: workspace.clone(),
            state: Shared::new(state),
            written: Shared::new(Records::on_disk(workspace)?),
            seen: Shared::new(seen),
            aliases: aliases
                .iter()
                .filter_map(|(new, first)| own(new).zip(own(first)))
                .collect(),
            changed: Notify::new(),
        };

        // The staged files are the evidence for what was just dropped, so they go only once that is written.
        flight.save()?;
        for id in staged {
            let path = workspace.staged_task_file(&id);
            files::if_present(fs::remove_file(&path)).map_err(files::at(&path))?;
        }
        if !sent.is_empty() {
            files::replace_json(&settle_file, &json!({"ids": []}))?;
        }
        remove_temporary_files(workspace);
        report_what_needs_a_person(workspace)?;
        Ok(flight)
    }
}

fn staged_ids(workspace: &Workspace) -> io::Result<BTreeSet<LocalId>> {
    let found = files::names_in(&workspace.tasks).map_err(files::at(&workspace.tasks))?;
    let ids = found
        .iter()
        .filter_map(|name| name.strip_prefix('.')?.strip_suffix(names::STAGED));
    Ok(ids
        .filter_map(|id| workspace.instance.parse_local(id))
        .collect())
}

/// The gateway has this task's answer, but the last process ended before it had put everything away.
fn finish_archiving(
    workspace: &Workspace,
    id: &LocalId,
    found: &Traces,
    now: u64,
) -> io::Result<()> {
    if found.live_task.is_some() {
        workspace.archive_task(id)?;
    }
    let result = workspace.result_file(id);
    if found.archived_result.is_none() && result.exists() {
        workspace.archive_result(id.as_str(), now, |archived| {
            files::move_new(&result, archived)
        })?;
    }
    Ok(())
}

fn remove_temporary_files(workspace: &Workspace) {
    let reasons = workspace.undelivered().join(undelivered::REASONS);
    let others = [
        lease::directory(workspace),
        workspace.result_archive(),
        reasons,
    ];
    for directory in [&workspace.state, &workspace.results]
        .into_iter()
        .chain(&others)
    {
        if let Err(error) = files::remove_abandoned(directory) {
            tracing::debug!("cannot tidy {}: {error}", directory.display());
        }
    }
}

fn report_what_needs_a_person(workspace: &Workspace) -> io::Result<()> {
    let manifest = workspace.state_file("remote-task-ack-first-manifest", ".json");
    let voice_asks = records::read::<BTreeMap<String, Value>>(&manifest).len();
    if voice_asks > 0 {
        tracing::warn!(
            "{} lists {voice_asks} voice asks that only the Python bridge can finish",
            manifest.display()
        );
    }
    for name in files::names_in(&workspace.results).unwrap_or_default() {
        if name.starts_with('.') && name.contains(".disposing-") {
            let path = workspace.results.join(name);
            tracing::warn!(
                "{path:?} is a result that the Python bridge was moving when it ended; it is left alone"
            );
        }
    }
    Ok(())
}
