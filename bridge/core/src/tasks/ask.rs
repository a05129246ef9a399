//! What the record says of a voice ask: a task that the gateway may withdraw until its ack is accepted.

use serde::{Deserialize, Serialize};

use super::hold::{HeldFile, Hold};
use crate::text::task_file;
use crate::wire::ids::LocalId;
use crate::wire::served::Served;

/// What sets an ask apart from other tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ask {
    /// A digest of the call's room and of who spoke, if the gateway named both. Every ask's sender is the owner.
    pub speaker: Option<String>,
    /// Since when its result has waited to be accepted, on the workspace's clock.
    pub sending_from_ms: Option<u64>,
}

impl Ask {
    pub(crate) fn of(served: &Served) -> Self {
        let speaker = served.value("source_room_id").zip(served.value("asked_by"));
        Self {
            speaker: speaker.map(|speaker| task_file::digest(&format!("{speaker:?}"))),
            sending_from_ms: None,
        }
    }
}

/// One entry of the manifest of held asks, as the Python bridge reads and writes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ManifestEntry {
    /// The gateway's id.
    pub broker_id: String,
    /// The lease to name in its ack.
    pub lease_id: Option<String>,
    /// The name of its [`HeldFile`].
    pub staged: String,
    /// Its name in the queue.
    pub dest: String,
    /// Of that file.
    pub sha256: String,
    /// Its ack was accepted.
    pub accepted: bool,
    /// The ask was withdrawn.
    #[serde(skip_serializing)]
    pub refused: bool,
    /// The ask is to be ended as failed.
    #[serde(skip_serializing)]
    pub ending: bool,
}

impl ManifestEntry {
    /// Whether it names only this task's own files.
    pub fn is_for(&self, id: &LocalId) -> bool {
        self.dest == id.file_name()
            && (self.staged.trim_start_matches('.')).starts_with(&format!("{}.", self.dest))
            && self.staged.ends_with(".tmp")
            && !self.staged.contains(['/', '\0'])
    }

    pub(super) fn into_hold(self) -> Hold {
        Hold {
            awaits_consent: !self.accepted,
            file: Some(Box::new(HeldFile {
                name: self.staged,
                sha256: self.sha256,
                is_source: true,
            })),
            ..Hold::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::{Phase, Task};

    fn id() -> LocalId {
        "task-1".to_owned().try_into().unwrap()
    }

    #[test]
    fn a_held_file_is_published_without_its_stamp_and_only_if_it_is_unchanged() {
        let bare = "id: task-1\ntask: question\n";
        let stamped = "id: task-1\nenvelope_hmac: 00\ntask: question\n";
        for held in [bare, stamped] {
            let file = HeldFile::new(&id(), held);
            assert_eq!(file.verified(stamped).as_deref(), Some(bare));
            assert_eq!(file.verified(&stamped.replace("question", "order")), None);
        }
    }

    #[test]
    fn an_entry_may_name_only_its_own_tasks_files() {
        for (dest, staged, expected) in [
            ("task-1.txt", ".task-1.txt.7.ab.tmp", true),
            ("task-2.txt", ".task-2.txt.7.ab.tmp", false),
            ("task-1.txt", ".task-2.txt.7.ab.tmp", false),
            ("task-1.txt", ".task-1.txt.7.ab", false),
            ("task-1.txt", ".task-1.txt./../other.tmp", false),
        ] {
            let entry = ManifestEntry {
                dest: dest.to_owned(),
                staged: staged.to_owned(),
                ..ManifestEntry::default()
            };
            assert_eq!(entry.is_for(&id()), expected, "{dest} {staged}");
        }
    }

    #[test]
    fn the_manifest_hands_over_an_asks_lease_and_whether_it_was_accepted() {
        for awaits_consent in [true, false] {
            let hold = Hold {
                awaits_consent,
                file: Some(Box::new(HeldFile::new(&id(), "text"))),
                ..Hold::default()
            };
            let mut task = Task::served_as("task-1", Phase::Fetching(hold));
            task.handle_serve(Some("lease".to_owned()));
            let entry = task.manifest_entry().unwrap();
            assert_eq!(
                (&*entry.broker_id, entry.lease_id.as_deref(), entry.accepted),
                ("task-1", Some("lease"), !awaits_consent)
            );
            assert!(entry.is_for(&id()));
            assert_eq!(entry.into_hold().awaits_consent, awaits_consent);
        }
    }
}
