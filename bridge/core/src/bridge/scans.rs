//! The periodic scan that stands behind the watch: when it comes, and how much it looks at.
//!
//! Other programs' files pile up in the results directory. While the watch works, a crowded directory is seldom listed,
//! and the scans between look only for the names that are expected.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Action, Bridge};
use crate::conditions::Code;
use crate::disk::{Activity, Fault, Listing, Presence, Scan, Step};
use crate::tasks::{Phase, Save, Task};
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// A watch misses what is written from another host or through some mounts, so the scan is quick while an answer is
/// expected. Otherwise an idle bridge can sleep.
pub(super) const SCAN: Duration = Duration::from_secs(1);
const SCAN_WHILE_IDLE: Duration = Duration::from_secs(30);
/// A directory with this many names is crowded. Its quick scans look for no more than that in a second.
const CROWD: usize = 500;
/// How long the next listing of a crowded directory waits, for each name and at most.
const REST_FOR_A_NAME: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = Duration::from_secs(10 * 60);
pub(super) const ROLL_CALL_EVERY: Duration = Duration::from_secs(60);
/// An agent may archive a task and answer it minutes later.
const ARCHIVED_GRACE: Duration = Duration::from_secs(30 * 60);
/// How long a task that has lost its file can still be answered.
const MISSING_FOR_S: u64 = 7 * 24 * 3600;

#[derive(Debug, Default)]
pub(super) struct Scans {
    next: Instant,
    next_roll_call: Instant,
    is_under_way: bool,
    /// Until when the directory is not listed, if it is crowded and watched.
    rests_until: Option<Instant>,
    /// Something other than the timer has asked for a scan, which only a listing satisfies.
    is_listing_asked: bool,
    /// How many names a scan of the crowded directory has to look for.
    expected: usize,
    /// Files that are not ours, or not yet, and when to ask again.
    passed_over: BTreeMap<String, Instant>,
    /// Results that came before the word that their task was published. No look begins while there is one, or a
    /// later file could overtake it.
    pub early: BTreeMap<LocalId, Option<Activity>>,
}

impl Scans {
    /// Has the directory listed by then.
    pub fn hasten(&mut self, at: Instant) {
        self.next = self.next.min(at);
        self.is_listing_asked = true;
    }

    /// Has the next scan come soon, since an answer is expected. `every` is what the user has set.
    pub fn quicken(&mut self, every: Option<Duration>, now: Instant) {
        let for_expected = Duration::from_secs((self.expected / CROWD) as u64);
        self.next = self.next.min(now + every.unwrap_or(SCAN.max(for_expected)));
    }

    /// Has the files of the queued tasks looked for in a moment.
    pub fn call_roll_soon(&mut self, now: Instant) {
        self.next_roll_call = self.next_roll_call.min(now + SCAN);
    }

    pub fn pass_over(&mut self, name: String, until: Instant) {
        self.passed_over.insert(name, until);
    }

    pub fn is_passed_over(&self, name: &str, now: Instant) -> bool {
        self.passed_over.get(name).is_some_and(|until| now < *until)
    }

    /// Undoes [`Self::pass_over`].
    pub fn take_up(&mut self, name: &str) {
        self.passed_over.remove(name);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        (!self.is_under_way).then_some(self.next.min(self.next_roll_call))
    }
}

impl Bridge {
    pub(super) fn start_scan(&mut self, now: Moment) {
        if self
            .scans
            .next_deadline()
            .is_none_or(|due| now.steady < due)
        {
            return;
        }
        let mut roll_call = Vec::new();
        if self.scans.next_roll_call <= now.steady {
            self.scans.next_roll_call = now.steady + ROLL_CALL_EVERY;
            let queued = self
                .tasks
                .iter()
                .filter(|task| matches!(task.phase, Phase::Queued { .. }));
            roll_call = queued.map(|task| task.id.clone()).collect();
            // A clean-up may have removed the lists.
            if !self.tasks.is_empty() {
                self.backlog.hasten(now.steady);
            }
        }
        let is_resting = !std::mem::take(&mut self.scans.is_listing_asked)
            && (self.scans.rests_until).is_some_and(|until| now.steady < until);
        let only = is_resting.then(|| self.expected_names().collect());
        self.scans.next = now.steady + self.settings.scan_every.unwrap_or(SCAN_WHILE_IDLE);
        self.scans.is_under_way = true;
        self.actions
            .push_back(Action::Scan(Scan { roll_call, only }));
    }

