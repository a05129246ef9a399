//! Tasks that the agent may not see yet: they wait for attachments, for the gateway's consent, or for their turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Bridge, Life, News};
use crate::conditions::Code;
use crate::retry::Ladder;
use crate::sends::{Lane, Send, Subject};
use crate::tasks::{Attachment, Happening, Hold, Phase, Save, Task};
use crate::text::media::{Attached, Download, MOST_ATTACHMENTS, MediaMarker};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::{Request, Response};
use crate::wire::served::Served;

/// How long a task waits for an earlier one in its room.
const LONGEST_WAIT_IN_LINE: Duration = Duration::from_secs(60);
/// A room fetches this many files at once, which leaves places for other rooms and a share of the link for the poll.
const DOWNLOAD_LINES: u64 = 4;
const STOPPED: &str = "the bridge was stopped";

/// Each room's held tasks, in the order served.
#[derive(Debug, Default)]
pub(super) struct Holds {
    rooms: BTreeMap<Option<String>, VecDeque<Waiter>>,
    /// When some waiter's patience runs out, in order.
    timers: VecDeque<(Instant, Option<String>)>,
    last_turn: u64,
}

#[derive(Debug)]
struct Waiter {
    id: LocalId,
    turn: u64,
    until: Instant,
    is_released: bool,
}

impl Holds {
    /// Puts a task at the end of its room's line.
    pub fn add(&mut self, id: &LocalId, turn: u64, room: Option<&str>, now: Instant) {
        let (room, until) = (room.map(str::to_owned), now + LONGEST_WAIT_IN_LINE);
        self.last_turn = self.last_turn.max(turn);
        if self.timers.back() != Some(&(until, room.clone())) {
            self.timers.push_back((until, room.clone()));
        }
        self.rooms.entry(room).or_default().push_back(Waiter {
            id: id.clone(),
            turn,
            until,
            is_released: false,
        });
    }

    /// The same for a task that is new. Gives its turn.
    pub fn join(&mut self, id: &LocalId, room: Option<&str>, now: Instant) -> u64 {
        self.add(id, self.last_turn + 1, room, now);
        self.last_turn
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.front().map(|(until, _)| *until)
    }
}

impl Bridge {
    /// What a new task must wait for, if anything. It then has its place in its room's line.
    pub(super) fn hold_for(
        &mut self,
        id: &LocalId,
        served: &Served,
        room: Option<&str>,
        now: Moment,
    ) -> Option<Hold> {
        let attachments = self.attachments_of(served);
        let line = self
            .holds
            .rooms
            .get(&room.map(str::to_owned))
            .filter(|_| room.is_some());
        let is_behind = line.is_some_and(|line| {
            line.iter()
                .rev()
                .any(|waiter| hold_of(self.tasks.get(waiter.id.as_str()), waiter.turn).is_some())
        });
        if !attachments.iter().any(is_wanted) && !served.ack_first && !is_behind {
            return None;
        }
        Some(Hold {
            turn: self.holds.join(id, room, now.steady),
            awaits_consent: served.ack_first,
            attachments,
            ..Hold::default()
        })
    }

    /// One for each marker, up to the limit. Only the gateway's own files may be fetched with the bearer.
    pub(super) fn attachments_of(&self, served: &Served) -> Vec<Attachment> {
        let attachment = |marker: MediaMarker| {
            let Some(url) = self.settings.url.media(&marker.url) else {
                return Attachment::Lost("it is not one of the gateway's files".to_owned());
            };
            let (stem, extension) = marker.file_name_parts();
            Attachment::Wanted {
                url: url.into(),
                stem,
                extension,
            }
        };
        MediaMarker::all(served.text(), &self.settings.media_marker)
            .take(MOST_ATTACHMENTS)
            .map(attachment)
            .collect()
    }

