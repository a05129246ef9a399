//! Tasks that the agent may not see yet: they wait for attachments, for the gateway's consent, or for an earlier task
//! in their room.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::conditions::{Code, Detail};
use crate::context::{Context, Life};
use crate::disk::Step;
use crate::health::ASK_OVERDUE_AFTER;
use crate::journal::Journal;
use crate::limits::Limit;
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::party::Party;
use crate::retry::Ladder;
use crate::sends::{Lane, Outgoing, Queue, Role, Sends};
use crate::tasks::{Attachment, End, Ending, Happening, Hold, Save, Task, Tasks};
use crate::text::proactive;
use crate::text::tier_map::Caps;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::reply::DownloadReply;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// How long a task waits for an earlier one in its room.
const LONGEST_WAIT_IN_LINE: Duration = Duration::from_secs(60);
/// A sender in a room fetches this many files at once, which leaves places for others and a share of the link for the poll.
const DOWNLOAD_QUEUES: u64 = 4;
/// How often the tier is worked out again for a voice ask whose sender has lost trust.
const RECHECK_EVERY: Duration = Duration::from_secs(2);
const STOPPED: &str = "the bridge was stopped";

#[derive(Debug, Default)]
pub(crate) struct State {
    /// Each room's held tasks, in the order served.
    rooms: BTreeMap<Option<String>, VecDeque<Waiter>>,
    /// When some waiter's patience runs out, in order.
    timers: VecDeque<(Instant, Option<String>)>,
    last_position: u64,
    /// When each voice ask that has lost trust is looked at again.
    rechecks: BTreeMap<LocalId, Instant>,
    released: VecDeque<LocalId>,
}

#[derive(Debug)]
struct Waiter {
    id: LocalId,
    position: u64,
    until: Instant,
    is_released: bool,
}

/// The holds, with what they borrow.
pub(crate) struct Holds<'a> {
    pub state: &'a mut State,
    pub journal: &'a mut Journal,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub context: &'a Context,
    pub now: Moment,
}

impl Waiter {
    /// The hold that it stands for, while its task is in that.
    fn hold<'a>(&self, tasks: &'a Tasks) -> Option<&'a Hold> {
        Some(tasks.held(&self.id)?.1).filter(|hold| hold.position == self.position)
    }

    fn is_owners(&self, tasks: &Tasks) -> bool {
        (tasks.get(self.id.as_str())).is_some_and(|task| task.party().is_owner())
    }
}

impl State {
    /// The next task that is to be published.
    pub fn next_released(&mut self) -> Option<LocalId> {
        self.released.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let timer = self.timers.front().map(|(until, _)| until);
        timer
            .into_iter()
            .chain(self.rechecks.values())
            .min()
            .copied()
    }

    /// Whether a new task in this room must wait behind another. The owner's waits only for the owner's.
    pub(super) fn has_held_task(&self, room: Option<&str>, party: &Party, tasks: &Tasks) -> bool {
        let line = room.and_then(|room| self.rooms.get(&Some(room.to_owned())));
        let is_ahead = |waiter: &Waiter| {
            waiter.hold(tasks).is_some() && (!party.is_owner() || waiter.is_owners(tasks))
        };
        line.is_some_and(|line| line.iter().rev().any(is_ahead))
    }

    /// Puts a new task at the end of its room's line. Gives its position.
    pub(super) fn join(&mut self, id: &LocalId, room: Option<&str>, now: Instant) -> u64 {
        self.add(id, self.last_position + 1, room, now);
        self.last_position
    }

    fn add(&mut self, id: &LocalId, position: u64, room: Option<&str>, now: Instant) {
        let (room, until) = (room.map(str::to_owned), now + LONGEST_WAIT_IN_LINE);
        self.last_position = self.last_position.max(position);
        if self.timers.back() != Some(&(until, room.clone())) {
            self.timers.push_back((until, room.clone()));
        }
        self.rooms.entry(room).or_default().push_back(Waiter {
            id: id.clone(),
            position,
            until,
            is_released: false,
        });
    }

