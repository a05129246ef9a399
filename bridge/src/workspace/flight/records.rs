//! The files behind the in-flight record. All but the dormant tasks and the mentions are the Python bridge's too.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::State;
use crate::workspace::{Workspace, files};

/// Some million ids.
const LIMIT: u64 = 64 << 20;

/// The text of each file, in the order of [`paths`].
pub(super) struct Records([Vec<u8>; 6]);

/// The list of ids comes last, so that what it names is already in the others.
pub(super) fn paths(workspace: &Workspace) -> [PathBuf; 6] {
    [
        workspace.state_file("remote-task-rooms", ".json"),
        workspace.state_file("remote-task-dormant", ".json"),
        workspace.state_file("remote-task-mentions", ".json"),
        workspace.state_file("remote-task-acks", "-leases.json"),
        workspace.state_file("remote-task-acks", ".json"),
        in_flight_file(workspace),
    ]
}

pub(super) fn in_flight_file(workspace: &Workspace) -> PathBuf {
    workspace.state_file("remote-task-inflight", ".json")
}

impl Records {
    pub fn of(state: &State) -> io::Result<Self> {
        let (tasks, acks) = (&state.tasks, &state.unconfirmed);
        let awake = tasks
            .iter()
            .filter(|(_, entry)| entry.dormant_since.is_none())
            .map(|(id, _)| id);
        // Without this, a restart after the task file was deleted would post the owner's summary in the room.
        let mentions = tasks
            .iter()
            .filter(|(_, entry)| entry.facts.owner_mentioned)
            .map(|(id, _)| id);
        Ok(Self([
            object(
                tasks
                    .iter()
                    .filter_map(|(id, entry)| Some((id, entry.facts.room.as_ref()?))),
            )?,
            object(
                tasks
                    .iter()
                    .filter_map(|(id, entry)| Some((id, entry.dormant_since?))),
            )?,
            serde_json::to_vec(&mentions.collect::<Vec<_>>())?,
            object(
                acks.iter()
                    .filter_map(|(id, lease)| Some((id, lease.as_ref()?))),
            )?,
            object(acks.keys().map(|id| (id, true)))?,
            serde_json::to_vec(&awake.chain(&state.leaving).collect::<BTreeSet<_>>())?,
        ]))
    }

    /// What the files hold now. A missing one counts as empty, and so is not written until it is needed.
    pub fn on_disk(workspace: &Workspace) -> io::Result<Self> {
        let mut records = Self::of(&State::default())?;
        for (text, path) in records.0.iter_mut().zip(paths(workspace)) {
            if let Some(found) = files::read_if_present(&path, LIMIT).map_err(files::at(&path))? {
                *text = found;
            }
        }
        Ok(records)
    }

    /// Matches nothing, so that every file is written next time.
    pub fn unknown() -> Self {
        Self(Default::default())
    }

    /// The files that must be written to turn `old` into this, and those with entries that someone has removed.
    pub fn changes_from<'a>(
        &'a self,
        old: &'a Self,
        workspace: &Workspace,
    ) -> Vec<(PathBuf, &'a [u8])> {
        let files = paths(workspace).into_iter().zip(self.0.iter().zip(&old.0));
        let is_lost = |path: &Path, text: &[u8]| text.len() > "[]".len() && !path.exists();
        files
            .filter(|(path, (new, old))| new != old || is_lost(path, new))
            .map(|(path, (new, _))| (path, new.as_slice()))
            .collect()
    }
}

/// A damaged file counts as empty: refusing to start would strand every task, not only these.
pub(super) fn read<T: DeserializeOwned + Default>(path: &Path) -> T {
    files::read_json(path, LIMIT)
        .map(Option::unwrap_or_default)
        .unwrap_or_else(|error| {
            tracing::warn!("ignoring {}, which is damaged: {error}", path.display());
            T::default()
        })
}

fn object<K: serde::Serialize + Ord, V: serde::Serialize>(
    pairs: impl Iterator<Item = (K, V)>,
) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&pairs.collect::<BTreeMap<_, _>>())?)
}
