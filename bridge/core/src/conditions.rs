//! What is wrong, and since when. Every fault on a message's way takes this one path.

use std::collections::BTreeMap;

use crate::retry::Streak;

/// A kind of trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// Tasks cannot be stored, so none is acknowledged and polling pauses.
    Storage,
    /// What became of tasks and messages cannot be written down.
    Record,
    /// Finished files cannot be moved to the archives or aside.
    PutAway,
    /// The results directory cannot be listed.
    ResultsDirectory,
    /// A result or a message cannot be read.
    UnreadableResult,
    /// Acks, answers or messages wait to be tried again.
    SendsFailing,
    /// A message for the owner waits, since there is no private room with them.
    NoOwnerRoom,
}

/// One kind of trouble, while it lasts.
#[derive(Debug)]
pub struct Condition {
    /// When it began, in Unix seconds.
    pub since: u64,
    /// Its latest instance, in words for a person.
    pub detail: String,
    occurrences: Streak,
}

/// Every condition that holds.
#[derive(Debug, Default)]
pub struct Conditions(BTreeMap<Code, Condition>);

impl Conditions {
    /// Notes an occurrence. Gives their count when this one is worth a line in the log.
    pub(crate) fn raise(&mut self, code: Code, detail: String, now: u64) -> Option<u32> {
        let new = || Condition {
            since: now,
            detail: String::new(),
            occurrences: Streak::default(),
        };
        let condition = self.0.entry(code).or_insert_with(new);
        condition.detail = detail;
        condition.occurrences.extend()
    }

    /// True if it held until now.
    pub(crate) fn clear(&mut self, code: Code) -> bool {
        self.0.remove(&code).is_some()
    }

    /// The condition with this code, if it holds.
    pub fn get(&self, code: Code) -> Option<&Condition> {
        self.0.get(&code)
    }

    /// All that hold.
    pub fn iter(&self) -> impl Iterator<Item = (Code, &Condition)> {
        self.0.iter().map(|(code, condition)| (*code, condition))
    }
}
