//! Puts a withheld answer to the owner, and does what they decide.
//!
//! Each change reaches the ledger and then the review's record before anything is sent for it.

mod decisions;
mod order;
mod question;
mod release;
mod words;

use std::collections::BTreeMap;

use self::order::Order;
pub use self::words::published_body;
use super::dm::{Dm, Owner};
use crate::context::Context;
use crate::journal::Journal;
use crate::limits::{REVIEWS, Usage};
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::party::Party;
use crate::sends::{Fate, Lane, Outgoing, Role, Sends};
use crate::tasks::{Ending, INTERRUPTED, Phase, Review, ReviewStage, Save, Task};
use crate::time::Moment;
use crate::wire::ids::{LocalId, ReviewId};
use crate::wire::subject::Subject;

#[derive(Debug, Default)]
pub(crate) struct State {
    under_way: BTreeMap<LocalId, Progress>,
    order: Order,
    /// The edits that are out, and what each says.
    edits: BTreeMap<LocalId, String>,
}

#[derive(Debug)]
enum Progress {
    /// This many messages are in the DM.
    Shown(Dm, usize),
    /// The question is out.
    QuestionOut(Dm),
    /// The answer is out to its room, or waits for the ledger to know that it is about to be.
    Releasing,
}

/// The reviews, with what they borrow.
pub(crate) struct Reviews<'a> {
    pub state: &'a mut State,
    pub owner: &'a Owner,
    pub journal: &'a mut Journal,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub context: &'a Context,
    pub now: Moment,
}

/// Whether this party may have one more review.
pub(crate) fn can_open(party: &Party, journal: &Journal) -> bool {
    let is_open = |task: &&Task| matches!(task.phase(), Phase::HeldForOwner(_));
    let open = journal.tasks.iter().filter(is_open);
    Usage::of(open.map(|task| (task.party(), 1))).allows_another(party, REVIEWS)
}

/// Opens the review of an answer that has just been set aside.
pub(crate) fn open(id: &LocalId, why: String, text: String, journal: &mut Journal) {
    journal.texts.insert(id.clone(), text);
    if let Some(task) = journal.share_task(id) {
        task.open_review(Review::new(ReviewId::of(id), why));
    }
}

impl State {
    /// Whether a reply could be to a question whose event is not known yet.
    pub fn has_question_out(&self) -> bool {
        (self.under_way.values()).any(|progress| matches!(progress, Progress::QuestionOut(_)))
    }
}

impl Reviews<'_> {
    /// Queues what is next for a review, once the disk has what that relies on.
    pub fn pursue(&mut self, id: &LocalId) {
        let Some(task) = self.journal.tasks.get(id.as_str()) else {
            return;
        };
        if task.review.is_none()
            || !self.journal.tasks.is_saved(id)
            || self.journal.shared.is_pending(task)
        {
            return;
        }
        let (subject, edit) = (Subject::Review(id.clone()), Subject::Question(id.clone()));
        let party = task.party();
        if task.chores.edit && !self.sends.contains(&edit) {
            self.sends.queue(
                &edit,
                Outgoing::now(Lane::Other, self.now).for_party(party.clone()),
            );
        }
        match task.phase() {
            _ if self.sends.awaits_record(&subject) => self.start_release(id),
            _ if self.sends.has_pending(&subject) => {}
            Phase::HeldForOwner(ReviewStage::Releasing {
                is_started: true, ..
            }) => {
                self.fail_release(id, INTERRUPTED.to_owned());
            }
            Phase::HeldForOwner(ReviewStage::Releasing { .. }) => {
                let outgoing = Outgoing::now(Lane::Message, self.now).in_room(task.room());
                self.sends.queue(
                    &subject,
                    outgoing.with_role(Role::Sequence).for_party(party),
                );
            }
            _ if !needs_question(task) => {}
            _ if self.state.order.is_current(id) => self
                .sends
                .queue(&subject, self.owner.to_dm(self.now).for_party(party)),
            _ => {
                self.state.order.add(&party, id);
                self.advance();
                if !self.state.order.is_current(id) {
                    self.close_lease(id);
                }
            }
        }
    }

    /// Goes on with a review that has a place in the scheduler, now that its text has been read.
    pub fn handle_text(&mut self, id: &LocalId, text: Option<String>) {
        let subject = Subject::Review(id.clone());
        if self.sends.place_of(&subject).is_none() {
            return;
        }
        let task = self.journal.tasks.get(id.as_str());
        let is_in_own_room = self.sends.is_in_room(&subject, task.and_then(Task::room));
        // The text may have been replaced since it was read.
        let text = self.journal.texts.get(id).cloned().or(text);
        match (task.map(|task| task.phase().clone()), text) {
            (Some(Phase::HeldForOwner(ReviewStage::Undecided)), Some(text)) => {
                self.show_next(id, &text)
            }
            (Some(Phase::HeldForOwner(ReviewStage::Undecided)), None) => self.abandon(id),
            // The owner decided while this send waited in the DM's queue, so it must join its own room's.
            (Some(Phase::HeldForOwner(ReviewStage::Releasing { .. })), _) if !is_in_own_room => {
                self.stop_sending(id);
                self.pursue(id);
            }
            (Some(Phase::HeldForOwner(ReviewStage::Releasing { dedupe_key, .. })), text) => {
                self.record_release(id, text, dedupe_key);
            }
            _ => self.stop_sending(id),
        }
    }

    /// Takes in what became of one of a review's messages.
    pub fn handle_posted(&mut self, id: &LocalId, fate: Fate<String>) {
        match self.state.under_way.remove(id) {
            Some(Progress::Releasing) => self.handle_release(id, fate),
            progress => self.handle_shown(id, progress, fate),
        }
    }

    /// Ends the task's lease, once the owner has the question or cannot be given it. The room hears nothing.
    pub fn close_lease(&mut self, id: &LocalId) {
        let is_open = |task: &Task| !task.lease().spent && !task.lease().owes_close;
        if self.journal.tasks.get(id.as_str()).is_some_and(is_open)
            && let Some(task) = self.journal.tasks.change(id, Save::Now)
        {
            task.owe_close();
        }
    }

    fn end(&mut self, id: &LocalId, ending: Ending) {
        self.journal.texts.remove(id);
        self.state.order.reconsider();
        if let Some(task) = self.journal.share_task(id) {
            task.end_review(ending, self.now.wall);
            self.monitor
                .log(LogEvent::Ended(id.clone(), task.phase().state()));
        }
    }

    fn stop_sending(&mut self, id: &LocalId) {
        self.state.under_way.remove(id);
        self.sends.cancel(&Subject::Review(id.clone()));
    }

    fn review_of(&self, id: &LocalId) -> Option<(&Task, &Review)> {
        let task = self.journal.tasks.get(id.as_str())?;
        Some((task, task.review.as_deref()?))
    }
}

fn needs_question(task: &Task) -> bool {
    *task.phase() == Phase::HeldForOwner(ReviewStage::Undecided) && !task.has_question()
}
