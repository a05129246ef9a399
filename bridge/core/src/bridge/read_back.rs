//! The gateway accepts an answer before it posts it. If it can say how that went, it is asked, for a few seconds.
//!
//! The file has left its room's line by then, so it holds up no other.

use std::time::Duration;

use super::files::Stage;
use super::{Bridge, Life, News};
use crate::disk::RESULT_LIMIT;
use crate::sends::{FileId, Lane, Rest, Send, Subject};
use crate::tasks::{End, Ending, Happening, Occasion, Phase, Reason, Save};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::request::{Delivery, Request, Response};

/// Between one reading and the next. The first is at once.
const PAUSES_MS: [u64; 5] = [250, 500, 1000, 2000, 2000];
/// Behind a route that hangs, a burst of answers must not wait for one timeout after another.
const LONGEST: Duration = Duration::from_secs(60);

/// An answer that is being read back.
#[derive(Debug)]
pub(super) struct ReadBack {
    since: Instant,
    readings: usize,
    /// How often its task had been served when it was planned.
    serves: u32,
    /// For the archive, should the file be replaced meanwhile.
    sent: Option<String>,
}

impl Bridge {
    pub(super) fn begin_read_back(&mut self, id: FileId, serves: u32, text: String, now: Moment) {
        if let Some(task) = self.change_task_of(id, Save::Soon) {
            task.phase = Phase::Sending(Occasion::Accepted);
            task.story.add(Happening::Accepted, now.wall);
        }
        let has_room = (self.files.read_back_bytes + text.len()) as u64 <= RESULT_LIMIT;
        let sent = has_room.then_some(text);
        self.files.read_back_bytes += sent.as_ref().map_or(0, String::len);
        if let Some(file) = self.files.get_mut(id) {
            file.stage = Stage::ReadingBack(ReadBack {
                since: now.steady,
                readings: 0,
                serves,
                sent,
            });
        }
        self.sends.remove(&Subject::File(id));
        self.sends
            .queue(&Subject::Delivery(id), Send::unordered(Lane::ReadBack, now));
    }

    pub(super) fn start_reading(&mut self, id: FileId, now: Moment) {
        let is_in_time =
            (self.read_back(id)).is_some_and(|state| now.steady - state.since < LONGEST);
        let task = self.task_of(id).filter(|_| is_in_time);
        match task.and_then(|task| self.tasks.get(task.as_str())) {
            Some(task) => self.request(
                Subject::Delivery(id),
                Request::Delivery(task.wire_id.clone()),
            ),
            None => self.end_read_back(id, Delivery::Unknown, now),
        }
    }

    pub(super) fn handle_reading(
        &mut self,
        id: FileId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let delivery = match outcome {
            Ok(Response::Delivery(delivery)) => delivery,
            // The stop may have cut it short. The next process asks again.
            _ if self.life != Life::Running => return self.sends.remove(&Subject::Delivery(id)),
            _ => Delivery::Unknown,
        };
        let pause = self.read_back(id).and_then(|state| {
            state.readings += 1;
            PAUSES_MS.get(state.readings - 1)
        });
        match (delivery, pause) {
            (Delivery::Pending, Some(pause)) => {
                let until = now.steady + Duration::from_millis(*pause);
                self.sends.rest(&Subject::Delivery(id), until, Rest::InFull);
            }
            (delivery, _) => self.end_read_back(id, delivery, now),
        }
    }

    fn read_back(&mut self, id: FileId) -> Option<&mut ReadBack> {
        match &mut self.files.get_mut(id)?.stage {
            Stage::ReadingBack(state) => Some(state),
            _ => None,
        }
    }

    fn end_read_back(&mut self, id: FileId, delivery: Delivery, now: Moment) {
        self.sends.remove(&Subject::Delivery(id));
        let state = self.read_back(id);
        let Some((serves, sent)) = state.map(|state| (state.serves, state.sent.take())) else {
            return;
        };
        self.files.read_back_bytes -= sent.as_ref().map_or(0, String::len);
        let Some(task) = self.change_task_of(id, Save::Now) else {
            return;
        };
        (task.lease.spent, task.lease.owes_close) = (true, serves != task.lease.serves);
        if delivery == Delivery::Delivered {
            task.story.add(Happening::Delivered, now.wall);
            let news = News::Delivered(task.id.clone());
            self.tell(news);
        }
        let ending = match delivery {
            Delivery::Failed(why) => Ending::SetAside(Reason::SendFailed(why)),
            _ => Ending::Closed(End::Answered),
        };
        self.end_file(id, ending, sent, now);
    }
}
