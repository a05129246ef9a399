//! One task: who sent it, the trust that it came with, its lease and its phase.
//!
//! This is also the ledger's record, as JSON. A new field needs a default, and no name may change.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::again::Again;
use super::ask::{Ask, HeldFile};
use super::ending::{End, Notice, Reason};
use super::parts::Parts;
use super::review::{Held, Review};
use super::story::{Happening, Story};
use crate::disk::Stamp;
use crate::text::trust::Origin;
use crate::wire::ids::{GatewayId, LocalId};

/// A task, from when it is served until its files are put away, and in the ledger ever after.
///
/// What few tasks have is boxed, since thousands may be in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Its id in the workspace.
    pub id: LocalId,
    /// The id under which it is answered. A task that is asked again has the first's.
    pub wire_id: GatewayId,
    /// As it was at intake, whatever has happened to its file. `None` if it was imported without its headers.
    pub origin: Option<Origin>,
    /// Where it stands.
    pub phase: Phase,
    /// What the gateway is owed for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Lease,
    /// What has been sent for it that is not safe to repeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: Attempts,
    /// What is still to be done for it on this machine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chores: Chores,
    /// Since when it has waited for an answer, on the workspace's clock, which leaves out sleep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits_from_ms: Option<u64>,
    /// The attachments that were fetched for it, which go when it is pruned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub downloads: Vec<PathBuf>,
    /// The owner's review of its answer, if that was withheld.
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: Option<Box<Review>>,
    /// The digest of the file that the agent was given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// Set if it asks another task again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub again: Option<Box<Again>>,
    /// Set if it is a voice ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ask: Option<Box<Ask>>,
    /// Its answer is for another room than its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_redirected: bool,
    /// What has been sent of its answer, should more be written. Until the gateway confirms it, its first try.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Option<Box<Parts>>,
    /// What has happened to it.
    pub story: Story,
}

/// Where a task stands. Nothing else works that out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Only the ledger has it, with its text.
    Fetching(Hold),
    /// Its file is staged. After a crash it counts as published only if the staged file is gone.
    Publishing(Option<Hold>),
    /// The agent has it.
    Queued {
        /// Since when no file has shown that anyone works on it. A late answer is still sent.
        missing_since: Option<u64>,
    },
    /// Its answer is on its way.
    Sending(Occasion),
    /// Its answer was withheld, and the owner decides. The ledger has the text.
    HeldForOwner(Held),
    /// Its answer was not delivered, and is kept.
    SetAside(Reason),
    /// It is over.
    Closed(End),
}

impl Phase {
    /// The agent has it, as far as is known.
    pub const QUEUED: Self = Self::Queued {
        missing_since: None,
    };

    /// Every word that [`Self::state`] gives.
    pub const STATES: [&str; 15] = [
        "fetching",
        "waiting",
        "sending",
        "confirming",
        "held_for_owner",
        "released",
        "kept_private",
        "consumed",
        "set_aside",
        "answered",
        "silenced",
        "asked_again",
        "failed",
        "withdrawn",
        "unknown",
    ];

    /// The word for it in `tasks`.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Fetching(_) => "fetching",
            Self::Publishing(_) | Self::Queued { .. } => "waiting",
            Self::Sending(Occasion::Accepted) => "confirming",
            Self::Sending(_) => "sending",
            Self::HeldForOwner(_) => "held_for_owner",
            Self::SetAside(_) => "set_aside",
            Self::Closed(end) => end.state(),
        }
    }

    /// Whether the ledger must keep a text: the task's while no file has it, or an answer's that is under review.
    pub fn needs_text(&self) -> bool {
        matches!(
            self,
            Self::Fetching(_) | Self::Publishing(Some(_)) | Self::HeldForOwner(_)
        )
    }

    /// Whether no answer is expected any more.
    pub fn has_ended(&self) -> bool {
        matches!(
            self,
            Self::HeldForOwner(_) | Self::SetAside(_) | Self::Closed(_)
        )
    }
}

/// Why an answer is being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    /// The agent wrote it.
    Answer,
    /// It was found long after it was written, for a task that no record listed.
    Recovered,
    /// A person asked for it, and it has not been tried since.
    Resend,
    /// The gateway has it, and has not said that the room does. A restart posts it once more, which is ignored.
    Accepted,
    /// More was written after the task had ended, and follows as a message.
    More,
}

/// What a task waits for before the agent may see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Its place among the tasks that wait, in the order served.
    pub turn: u64,
    /// The gateway may yet withdraw it, until its ack is accepted.
    pub awaits_consent: bool,
    /// Its attachments, in the order of their markers.
    pub attachments: Vec<Attachment>,
    /// Set for a voice ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<Box<HeldFile>>,
    /// That ask's sender has lost some of the trust that it came with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_trust: bool,
}

