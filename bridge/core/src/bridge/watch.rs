//! Looks for the trouble that no failure announces: a disk that hangs, a task that nobody answers, a result that will
//! never be sent. Then has a person fetched for whatever lasts.

use std::collections::BTreeMap;
use std::time::Duration;

use gateway_status::State;

use super::{Action, Bridge, DISK_RETRY, Event, Life, News};
use crate::conditions::Code;
use crate::disk::Inspection;
use crate::episodes::Episodes;
use crate::tasks::{Happening, Phase, Save, Task};
use crate::text::names;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::Batch;

/// With [`HUNG_AFTER`], an idle bridge finds a hung disk within 30 s.
const INSPECT_EVERY: Duration = Duration::from_secs(10);
const HUNG_AFTER: Duration = Duration::from_secs(18);
/// A review reads every open task, so a flood of events causes no more than this.
const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// The link ticks more often, so a longer gap means that the process stood still, and not the disk.
const LONGEST_GAP: Duration = Duration::from_secs(8);
/// A worker may make its file some time before it fills or renames it.
const SUSPECT_FOR: Duration = Duration::from_secs(60);
/// By then a new process has looked at the results that wait.
const FIRST_LOOKS: Duration = Duration::from_secs(5);
/// A gateway serves a task again when its lease ends, so by then it has given the task up.
const BAD_POLL_STANDS: Duration = Duration::from_secs(30 * 60);
/// A portal causes one bad reply after a good poll. A task that cannot be read causes one each time it is served.
const BAD_REPLIES: u32 = 3;

/// The conditions that a restart does not end. The others are met again at once if they still hold.
const INHERITED: [Code; 14] = [
    Code::LedgerDamaged,
    Code::LowDisk,
    Code::PollTooLarge,
    Code::PollUnreadable,
    Code::TierMap,
    Code::HookFailing,
    Code::CommandFailing,
    Code::HealthFailing,
    Code::TaskOverdue,
    Code::TaskFileMissing,
    Code::AskHeld,
    Code::BlankResult,
    Code::MisnamedResult,
    Code::SetAside,
];

/// What one process hands to the next, by the status file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    /// The workspace's own clock: how long the machine has been awake since a bridge first ran here.
    pub watched: Duration,
    /// The conditions that are news.
    pub conditions: Vec<gateway_status::Condition>,
    /// What a person has been told, or may have to be.
    pub episodes: Vec<gateway_status::Episode>,
    /// The voice asks that have been held for too long.
    pub unresolved_asks: Vec<String>,
    /// The results for asks that have waited too long to be accepted.
    pub retrying_results: Option<gateway_status::Retrying>,
}

#[derive(Debug, Default)]
pub(super) struct Watch {
    /// The workspace's clock at one instant.
    clock: (Instant, Duration),
    pub episodes: Episodes,
    /// When the last review was, and the link's state then.
    reviewed: Option<(Instant, State)>,
    /// When the first review after loading was.
    running_since: Option<Instant>,
    next_inspection: Instant,
    /// When each piece of disk work that is under way began.
    busy: BTreeMap<DiskWork, Instant>,
    /// Files in the results directory that look like an answer and will not be sent, by name.
    suspects: BTreeMap<String, Suspect>,
    /// How many unreadable replies have followed a good poll, and when the last did.
    bad_replies: (u32, Instant),
    set_aside: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DiskWork {
    Job,
    Scan,
    Look,
    Cards,
    RoomChecks,
    Inspection,
}

#[derive(Debug)]
struct Suspect {
    code: Code,
    task: LocalId,
    since: Instant,
}

impl Watch {
    /// The workspace's clock.
    pub fn time(&self, now: Instant) -> Duration {
        self.clock.1 + (now - self.clock.0)
    }

    /// The same, as a task's record has it.
    pub fn time_ms(&self, now: Instant) -> u64 {
        self.time(now).as_millis() as u64
    }

    pub fn note_action(&mut self, action: &Action, now: Instant) {
        let work = match action {
            Action::Load | Action::LookUp(_) | Action::Write(_) => DiskWork::Job,
            Action::Scan(_) => DiskWork::Scan,
            Action::Look(_) => DiskWork::Look,
            Action::Cards(_) => DiskWork::Cards,
            Action::RoomChecks(_) => DiskWork::RoomChecks,
            Action::Inspect => DiskWork::Inspection,
            _ => return,
        };
        self.busy.insert(work, now);
    }

