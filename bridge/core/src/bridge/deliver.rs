//! Carries an answer or a message to the gateway, one request at a time, and ends it.
//!
//! Each try reads the file afresh. A request that is not safe to repeat is recorded before it starts.

use std::time::Duration;

use super::files::{File, Kind, Stage};
use super::plan::{Audience, Next, Purpose, Try};
use super::{Bridge, Life, News};
use crate::disk::{MessageRecord, Stamp};
use crate::retry::Ladder;
use crate::sends::{FileId, OnAuthError, Rest, Subject};
use crate::tasks::{
    Attempts, End, Ending, Form, Happening, Occasion, Parts, Phase, Reason, Save, Task, Upload,
};
use crate::text::{escapes, proactive};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::Response;

/// How long a file waits for something that is about to be settled.
pub(super) const A_MOMENT: Duration = Duration::from_millis(250);

impl Bridge {
    pub(super) fn handle_text(&mut self, id: FileId, stamp: Stamp, text: String, now: Moment) {
        let Some(file) = self.files.get(id) else {
            return;
        };
        let subject = Subject::File(id);
        let task = self
            .task_of(id)
            .and_then(|task| self.tasks.get(task.as_str()));
        let reading = task.and_then(|task| Parts::after(task, &escapes::strip(&text), stamp));
        let next = self.plan(file, stamp, text, now);
        if let Some(file) = self.files.get_mut(id) {
            file.reading = reading.map(Box::new);
        }
        self.end_waits(id);
        match next {
            Next::Try(next) => {
                self.note_destination(id, &next);
                let has_place = self.sends.place_of(&subject) == Some(next.send.lane)
                    && self.sends.is_in_room(&subject, &next.send.room);
                if has_place {
                    self.launch(id, next, now);
                } else {
                    self.sends.queue(&subject, next.send.clone());
                    self.files.load(id, *next);
                }
            }
            Next::End(ending) => self.end_file(id, ending, None, now),
            Next::Review(why, text) => self.hold_for_owner(id, why, text, now),
            Next::AwaitOwner(send) => {
                self.sends.remove(&subject);
                self.owner.wait(Subject::File(id), send);
            }
            Next::AskAbout(holder) => {
                self.note_claim(id, now);
                self.sends.remove(&subject);
                self.questions.ask_about_holder(id, holder);
            }
            Next::AwaitHolder => self.await_holder(id, now),
            Next::AskAgain(flaw) => self.ask_again(id, flaw, now),
            Next::Later => self.look_later(id, A_MOMENT, now),
            Next::AnothersForNow => self.leave_for_now(id, stamp.modified, now),
            Next::AnotherBridges => self.leave_to_another(id, now),
        }
    }

    /// A claim that this answer covers another task is judged by where it goes.
    fn note_destination(&mut self, id: FileId, next: &Try) {
        let is_answer = match &next.purpose {
            Purpose::Result { ending, .. } => *ending == Ending::Closed(End::Answered),
            _ => true,
        };
        let Some(task) = self.task_of(id).filter(|_| is_answer) else {
            return;
        };
        self.forget_claim(id);
        if let Some(task) = self.tasks.change(&task, Save::Soon) {
            task.is_redirected = next.send.room.as_deref() != task.room();
        }
    }

    /// Takes up a file that the scheduler has given a place.
    pub(super) fn start_try(&mut self, id: FileId, now: Moment) {
        match self
            .files
            .get_mut(id)
            .map(|file| std::mem::take(&mut file.stage))
        {
            Some(Stage::Loaded(next)) => self.launch(id, next, now),
            Some(_) => self.files.look_at(id, Some(Instant::ORIGIN)),
            None => self.sends.remove(&Subject::File(id)),
        }
    }

    fn launch(&mut self, id: FileId, next: Box<Try>, now: Moment) {
        if next.audience == Audience::WithOwner && !self.may_post_voice_result(id, &next.send, now)
        {
            return;
        }
        if next.audience == Audience::Judged && !self.owner.is_fresh(now.steady) {
            self.sends.pause(&Subject::File(id), now.steady);
            return self.owner.wait_in_passing(Subject::File(id), next.send);
        }
        if next.audience == Audience::OwnerAlone {
            if !(self.owner).vouches_for(next.send.room.as_deref(), now.steady) {
                self.sends.pause(&Subject::File(id), now.steady);
                return self.owner.wait(Subject::File(id), next.send);
            }
            self.owner.note_launch(Subject::File(id));
        }
        if matches!(
            next.purpose,
            Purpose::Result {
                is_resend: false,
                ..
            }
        ) {
            let reading = self.files.get(id).and_then(|file| file.reading.clone());
            if let Some(task) = self.change_task_of(id, Save::Soon) {
                task.parts = task.parts.take().or(reading);
            }
            return self.post(id, *next, now);
        }
        self.set_started(id, &next.purpose, true, now);
        self.backlog.await_record(id);
        if let Some(file) = self.files.get_mut(id) {
            file.stage = Stage::Recording(next);
        }
    }

