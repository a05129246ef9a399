//! The tasks that have been taken and not yet answered.
//!
//! They are kept in the Python bridge's own files, so that either program can finish the other's work. Additions
//! are synced before the ack. Removals are gathered and written later, since the archive says what is finished.

mod publish;
mod records;
mod recover;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

pub use publish::NewTask;
use tokio::sync::Notify;

use self::records::Records;
use super::seen::Seen;
use super::{Workspace, files};
use crate::ids::{GatewayId, LocalId};
use crate::message::facts::Facts;
use crate::sync::Shared;

/// How long a task that has lost its file can still be answered.
const DORMANT_FOR_S: u64 = 7 * 24 * 3600;

/// The in-flight record.
pub struct Flight {
    workspace: Workspace,
    state: Shared<State>,
    /// What the files hold. Locked for the whole of a write, so that an older record never replaces a newer.
    written: Shared<Records>,
    seen: Shared<Seen>,
    /// The Python bridge asks some tasks again under a new id, whose answer is posted under the first.
    aliases: BTreeMap<LocalId, LocalId>,
    changed: Notify,
}

#[derive(Clone, Default)]
struct State {
    tasks: BTreeMap<LocalId, Entry>,
    /// Finished tasks that the record must go on listing until the archives have been synced.
    leaving: BTreeSet<LocalId>,
    /// Acks that are still owed, each with its lease.
    unconfirmed: BTreeMap<LocalId, Option<String>>,
}

#[derive(Clone)]
struct Entry {
    /// As they were at intake, so that nothing that edits or deletes the task file changes them.
    facts: Arc<Facts>,
    /// When the task was found to have no file. It is then not counted as in flight, but a late answer is sent.
    dormant_since: Option<u64>,
    /// It has been served again since its result last went out, so that result may not have ended the lease.
    served_again: bool,
}

impl Entry {
    fn new(facts: Arc<Facts>) -> Self {
        Self {
            facts,
            dormant_since: None,
            served_again: false,
        }
    }
}

impl Flight {
    /// What is known of a task, if an answer to it is still wanted.
    pub fn facts(&self, id: &str) -> Option<Arc<Facts>> {
        Some(self.state.lock().tasks.get(id)?.facts.clone())
    }

    /// Whether an answer to it is still wanted.
    pub fn contains(&self, id: &LocalId) -> bool {
        self.state.lock().tasks.contains_key(id)
    }

    /// False only for an id that this workspace has surely never had.
    pub fn may_have_seen(&self, id: &LocalId) -> bool {
        self.seen.lock().may_contain(id.as_str())
    }

    /// How many are in flight.
    pub fn count(&self) -> usize {
        self.state
            .lock()
            .tasks
            .values()
            .filter(|entry| entry.dormant_since.is_none())
            .count()
    }

    /// Every task whose answer is wanted.
    pub fn ids(&self) -> Vec<LocalId> {
        self.state.lock().tasks.keys().cloned().collect()
    }

    /// The id under which its answer is posted.
    pub fn gateway_id(&self, id: &LocalId) -> GatewayId {
        self.workspace
            .instance
            .gateway_id(self.aliases.get(id).unwrap_or(id))
    }

    /// Whether the Python bridge asked this task again under another id, whose answer is still to come.
    pub fn is_asked_again(&self, id: &LocalId) -> bool {
        self.aliases
            .iter()
            .any(|(new, first)| first == id && self.contains(new))
    }

    /// Notes that a task was served again. False if it has left flight, so that no answer will end the new lease.
    pub fn note_repeat(&self, id: &LocalId) -> bool {
        self.state
            .lock()
            .tasks
            .get_mut(id)
            .map(|entry| entry.served_again = true)
            .is_some()
    }

    /// Notes that a task's result is going out, which ends any lease so far.
    pub fn note_sending(&self, id: &LocalId) {
        if let Some(entry) = self.state.lock().tasks.get_mut(id) {
            entry.served_again = false;
        }
    }

    /// Takes a task out of flight, once its files are put away. True if it may have a lease that is still open.
    #[must_use]
    pub fn finish(&self, id: &LocalId) -> bool {
        let mut state = self.state.lock();
        state.unconfirmed.remove(id);
        state.leaving.insert(id.clone());
        self.changed.notify_one();
        state
            .tasks
            .remove(id)
            .is_some_and(|entry| entry.served_again)
    }

    /// Notes whether a task still has a file to show that someone may be working on it.
    pub fn note_presence(&self, id: &LocalId, present: bool, now: u64) {
        let mut state = self.state.lock();
        let Some(entry) = state.tasks.get_mut(id) else {
            return;
        };
        match (entry.dormant_since, present) {
            (None, false) => entry.dormant_since = Some(now),
            (Some(_), true) => entry.dormant_since = None,
            (Some(since), false) if now.saturating_sub(since) > DORMANT_FOR_S => {
                _ = state.tasks.remove(id)
            }
            _ => return,
        }
        self.changed.notify_one();
    }

    /// Notes an ack that failed, so that a later process sends it. False if the task no longer needs one.
    pub fn owe_ack(&self, id: &LocalId, lease: Option<&str>) -> bool {
        let mut state = self.state.lock();
        let wanted = state.tasks.contains_key(id);
        if wanted {
            state
                .unconfirmed
                .insert(id.clone(), lease.map(str::to_owned));
            self.changed.notify_one();
        }
        wanted
    }

    /// Notes that an ack is no longer owed.
    pub fn settle_ack(&self, id: &LocalId) {
        if self.state.lock().unconfirmed.remove(id).is_some() {
            self.changed.notify_one();
        }
    }

    /// The acks that are owed, each with its lease.
    pub fn owed_acks(&self) -> Vec<(LocalId, Option<String>)> {
        self.state.lock().unconfirmed.clone().into_iter().collect()
    }

    /// Waits until there is something for [`Self::save`] to write.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Writes what has changed. Blocks.
    pub fn save(&self) -> io::Result<()> {
        let mut written = self.written.lock();
        let records = {
            let mut state = self.state.lock();
            state.leaving.clear();
            Records::of(&state)?
        };
        let changes = records.changes_from(&written, &self.workspace);
        if changes.is_empty() {
            return Ok(());
        }
        // After a power cut, a task must not be out of the record while its files are back in the queue.
        for archive in [
            self.workspace.tasks.join("archive"),
            self.workspace.result_archive(),
        ] {
            files::if_present(files::sync(&archive))?;
        }
        for (path, bytes) in changes {
            files::replace_durably(&path, bytes).map_err(files::at(&path))?;
        }
        *written = records;
        Ok(())
    }
}

/// The ids that a workspace's record lists, for a reader that is not the daemon.
pub fn recorded(workspace: &Workspace) -> Vec<String> {
    records::read(&records::in_flight_file(workspace))
}
