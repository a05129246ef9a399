//! Puts a withheld answer to the owner, and does what they decide.
//!
//! Each change reaches the ledger and then the review's record before anything is sent for it.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::owner::Dm;
use super::review_turn::ReviewTurn;
use super::scans::SCAN;
use super::{Bridge, Life, News};
use crate::disk::{RESULT_LIMIT, Step};
use crate::retry::Ladder;
use crate::sends::{FileId, Lane, Send, Subject};
use crate::tasks::{
    Decision, End, Ending, FoundReview, Happening, Held, INTERRUPTED, Leftovers, Phase, Question,
    Reason, Review, Save, ShellRequest, Task,
};
use crate::text::review as words;
use crate::time::Moment;
use crate::wire::failure::Failure;
use crate::wire::ids::{LocalId, ReviewId};
use crate::wire::request::{Request, Response, RoomMessage};

/// A review never expires, and a guest can cause one. Past this many, an answer is only set aside.
const MOST_REVIEWS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Reviews {
    /// Texts that the ledger does not have yet.
    pub texts: BTreeMap<LocalId, String>,
    under_way: BTreeMap<LocalId, Progress>,
    turn: ReviewTurn,
    /// The edits that are out, and what each says.
    edits: BTreeMap<LocalId, String>,
}

#[derive(Debug)]
enum Progress {
    /// This many messages are in the DM.
    Shown(Dm, usize),
    /// The question is out.
    Asking(Dm),
    /// The release waits for the ledger to know that it is about to go.
    Recording(RoomMessage),
    Publishing,
}

impl Reviews {
    /// Whether a reply could be to a question whose event is not known yet.
    pub fn is_asking(&self) -> bool {
        let mut all = self.under_way.values();
        all.any(|progress| matches!(progress, Progress::Asking(_)))
    }

    /// Whether more text may wait in memory for a ledger that cannot be written.
    pub fn has_room_for_text(&self) -> bool {
        (self.texts.values().map(String::len).sum::<usize>() as u64) < RESULT_LIMIT
    }
}

impl Bridge {
    pub(super) fn has_room_for_review(&self) -> bool {
        let is_held = |task: &&Task| matches!(task.phase, Phase::HeldForOwner(_));
        self.tasks.iter().filter(is_held).count() < MOST_REVIEWS
    }

    /// Sets an answer aside for the owner to review.
    pub(super) fn hold_for_owner(&mut self, file: FileId, why: String, text: String, now: Moment) {
        let Some(id) = self.task_of(file) else {
            return;
        };
        let ending = Ending::SetAside(Reason::Withheld(why.clone()));
        self.end_file(file, ending, None, now);
        self.reviews.texts.insert(id.clone(), text);
        if let Some(task) = self.share_task(&id) {
            task.phase = Phase::HeldForOwner(Held::Undecided);
            task.review = Some(Box::new(Review::new(ReviewId::of(&id), why)));
        }
    }

    /// Queues what is next for a review, once the disk has what that relies on.
    pub(super) fn pursue_review(&mut self, id: &LocalId, now: Moment) {
        let Some(task) = self.tasks.get(id.as_str()) else {
            return;
        };
        if task.review.is_none() || !self.tasks.is_saved(id) || self.sharing.is_pending(task) {
            return;
        }
        let (subject, edit) = (Subject::Review(id.clone()), Subject::Question(id.clone()));
        if task.chores.edit && !self.sends.contains(&edit) {
            self.sends.queue(&edit, Send::unordered(Lane::Other, now));
        }
        let send = |room: Option<&str>| Send {
            room: room.map(str::to_owned),
            ..Send::unordered(Lane::Message, now)
        };
        match (&task.phase, self.reviews.under_way.get(id)) {
            (_, Some(Progress::Recording(_))) => self.publish(id, now),
            _ if self.sends.contains(&subject) || self.owner.has_waiting(&subject) => {}
            (Phase::HeldForOwner(Held::Releasing { is_started, .. }), _) if *is_started => {
                self.fail_release(id, INTERRUPTED.to_owned(), now)
            }
            (Phase::HeldForOwner(Held::Releasing { .. }), _) => {
                self.sends.queue(&subject, send(task.room()))
            }
            _ if !is_to_be_asked(task) => {}
            _ => match self.reviews.turn.take(id) {
                true => self.sends.queue(&subject, send(self.owner.dm())),
                false => self.close_reviewed_task(id, now),
            },
        }
    }