    /// What the agent is told of a task's attachments.
    pub(super) fn attached(&self, served: &Served, hold: Option<&Hold>) -> Attached {
        let attachments = hold.map_or_else(
            || self.attachments_of(served),
            |hold| hold.attachments.clone(),
        );
        let mut markers = MediaMarker::all(served.text(), &self.settings.media_marker);
        let mut attached = Attached::default();
        for ((attachment, marker), number) in attachments.into_iter().zip(&mut markers).zip(1..) {
            match attachment {
                Attachment::Saved { path, size } => {
                    attached.saved.push(Download { marker, path, size })
                }
                Attachment::Lost(why) => attached.lost.push((number, why)),
                Attachment::Wanted { .. } => {}
            }
        }
        attached.past_limit = markers.count();
        attached
    }

    /// Starts fetching what a stored task waits for, and lets it go if that is nothing.
    pub(super) fn pursue_hold(&mut self, id: &LocalId, now: Moment) {
        let Some((task, hold)) = self.tasks.held(id) else {
            return;
        };
        let room = task.room().map(str::to_owned);
        for (index, attachment) in hold.attachments.iter().enumerate() {
            let subject = Subject::Attachment(id.clone(), index);
            // The files of a task that is withdrawn would belong to nothing.
            if is_wanted(attachment) && !hold.awaits_consent && !self.sends.contains(&subject) {
                let line = (hold.turn + index as u64) % DOWNLOAD_LINES;
                let send = Send {
                    // No room's id starts so, which keeps them apart from its answers.
                    room: room.as_ref().map(|room| format!("\n{line} {room}")),
                    ..Send::unordered(Lane::Download, now)
                };
                self.sends.queue(&subject, send);
            }
        }
        if hold.is_complete() || self.life == Life::Stopping {
            self.release_room(&room, now);
        }
    }

    pub(super) fn start_download(&mut self, id: &LocalId, index: usize) {
        let subject = Subject::Attachment(id.clone(), index);
        let held = self.tasks.held(id);
        match held.and_then(|(_, hold)| hold.attachments.get(index).cloned()) {
            Some(Attachment::Wanted {
                url,
                stem,
                extension,
            }) => self.request(
                subject,
                Request::Download {
                    url,
                    stem,
                    extension,
                },
            ),
            _ => self.sends.remove(&subject),
        }
    }

    pub(super) fn handle_download(
        &mut self,
        id: &LocalId,
        index: usize,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let subject = Subject::Attachment(id.clone(), index);
        let what = format!("fetch an attachment of {id}");
        let attachment = match outcome {
            Ok(Response::Saved { path, size }) => Attachment::Saved { path, size },
            Err(Failure::TooLarge(limit)) => {
                Attachment::Lost(format!("it is larger than the limit of {limit} bytes"))
            }
            Err(failure) if is_for_good(&failure) => Attachment::Lost(failure.to_string()),
            _ if self.life != Life::Running => Attachment::Lost(STOPPED.to_owned()),
            Err(failure) if self.sends.spend_try(&subject, Some(&failure)) => {
                Attachment::Lost(failure.to_string())
            }
            Err(failure) => return self.retry(&subject, Ladder::DOWNLOAD, &what, &failure, now),
            Ok(Response::BadFile(why)) if self.sends.spend_try(&subject, None) => {
                Attachment::Lost(why)
            }
            Ok(Response::BadFile(why)) => return self.retry_saving(&subject, &what, &why, now),
            Ok(Response::DiskFull) => {
                return self.retry_saving(&subject, &what, "the disk is full", now);
            }
            Ok(_) => Attachment::Lost(Failure::BadReply.to_string()),
        };
        self.sends.remove(&subject);
        self.settle_attachment(id, index, attachment, now);
        self.pursue_hold(id, now);
    }

    fn retry_saving(&mut self, subject: &Subject, what: &str, why: &str, now: Moment) {
        self.sends
            .retry_later(subject, Ladder::DOWNLOAD, now.steady);
        self.raise(Code::SendsFailing, format!("cannot {what}: {why}"), now);
    }