    pub fn note_event(&mut self, event: &Event) {
        self.busy.remove(&match event {
            Event::Loaded(_) | Event::LookedUp(_) | Event::Wrote(_) => DiskWork::Job,
            Event::Scanned(_) => DiskWork::Scan,
            Event::Looked { .. } => DiskWork::Look,
            Event::Cards(_) => DiskWork::Cards,
            Event::RoomChecks(_) => DiskWork::RoomChecks,
            Event::Inspected(_) => DiskWork::Inspection,
            _ => return,
        });
    }

    pub fn inspect_by(&mut self, time: Instant) {
        self.next_inspection = self.next_inspection.min(time);
    }

    /// Takes note of what a look at a task's result found.
    pub fn note_result(&mut self, task: &LocalId, is_blank: bool, now: Instant) {
        if is_blank {
            self.suspect(task.file_name(), Code::BlankResult, task, now);
        } else {
            self.suspects.remove(&task.file_name());
        }
    }

    /// The files that are blank or misnamed.
    pub fn suspect_names(&self) -> impl Iterator<Item = &String> {
        self.suspects.keys()
    }

    pub fn is_suspect(&self, name: &str) -> bool {
        self.suspects.contains_key(name)
    }

    fn suspect(&mut self, name: String, code: Code, task: &LocalId, since: Instant) {
        self.suspects.entry(name).or_insert_with(|| Suspect {
            code,
            task: task.clone(),
            since,
        });
    }

    fn inspection_due(&self) -> Option<Instant> {
        (!self.busy.contains_key(&DiskWork::Inspection)).then_some(self.next_inspection)
    }
}

impl Bridge {
    /// Goes on from what the last process recorded. Call it before the first action.
    pub fn inherit(&mut self, past: &Outlook, now: Moment) {
        self.watch.clock = (now.steady, past.watched);
        self.watch.episodes = Episodes::resume(&past.episodes, past.watched);
        for condition in &past.conditions {
            let code = Code::named(&condition.code).filter(|code| INHERITED.contains(code));
            if let Some(code) = code.filter(|code| match code {
                Code::HookFailing => self.settings.has_hook,
                Code::CommandFailing => self.settings.has_command,
                Code::HealthFailing => self.settings.has_health_command,
                _ => true,
            }) {
                let since = Moment {
                    wall: condition.since as f64,
                    ..now
                };
                self.conditions
                    .raise(code, condition.message.clone(), since);
            }
        }
    }

    /// What the status file should say besides the link's report.
    pub fn outlook(&self, now: Instant) -> Outlook {
        Outlook {
            watched: self.watch.time(now),
            conditions: self.conditions.news(now),
            episodes: self.watch.episodes.records(),
            unresolved_asks: self.asks.unresolved.clone(),
            retrying_results: (self.asks.retrying)
                .map(|(count, wait)| gateway_status::Retrying::new(count as u64, wait.as_secs())),
        }
    }

    /// How many files lay set aside at the last inspection, if that is known.
    pub fn set_aside(&self) -> Option<usize> {
        self.watch.set_aside
    }

    pub(super) fn next_watch_deadline(&self, now: Instant) -> Option<Instant> {
        [self.watch.inspection_due(), self.next_review_deadline(now)]
            .into_iter()
            .flatten()
            .min()
    }

    /// When a review cannot wait for the link's next tick.
    fn next_review_deadline(&self, now: Instant) -> Option<Instant> {
        let watch = &self.watch;
        let hang = watch.busy.values().min().map(|began| *began + HUNG_AFTER);
        let hang = hang.filter(|_| self.conditions.get(Code::DiskHung).is_none());
        let notice = watch
            .episodes
            .next_deadline()
            .filter(|_| self.settings.has_notify);
        let notice = notice.map(|due| now + due.saturating_sub(watch.time(now)));
        hang.into_iter().chain(notice).min()
    }

    pub(super) fn keep_watch(&mut self, now: Moment) {
        if self
            .watch
            .inspection_due()
            .is_some_and(|due| due <= now.steady)
        {
            self.watch.next_inspection = now.steady + INSPECT_EVERY;
            self.actions.push_back(Action::Inspect);
        }
        let state = self.link.report().state;
        let (last, last_state) = *self.watch.reviewed.get_or_insert((now.steady, state));
        let gap = now.steady - last;
        let is_due = self
            .next_review_deadline(now.steady)
            .is_some_and(|due| due <= now.steady);
        if gap < REVIEW_EVERY && state == last_state && !is_due {
            return;
        }
        if gap > LONGEST_GAP {
            self.watch
                .busy
                .values_mut()
                .for_each(|began| *began = now.steady);
        }
        self.review_disk_work(now);
        self.review_polls(now);
        if self.life == Life::Running {
            self.review_tasks(now);
            self.review_missing_files(now);
            self.review_asks(now);
            self.review_suspects(now);
        }
        let (link, time) = (self.link.report(), self.watch.time(now.steady));
        self.watch.reviewed = Some((now.steady, link.state));
        self.watch
            .episodes
            .observe(&link, &self.conditions, now.steady, time);
        if self.settings.has_notify {
            self.actions
                .extend(self.watch.episodes.next_notice(time).map(Action::Notify));
        }
    }