    /// Starts on the next review, once the owner has the last one's question.
    pub(super) fn pass_review_turn(&mut self, now: Moment) {
        while let Some(id) =
            (self.reviews.turn).next(|id| self.tasks.get(id.as_str()).is_some_and(is_to_be_asked))
        {
            self.pursue_review(&id, now);
        }
    }

    /// Goes on with a review that has a place in the scheduler, now that its text has been read.
    pub(super) fn handle_review_text(&mut self, id: &LocalId, text: Option<String>, now: Moment) {
        let subject = Subject::Review(id.clone());
        if self.sends.place_of(&subject).is_none() {
            return;
        }
        let task = self.tasks.get(id.as_str());
        let phase = task.map(|task| task.phase.clone());
        let room = task.and_then(Task::room).map(str::to_owned);
        // The text may have been replaced since it was read.
        let text = self.reviews.texts.get(id).cloned().or(text);
        match (phase, text) {
            (Some(Phase::HeldForOwner(Held::Undecided)), Some(text)) => self.ask(id, &text, now),
            // It got its place in order to ask, in the DM's line.
            (Some(Phase::HeldForOwner(Held::Releasing { .. })), _)
                if !self.sends.is_in_room(&subject, &room) =>
            {
                self.stop_sending_review(id);
                self.pursue_review(id, now);
            }
            (Some(Phase::HeldForOwner(Held::Releasing { dedupe_key, .. })), text) => {
                let text = text.ok_or("its text went with a ledger that was lost".to_owned());
                match text.and_then(|text| words::published_body(&text)) {
                    Ok(body) => self.record_release(id, body, dedupe_key, now),
                    Err(why) => self.fail_release(id, why, now),
                }
            }
            (Some(Phase::HeldForOwner(_)), None) => self.abandon_review(id, now),
            _ => self.stop_sending_review(id),
        }
    }

    fn ask(&mut self, id: &LocalId, text: &str, now: Moment) {
        let subject = Subject::Review(id.clone());
        let Some(dm) = self.private_dm(&subject, now) else {
            return;
        };
        let Some((task, review)) = self.review_of(id) else {
            return;
        };
        let mut messages = words::asking(task, review, text, &dm.owner, &dm.room);
        let shown = match self.reviews.under_way.get(id) {
            Some(Progress::Shown(same, count)) if *same == dm => (*count).min(messages.len() - 1),
            _ => 0,
        };
        let progress = if shown + 1 == messages.len() {
            Progress::Asking(dm)
        } else {
            Progress::Shown(dm, shown + 1)
        };
        self.reviews.under_way.insert(id.clone(), progress);
        self.request(subject, Request::Message(messages.swap_remove(shown)));
    }

    fn record_release(&mut self, id: &LocalId, body: String, dedupe_key: String, now: Moment) {
        let origin = self.tasks.get(id.as_str()).and_then(|t| t.origin.clone());
        let origin = origin.unwrap_or_default();
        let Some(room) = origin.trust.room else {
            return self.fail_release(id, "its task names no room".to_owned(), now);
        };
        let message = RoomMessage {
            room,
            body,
            dedupe_key,
            thread_root: origin.thread_root,
            ..RoomMessage::default()
        };
        let recording = Progress::Recording(message);
        self.reviews.under_way.insert(id.clone(), recording);
        self.set_release_started(id, true);
    }

