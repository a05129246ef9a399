//! Has the owner shown one withheld answer at a time, so that each question follows its own answer. Senders take
//! turns, and none has more than a few questions open.

use std::collections::{BTreeMap, BTreeSet};

use super::{Reviews, needs_question, words};
use crate::disk::Step;
use crate::limits::QUESTIONS;
use crate::party::{FairQueue, Party};
use crate::tasks::{Phase, ReviewStage, Save, Task};
use crate::text::proactive::NoteKind;
use crate::wire::ids::LocalId;
use crate::wire::subject::Subject;

/// About half a minute of retries. A review that fails for longer must not keep the others from the owner.
const MOST_FAILURES: u32 = 5;

/// A review that waits, after the number that gives its age.
type Ticket = (u64, LocalId);

/// Which review is being shown, and which come next.
#[derive(Debug, Default)]
pub(super) struct Order {
    current: Option<LocalId>,
    failures: u32,
    waiting: FairQueue<Ticket>,
    /// Those whose sender has all the open questions that they may.
    deferred: BTreeMap<Party, Vec<Ticket>>,
    /// The reviews in either of those.
    listed: BTreeSet<LocalId>,
    added: u64,
    /// The DM in which the open questions were counted.
    dm: Option<String>,
}

impl Order {
    pub fn is_current(&self, id: &LocalId) -> bool {
        self.current.as_ref() == Some(id)
    }

    pub fn add(&mut self, party: &Party, id: &LocalId) {
        if self.listed.insert(id.clone()) {
            self.added += 1;
            self.waiting.insert(party, (self.added, id.clone()));
        }
    }

    /// Takes note that one of a review's messages failed. `is_final` if the gateway will never take that one.
    pub fn handle_failure(&mut self, id: &LocalId, is_final: bool) {
        if self.is_current(id) {
            self.failures += 1;
            self.current
                .take_if(|_| is_final || self.failures >= MOST_FAILURES);
        }
    }

    /// Has the deferred reviews judged again, since a question may have closed.
    pub fn reconsider(&mut self) {
        for (party, tickets) in std::mem::take(&mut self.deferred) {
            for ticket in tickets {
                self.waiting.insert(&party, ticket);
            }
        }
    }
}

impl Reviews<'_> {
    /// Starts on the next review, once the owner has the last one's question.
    pub fn advance(&mut self) {
        let (order, tasks) = (&mut self.state.order, &self.journal.tasks);
        if order.dm.as_deref() != self.owner.dm() {
            order.dm = self.owner.dm().map(str::to_owned);
            order.reconsider();
        }
        (order.current).take_if(|id| !tasks.get(id.as_str()).is_some_and(needs_question));
        while self.state.order.current.is_none()
            && let Some((party, (number, id))) = self.state.order.waiting.pop()
        {
            let is_unshown = (self.journal.tasks.get(id.as_str())).is_some_and(needs_question);
            if is_unshown && !self.may_ask_about(&party) {
                self.defer(party, (number, id));
                continue;
            }
            let order = &mut self.state.order;
            order.listed.remove(&id);
            if is_unshown {
                (order.current, order.failures) = (Some(id.clone()), 0);
                self.pursue(&id);
            }
        }
    }

    fn may_ask_about(&self, party: &Party) -> bool {
        let order = &self.state.order;
        // The owner may be unable to answer a question in an earlier DM, so it must hold up no other.
        let is_open = |task: &&Task| match task.review.as_ref().and_then(|it| it.question.as_ref())
        {
            Some(question) => order.dm.as_ref().is_none_or(|dm| *dm == question.room),
            None => self.sends.has_pending(&Subject::Review(task.id.clone())),
        };
        party.is_owner()
            || !order.deferred.contains_key(party)
                && self.undecided_of(party).filter(is_open).count() < QUESTIONS
    }

    /// Keeps a review for later. The owner hears of that once, for as long as any of its sender's was so kept.
    fn defer(&mut self, party: Party, (number, id): Ticket) {
        let was_deferred = |task: &Task| task.review.as_ref().is_some_and(|it| it.was_deferred);
        let is_marked = (self.journal.tasks.get(id.as_str())).is_some_and(was_deferred);
        let is_told = is_marked
            || self.state.order.deferred.contains_key(&party)
            || self.undecided_of(&party).any(was_deferred);
        if !is_marked && let Some(task) = self.journal.tasks.change(&id, Save::Now) {
            task.review.iter_mut().for_each(|it| it.was_deferred = true);
            if !is_told {
                let note = NoteKind::MoreReviews.note(task.first_id(), &words::more_wait(task));
                task.chores.note = Some(note.clone().into());
                self.journal.backlog.add(Step::LeaveNote(id.clone(), note));
            }
        }
        let tickets = self.state.order.deferred.entry(party).or_default();
        tickets.push((number, id));
    }

    fn undecided_of(&self, party: &Party) -> impl Iterator<Item = &Task> {
        self.journal.tasks.iter().filter(move |task| {
            *task.phase() == Phase::HeldForOwner(ReviewStage::Undecided) && task.party() == *party
        })
    }
}