    fn review_disk_work(&mut self, now: Moment) {
        let is_hung = self
            .watch
            .busy
            .values()
            .any(|began| now.steady - *began >= HUNG_AFTER);
        let detail = || {
            format!(
                "the disk has not answered for over {} s",
                HUNG_AFTER.as_secs()
            )
        };
        self.find(Code::DiskHung, is_hung.then(detail), now);
    }

    fn review_polls(&mut self, now: Moment) {
        for code in [Code::PollTooLarge, Code::PollUnreadable] {
            if self
                .conditions
                .get(code)
                .is_some_and(|held| now.steady - held.last_seen >= BAD_POLL_STANDS)
            {
                self.clear(code, now);
            }
        }
    }

    fn review_tasks(&mut self, now: Moment) {
        let time = self.watch.time_ms(now.steady);
        let unanswered = self
            .tasks
            .iter()
            .filter(|task| !task.phase.has_ended() && !matches!(task.phase, Phase::Sending(_)));
        let (mut untimed, mut overdue) = (Vec::new(), Vec::new());
        for task in unanswered {
            match task
                .waits_from_ms
                .and_then(|from| time.checked_sub(from))
                .map(Duration::from_millis)
            {
                // It was imported, or the clock went with the status file.
                None => untimed.push(task.id.clone()),
                Some(wait)
                    if self
                        .settings
                        .overdue_after
                        .is_some_and(|limit| wait >= limit) =>
                {
                    overdue.push((wait, &task.id))
                }
                Some(_) => {}
            }
        }
        let detail = overdue.iter().max().map(|(wait, id)| {
            let wait = match wait.as_secs() {
                seconds @ ..120 => format!("{seconds} s"),
                seconds => format!("{} min", seconds / 60),
            };
            format!(
                "{id} has had no answer for {wait}{}",
                and_others(overdue.len())
            )
        });
        self.find(Code::TaskOverdue, detail, now);
        for id in untimed {
            if let Some(task) = self.tasks.change(&id, Save::Soon) {
                task.waits_from_ms = Some(time);
            }
        }
    }

    /// A worker may delete a task's file while it works. But if the gateway asks again, nobody may have it at all.
    fn review_missing_files(&mut self, now: Moment) {
        let is_missing = |task: &&Task| {
            matches!(task.phase, Phase::Queued { missing_since } if missing_since.is_some())
                && (task.story.steps().iter()).any(|step| step.what == Happening::ServedAgain)
        };
        let mut missing = self.tasks.iter().filter(is_missing);
        let detail = missing.next().map(|task| {
            format!(
                "{} was served again and is in the ledger, but its file is gone from the queue, as after a restore{}",
                task.id,
                and_others(1 + missing.count())
            )
        });
        self.find(Code::TaskFileMissing, detail, now);
    }

    fn review_suspects(&mut self, now: Moment) {
        if now.steady - *self.watch.running_since.get_or_insert(now.steady) < FIRST_LOOKS {
            return;
        }
        let is_awaited = |id: &LocalId| {
            self.tasks
                .get(id.as_str())
                .is_some_and(|task| matches!(task.phase, Phase::Queued { .. }))
        };
        self.watch
            .suspects
            .retain(|_, suspect| is_awaited(&suspect.task));
        for code in [Code::BlankResult, Code::MisnamedResult] {
            let holds = self.conditions.get(code).is_some();
            let counts = |suspect: &Suspect| {
                suspect.code == code && (holds || now.steady - suspect.since >= SUSPECT_FOR)
            };
            let found: Vec<_> = self
                .watch
                .suspects
                .iter()
                .filter(|(_, suspect)| counts(suspect))
                .collect();
            let detail = found.first().map(|(name, suspect)| {
                let fault = match code {
                    Code::BlankResult => "stays blank".to_owned(),
                    _ => format!(
                        "is not sent, since its name is not {}",
                        suspect.task.file_name()
                    ),
                };
                let path = self.settings.results_dir.join(name);
                format!("{} {fault}{}", path.display(), and_others(found.len()))
            });
            self.find(code, detail, now);
        }
    }