    /// Whether a task that is about to be published is a voice ask that has lost trust. It then waits, or is ended.
    ///
    /// It was spoken to an agent with those powers, so it is not run with fewer.
    pub(super) fn keeps_ask(
        &mut self,
        id: &LocalId,
        caps: &Caps,
        journal: &mut Journal,
        monitor: &mut Monitor,
        context: &Context,
        now: Moment,
    ) -> bool {
        let has_lost_trust =
            |task: &&Task| task.origin.is_some() && caps.cap(task.sender()) < task.tier();
        let task = journal.tasks.get(id.as_str()).filter(has_lost_trust);
        let Some((task, (hold, _))) = task.and_then(|task| Some((task, task.held_ask()?))) else {
            return false;
        };
        if context.clock.since(task.waits_from_ms, now.steady) >= ASK_OVERDUE_AFTER {
            let why =
                "its sender's tier was lowered while it waited, and stayed so for ten minutes";
            journal.give_up(id, why, monitor, now);
            return true;
        }
        if !hold.awaits_trust
            && let Some(task) = journal.tasks.change(id, Save::Soon)
            && let Some(hold) = task.hold_mut()
        {
            hold.awaits_trust = true;
            task.story.add(Happening::TrustLowered, now.wall);
        }
        self.rechecks.insert(id.clone(), now.steady + RECHECK_EVERY);
        true
    }
}

