//! What the core asks to know of the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{MessageRecord, Upgrade};
use crate::tasks::{Conversation, Import, ShellRequest, Task, TaskFiles};
use crate::text::tier_map::Caps;
use crate::wire::ids::{ConversationId, LocalId};

/// What the last process left.
#[derive(Debug, Default)]
pub struct Survey {
    /// The ledger's tasks that are not settled, unless they come with `import`.
    pub tasks: Vec<Task>,
    /// Given if the ledger is new, or another bridge has run since it was written.
    pub import: Option<Import>,
    /// The ledger's messages.
    pub messages: Vec<MessageRecord>,
    /// The tasks that have a staged file.
    pub staged: Vec<LocalId>,
    /// The names of the messages that are claimed by a process that has gone.
    pub abandoned: Vec<String>,
    /// The DM that was found to take no more messages.
    pub upgrade: Option<Upgrade>,
    /// The agent's id.
    pub agent_id: Option<String>,
}

/// What the core wants to know of the ledger and the workspace.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    /// The tasks whose records and files are wanted.
    pub tasks: Vec<LocalId>,
    /// The reviews that have these names.
    pub reviews: Vec<String>,
    /// The conversations whose records are wanted.
    pub conversations: Vec<ConversationId>,
    /// The tasks whose own file is to be read, as [`Known::source`].
    pub task_files: Vec<LocalId>,
}

/// The answer to a [`Lookup`].
#[derive(Debug)]
pub struct Findings {
    /// What is known of each task, in the order asked.
    pub known: Vec<Known>,
    /// The tasks of those reviews.
    pub reviewed: Vec<Task>,
    /// The agent's id.
    pub agent_id: Option<String>,
    /// The time, as a task file gives it.
    pub local_time: String,
    /// The tier map as it now stands.
    pub caps: Caps,
    /// The senders whom the built-in worker answers whatever their tier.
    pub allowed: BTreeSet<String>,
    /// The wanted conversations that the ledger has.
    pub conversations: BTreeMap<ConversationId, Conversation>,
}

/// What is known of one id.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// The ledger's record.
    pub task: Option<Task>,
    /// The task as it was served if only the ledger has it, or its answer if that is under review.
    pub text: Option<String>,
    /// The text of the file from which it is to be made: see [`Task::source_file`].
    pub source: Option<String>,
    /// Its files. Only the result that waits is looked for if the record says how the task stands.
    pub files: TaskFiles,
    /// A person has asked for its result to be sent again.
    pub is_resend_wanted: bool,
    /// What a person has decided about its withheld answer.
    pub decision: Option<ShellRequest>,
}

/// A look over the results directory.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The tasks whose files are to be looked for too.
    pub roll_call: Vec<LocalId>,
    /// The names to look for in place of a listing. It is listed anyway if the watch has had a gap, or a person has
    /// put a result back.
    pub only: Option<Vec<String>>,
}

/// The answer to a [`Scan`].
#[derive(Debug, Default)]
pub struct Listing {
    /// The names in the results directory.
    pub names: Vec<String>,
    /// Whether only the names of [`Scan::only`] were looked for.
    pub is_partial: bool,
    /// The tasks whose result a person has put back, to be sent again.
    pub resends: Vec<LocalId>,
    /// The tasks about whose withheld answer a person has decided.
    pub decisions: Vec<LocalId>,
    /// The tasks that a person has stopped from a shell.
    pub stops: Vec<LocalId>,
    /// Whether changes to the directory are being reported.
    pub is_watched: bool,
    /// The answer to the roll call.
    pub presence: Vec<(LocalId, Presence)>,
}

/// Where a task's file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// In the queue, perhaps claimed.
    Queued,
    /// In the archive, written this long ago.
    Archived(Duration),
    /// Nowhere.
    Gone,
}