    fn publish(&mut self, id: &LocalId, now: Moment) {
        let subject = Subject::Review(id.clone());
        match self.reviews.under_way.remove(id) {
            // The one try is not to be spent on an outage or a stop that began meanwhile.
            Some(Progress::Recording(message))
                if self.life == Life::Running && self.sends.is_open(Lane::Message, now.steady) =>
            {
                let under_way = &mut self.reviews.under_way;
                under_way.insert(id.clone(), Progress::Publishing);
                self.request(subject, Request::Message(message));
            }
            _ => {
                self.sends.remove(&subject);
                self.set_release_started(id, false);
            }
        }
    }

    fn set_release_started(&mut self, id: &LocalId, has_started: bool) {
        if let Some(Phase::HeldForOwner(Held::Releasing { is_started, .. })) =
            self.share_task(id).map(|task| &mut task.phase)
        {
            *is_started = has_started;
        }
    }

    pub(super) fn handle_review_reply(
        &mut self,
        id: &LocalId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let subject = Subject::Review(id.clone());
        let phase = self.tasks.get(id.as_str()).map(|task| &task.phase);
        let is_undecided = phase == Some(&Phase::HeldForOwner(Held::Undecided));
        match (self.reviews.under_way.remove(id), outcome) {
            (Some(Progress::Publishing), outcome) => self.handle_release_reply(id, outcome, now),
            (Some(Progress::Asking(dm)), Ok(Response::Posted(event_id))) => {
                self.sends.remove(&subject);
                self.note_question(id, dm, event_id, now);
            }
            // A shell has decided it meanwhile.
            _ if !is_undecided => {
                self.sends.remove(&subject);
                self.pursue_review(id, now);
            }
            (Some(shown), Ok(Response::Posted(_))) => {
                self.reviews.under_way.insert(id.clone(), shown);
                self.sends.go_on(&subject);
            }
            (_, outcome) => {
                let is_final = matches!(outcome, Ok(Response::Refused(_)));
                self.reviews.turn.handle_failure(id, is_final);
                let what = format!("ask the owner about {id}");
                self.retry(&subject, Ladder::RESULT, &what, &failure_in(outcome), now);
                self.close_reviewed_task(id, now);
            }
        }
        self.intake.unpark();
    }

    fn note_question(&mut self, id: &LocalId, dm: Dm, event_id: String, now: Moment) {
        self.close_reviewed_task(id, now);
        let Some(task) = self.share_task(id) else {
            return;
        };
        task.story.add(Happening::OwnerAsked, now.wall);
        if let Some(review) = &mut task.review {
            review.question = Some(Question {
                owner: dm.owner,
                room: dm.room,
                event_id,
                sent_at: now.wall,
            });
        }
    }

    /// Ends the lease, once the owner has been asked or cannot be. The room hears nothing.
    pub(super) fn close_reviewed_task(&mut self, id: &LocalId, now: Moment) {
        let is_open = |task: &Task| !task.lease.spent && !task.lease.owes_close;
        if self.tasks.get(id.as_str()).is_some_and(is_open)
            && let Some(task) = self.tasks.change(id, Save::Now)
        {
            task.lease.owes_close = true;
            self.queue_lease_request(id, now);
        }
    }

    fn handle_release_reply(
        &mut self,
        id: &LocalId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        match outcome {
            Ok(Response::Posted(event_id)) => {
                self.sends.handle_known_outcome();
                self.end_review(id, Phase::Closed(End::Released), now);
                if let Some(review) = self.share_task(id).and_then(|task| task.review.as_mut()) {
                    review.published = Some((event_id, now.wall));
                }
            }
            Ok(Response::Refused(refusal)) => {
                self.fail_release(id, Reason::Refused(refusal).to_string(), now)
            }
            Err(failure) if !failure.was_surely_not_acted_on() => {
                self.sends.handle_unknown_outcome(now.steady);
                let why = Reason::PerhapsPosted(failure.to_string());
                self.fail_release(id, why.to_string(), now);
            }
            unsent => {
                self.set_release_started(id, false);
                let (subject, what) = (Subject::Review(id.clone()), format!("release {id}"));
                self.retry(&subject, Ladder::RESULT, &what, &failure_in(unsent), now);
            }
        }
    }

