//! Carries an answer or a message to the gateway, one request at a time.
//!
//! Each try reads the file afresh. A request that is not safe to repeat is recorded before it starts.

use super::Outbound;
use super::files::{Kind, Stage};
use super::tries::{Next, Purpose, ResultTry, Try};
use crate::disk::Stamp;
use crate::journal::Need;
use crate::limits::Limit;
use crate::log_events::LogEvent;
use crate::owner::reviews;
use crate::retry::{A_MOMENT, Ladder};
use crate::sends::{Audience, Fate, OnAuthError, Outgoing};
use crate::tasks::{
    Attempts, End, Ending, Happening, Notice, Occasion, Phase, Reason, Save, Upload,
};
use crate::text::escapes;
use crate::time::Instant;
use crate::wire::failure::Failure;
use crate::wire::ids::FileId;
use crate::wire::reply::{Refusal, ResultReply, Uploaded};
use crate::wire::subject::Subject;

impl Outbound<'_> {
    /// Acts on a file's text.
    pub(super) fn handle_text(&mut self, id: FileId, stamp: Stamp, text: String) {
        let Some(file) = self.state.files.get(id) else {
            return;
        };
        let subject = Subject::File(id);
        let reading = self
            .task_of(id)
            .and_then(|task| task.parts_after(&escapes::strip(&text), stamp));
        let next = self.plan(file, stamp, text);
        if let Some(file) = self.state.files.get_mut(id) {
            file.reading = reading.map(Box::new);
        }
        self.sends.stop_waiting(&subject);
        match next {
            Next::Try(mut next) => {
                next.outgoing.party = self.party_of(id);
                self.note_destination(id, &next);
                if self.sends.place_of(&subject) == Some(next.outgoing.lane)
                    && self.sends.is_in_room(&subject, next.outgoing.room())
                {
                    self.launch(id, *next);
                } else {
                    self.sends.queue(&subject, next.outgoing.clone());
                    self.state.files.load(id, *next);
                }
            }
            Next::End(ending) => self.end_file(id, ending, None),
            Next::Review(why, text) => {
                if let Some(task) = self.task_id_of(id) {
                    self.end_file(id, Ending::SetAside(Reason::Withheld(why.clone())), None);
                    reviews::open(&task, why, text, self.journal);
                }
            }
            Next::PastReviews(why) => {
                let task = self.task_id_of(id);
                if let Some(task) = task.and_then(|id| self.journal.tasks.change(&id, Save::Now)) {
                    let what = "had its answer set aside with no review";
                    let is_told = self
                        .monitor
                        .report_limit(Limit::Reviews, task, what, self.now);
                    task.owe_close();
                    task.set_notice(is_told.then_some(Notice::NotDelivered));
                }
                self.end_file(id, Ending::SetAside(Reason::Withheld(why)), None);
            }
            Next::AwaitOwner(outgoing) => {
                let outgoing = outgoing.for_party(self.party_of(id));
                self.sends.remove(&subject);
                self.sends
                    .wait_for_members(&subject, outgoing, self.now.steady);
            }
            Next::LookUp(named) => {
                self.set_referral(id, true);
                self.sends.remove(&subject);
                self.journal.lookups.add(named, Need::Referral(id));
            }
            Next::AwaitReferred => {
                self.set_referral(id, true);
                self.look_later(id, A_MOMENT);
            }
            Next::Reask(flaw) => self.reask(id, flaw),
            Next::Later => self.look_later(id, A_MOMENT),
            Next::AnothersForNow => self.leave_for_now(id, stamp.modified),
            Next::AnotherBridges => self.leave_to_another(id),
        }
    }

    /// A later referral to this answer is judged by where the answer went.
    fn note_destination(&mut self, id: FileId, next: &Try) {
        if matches!(&next.purpose, Purpose::Result(result) if !result.is_answer()) {
            return;
        }
        self.set_referral(id, false);
        if let Some(task) = self.change_task_of(id, Save::Soon) {
            task.is_redirected = next.outgoing.room() != task.room();
        }
    }

    /// Takes up a file that the scheduler has given a place.
    pub fn start_try(&mut self, id: FileId) {
        match self.state.files.take_stage(id) {
            Some(Stage::Loaded(next)) => self.launch(id, *next),
            Some(_) => self.state.files.look_at(id, Some(Instant::ORIGIN)),
            None => self.sends.remove(&Subject::File(id)),
        }
    }

    fn launch(
        &mut self,
        id: FileId,
        Try {
            outgoing,
            request,
            purpose,
        }: Try,
    ) {
        let subject = Subject::File(id);
        if !self.has_audience(&subject, &outgoing) {
            return;
        }
        if matches!(&purpose, Purpose::Result(result) if !result.is_resend) {
            let reading = self
                .state
                .files
                .get(id)
                .and_then(|file| file.reading.clone());
            if let Some(task) = self.change_task_of(id, Save::Soon) {
                task.parts = task.parts.take().or(reading);
            }
            self.sends.start(subject, request);
            return self.await_reply(id, purpose);
        }
        self.set_started(id, &purpose, true);
        self.sends.await_record(&subject, request);
        self.state.unrecorded.push(id);
        self.state
            .files
            .set_stage(id, Stage::Recording(Box::new((purpose, outgoing))));
    }

    /// Whether the members of a request's room have just been seen, where that matters. If not, it waits for a check.
    fn has_audience(&mut self, subject: &Subject, next: &Outgoing) -> bool {
        let is_seen = match next.audience {
            Audience::Anyone => true,
            Audience::WithOwner => {
                return self.members.may_post(subject, next, self.sends, self.now);
            }
            Audience::Judged => self.owner.is_fresh(self.now.steady),
            Audience::OwnerAlone | Audience::OwnerAsLastSeen => {
                self.owner.vouches_for(next.room(), self.now.steady)
            }
        };
        if !is_seen {
            self.sends
                .wait_for_members(subject, next.clone(), self.now.steady);
        }
        is_seen
    }

    pub(super) fn await_reply(&mut self, id: FileId, purpose: Purpose) {
        self.state
            .files
            .set_stage(id, Stage::Posting(Box::new(purpose)));
        self.sends
            .handle_progress(&Subject::File(id), self.now.steady);
    }

    /// Records that a request is about to go out, or that it surely did not after all.
    pub(super) fn set_started(&mut self, id: FileId, purpose: &Purpose, is_started: bool) {
        match purpose {
            Purpose::Upload(path) => self.change_attempts(id, |attempts| match is_started {
                true => _ = attempts.uploads.insert(path.clone(), Upload::Started),
                false => _ = attempts.uploads.remove(path),
            }),
            Purpose::Message => {
                self.change_attempts(id, |attempts| attempts.message_started = is_started)
            }
            Purpose::Result(result) if result.is_resend => {
                if let Some(task) = self.change_task_of(id, Save::Now) {
                    task.set_resend_started(is_started);
                }
            }
            Purpose::Result(_) => {}
        }
    }

    fn change_attempts(&mut self, id: FileId, change: impl FnOnce(&mut Attempts)) {
        match self.state.files.get_mut(id).map(|file| &mut file.kind) {
            Some(Kind::Answer(task, _)) => {
                if let Some(task) = self.journal.tasks.change(task, Save::Now) {
                    change(&mut task.attempts);
                }
            }
            Some(Kind::Message { stem, record }) => {
                let pid = self.context.settings.pid;
                let record = record.get_or_insert_with(|| {
                    super::recording::new_record(stem, pid, id, self.now).into()
                });
                change(&mut record.attempts);
                self.journal.backlog.save_message(record);
            }
            Some(Kind::Second(_)) | None => {}
        }
    }

    pub fn handle_upload(&mut self, id: FileId, fate: Fate<Uploaded>, on_auth_error: OnAuthError) {
        let subject = Subject::File(id);
        let Some(Purpose::Upload(path)) = self.state.files.take_purpose(id) else {
            return self.sends.remove(&subject);
        };
        if !matches!(fate, Fate::Done(Uploaded::BadFile(_))) {
            self.sends.note_fate(&fate, self.now.steady);
        }
        let upload = match fate {
            Fate::Done(Uploaded::Sent) => Upload::Sent,
            Fate::Done(Uploaded::BadFile(why)) => Upload::Unfit(why),
            Fate::Refused(refusal) => Upload::Failed(refusal.to_string()),
            Fate::Unknown(failure) => Upload::Failed(failure.to_string()),
            Fate::NotTaken { failure, may_recur } => {
                // A failure that is about this file or its room would keep the text back for ever, so its tries count.
                let (counts, why) = match failure {
                    Failure::Rejected(status) => (
                        on_auth_error == OnAuthError::FailRequest,
                        format!("HTTP {status}"),
                    ),
                    _ => (may_recur && self.context.is_running(), failure.to_string()),
                };
                if !(counts && self.sends.spend_try(&subject, Some(&failure))) {
                    return self.retry_unsent(id, &Purpose::Upload(path), &failure);
                }
                Upload::Failed(why)
            }
        };
        if let Some(task) = self.task_id_of(id).filter(|_| upload == Upload::Sent) {
            self.journal
                .tasks
                .note(&task, Happening::Uploaded, self.now.wall);
        }
        self.change_attempts(id, |attempts| _ = attempts.uploads.insert(path, upload));
        // The next file has its own tries.
        self.sends.forgive(&subject);
        self.go_on(id);
    }

    pub fn handle_message(&mut self, id: FileId, fate: Fate<String>) {
        let Some(purpose) = self.state.files.take_purpose(id) else {
            return self.sends.remove(&Subject::File(id));
        };
        self.sends.note_fate(&fate, self.now.steady);
        let ending = match fate {
            Fate::Done(_) => Ending::Closed(End::Answered),
            Fate::Refused(refusal) if self.tries_smaller_form(id, &purpose, &refusal) => return,
            Fate::Refused(refusal) => Ending::SetAside(Reason::Refused(refusal)),
            Fate::NotTaken { failure, .. } => return self.retry_unsent(id, &purpose, &failure),
            Fate::Unknown(failure) => Ending::SetAside(Reason::PerhapsPosted(failure.to_string())),
        };
        // A message ends no lease, and a later part has none.
        if let Some(task) = self
            .change_task_of(id, Save::Now)
            .filter(|task| task.earlier_parts().is_none())
        {
            task.owe_close();
        }
        self.end_file(id, ending, None);
    }

    pub fn handle_result(&mut self, id: FileId, outcome: Result<ResultReply, Failure>) {
        let Some(purpose) = self.state.files.take_purpose(id) else {
            return self.sends.remove(&Subject::File(id));
        };
        match (outcome, purpose) {
            (Ok(ResultReply::Superseded), purpose) => {
                self.retry_unsent(id, &purpose, &ResultReply::CONFLICT)
            }
            (Err(failure), purpose) if failure.was_surely_not_acted_on() => {
                self.retry_unsent(id, &purpose, &failure)
            }
            (Err(failure), _) => self.retry(id, &failure),
            (Ok(ResultReply::Refused(refusal)), purpose)
                if self.tries_smaller_form(id, &purpose, &refusal) => {}
            (Ok(reply), Purpose::Result(result)) => self.end_result(id, result, reply),
            (Ok(_), Purpose::Upload(_) | Purpose::Message) => self.sends.remove(&Subject::File(id)),
        }
    }

    fn end_result(&mut self, id: FileId, result: ResultTry, reply: ResultReply) {
        let is_duplicate = matches!(
            reply,
            ResultReply::Accepted {
                is_duplicate: true,
                ..
            }
        );
        let first_try = (self.task_of(id)).and_then(|task| {
            task.parts
                .clone()
                .filter(|_| is_duplicate && !task.lease().spent)
        });
        if let Some((first_try, file)) = first_try.zip(self.state.files.get_mut(id)) {
            file.fall_back_on(&first_try);
        }
        let Some(task) = self
            .task_id_of(id)
            .and_then(|task| self.journal.tasks.change(&task, Save::Now))
        else {
            return;
        };
        // Otherwise a duplicate is this very result, from a try whose reply was lost.
        let has_another = result.is_answer()
            && (result.is_resend || task.lease().spent)
            && (is_duplicate || reply == ResultReply::TaskOver);
        let is_readable = matches!(
            reply,
            ResultReply::Accepted {
                is_readable: true,
                ..
            }
        );
        if is_readable && !has_another && result.is_answer() && task.ask.is_none() {
            self.monitor.log(LogEvent::ResultAccepted(task.id.clone()));
            return self.begin_read_back(id, result.serves, result.text);
        }
        task.chores.note = result.note.map(Box::new);
        if !matches!(reply, ResultReply::Refused(_)) {
            task.spend_lease();
        }
        let ending = match (reply, result.ending) {
            // The gateway posts no second result, so the answer goes as a message.
            _ if has_another && task.room().is_some() => return self.go_on(id),
            _ if has_another => Ending::SetAside(Reason::NowhereToPost),
            (ResultReply::Refused(_) | ResultReply::TaskOver, ending @ Ending::SetAside(_)) => {
                ending
            }
            // If the gateway accepted the answer before a restart, that is what ended the task.
            (ResultReply::TaskOver, _) if *task.phase() != Phase::Sending(Occasion::Accepted) => {
                task.end_leases(result.serves);
                Ending::Closed(End::Cancelled)
            }
            // Nothing was to be posted, so nobody is told. A call waits for any outcome, though.
            (ResultReply::Refused(refusal), Ending::Closed(End::Silenced | End::Replied))
                if task.ask.is_none() =>
            {
                return self.retire_file(
                    id,
                    Ending::SetAside(Reason::Refused(refusal)),
                    Some(result.text),
                );
            }
            (ResultReply::Refused(refusal), _) => Ending::SetAside(Reason::Refused(refusal)),
            (_, ending) => {
                task.end_leases(result.serves);
                self.monitor.log(LogEvent::ResultAccepted(task.id.clone()));
                ending
            }
        };
        self.end_file(id, ending, Some(result.text));
    }

    /// If an answer was refused for its size and can take a smaller form, has it go on in that.
    fn tries_smaller_form(&mut self, id: FileId, purpose: &Purpose, refusal: &Refusal) -> bool {
        let has_text = !matches!(purpose, Purpose::Result(result) if !result.is_answer());
        let form = self
            .task_of(id)
            .and_then(|task| task.attempts.form.smaller());
        let Some(form) = form.filter(|_| has_text && refusal.is_for_size()) else {
            return false;
        };
        self.set_started(id, purpose, false);
        self.change_attempts(id, |attempts| attempts.form = form);
        self.go_on(id);
        true
    }

    fn retry_unsent(&mut self, id: FileId, purpose: &Purpose, failure: &Failure) {
        self.set_started(id, purpose, false);
        self.retry(id, failure);
    }

    fn retry(&mut self, id: FileId, failure: &Failure) {
        let what = format!(
            "send {:?}",
            self.state.files.get(id).map_or("", |file| &file.name)
        );
        self.sends.retry(
            &Subject::File(id),
            Ladder::RESULT,
            &what,
            failure,
            self.monitor,
            self.now,
        );
        if let Some(task) = self.task_id_of(id) {
            self.journal.tasks.note(
                &task,
                Happening::SendFailed(failure.to_string()),
                self.now.wall,
            );
        }
    }

    /// Has a file go on to its next request, without losing its position in its room.
    fn go_on(&mut self, id: FileId) {
        self.sends.pause(&Subject::File(id), self.now.steady);
        self.state.files.look_at(id, Some(Instant::ORIGIN));
    }
}