    /// Sends a request once its record is written, or has it wait until `retry_at` if that failed.
    pub(super) fn handle_record_of_try(
        &mut self,
        id: FileId,
        retry_at: Option<Instant>,
        now: Moment,
    ) {
        let Some(Stage::Recording(next)) = self
            .files
            .get_mut(id)
            .map(|file| std::mem::take(&mut file.stage))
        else {
            return;
        };
        let subject = Subject::File(id);
        // The one try is not to be spent on an outage or a stop that began meanwhile.
        if retry_at.is_none()
            && self.life == Life::Running
            && self.sends.is_open(next.send.lane, now.steady)
        {
            return self.post(id, *next, now);
        }
        self.set_started(id, &next.purpose, false, now);
        match retry_at {
            Some(until) => self.sends.rest(&subject, until, Rest::InFull),
            None => self.sends.queue(&subject, next.send),
        }
    }

    fn post(&mut self, id: FileId, next: Try, now: Moment) {
        if let Some(file) = self.files.get_mut(id) {
            file.stage = Stage::Posting(Box::new(next.purpose));
            self.sends.handle_progress(&Subject::File(id), now.steady);
            self.request(Subject::File(id), next.request);
        }
    }

    /// Records that a request is about to go out, or that it surely did not after all.
    fn set_started(&mut self, id: FileId, purpose: &Purpose, is_started: bool, now: Moment) {
        match purpose {
            Purpose::Upload(path) if is_started => self.change_attempts(id, now, |attempts| {
                _ = attempts.uploads.insert(path.clone(), Upload::Started)
            }),
            Purpose::Upload(path) => {
                self.change_attempts(id, now, |attempts| _ = attempts.uploads.remove(path))
            }
            Purpose::Message => {
                self.change_attempts(id, now, |attempts| attempts.message_started = is_started)
            }
            Purpose::Result {
                is_resend: true, ..
            } => {
                if let Some(task) = self.change_task_of(id, Save::Now) {
                    task.phase = Phase::Sending(if is_started {
                        Occasion::Answer
                    } else {
                        Occasion::Resend
                    });
                }
            }
            Purpose::Result { .. } => {}
        }
    }

    fn change_attempts(&mut self, id: FileId, now: Moment, change: impl FnOnce(&mut Attempts)) {
        match self.files.get_mut(id).map(|file| &mut file.kind) {
            Some(Kind::Answer(task, _)) => {
                if let Some(task) = self.tasks.change(task, Save::Now) {
                    change(&mut task.attempts);
                }
            }
            Some(Kind::Message { stem, record }) => {
                let record = record.get_or_insert_with(|| {
                    MessageRecord::new(stem, self.settings.pid, id, now).into()
                });
                change(&mut record.attempts);
                self.backlog.save_message(record);
            }
            Some(Kind::Second(_)) | None => {}
        }
    }

    pub(super) fn task_of(&self, id: FileId) -> Option<LocalId> {
        match &self.files.get(id)?.kind {
            Kind::Answer(task, _) => Some(task.clone()),
            _ => None,
        }
    }

    /// What has been sent of the answer that a file goes on with.
    pub(super) fn earlier_parts(&self, id: FileId) -> Option<&Parts> {
        self.tasks.get(self.task_of(id)?.as_str())?.earlier_parts()
    }

    pub(super) fn change_task_of(&mut self, id: FileId, save: Save) -> Option<&mut Task> {
        let task = self.task_of(id)?;
        self.tasks.change(&task, save)
    }