    /// The files that are being followed or reported as faulty, and the results that are still to come.
    fn expected_names(&self) -> impl Iterator<Item = String> {
        let open = self.tasks.iter().filter(|task| !task.phase.has_ended());
        let to_come =
            (open.map(|task| task.id.file_name())).filter(|name| !self.is_known_name(name));
        let followed = self.files.iter().map(|(_, file)| &file.name);
        let suspects = (self.watch.suspect_names()).filter(|name| self.files.find(name).is_none());
        followed.chain(suspects).cloned().chain(to_come)
    }

    fn is_known_name(&self, name: &str) -> bool {
        self.files.find(name).is_some() || self.watch.is_suspect(name)
    }

    pub(super) fn handle_listing(&mut self, outcome: Result<Listing, Fault>, now: Moment) {
        self.scans.is_under_way = false;
        let mut listing = match outcome {
            Ok(listing) => listing,
            Err(fault) => {
                let again =
                    self.retry_disk_work(Code::ResultsDirectory, "look for results", &fault, now);
                return self.scans.hasten(again);
            }
        };
        self.clear(Code::ResultsDirectory, now);
        for id in listing.resends {
            self.scans.take_up(&id.file_name());
            if self
                .tasks
                .get(id.as_str())
                .is_some_and(|task| !task.phase.has_ended())
            {
                self.backlog.add(Step::ClearResend(id));
            }
        }
        for id in listing.decisions {
            self.questions.ask_about_decision(id);
        }
        // The watch has missed an answer, and so perhaps a message that must go before it.
        if listing.is_partial && !listing.names.iter().all(|name| self.is_known_name(name)) {
            listing.names.retain(|name| self.is_known_name(name));
            self.scans.hasten(now.steady);
        }
        self.watch_listing(&listing.names, now);
        // Files written within one tick of the clock are most likely numbered.
        listing
            .names
            .sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        let names: BTreeSet<_> = listing.names.iter().collect();
        self.look_for_removed_messages(&names, now);
        self.look_for_removed_voice_results(&names, now);
        if !listing.is_partial {
            self.leaving.forget_unless_listed(&names);
            self.scans
                .passed_over
                .retain(|name, _| names.contains(name));
            let may_rest = listing.is_watched && self.settings.scan_every.is_none();
            self.scans.rests_until = (may_rest && names.len() >= CROWD).then(|| {
                let count = u32::try_from(names.len()).unwrap_or(u32::MAX);
                now.steady + LONGEST_REST.min(REST_FOR_A_NAME * count)
            });
        }
        listing
            .names
            .into_iter()
            .for_each(|name| self.notice(name, None, now));
        listing
            .presence
            .into_iter()
            .for_each(|(id, presence)| self.handle_presence(&id, presence, now));
        self.scans.expected = (self.scans.rests_until).map_or(0, |_| self.expected_names().count());
        if !listing.is_watched || self.tasks.iter().any(Task::is_in_flight) {
            self.scans.quicken(self.settings.scan_every, now.steady);
        }
    }

    fn handle_presence(&mut self, id: &LocalId, presence: Presence, now: Moment) {
        let Some(&Phase::Queued { missing_since }) =
            self.tasks.get(id.as_str()).map(|task| &task.phase)
        else {
            return;
        };
        let is_present = match presence {
            _ if self.files.find(&id.file_name()).is_some() => true,
            Presence::Queued => true,
            Presence::Archived(age) => age < ARCHIVED_GRACE,
            Presence::Gone => false,
        };
        let missing_since = match (missing_since, is_present) {
            (None, false) => {
                // A listing can miss a file that is being renamed, so it takes two.
                if self.settings.has_command {
                    self.scans.call_roll_soon(now.steady);
                }
                Some(now.seconds())
            }
            (Some(_), true) => None,
            // The command answers only a task that has its file. It may have run already, so it is not run again.
            (Some(_), false) if self.settings.has_command => {
                return self.give_up(id, "its file is gone, as after a restore", now);
            }
            (Some(since), false) if now.seconds().saturating_sub(since) > MISSING_FOR_S => {
                return self.give_up(id, "its file has been gone for a week", now);
            }
            _ => return,
        };
        if let Some(task) = self.tasks.change(id, Save::Soon) {
            task.phase = Phase::Queued { missing_since };
        }
    }
}