impl Hold {
    /// Whether only its turn keeps it waiting.
    pub(crate) fn is_complete(&self) -> bool {
        !self.awaits_consent
            && self
                .attachments
                .iter()
                .all(|file| !matches!(file, Attachment::Wanted { .. }))
    }
}

/// A file that a sender attached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attachment {
    /// It is still to be fetched.
    Wanted {
        /// Where from.
        url: String,
        /// How its name is to start.
        stem: String,
        /// How it is to end.
        extension: String,
    },
    /// It is on disk.
    Saved {
        /// Where.
        path: PathBuf,
        /// Its length in bytes.
        size: u64,
    },
    /// It cannot be had, for this reason.
    Lost(String),
}

/// The gateway's lease on a task, as far as the bridge knows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    /// Its id, from the latest serve.
    pub id: Option<String>,
    /// Whether that serve has been acknowledged.
    pub ack: Ack,
    /// No answer is coming to end it, so the bridge must.
    pub owes_close: bool,
    /// What the sender is to read when it does. See [`Task::notice`].
    pub notice: Option<Notice>,
    /// The gateway may have recorded a result already, and would then post no other.
    pub spent: bool,
    /// How often it has been served. A result ends only the leases from before it was sent.
    pub serves: u32,
}

/// Whether a serve has been acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ack {
    /// It has, or there is no point.
    #[default]
    Settled,
    /// Not yet. A restart forgets this, since it has most likely gone out; if not, the task is served again.
    Due,
    /// An ack failed, so a later process owes it too.
    Failed,
}

/// The requests for one answer or message that are not safe to repeat. Each is recorded before it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// Each file, by the path in its marker.
    pub uploads: BTreeMap<String, Upload>,
    /// The text has gone out as a message, or may have.
    pub message_started: bool,
    /// How much of an answer is still tried as text.
    pub form: Form,
}

impl Attempts {
    /// What stands in `uploads` for the answer's own text. No marker's path has a `]`.
    pub(crate) const OWN_TEXT: &str = "[answer]";

    /// Forgets what became of the text, which a person may have changed since.
    pub(crate) fn forget_text(&mut self) {
        (self.message_started, self.form) = (false, Form::Whole);
        self.uploads.remove(Self::OWN_TEXT);
    }
}

/// How an answer travels. Each time that the gateway calls it too large, it takes the next form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// As text.
    #[default]
    Whole,
    /// As a file, with its start as the text.
    FileWithStart,
    /// As a file, with only a line that says so.
    FileAlone,
}

impl Form {
    pub(crate) fn smaller(self) -> Option<Self> {
        match self {
            Self::Whole => Some(Self::FileWithStart),
            Self::FileWithStart => Some(Self::FileAlone),
            Self::FileAlone => None,
        }
    }
}

/// What came of an upload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upload {
    /// It went out, and nothing more is known.
    Started,
    /// The gateway has it.
    Sent,
    /// It is given up, for a reason that is fit for the room.
    Failed(String),
    /// The same, because its path names no file that may be sent.
    Unfit(String),
}

/// What is still to be done for a task on this machine. A restart takes each up again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chores {
    /// The wake hook has not been started.
    pub wake: bool,
    /// A message for the owner has not been left in the results directory.
    pub note: Option<Box<Note>>,
    /// Its files have not been put away.
    pub leftovers: Option<Leftovers>,
    /// The file that other programs read about it is not up to date.
    #[serde(skip_serializing_if = "is_default")]
    pub share: bool,
    /// The question to the owner does not show how its review stands.
    #[serde(skip_serializing_if = "is_default")]
    pub edit: bool,
}

/// A message for the owner about a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The name of its file.
    pub name: String,
    /// That file's text.
    pub text: String,
}

/// The files of a task that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftovers {
    /// The result that ended it. Any other file of that name is a second one.
    pub result: Option<Stamp>,
}

impl Task {
    /// A task of which nothing is known but this, and what first happened to it.
    pub(crate) fn new(
        id: LocalId,
        wire_id: GatewayId,
        phase: Phase,
        first: Happening,
        at: f64,
    ) -> Self {
        let mut story = Story::default();
        story.add(first, at);
        Self {
            id,
            wire_id,
            origin: None,
            phase,
            lease: Lease::default(),
            attempts: Attempts::default(),
            chores: Chores::default(),
            waits_from_ms: None,
            downloads: Vec::new(),
            review: None,
            digest: None,
            again: None,
            ask: None,
            is_redirected: false,
            parts: None,
            story,
        }
    }

