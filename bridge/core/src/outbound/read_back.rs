//! The gateway accepts an answer before it posts it. If it can say how that went, that is read, for a few seconds.
//!
//! The file has left its room's queue by then, so it delays no other.

use std::time::Duration;

use super::Outbound;
use super::files::{ReadBack, Stage};
use crate::disk::RESULT_LIMIT;
use crate::log_events::LogEvent;
use crate::sends::{Lane, Outgoing, Rest, Role};
use crate::tasks::{End, Ending, Happening, Reason, Save};
use crate::text::flatten::printable;
use crate::text::redact::redact;
use crate::wire::failure::Failure;
use crate::wire::ids::FileId;
use crate::wire::reply::Delivery;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// The pauses between one reading and the next. The first reading is at once.
const PAUSES_MS: [u64; 5] = [250, 500, 1000, 2000, 2000];
/// Behind a route that hangs, a burst of answers must not wait for one timeout after another.
const LONGEST: Duration = Duration::from_secs(60);
/// The most characters that are kept of why a delivery failed.
const LONGEST_REASON: usize = 200;

impl Outbound<'_> {
    pub(super) fn begin_read_back(&mut self, id: FileId, serves: u32, text: String) {
        let now = self.now;
        if let Some(task) = self.change_task_of(id, Save::Soon) {
            task.await_delivery(now.wall);
        }
        let files = &mut self.state.files;
        let sent =
            Some(text).filter(|text| (files.read_back_bytes + text.len()) as u64 <= RESULT_LIMIT);
        files.read_back_bytes += sent.as_ref().map_or(0, String::len);
        let read_back = ReadBack {
            since: now.steady,
            readings: 0,
            serves,
            sent,
        };
        files.set_stage(id, Stage::ReadingBack(read_back));
        self.sends.remove(&Subject::File(id));
        let outgoing = Outgoing::now(Lane::ReadBack, now).with_role(Role::Optional);
        self.sends.queue(
            &Subject::Delivery(id),
            outgoing.for_party(self.party_of(id)),
        );
    }

    pub fn start_reading(&mut self, id: FileId) {
        let now = self.now.steady;
        let is_in_time = self
            .read_back(id)
            .is_some_and(|state| now - state.since < LONGEST);
        match self
            .task_of(id)
            .filter(|_| is_in_time)
            .map(|task| task.wire_id.clone())
        {
            Some(task) => self
                .sends
                .start(Subject::Delivery(id), Request::Delivery(task)),
            None => self.end_read_back(id, Delivery::Unknown),
        }
    }

    pub fn handle_reading(&mut self, id: FileId, outcome: Result<Delivery, Failure>) {
        // The stop may have cut the reading short, so the next process reads again.
        if outcome.is_err() && !self.context.is_running() {
            return self.sends.remove(&Subject::Delivery(id));
        }
        let pause = self.read_back(id).and_then(|state| {
            state.readings += 1;
            PAUSES_MS.get(state.readings - 1)
        });
        match (outcome.unwrap_or(Delivery::Unknown), pause) {
            (Delivery::Pending, Some(pause)) => {
                let until = self.now.steady + Duration::from_millis(*pause);
                self.sends.rest(&Subject::Delivery(id), until, Rest::InFull);
            }
            (delivery, _) => self.end_read_back(id, delivery),
        }
    }

    fn read_back(&mut self, id: FileId) -> Option<&mut ReadBack> {
        match &mut self.state.files.get_mut(id)?.stage {
            Stage::ReadingBack(state) => Some(state),
            _ => None,
        }
    }

    fn end_read_back(&mut self, id: FileId, delivery: Delivery) {
        self.sends.remove(&Subject::Delivery(id));
        let Some((serves, sent)) = self
            .read_back(id)
            .map(|state| (state.serves, state.sent.take()))
        else {
            return;
        };
        self.state.files.read_back_bytes -= sent.as_ref().map_or(0, String::len);
        let Some(task) = self
            .task_id_of(id)
            .and_then(|task| self.journal.tasks.change(&task, Save::Now))
        else {
            return;
        };
        task.spend_lease();
        task.end_leases(serves);
        if delivery == Delivery::Delivered {
            task.story.add(Happening::Delivered, self.now.wall);
            self.monitor.log(LogEvent::Delivered(task.id.clone()));
        }
        let ending = match delivery {
            Delivery::Failed(why) => Ending::SetAside(Reason::SendFailed(printable(
                &redact(&why).0,
                LONGEST_REASON,
            ))),
            Delivery::Pending | Delivery::Delivered | Delivery::Unknown => {
                Ending::Closed(End::Answered)
            }
        };
        self.end_file(id, ending, sent);
    }
}