impl Holds<'_> {
    /// Takes up the tasks that the last process held.
    pub fn resume(&mut self) {
        let tasks = &self.journal.tasks;
        let held = tasks.iter().filter_map(|task| {
            Some((
                tasks.held(&task.id)?.1.position,
                task.id.clone(),
                task.room(),
            ))
        });
        let mut held = Vec::from_iter(held);
        held.sort();
        for (position, id, room) in &held {
            self.state.add(id, *position, *room, self.now.steady);
        }
        for id in Vec::from_iter(held.into_iter().map(|(_, id, _)| id)) {
            self.pursue(&id);
        }
    }

    /// Gives a task that was made to reask another its position in its room's line.
    pub fn add_reask(&mut self, id: &LocalId) {
        if let Some(task) = self.journal.tasks.change(id, Save::Now) {
            let position = self.state.join(id, task.room(), self.now.steady);
            task.hold_mut()
                .into_iter()
                .for_each(|hold| hold.position = position);
        }
    }

    /// Starts fetching what a stored task waits for, and lets it go if that is nothing.
    pub fn pursue(&mut self, id: &LocalId) {
        let Some((task, hold)) = self.journal.tasks.held(id) else {
            return;
        };
        let room = task.room().map(str::to_owned);
        for (index, attachment) in hold.attachments.iter().enumerate() {
            let subject = Subject::Attachment(id.clone(), index);
            // The files of a voice ask that is withdrawn would belong to nothing.
            if attachment.is_wanted() && !hold.awaits_consent && !self.sends.contains(&subject) {
                let number = (hold.position + index as u64) % DOWNLOAD_QUEUES;
                let outgoing = Outgoing {
                    queue: room
                        .clone()
                        .map(|room| Queue::Downloads(room, task.party(), number)),
                    party: task.party(),
                    ..Outgoing::now(Lane::Download, self.now).with_role(Role::Optional)
                };
                self.sends.queue(&subject, outgoing);
            }
        }
        if hold.is_complete() || self.context.life == Life::Stopping {
            self.release_room(&room);
        }
    }

    /// Goes on with a held task that waited to be saved: only its record says which file has its text.
    pub fn handle_saved(&mut self, id: &LocalId) {
        if self.is_held_in_file(id) {
            self.pursue(id);
        }
    }

    /// Takes in whether the gateway has accepted a voice ask's ack, or has withdrawn the ask.
    pub fn handle_consent(&mut self, id: &LocalId, is_given: bool) {
        let Some(task) = self.journal.tasks.change(id, Save::Soon) else {
            return;
        };
        let room = task.room().map(str::to_owned);
        match task.hold_mut().filter(|_| is_given) {
            Some(hold) => {
                hold.awaits_consent = false;
                task.story.add(Happening::Acknowledged, self.now.wall);
            }
            None => (self.journal).end_task(
                id,
                Ending::Closed(End::Withdrawn),
                None,
                self.monitor,
                self.now,
            ),
        }
        self.pursue(id);
        self.release_room(&room);
    }

    /// Lets go the tasks that have waited long enough for an earlier one, and looks again at those that lost trust.
    pub fn advance(&mut self) {
        let now = self.now.steady;
        while self
            .state
            .timers
            .front()
            .is_some_and(|(until, _)| *until <= now)
            && let Some((_, room)) = self.state.timers.pop_front()
        {
            self.release_room(&room);
        }
        let due = self.state.rechecks.extract_if(.., |_, due| *due <= now);
        self.state.released.extend(due.map(|(id, _)| id));
    }

    /// At a stop. The Python bridge may be the next to run, and it would never hear of what only the ledger has.
    pub fn release_all(&mut self) {
        for room in Vec::from_iter(self.state.rooms.keys().cloned()) {
            self.release_room(&room);
        }
    }

    pub fn start_download(&mut self, id: &LocalId, index: usize) {
        let subject = Subject::Attachment(id.clone(), index);
        match (self.journal.tasks.held(id))
            .and_then(|(task, hold)| Some((task.party(), hold.attachments.get(index).cloned()?)))
        {
            Some((
                party,
                Attachment::Wanted {
                    url,
                    stem,
                    extension,
                },
            )) => {
                self.sends.start(
                    subject,
                    Request::Download {
                        url,
                        stem,
                        extension,
                        party,
                    },
                );
            }
            _ => self.sends.remove(&subject),
        }
    }

    pub fn handle_download(
        &mut self,
        id: &LocalId,
        index: usize,
        outcome: Result<DownloadReply, Failure>,
    ) {
        let (subject, what) = (
            Subject::Attachment(id.clone(), index),
            format!("fetch an attachment of {id}"),
        );
        let attachment = match outcome {
            Ok(DownloadReply::Saved { path, size }) => Attachment::Saved { path, size },
            Ok(DownloadReply::PastQuota) => self.refuse_downloads(id, Limit::Attachments),
            Ok(DownloadReply::PastReserve) => self.refuse_downloads(id, Limit::FreeSpace),
            Err(Failure::TooLarge(limit)) => {
                Attachment::Lost(format!("it is larger than the limit of {limit} bytes"))
            }
            Err(failure) if is_for_good(&failure) => Attachment::Lost(failure.to_string()),
            _ if self.context.is_restarting => return self.sends.remove(&subject),
            _ if !self.context.is_running() => Attachment::Lost(STOPPED.to_owned()),
            Err(failure) if self.sends.spend_try(&subject, Some(&failure)) => {
                Attachment::Lost(failure.to_string())
            }
            Err(failure) => {
                return self.sends.retry(
                    &subject,
                    Ladder::DOWNLOAD,
                    &what,
                    &failure,
                    self.monitor,
                    self.now,
                );
            }
            Ok(DownloadReply::BadFile(why)) if self.sends.spend_try(&subject, None) => {
                Attachment::Lost(why)
            }
            Ok(DownloadReply::BadFile(why)) => return self.retry_saving(&subject, &what, &why),
            Ok(DownloadReply::DiskFull) => {
                return self.retry_saving(&subject, &what, "the disk is full");
            }
        };
        self.sends.remove(&subject);
        self.settle_attachment(id, index, attachment);
        self.pursue(id);
    }

    /// Gives up those of a task's files that are not being fetched, and has its sender and the owner told.
    fn refuse_downloads(&mut self, id: &LocalId, limit: Limit) -> Attachment {
        let lost = Attachment::Lost(limit.why().to_owned());
        let Some((task, hold)) = self.journal.tasks.held(id) else {
            return lost;
        };
        let words = format!("I could not take all of your files: {}.", limit.why());
        let is_told = self
            .monitor
            .report_limit(limit, task, "lost an attachment", self.now);
        let note = (task.room().filter(|_| is_told))
            .and_then(|room| proactive::note_for_sender(id, room, &words, self.context.agent()));
        for index in 0..hold.attachments.len() {
            let subject = Subject::Attachment(id.clone(), index);
            if self.sends.place_of(&subject).is_none() {
                self.sends.remove(&subject);
                self.settle_attachment(id, index, lost.clone());
            }
        }
        (self.journal.backlog).extend(note.map(|note| Step::LeaveNote(id.clone(), note)));
        lost
    }

    fn retry_saving(&mut self, subject: &Subject, what: &str, why: &str) {
        self.sends
            .retry_later(subject, Ladder::DOWNLOAD, self.now.steady);
        self.monitor
            .raise(Code::SendsFailing, Detail::cannot(what, why), self.now);
    }

    fn settle_attachment(&mut self, id: &LocalId, index: usize, attachment: Attachment) {
        let Some(task) = self.journal.tasks.change(id, Save::Soon) else {
            return;
        };
        let slot = task
            .hold_mut()
            .and_then(|hold| hold.attachments.get_mut(index));
        let Some(slot) = slot.filter(|slot| slot.is_wanted()) else {
            return;
        };
        *slot = attachment.clone();
        match attachment {
            Attachment::Lost(why) => {
                task.story
                    .add(Happening::AttachmentLost(why.clone()), self.now.wall);
                self.monitor.log(LogEvent::AttachmentLost(id.clone(), why));
            }
            Attachment::Saved { path, .. } => {
                task.downloads.push(path);
                task.story.add(Happening::AttachmentSaved, self.now.wall);
            }
            Attachment::Wanted { .. } => {}
        }
    }

    /// Lets go each task in a room that has what it waited for, and that no earlier task is ahead of.
    fn release_room(&mut self, room: &Option<String>) {
        let Some(mut line) = self.state.rooms.remove(room) else {
            return;
        };
        line.retain(|waiter| waiter.hold(&self.journal.tasks).is_some());
        let is_stopping = self.context.life == Life::Stopping && !self.context.is_restarting;
        let (mut anyone_waits, mut owner_waits) = (false, false);
        for waiter in line.iter_mut().filter(|waiter| !waiter.is_released) {
            let is_downloading = is_stopping && self.give_up_downloads(waiter);
            let is_owners = waiter.is_owners(&self.journal.tasks);
            let is_blocked = if is_owners { owner_waits } else { anyone_waits };
            let is_next = !is_blocked || room.is_none() || waiter.until <= self.now.steady;
            let is_complete = waiter
                .hold(&self.journal.tasks)
                .is_none_or(Hold::is_complete);
            waiter.is_released = is_next && is_complete && self.is_stored(&waiter.id);
            if waiter.is_released {
                self.state.released.push_back(waiter.id.clone());
            }
            let waits = if is_stopping {
                is_downloading
            } else {
                !waiter.is_released
            };
            anyone_waits |= waits;
            owner_waits |= waits && is_owners;
        }
        if !line.is_empty() {
            self.state.rooms.insert(room.clone(), line);
        }
    }

    /// At a stop. True if a download is out: it has a moment to finish, and its end brings the room here again.
    fn give_up_downloads(&mut self, waiter: &Waiter) -> bool {
        let mut is_downloading = false;
        for index in 0..waiter
            .hold(&self.journal.tasks)
            .map_or(0, |hold| hold.attachments.len())
        {
            match self
                .sends
                .place_of(&Subject::Attachment(waiter.id.clone(), index))
            {
                Some(_) => is_downloading = true,
                None => {
                    self.settle_attachment(&waiter.id, index, Attachment::Lost(STOPPED.to_owned()))
                }
            }
        }
        is_downloading
    }

    /// A task whose round is not synced may yet be withdrawn.
    fn is_stored(&self, id: &LocalId) -> bool {
        !self.journal.unsynced.contains(id)
            && (self.journal.tasks.is_saved(id) || !self.is_held_in_file(id))
    }

    fn is_held_in_file(&self, id: &LocalId) -> bool {
        (self.journal.tasks.get(id.as_str())).is_some_and(|task| task.source_file().is_some())
    }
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