    /// Whether nothing more is to be done for it.
    pub fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::SetAside(_) | Phase::Closed(_))
            && self.chores == Chores::default()
            && self.lease.ack == Ack::Settled
            && !self.lease.owes_close
    }

    /// Whether it counts as taken and not yet answered.
    pub fn is_in_flight(&self) -> bool {
        !self.phase.has_ended()
            && !matches!(
                self.phase,
                Phase::Queued {
                    missing_since: Some(_)
                }
            )
    }

    /// Whether a result of its own, put back by a person, could reach whoever asked and tell them something new.
    pub fn may_be_resent(&self) -> bool {
        !self.was_withheld()
            && !matches!(self.phase, Phase::Closed(End::Answered | End::AskedAgain))
    }

    /// Whether the guard kept its answer from its room.
    pub fn was_withheld(&self) -> bool {
        self.review.is_some() || matches!(self.phase, Phase::SetAside(Reason::Withheld(_)))
    }

    /// Whether `outbox` can release its answer, or keep it private.
    pub fn may_be_decided_from_a_shell(&self) -> bool {
        matches!(
            self.phase,
            Phase::HeldForOwner(Held::Undecided)
                | Phase::SetAside(Reason::Withheld(_) | Reason::NotReleased(_))
        )
    }

    /// What the bridge's close of the lease says to the room, if anything.
    pub fn notice(&self) -> Option<Notice> {
        let may_hear = self.origin.as_ref().is_some_and(Origin::awaits_answer);
        self.lease.notice.filter(|_| may_hear && !self.lease.spent)
    }

    /// The room that it came from.
    pub fn room(&self) -> Option<&str> {
        self.origin.as_ref()?.trust.room.as_deref()
    }

    /// Takes note of a serve. No answer is coming for a task that has ended, so its new lease is to be closed.
    pub(crate) fn handle_serve(&mut self, lease_id: Option<String>) {
        self.lease.id = lease_id;
        if self.phase != Phase::Closed(End::Consumed) {
            self.lease.ack = Ack::Due;
        }
        self.lease.owes_close |= self.phase.has_ended() || self.earlier_parts().is_some();
        self.lease.serves = self.lease.serves.saturating_add(1);
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Task {
        /// One that was served at Unix time 100.
        pub(crate) fn served_as(id: &str, phase: Phase) -> Self {
            let wire_id = GatewayId::parse(id).unwrap();
            let id = id.to_owned().try_into().unwrap();
            Self::new(id, wire_id, phase, Happening::Served, 100.0)
        }
    }

    #[test]
    fn the_phase_says_whether_a_task_is_in_flight_and_whether_the_ledger_keeps_a_text() {
        for (phase, is_in_flight, needs_text) in [
            (Phase::Fetching(Hold::default()), true, true),
            (Phase::Publishing(Some(Hold::default())), true, true),
            (Phase::Publishing(None), true, false),
            (Phase::QUEUED, true, false),
            (
                Phase::Queued {
                    missing_since: Some(1),
                },
                false,
                false,
            ),
            (Phase::Sending(Occasion::Answer), true, false),
            (Phase::HeldForOwner(Held::Undecided), false, true),
            (Phase::SetAside(Reason::Stale), false, false),
            (Phase::Closed(End::Answered), false, false),
        ] {
            let task = Task::served_as("task-1", phase);
            let found = (task.is_in_flight(), task.phase.needs_text());
            assert_eq!(found, (is_in_flight, needs_text), "{:?}", task.phase);
        }
    }

    #[test]
    fn forgetting_the_text_keeps_what_became_of_the_files() {
        let sent = |path: &str| (path.to_owned(), Upload::Sent);
        let mut attempts = Attempts {
            uploads: [sent("a.png"), sent(Attempts::OWN_TEXT)].into(),
            message_started: true,
            form: Form::FileAlone,
        };
        attempts.forget_text();
        let expected = Attempts {
            uploads: [sent("a.png")].into(),
            ..Attempts::default()
        };
        assert_eq!(attempts, expected);
    }

    #[test]
    fn a_record_leaves_out_its_defaults_and_reads_back_the_same() {
        let task = Task::served_as("task-1", Phase::Closed(End::Answered));
        let record = serde_json::json!({
            "id": "task-1", "wire_id": "task-1", "origin": null, "phase": {"closed": "answered"},
            "story": [{"at": 100.0, "what": "served"}],
        });
        assert_eq!(serde_json::to_value(&task).unwrap(), record);
        assert_eq!(serde_json::from_value::<Task>(record).unwrap(), task);
    }
}