    /// Takes note of the names in the results directory.
    pub(super) fn watch_listing(&mut self, listed: &[String], now: Moment) {
        let mut old = std::mem::take(&mut self.watch.suspects);
        for name in listed {
            if let Some((name, suspect)) = old.remove_entry(name) {
                self.watch.suspects.insert(name, suspect);
            } else if let Some(task) =
                names::meant_result_id(name).and_then(|id| self.tasks.get(id))
                && *name != task.id.file_name()
                && self
                    .tasks
                    .get(name.trim_end_matches(".txt"))
                    .is_none_or(|own| own.id == task.id)
            {
                self.watch
                    .suspect(name.clone(), Code::MisnamedResult, &task.id, now.steady);
            }
        }
    }

    /// Empty polls go on completing while every one with tasks in it fails, so the link cannot show that.
    pub(super) fn watch_poll(&mut self, outcome: &Result<Batch, Failure>, now: Moment) {
        match outcome {
            Ok(batch) if !batch.tasks.is_empty() => {
                self.watch.bad_replies.0 = 0;
                self.clear(Code::PollTooLarge, now);
                self.clear(Code::PollUnreadable, now);
            }
            Err(Failure::TooLarge(limit)) => {
                let detail = format!(
                    "a poll's reply was past the limit of {limit} bytes, and no task has come since"
                );
                self.find(Code::PollTooLarge, Some(detail), now);
            }
            Ok(batch) if batch.skipped > 0 => self.count_bad_reply(now),
            Err(Failure::BadReply) if self.link.report().connected() => self.count_bad_reply(now),
            _ => {}
        }
    }

    fn count_bad_reply(&mut self, now: Moment) {
        let (count, last) = self.watch.bad_replies;
        let count = if now.steady - last < BAD_POLL_STANDS {
            count.saturating_add(1)
        } else {
            1
        };
        self.watch.bad_replies = (count, now.steady);
        if count >= BAD_REPLIES {
            let detail =
                "replies to polls keep coming that cannot be read, and no task has come since";
            self.find(Code::PollUnreadable, Some(detail.to_owned()), now);
        }
    }

    pub(super) fn handle_inspection(&mut self, found: Inspection, now: Moment) {
        if matches!(self.life, Life::Stopping | Life::Leaving) {
            return;
        }
        if found.unusable.is_some() {
            self.watch.inspect_by(now.steady + DISK_RETRY);
        }
        self.take_up_left_messages(&found.host, now);
        if found.has_room_checks {
            self.room_checks.handle_touch();
        }
        self.find(Code::Directory, found.unusable, now);
        self.find(Code::StatusFile, found.status_fault, now);
        let damage = |copy: std::path::PathBuf| {
            format!(
                "the ledger was damaged, and its sound rows were salvaged; the damaged copy is {}",
                copy.display()
            )
        };
        self.find(Code::LedgerDamaged, found.damaged_ledger.map(damage), now);
        self.find(Code::TierMap, found.tier_map_fault, now);

        // A quarter more ends it, so that a disk at the edge is one episode.
        let least = self.settings.least_free_bytes;
        let least = least + self.conditions.get(Code::LowDisk).map_or(0, |_| least / 4);
        let low = found.least_free.filter(|(_, bytes)| *bytes < least);
        let detail = |(path, bytes): (std::path::PathBuf, u64)| {
            format!(
                "the disk of {} has {} MiB left",
                path.display(),
                bytes >> 20
            )
        };
        self.find(Code::LowDisk, low.map(detail), now);

        self.watch.set_aside = found.set_aside;
        if let Some(count) = found
            .set_aside
            .map(|all| all.saturating_sub(found.under_review))
        {
            let path = self.settings.results_dir.join("undelivered");
            let detail = || format!("{} holds {count} that nobody received", path.display());
            self.find(Code::SetAside, (count > 0).then(detail), now);
        }
    }

    pub(super) fn handle_notified(&mut self, outcome: Result<(), String>, now: Moment) {
        let count = self
            .watch
            .episodes
            .handle_end(outcome.is_ok(), self.watch.time(now.steady));
        self.tell(match outcome {
            Ok(()) => News::Notified,
            Err(why) => News::NotifyFailed(why, count),
        });
    }
}

pub(super) fn and_others(count: usize) -> String {
    match count {
        ..2 => String::new(),
        _ => format!(" (and {} more)", count - 1),
    }
}