    /// Takes in the owner's decision, from their DM or from a shell.
    pub(super) fn decide(&mut self, id: &LocalId, decision: Decision, now: Moment) {
        self.close_reviewed_task(id, now);
        let subject = Subject::Review(id.clone());
        if self.sends.place_of(&subject).is_none() {
            self.stop_sending_review(id);
        }
        let nonce = Sha256::digest(format!("{id} {} {}", self.settings.pid, now.wall));
        let Some(task) = self.share_task(id) else {
            return;
        };
        let Some(review) = &mut task.review else {
            return;
        };
        review.decided_at = Some(now.wall);
        review.decisions += 1;
        task.chores.edit = review.question.is_some();
        let Decision::Release(text) = decision else {
            return self.set_review_end(id, Phase::Closed(End::KeptPrivate), now);
        };
        task.phase = Phase::HeldForOwner(Held::Releasing {
            dedupe_key: format!("{}.{}#0", review.id, hex::encode(&nonce[..16])),
            is_started: false,
        });
        task.story.add(Happening::ReleaseAsked, now.wall);
        let texts = text.map(|text| (id.clone(), text));
        self.reviews.texts.extend(texts);
    }

    /// Acts on a request that `outbox` has left for a task.
    pub(super) fn handle_shell_request(
        &mut self,
        id: &LocalId,
        task: Option<Task>,
        request: Option<ShellRequest>,
        now: Moment,
    ) {
        // Decided now, the review could be over before there is an event to edit. A later scan finds the request.
        if let Some(Progress::Asking(_)) = self.reviews.under_way.get(id) {
            return self.scans.hasten(now.steady + SCAN);
        }
        self.backlog.add(Step::ClearResend(id.clone()));
        if let Some((mut task, request)) = task.zip(request)
            && request.applies_to(&task)
        {
            let unreviewed = || Box::new(Review::new(ReviewId::of(id), "withheld".to_owned()));
            task.review.get_or_insert_with(unreviewed);
            self.tasks.insert(task);
            self.decide(id, request.decision, now);
        }
    }

    fn fail_release(&mut self, id: &LocalId, why: String, now: Moment) {
        self.end_review(id, Phase::SetAside(Reason::NotReleased(why)), now);
    }

    /// With its text lost, the owner can only be told where the answer lies.
    fn abandon_review(&mut self, id: &LocalId, now: Moment) {
        self.close_reviewed_task(id, now);
        let why = "the review's text went with a ledger that was lost".to_owned();
        self.report_answer(id, &Reason::NotReleased(why.clone()));
        self.fail_release(id, why, now);
        self.take_up_chores(id, None);
    }

    fn end_review(&mut self, id: &LocalId, phase: Phase, now: Moment) {
        self.stop_sending_review(id);
        self.set_review_end(id, phase, now);
    }

    fn set_review_end(&mut self, id: &LocalId, phase: Phase, now: Moment) {
        self.reviews.texts.remove(id);
        let Some(task) = self.share_task(id) else {
            return;
        };
        match &phase {
            Phase::Closed(end) => task.story.add(Happening::Closed(*end), now.wall),
            Phase::SetAside(why) => task.story.add(Happening::SetAside(why.clone()), now.wall),
            _ => {}
        }
        let state = phase.state();
        (task.chores.edit, task.phase) = (is_asked(task), phase);
        self.tell(News::Ended(id.clone(), state));
    }

    fn stop_sending_review(&mut self, id: &LocalId) {
        let subject = Subject::Review(id.clone());
        self.reviews.under_way.remove(id);
        self.owner.forget(&subject);
        self.sends.remove(&subject);
    }

    /// Rewrites the question to show how its review stands.
    pub(super) fn start_edit(&mut self, id: &LocalId) {
        let subject = Subject::Question(id.clone());
        let edit = self.review_of(id).and_then(|(task, review)| {
            let question = review.question.clone()?;
            let message = RoomMessage {
                room: question.room,
                body: words::outcome(task, review),
                ..RoomMessage::default()
            };
            Some((question.event_id, message)).filter(|_| self.tasks.is_saved(id))
        });
        let Some((event_id, message)) = edit else {
            return self.sends.remove(&subject);
        };
        self.reviews.edits.insert(id.clone(), message.body.clone());
        self.request(subject, Request::Edit(event_id, message));
    }

