//! Tasks that the agent may not see yet: they wait for attachments, for the gateway's consent, or for their turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Bridge, Life, News};
use crate::sends::{Lane, Send, Subject};
use crate::tasks::{Attachment, Happening, Hold, Phase, Save, Task};
use crate::text::media::{Download, MediaMarker};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::{Request, Response};
use crate::wire::served::Served;

/// How long a task waits for an earlier one in its room.
const LONGEST_WAIT_IN_LINE: Duration = Duration::from_secs(60);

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
        let attachments: Vec<_> = self
            .markers_of(served)
            .map(|marker| wanted(&marker))
            .collect();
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
        if attachments.is_empty() && !served.ack_first && !is_behind {
            return None;
        }
        let turn = self.holds.last_turn + 1;
        self.holds.add(id, turn, room, now.steady);
        Some(Hold {
            turn,
            awaits_consent: served.ack_first,
            attachments,
        })
    }

    /// The markers whose files may be fetched with the bearer.
    fn markers_of(&self, served: &Served) -> impl Iterator<Item = MediaMarker> {
        let first = MediaMarker::find(served.text(), &self.settings.media_marker);
        first.into_iter().filter_map(|mut marker| {
            marker.url = self.settings.url.media(&marker.url)?.into();
            Some(marker)
        })
    }

    pub(super) fn download_of(&self, served: &Served, hold: &Hold) -> Option<Download> {
        self.markers_of(served)
            .zip(&hold.attachments)
            .find_map(|(marker, attachment)| match attachment {
                Attachment::Saved { path, size } => Some(Download {
                    marker,
                    path: path.clone(),
                    size: *size,
                }),
                _ => None,
            })
    }

    /// Starts fetching what a stored task waits for, and lets it go if that is nothing.
    pub(super) fn pursue_hold(&mut self, id: &LocalId, now: Moment) {
        let Some(
            task @ Task {
                phase: Phase::Fetching(hold),
                ..
            },
        ) = self.tasks.get(id.as_str())
        else {
            return;
        };
        let room = task.room().map(str::to_owned);
        for (index, attachment) in hold.attachments.iter().enumerate() {
            let subject = Subject::Attachment(id.clone(), index);
            if matches!(attachment, Attachment::Wanted { .. }) && !self.sends.contains(&subject) {
                self.sends
                    .queue(&subject, Send::unordered(Lane::Download, now));
            }
        }
        if hold.is_complete() || self.life == Life::Stopping {
            self.release_room(&room, now);
        }
    }

    pub(super) fn start_download(&mut self, id: &LocalId, index: usize) {
        let subject = Subject::Attachment(id.clone(), index);
        let attachment = match self.tasks.get(id.as_str()).map(|task| &task.phase) {
            Some(Phase::Fetching(hold)) => hold.attachments.get(index).cloned(),
            _ => None,
        };
        match attachment {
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
        self.sends.remove(&Subject::Attachment(id.clone(), index));
        let attachment = match outcome {
            Ok(Response::Saved { path, size }) => Attachment::Saved { path, size },
            Ok(Response::BadFile(why)) => Attachment::Lost(why),
            Ok(_) => Attachment::Lost(Failure::BadReply.to_string()),
            Err(failure) => Attachment::Lost(failure.to_string()),
        };
        self.settle_attachment(id, index, attachment, now);
        self.pursue_hold(id, now);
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
            if is_stopping {
                for index in 0..hold(self).attachments.len() {
                    self.settle_attachment(
                        &waiter.id,
                        index,
                        Attachment::Lost("the bridge was stopped".to_owned()),
                        now,
                    );
                }
            }
            let has_turn =
                !is_blocked || is_stopping || room.is_none() || waiter.until <= now.steady;
            // One whose round is not synced may yet be withdrawn. It comes here again when it is.
            waiter.is_released =
                has_turn && hold(self).is_complete() && self.intake.may_acknowledge(&waiter.id);
            if waiter.is_released {
                self.intake.release(waiter.id.clone());
            }
            is_blocked |= !waiter.is_released;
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

fn wanted(marker: &MediaMarker) -> Attachment {
    let (stem, extension) = marker.file_name_parts();
    Attachment::Wanted {
        url: marker.url.clone(),
        stem,
        extension,
    }
}
