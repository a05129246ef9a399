//! What is to be written, apart from the changes to tasks.

use std::collections::{BTreeMap, VecDeque};

use crate::disk::{Changes, FileMove, MessageRecord, PutAway, RESULT_LIMIT, Step};
use crate::tasks::Ending;
use crate::time::Instant;

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Steps that follow the next commit.
    pub(super) errands: VecDeque<Step>,
    /// The steps that failed, and when they are tried again.
    pub(super) failed: Option<(Instant, Vec<Step>)>,
    /// When the gathered changes and the lists are written.
    pub(super) gathered_until: Option<Instant>,
    pub(super) not_before: Instant,
    /// The names of files that are being put away, and whether each has been touched since.
    moving: BTreeMap<String, bool>,
    /// The bytes of sent text that errands hold.
    sent_bytes: usize,
    /// By claimed name. `None` is for a record to be removed.
    messages: BTreeMap<String, Option<MessageRecord>>,
    has_urgent_message: bool,
    /// Results that are to be set aside. The ledger must not say so while a power cut could still empty them.
    to_be_kept: Vec<String>,
}

impl Backlog {
    pub fn add(&mut self, mut step: Step) {
        if let Some(file) = moved_by(&mut step) {
            self.moving.entry(file.name.clone()).or_default();
            if matches!(file.ending, Ending::SetAside(_)) {
                self.to_be_kept.push(file.name.clone());
            }
            file.sent
                .take_if(|sent| (self.sent_bytes + sent.len()) as u64 > RESULT_LIMIT);
            self.sent_bytes += file.sent.as_ref().map_or(0, String::len);
        }
        let is_same = |other: &Step| match (&step, other) {
            (Step::RemoveStaged(id), Step::RemoveStaged(same))
            | (Step::ClearRequest(id), Step::ClearRequest(same)) => id == same,
            _ => false,
        };
        // A disk that keeps failing would add these two again each second.
        let may_pile_up = matches!(step, Step::RemoveStaged(_) | Step::ClearRequest(_));
        if !(may_pile_up && self.errands.iter().any(is_same)) {
            self.errands.push_back(step);
        }
    }

    pub fn extend(&mut self, steps: impl IntoIterator<Item = Step>) {
        steps.into_iter().for_each(|step| self.add(step));
    }

    /// Whether the file of this name is being put away. If it was touched, it is looked at again afterwards.
    pub fn is_moving(&mut self, name: &str, is_touched: bool) -> bool {
        (self.moving.get_mut(name))
            .map(|touched| *touched |= is_touched)
            .is_some()
    }

    pub fn save_message(&mut self, record: &MessageRecord) {
        self.messages
            .insert(record.claimed.clone(), Some(record.clone()));
        self.has_urgent_message = true;
    }

    pub fn forget_message(&mut self, claimed: String) {
        self.messages.insert(claimed, None);
    }

    /// Has everything written now that would have waited.
    pub fn hasten(&mut self, now: Instant) {
        self.gathered_until = Some(now);
    }

    /// The step that syncs these results and those that are to be set aside. It comes before every commit.
    pub fn preserve_step(&mut self, results: Vec<String>) -> Option<Step> {
        let mut names = std::mem::take(&mut self.to_be_kept);
        names.extend(results);
        (!names.is_empty()).then_some(Step::Preserve(names))
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.has_urgent_message || !self.errands.is_empty()
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Frees the sent text of a step that has been tried.
    pub(super) fn drop_sent_text(&mut self, step: &mut Step) {
        let sent = moved_by(step).and_then(|file| file.sent.take());
        self.sent_bytes -= sent.map_or(0, |sent| sent.len());
    }

    /// Takes note that a file has been put away. True if it was touched meanwhile.
    pub(super) fn end_move(&mut self, name: &str) -> bool {
        self.moving.remove(name) == Some(true)
    }

    pub(super) fn add_messages_to(&mut self, changes: &mut Changes) {
        self.has_urgent_message = false;
        for (claimed, record) in std::mem::take(&mut self.messages) {
            match record {
                Some(record) => changes.messages.push(record),
                None => changes.finished_messages.push(claimed),
            }
        }
    }

    /// Keeps what a commit that failed was to write, unless something newer waits.
    pub(super) fn take_messages_back(&mut self, changes: &Changes) {
        let saved = changes
            .messages
            .iter()
            .map(|record| (&record.claimed, Some(record)));
        let finished = changes
            .finished_messages
            .iter()
            .map(|claimed| (claimed, None));
        for (claimed, record) in saved.chain(finished) {
            self.messages
                .entry(claimed.clone())
                .or_insert(record.cloned());
        }
    }
}

fn moved_by(step: &mut Step) -> Option<&mut FileMove> {
    match step {
        Step::PutAway(PutAway { file, .. }) => file.as_mut(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::End;
    use crate::wire::ids::LocalId;

    #[test]
    fn errands_hold_at_most_8_mib_of_sent_text() {
        let mut backlog = Backlog::default();
        backlog.extend([(8 << 20) - 1, 1, 1].map(|length| {
            let file = FileMove {
                name: "task-1.txt".to_owned(),
                stem: "task-1".to_owned(),
                stamp: None,
                ending: Ending::Closed(End::Answered),
                sent: Some("x".repeat(length)),
            };
            Step::PutAway(PutAway {
                task: None,
                file: Some(file),
            })
        }));
        let has_text = backlog.errands.iter().map(|step| {
            matches!(step, Step::PutAway(PutAway { file: Some(file), .. }) if file.sent.is_some())
        });
        assert_eq!(has_text.collect::<Vec<_>>(), [true, true, false]);
    }

    #[test]
    fn a_removal_that_is_wanted_again_waits_only_once() {
        for removal in [Step::RemoveStaged, Step::ClearRequest] {
            let mut backlog = Backlog::default();
            let ids = ["task-1", "task-2", "task-1"];
            backlog.extend(ids.map(|id| removal(LocalId::try_from(id.to_owned()).unwrap())));
            assert_eq!(backlog.errands.len(), 2);
        }
    }
}