    pub(super) fn handle_try(
        &mut self,
        id: FileId,
        outcome: Result<Response, Failure>,
        on_auth_error: OnAuthError,
        now: Moment,
    ) {
        let Some(Stage::Posting(purpose)) = self
            .files
            .get_mut(id)
            .map(|file| std::mem::take(&mut file.stage))
        else {
            return self.sends.remove(&Subject::File(id));
        };
        if matches!(&outcome, Ok(Response::Refused(refusal)) if refusal.is_for_size())
            && let Some(form) = self.smaller_form(id, &purpose)
        {
            self.set_started(id, &purpose, false, now);
            self.change_attempts(id, now, |attempts| attempts.form = form);
            return self.go_on(id, now);
        }
        match (*purpose, outcome) {
            // If it lasts while polls succeed, it is about the file or the room, and would hold the text back for ever.
            (Purpose::Upload(path), Err(ref failure @ Failure::Rejected(status)))
                if on_auth_error == OnAuthError::FailRequest
                    && self.sends.spend_try(&Subject::File(id), Some(failure)) =>
            {
                self.handle_upload(id, path, Upload::Failed(format!("HTTP {status}")), now);
            }
            // So may these be, if they do not pass.
            (
                Purpose::Upload(path),
                Ok(Response::Unsent(failure)) | Err(failure @ Failure::Intermediary(_)),
            ) if self.life == Life::Running
                && self.sends.spend_try(&Subject::File(id), Some(&failure)) =>
            {
                self.handle_upload(id, path, Upload::Failed(failure.to_string()), now);
            }
            (purpose, Ok(Response::Unsent(failure))) => {
                self.retry_unsent(id, &purpose, &failure, now)
            }
            (purpose, Err(failure)) if failure.was_surely_not_acted_on() => {
                self.retry_unsent(id, &purpose, &failure, now)
            }
            (Purpose::Result { .. }, Err(failure)) => self.retry_file(id, &failure, now),
            (Purpose::Upload(path), Err(failure)) => {
                self.sends.handle_unknown_outcome(now.steady);
                self.handle_upload(id, path, Upload::Failed(failure.to_string()), now);
            }
            (Purpose::Message, Err(failure)) => {
                self.sends.handle_unknown_outcome(now.steady);
                self.end_message(
                    id,
                    Ending::SetAside(Reason::PerhapsPosted(failure.to_string())),
                    now,
                );
            }
            (Purpose::Upload(path), Ok(Response::BadFile(why))) => {
                self.handle_upload(id, path, Upload::Unfit(why), now)
            }
            (Purpose::Upload(path), Ok(Response::Refused(refusal))) => {
                self.handle_upload(id, path, Upload::Failed(refusal.to_string()), now)
            }
            (Purpose::Upload(path), Ok(_)) => {
                self.sends.handle_known_outcome();
                self.handle_upload(id, path, Upload::Sent, now);
            }
            (Purpose::Message, Ok(Response::Refused(refusal))) => {
                self.end_message(id, Ending::SetAside(Reason::Refused(refusal)), now)
            }
            (Purpose::Message, Ok(_)) => {
                self.sends.handle_known_outcome();
                self.end_message(id, Ending::Closed(End::Answered), now);
            }
            (purpose @ Purpose::Result { .. }, Ok(response)) => {
                self.handle_result(id, purpose, response, now)
            }
        }
    }

    /// The form in which to try an answer next, now that this request was too large.
    fn smaller_form(&self, id: FileId, purpose: &Purpose) -> Option<Form> {
        let task = self.tasks.get(self.task_of(id)?.as_str())?;
        match purpose {
            Purpose::Message
            | Purpose::Result {
                ending: Ending::Closed(End::Answered),
                ..
            } => task.attempts.form.smaller(),
            _ => None,
        }
    }

    fn retry_unsent(&mut self, id: FileId, purpose: &Purpose, failure: &Failure, now: Moment) {
        self.set_started(id, purpose, false, now);
        self.retry_file(id, failure, now);
    }

    fn retry_file(&mut self, id: FileId, failure: &Failure, now: Moment) {
        let what = format!(
            "send {:?}",
            self.files.get(id).map_or("", |file| &file.name)
        );
        self.retry(&Subject::File(id), Ladder::RESULT, &what, failure, now);
        if let Some(task) = self.task_of(id) {
            self.tasks
                .note(&task, Happening::SendFailed(failure.to_string()), now.wall);
        }
    }