    pub(super) fn handle_edit_reply(
        &mut self,
        id: &LocalId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let (subject, shown) = (Subject::Question(id.clone()), self.reviews.edits.remove(id));
        match outcome {
            Err(failure) => {
                let what = format!("show the owner how the review of {id} stands");
                return self.retry(&subject, Ladder::RESULT, &what, &failure, now);
            }
            Ok(Response::Refused(refusal)) => self.tell(News::EditRefused(id.clone(), refusal)),
            Ok(_) => {}
        }
        self.sends.remove(&subject);
        let outcome = self.review_of(id).map(|(t, r)| words::outcome(t, r));
        if let Some(task) = self.share_task(id) {
            task.chores.edit = outcome != shown;
        }
    }

    /// Takes over a record that the ledger may have missed.
    pub(super) fn import_review(&mut self, mut found: FoundReview, now: Moment) {
        let has_this = |task: &Task| {
            task.review
                .as_ref()
                .is_some_and(|r| r.id == found.review.id)
        };
        let recorded = found.recorded.take();
        let id = recorded.as_ref().map_or(&found.task, |task| &task.id);
        let mut task = self.tasks.get(id.as_str()).cloned().or(recorded);
        let mut id = found.task.clone();
        // The Python bridge can have several for one task. Each further one stands in for a task of its own.
        if task
            .take_if(|t| t.review.is_some() && !has_this(t))
            .is_some()
        {
            id = found.review.id.clone().into();
        }
        if task.as_ref().is_some_and(|task| !found.is_ahead_of(task)) {
            return;
        }
        let wire_id = self.settings.instance.gateway_id(&id);
        let unknown = Phase::Closed(End::Unknown);
        let new = || Task::new(id, wire_id, unknown, Happening::Imported, now.wall);
        let mut task = task.unwrap_or_else(new);
        if task.phase.has_ended() {
            task.lease.spent |= task.review.is_none();
        } else {
            task.lease.owes_close = true;
            task.chores.leftovers = Some(Leftovers {
                result: found.result,
            });
        }
        task.story.add(Happening::ReviewImported, now.wall);
        task.origin.get_or_insert(found.origin);
        (task.phase, task.review) = (found.phase, Some(Box::new(found.review)));
        (task.chores.edit, task.chores.share) = (found.owes_edit, true);
        let texts = found.text.map(|text| (task.id.clone(), text));
        self.reviews.texts.extend(texts);
        self.tasks.insert(task);
    }

    fn review_of(&self, id: &LocalId) -> Option<(&Task, &Review)> {
        let task = self.tasks.get(id.as_str())?;
        Some((task, task.review.as_deref()?))
    }
}

fn is_asked(task: &Task) -> bool {
    task.review.as_ref().is_some_and(|r| r.question.is_some())
}

fn is_to_be_asked(task: &Task) -> bool {
    task.phase == Phase::HeldForOwner(Held::Undecided) && !is_asked(task)
}

/// Why a message that is tried again whatever happens was not posted.
pub(super) fn failure_in(outcome: Result<Response, Failure>) -> Failure {
    match outcome {
        Err(failure) | Ok(Response::Unsent(failure)) => failure,
        Ok(Response::Refused(refusal)) => refusal.into(),
        Ok(_) => Failure::BadReply,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_wait_in_memory_until_they_come_to_eight_mebibytes() {
        let mut reviews = Reviews::default();
        for (id, bytes, has_room) in [("task-1", (8 << 20) - 1, true), ("task-2", 1, false)] {
            let id = LocalId::try_from(id.to_owned()).unwrap();
            reviews.texts.insert(id, "x".repeat(bytes));
            assert_eq!(reviews.has_room_for_text(), has_room);
        }
    }
}
