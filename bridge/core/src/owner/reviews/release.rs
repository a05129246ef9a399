//! Posts an answer that the owner has released. That is not safe to repeat, so it is recorded first and tried once.

use super::{Progress, Reviews, words};
use crate::retry::Ladder;
use crate::sends::Fate;
use crate::tasks::{End, Ending, Reason};
use crate::wire::ids::LocalId;
use crate::wire::request::{Request, RoomMessage};
use crate::wire::subject::Subject;

impl Reviews<'_> {
    pub(super) fn record_release(
        &mut self,
        id: &LocalId,
        text: Option<String>,
        dedupe_key: String,
    ) {
        let origin = self
            .journal
            .tasks
            .get(id.as_str())
            .and_then(|task| task.origin.clone());
        let origin = origin.unwrap_or_default();
        let message = || {
            let text = text.ok_or("its text went with a ledger that was lost")?;
            Ok::<_, String>(RoomMessage {
                body: words::published_body(&text)?,
                room: origin.trust.room.ok_or("its task names no room")?,
                dedupe_key,
                thread_root: origin.thread_root,
                ..RoomMessage::default()
            })
        };
        match message() {
            Ok(message) => {
                self.state.under_way.insert(id.clone(), Progress::Releasing);
                self.sends
                    .await_record(&Subject::Review(id.clone()), Request::Message(message));
                self.set_release_started(id, true);
            }
            Err(why) => self.fail_release(id, why),
        }
    }

    pub(super) fn start_release(&mut self, id: &LocalId) {
        let subject = Subject::Review(id.clone());
        if !self
            .sends
            .start_recorded(&subject, self.context.is_running(), self.now.steady)
        {
            self.stop_sending(id);
            self.set_release_started(id, false);
        }
    }

    pub(super) fn handle_release(&mut self, id: &LocalId, fate: Fate<String>) {
        self.sends.note_fate(&fate, self.now.steady);
        match fate {
            Fate::Done(event_id) => {
                self.stop_sending(id);
                self.end(id, Ending::Closed(End::Released));
                if let Some(review) = self
                    .journal
                    .share_task(id)
                    .and_then(|task| task.review.as_mut())
                {
                    review.published = Some((event_id, self.now.wall));
                }
            }
            Fate::Refused(refusal) => self.fail_release(id, Reason::Refused(refusal).to_string()),
            Fate::Unknown(failure) => {
                self.fail_release(id, Reason::PerhapsPosted(failure.to_string()).to_string())
            }
            Fate::NotTaken { failure, .. } => {
                self.set_release_started(id, false);
                let (subject, what) = (Subject::Review(id.clone()), format!("release {id}"));
                self.sends.retry(
                    &subject,
                    Ladder::RESULT,
                    &what,
                    &failure,
                    self.monitor,
                    self.now,
                );
            }
        }
    }

    pub(super) fn fail_release(&mut self, id: &LocalId, why: String) {
        self.stop_sending(id);
        self.end(id, Ending::SetAside(Reason::NotReleased(why)));
    }

    /// With the text of an undecided review lost, the owner can only be told where the answer lies.
    pub(super) fn abandon(&mut self, id: &LocalId) {
        self.close_lease(id);
        let why = "the review's text went with a ledger that was lost".to_owned();
        self.journal
            .report_answer(id, &Reason::NotReleased(why.clone()));
        self.fail_release(id, why);
        self.journal.take_up_chores(id, None);
    }

    fn set_release_started(&mut self, id: &LocalId, has_started: bool) {
        if let Some(task) = self.journal.share_task(id) {
            task.set_release_started(has_started);
        }
    }
}