    fn handle_upload(&mut self, id: FileId, path: String, upload: Upload, now: Moment) {
        if let Some(task) = self.task_of(id).filter(|_| upload == Upload::Sent) {
            self.tasks.note(&task, Happening::Uploaded, now.wall);
        }
        self.change_attempts(id, now, |attempts| {
            _ = attempts.uploads.insert(path, upload)
        });
        // The next file has its own tries.
        self.sends.forgive(&Subject::File(id));
        self.go_on(id, now);
    }

    /// Has a file go on to its next request, in the same turn.
    fn go_on(&mut self, id: FileId, now: Moment) {
        self.sends.pause(&Subject::File(id), now.steady);
        self.files.look_at(id, Some(Instant::ORIGIN));
    }

    fn handle_result(&mut self, id: FileId, purpose: Purpose, response: Response, now: Moment) {
        let Purpose::Result {
            mut ending,
            note,
            serves,
            is_resend,
            text,
        } = purpose
        else {
            return;
        };
        if matches!(
            response,
            Response::Duplicate | Response::Readable { is_duplicate: true }
        ) && let Some(task) = self
            .task_of(id)
            .and_then(|task| self.tasks.get(task.as_str()))
            && let Some(first_try) = task.parts.as_ref().filter(|_| !task.lease.spent)
            && let Some(file) = self.files.get_mut(id)
        {
            file.fall_back_on(first_try);
        }
        let Some(task) = self.change_task_of(id, Save::Now) else {
            return;
        };
        let task_id = task.id.clone();
        // After a try whose reply was lost, the result that the gateway has is this one.
        let has_another =
            ending == Ending::Closed(End::Answered) && (is_resend || task.lease.spent);
        let response = match response {
            Response::Readable { is_duplicate: true } | Response::TaskOver if has_another => {
                Response::Duplicate
            }
            Response::Readable { .. }
                if ending == Ending::Closed(End::Answered) && task.ask.is_none() =>
            {
                self.tell(News::ResultAccepted(task_id));
                return self.begin_read_back(id, serves, text, now);
            }
            response => response,
        };
        task.chores.note = note.map(Box::new);
        task.lease.spent |= !matches!(response, Response::Refused(_));
        match response {
            Response::Duplicate if has_another && task.room().is_some() => {
                return self.go_on(id, now);
            }
            Response::Duplicate if has_another => ending = Ending::SetAside(Reason::NowhereToPost),
            Response::Refused(_) | Response::TaskOver if matches!(ending, Ending::SetAside(_)) => {}
            // An answer that the gateway accepted before a restart is what ended the task.
            Response::TaskOver if task.phase != Phase::Sending(Occasion::Accepted) => {
                task.lease.owes_close = serves != task.lease.serves;
                ending = Ending::Closed(End::Cancelled);
            }
            // Nothing was to be posted, so nobody misses it. A call waits for any outcome.
            Response::Refused(refusal)
                if matches!(ending, Ending::Closed(End::Silenced | End::Replied))
                    && task.ask.is_none() =>
            {
                let ending = Ending::SetAside(Reason::Refused(refusal));
                return self.retire_file(id, ending, Some(text), now);
            }
            Response::Refused(refusal) => ending = Ending::SetAside(Reason::Refused(refusal)),
            _ => {
                task.lease.owes_close = serves != task.lease.serves;
                self.tell(News::ResultAccepted(task_id));
            }
        }
        self.end_file(id, ending, Some(text), now);
    }

    /// Ends a file whose text went as a message, which leaves any lease as it was.
    fn end_message(&mut self, id: FileId, ending: Ending, now: Moment) {
        if let Some(task) = self.change_task_of(id, Save::Now) {
            task.lease.owes_close |= task.earlier_parts().is_none();
        }
        self.end_file(id, ending, None, now);
    }

    /// Stops following a file.
    pub(super) fn drop_file(&mut self, id: FileId) -> Option<File> {
        self.sends.remove(&Subject::File(id));
        self.end_waits(id);
        self.files.remove(id)
    }

    /// Has a file wait no longer for a check of its room.
    pub(super) fn end_waits(&mut self, id: FileId) {
        self.owner.forget(&Subject::File(id));
        self.voice_results.forget(id);
    }
}

impl MessageRecord {
    /// The record of a message that is about to be claimed.
    pub(super) fn new(stem: &str, pid: u32, id: FileId, now: Moment) -> Self {
        // The id keeps apart two of one name, should the clock stand still.
        Self {
            claimed: proactive::claimed_name(stem, pid, now.nanoseconds() + id.0),
            attempts: Attempts::default(),
            ending: None,
        }
    }
}
