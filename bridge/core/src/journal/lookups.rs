//! What the parts want to know of tasks, and only the ledger or the workspace can say.

use std::collections::BTreeMap;

use crate::disk::{Activity, Lookup};
use crate::time::Instant;
use crate::wire::ids::{ConversationId, FileId, LocalId};

const LOOKUPS_AT_ONCE: usize = 128;

/// A task's id and what it is wanted for, with the last sign of its result if that is the need.
pub(crate) type Wanted = ((LocalId, Need), Option<Activity>);

#[derive(Debug, Default)]
pub(crate) struct Lookups {
    waiting: BTreeMap<(LocalId, Need), Option<Activity>>,
    under_way: Vec<Wanted>,
    not_before: Instant,
}

/// What a task is looked up for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// A result has its name, and it is not in flight.
    UnknownResult,
    /// This result says that the task's answer covers it.
    Referral(FileId),
    /// A step is to be added to its story.
    LateStep,
    /// Its review needs the withheld text.
    WithheldText,
    /// A person has decided its review from a shell.
    ShellDecision,
    /// No turn is under way for it, and it may have no answer.
    Unanswered,
    /// The built-in worker needs its message and these conversations, and its file if the ledger lacks the message.
    Turn {
        conversations: [ConversationId; 2],
        needs_file: bool,
    },
}

impl Lookups {
    pub fn add(&mut self, id: LocalId, need: Need) {
        self.waiting.insert((id, need), None);
    }

    pub fn add_unknown_result(&mut self, id: LocalId, activity: Option<Activity>) {
        let known = self.waiting.entry((id, Need::UnknownResult)).or_default();
        if let Some(activity) = activity {
            known.get_or_insert(activity).advance(activity);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then_some(self.not_before)
    }

    /// The lookup that is due. Its end is reported to [`Self::end`] or [`Self::fail`].
    pub fn begin(&mut self, now: Instant) -> Option<Lookup> {
        self.next_deadline().filter(|due| *due <= now)?;
        let waiting = std::iter::from_fn(|| self.waiting.pop_first());
        self.under_way = waiting.take(LOOKUPS_AT_ONCE).collect();
        let mut lookup = Lookup::default();
        for ((id, need), _) in &self.under_way {
            lookup.tasks.push(id.clone());
            if let Need::Turn {
                conversations,
                needs_file,
            } = need
            {
                lookup.conversations.extend(conversations.iter().cloned());
                lookup.task_files.extend(needs_file.then(|| id.clone()));
            }
        }
        Some(lookup)
    }

    /// What was wanted, in the order of the findings.
    pub fn end(&mut self) -> Vec<Wanted> {
        std::mem::take(&mut self.under_way)
    }

    pub fn fail(&mut self, retry_at: Instant) {
        self.waiting.extend(std::mem::take(&mut self.under_way));
        self.not_before = retry_at;
    }
}
