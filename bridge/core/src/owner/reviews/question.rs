//! Shows the owner a withheld answer and the question after it, and later edits that question to show the outcome.

use super::{Progress, Reviews, words};
use crate::log_events::LogEvent;
use crate::owner::dm::Dm;
use crate::retry::Ladder;
use crate::sends::Fate;
use crate::tasks::{Happening, Phase, Question, ReviewStage, Task};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::reply::EditReply;
use crate::wire::request::{Request, RoomMessage};
use crate::wire::subject::Subject;

impl Reviews<'_> {
    /// Sends the next of the messages that put an answer to the owner.
    pub(super) fn show_next(&mut self, id: &LocalId, text: &str) {
        let subject = Subject::Review(id.clone());
        let Some(dm) = self.owner.private_dm(&subject, self.sends, self.now.steady) else {
            return;
        };
        let Some((task, review)) = self.review_of(id) else {
            return;
        };
        let mut messages = words::messages(task, review, text, &dm.owner, &dm.room);
        let shown = match self.state.under_way.get(id) {
            Some(Progress::Shown(same, count)) if *same == dm => (*count).min(messages.len() - 1),
            _ => 0,
        };
        let progress = match shown + 1 == messages.len() {
            true => Progress::QuestionOut(dm),
            false => Progress::Shown(dm, shown + 1),
        };
        self.state.under_way.insert(id.clone(), progress);
        self.sends
            .start(subject, Request::Message(messages.swap_remove(shown)));
    }

    pub(super) fn handle_shown(
        &mut self,
        id: &LocalId,
        progress: Option<Progress>,
        fate: Fate<String>,
    ) {
        let (subject, is_final) = (
            Subject::Review(id.clone()),
            matches!(fate, Fate::Refused(_)),
        );
        let phase = self.journal.tasks.get(id.as_str()).map(Task::phase);
        match (progress, fate.into_result()) {
            (Some(Progress::QuestionOut(dm)), Ok(event_id)) => {
                self.sends.remove(&subject);
                self.note_question(id, dm, event_id);
            }
            // A shell has decided it meanwhile.
            _ if phase != Some(&Phase::HeldForOwner(ReviewStage::Undecided)) => {
                self.sends.remove(&subject);
                self.pursue(id);
            }
            (shown, Ok(_)) => {
                self.state
                    .under_way
                    .extend(shown.map(|shown| (id.clone(), shown)));
                self.sends.go_on(&subject);
            }
            (_, Err(failure)) => {
                self.state.order.handle_failure(id, is_final);
                let what = format!("ask the owner about {id}");
                self.sends.retry(
                    &subject,
                    Ladder::RESULT,
                    &what,
                    &failure,
                    self.monitor,
                    self.now,
                );
                self.close_lease(id);
            }
        }
    }

    fn note_question(&mut self, id: &LocalId, dm: Dm, event_id: String) {
        self.close_lease(id);
        let Some(task) = self.journal.share_task(id) else {
            return;
        };
        task.story.add(Happening::OwnerAsked, self.now.wall);
        if let Some(review) = &mut task.review {
            review.question = Some(Question {
                owner: dm.owner,
                room: dm.room,
                event_id,
                sent_at: self.now.wall,
            });
        }
    }

    /// Rewrites the question to show how its review stands.
    pub fn start_edit(&mut self, id: &LocalId) {
        let subject = Subject::Question(id.clone());
        let edit = self.review_of(id).and_then(|(task, review)| {
            let question = review.question.clone()?;
            let message = RoomMessage {
                room: question.room,
                body: words::outcome(task, review),
                ..RoomMessage::default()
            };
            Some((question.event_id, message)).filter(|_| self.journal.tasks.is_saved(id))
        });
        let Some((event_id, message)) = edit else {
            return self.sends.remove(&subject);
        };
        self.state.edits.insert(id.clone(), message.body.clone());
        self.sends.start(subject, Request::Edit(event_id, message));
    }

    pub fn handle_edited(&mut self, id: &LocalId, outcome: Result<EditReply, Failure>) {
        let (subject, shown) = (Subject::Question(id.clone()), self.state.edits.remove(id));
        match outcome {
            Err(failure) => {
                let what = format!("show the owner how the review of {id} stands");
                return self.sends.retry(
                    &subject,
                    Ladder::RESULT,
                    &what,
                    &failure,
                    self.monitor,
                    self.now,
                );
            }
            Ok(EditReply::Refused(refusal)) => {
                self.monitor.log(LogEvent::EditRefused(id.clone(), refusal))
            }
            Ok(EditReply::Accepted) => {}
        }
        self.sends.remove(&subject);
        let outcome = self
            .review_of(id)
            .map(|(task, review)| words::outcome(task, review));
        if let Some(task) = self.journal.share_task(id) {
            task.chores.edit = outcome != shown;
        }
    }
}