    fn settle_attachment(
        &mut self,
        id: &LocalId,
        index: usize,
        attachment: Attachment,
        now: Moment,
    ) {
        let Some(Task {
            phase: Phase::Fetching(hold),
            story,
            downloads,
            ..
        }) = self.tasks.change(id, Save::Soon)
        else {
            return;
        };
        let Some(slot @ Attachment::Wanted { .. }) = hold.attachments.get_mut(index) else {
            return;
        };
        *slot = attachment.clone();
        match attachment {
            Attachment::Lost(why) => {
                story.add(Happening::AttachmentLost(why.clone()), now.wall);
                self.tell(News::AttachmentLost(id.clone(), why));
            }
            Attachment::Saved { path, .. } => {
                downloads.push(path);
                story.add(Happening::AttachmentSaved, now.wall);
            }
            Attachment::Wanted { .. } => {}
        }
    }

    pub(super) fn release_overdue_holds(&mut self, now: Moment) {
        while let Some((_, room)) = self
            .holds
            .timers
            .front()
            .filter(|(until, _)| *until <= now.steady)
            .cloned()
        {
            self.holds.timers.pop_front();
            self.release_room(&room, now);
        }
    }

    /// The Python bridge may be the next to run, and it would never hear of what only the ledger has.
    pub(super) fn release_all_holds(&mut self, now: Moment) {
        for room in self.holds.rooms.keys().cloned().collect::<Vec<_>>() {
            self.release_room(&room, now);
        }
    }

    /// The ledger's record says which file has the text of a task that did not come by a round.
    fn is_stored(&self, id: &LocalId) -> bool {
        self.intake.may_acknowledge(id) && (self.tasks.is_saved(id) || !self.is_held_in_file(id))
    }

    pub(super) fn is_held_in_file(&self, id: &LocalId) -> bool {
        (self.tasks.get(id.as_str())).is_some_and(|task| task.source_file().is_some())
    }

    /// Lets go each task in a room that has what it waited for, and whose turn it is.
    pub(super) fn release_room(&mut self, room: &Option<String>, now: Moment) {
        let Some(mut line) = self.holds.rooms.remove(room) else {
            return;
        };
        line.retain(|waiter| hold_of(self.tasks.get(waiter.id.as_str()), waiter.turn).is_some());
        let (is_stopping, mut is_blocked) = (self.life == Life::Stopping, false);
        for waiter in line.iter_mut().filter(|waiter| !waiter.is_released) {
            let hold = |bridge: &Self| {
                hold_of(bridge.tasks.get(waiter.id.as_str()), waiter.turn)
                    .cloned()
                    .unwrap_or_default()
            };
            let mut is_downloading = false;
            for index in (0..hold(self).attachments.len()).filter(|_| is_stopping) {
                // One that is out has a moment to finish, and its end brings the room here again.
                if self
                    .sends
                    .place_of(&Subject::Attachment(waiter.id.clone(), index))
                    .is_some()
                {
                    is_downloading = true;
                } else {
                    self.settle_attachment(
                        &waiter.id,
                        index,
                        Attachment::Lost(STOPPED.to_owned()),
                        now,
                    );
                }
            }
            let has_turn = !is_blocked || room.is_none() || waiter.until <= now.steady;
            // One whose round is not synced may yet be withdrawn. It comes here again when it is.
            waiter.is_released = has_turn && hold(self).is_complete() && self.is_stored(&waiter.id);
            if waiter.is_released {
                self.intake.release(waiter.id.clone());
            }
            is_blocked |= if is_stopping {
                is_downloading
            } else {
                !waiter.is_released
            };
        }
        if !line.is_empty() {
            self.holds.rooms.insert(room.clone(), line);
        }
    }
}

/// The hold that a waiter stands for, while its task is in it.
fn hold_of(task: Option<&Task>, turn: u64) -> Option<&Hold> {
    match &task?.phase {
        Phase::Fetching(hold) if hold.turn == turn => Some(hold),
        _ => None,
    }
}

fn is_wanted(attachment: &Attachment) -> bool {
    matches!(attachment, Attachment::Wanted { .. })
}

/// Whether no other try at a download can end otherwise. The gateway's own failures are all 502, and so may pass.
fn is_for_good(failure: &Failure) -> bool {
    failure.is_final()
        || matches!(
            failure,
            Failure::Http {
                status: 300..400,
                ..
            }
        )
}
