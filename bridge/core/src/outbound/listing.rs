//! What a scan looks for, and what follows from what it finds.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Outbound;
use crate::conditions::Code;
use crate::disk::{Fault, Listing, Presence, Scan, Step};
use crate::journal::Need;
use crate::tasks::{Phase, Save, Task};
use crate::wire::ids::LocalId;
use crate::wire::subject::Subject;

/// An agent may archive a task and answer it minutes later.
const ARCHIVED_GRACE: Duration = Duration::from_secs(30 * 60);
/// How long a task that has lost its file can still be answered.
const MISSING_FOR_S: u64 = 7 * 24 * 3600;

impl Outbound<'_> {
    /// The scan that is due. Its end is reported to [`Self::handle_listing`].
    pub fn next_scan(&mut self) -> Option<Scan> {
        let scope = self
            .state
            .scans
            .begin(self.context.settings.scan_every, self.now.steady)?;
        let tasks = &self.journal.tasks;
        let mut roll_call = Vec::new();
        if scope.has_roll_call && !tasks.is_empty() {
            let queued = tasks
                .iter()
                .filter(|task| matches!(task.phase(), Phase::Queued { .. }));
            roll_call = queued.map(|task| task.id.clone()).collect();
            // A clean-up may have removed the lists, so they are written again.
            self.journal.backlog.hasten(self.now.steady);
        }
        let only = scope.is_partial.then(|| self.expected_names().collect());
        Some(Scan { roll_call, only })
    }

    /// The files that are being followed or reported as faulty, and the results that are still to come.
    fn expected_names(&self) -> impl Iterator<Item = String> {
        let open = self
            .journal
            .tasks
            .iter()
            .filter(|task| !task.phase().has_ended());
        let to_come =
            (open.map(|task| task.id.file_name())).filter(|name| !self.is_known_name(name));
        let followed = self.state.files.iter().map(|(_, file)| &file.name);
        let suspects = self
            .state
            .suspects
            .names()
            .filter(|name| self.state.files.find(name).is_none());
        followed.chain(suspects).cloned().chain(to_come)
    }

    fn is_known_name(&self, name: &str) -> bool {
        self.state.files.find(name).is_some() || self.state.suspects.contains(name)
    }

    pub fn handle_listing(&mut self, outcome: Result<Listing, Fault>) {
        let (now, every) = (self.now.steady, self.context.settings.scan_every);
        self.state.scans.is_under_way = false;
        let mut listing = match outcome {
            Ok(listing) => listing,
            Err(fault) => {
                let again = self.monitor.retry_disk_work(
                    Code::ResultsDirectory,
                    "look for results",
                    &fault,
                    self.now,
                );
                return self.state.scans.hasten(again);
            }
        };
        self.monitor.clear(Code::ResultsDirectory);
        for id in listing.resends {
            self.state.scans.take_up(&id.file_name());
            if self
                .journal
                .tasks
                .get(id.as_str())
                .is_some_and(|task| !task.phase().has_ended())
            {
                self.journal.backlog.add(Step::ClearRequest(id));
            }
        }
        for id in listing.decisions {
            self.journal.lookups.add(id, Need::ShellDecision);
        }
        // The watch has missed an answer, and so perhaps a message that must go before it.
        if listing.is_partial && !listing.names.iter().all(|name| self.is_known_name(name)) {
            listing.names.retain(|name| self.is_known_name(name));
            self.state.scans.hasten(now);
        }
        self.state
            .suspects
            .note_listed(&listing.names, &self.journal.tasks, now);
        // Files written within one tick of the clock are most likely numbered.
        listing
            .names
            .sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        let names: BTreeSet<_> = listing.names.iter().collect();
        self.look_for_removed(&names);
        if !listing.is_partial {
            self.state.other_channels.forget_unless_listed(&names);
            self.state
                .scans
                .note_listed(&names, listing.is_watched && every.is_none(), now);
        }
        listing
            .names
            .into_iter()
            .for_each(|name| self.file_seen(name, None));
        listing
            .presence
            .into_iter()
            .for_each(|(id, presence)| self.handle_presence(&id, presence));
        self.state.scans.expected =
            (self.state.scans.rests_until).map_or(0, |_| self.expected_names().count());
        if !listing.is_watched || self.journal.tasks.iter().any(Task::is_in_flight) {
            self.state.scans.quicken(every, now);
        }
    }

    /// A file that waits for a check of its room is not read again, so only a listing shows that it was removed.
    fn look_for_removed(&mut self, listed: &BTreeSet<&String>) {
        if self.sends.waiting_for_dm().is_empty() {
            self.monitor.clear(Code::NoOwnerRoom);
        }
        for subject in self
            .sends
            .waiting_for_dm()
            .keys()
            .chain(self.sends.waiting_for_room().keys())
        {
            if let Subject::File(id) = subject
                && self
                    .state
                    .files
                    .get(*id)
                    .is_some_and(|file| !listed.contains(&file.name))
            {
                self.state.files.look_at(*id, Some(self.now.steady));
            }
        }
        self.report_voice_results();
    }

    /// Raises or clears the condition for voice results whose room is not confirmed.
    pub fn report_voice_results(&mut self) {
        let detail = self
            .sends
            .waiting_for_room()
            .iter()
            .find_map(|(subject, next)| {
                let (Subject::File(id), why) = (subject, self.members.doubt_of(next.room()?)?)
                else {
                    return None;
                };
                Some(format!(
                    "{:?} is held: {why}",
                    self.state.files.get(*id)?.name
                ))
            });
        self.monitor.find(Code::VoiceResultHeld, detail, self.now);
    }

    fn handle_presence(&mut self, id: &LocalId, presence: Presence) {
        let Some(&Phase::Queued { missing_since }) =
            self.journal.tasks.get(id.as_str()).map(Task::phase)
        else {
            return;
        };
        let is_present = match presence {
            _ if self.state.files.find(&id.file_name()).is_some() => true,
            Presence::Queued => true,
            Presence::Archived(age) => age < ARCHIVED_GRACE,
            Presence::Gone => false,
        };
        let now = self.now;
        let missing_since = match (missing_since, is_present) {
            (None, false) => Some(now.seconds()),
            (Some(_), true) => None,
            (Some(since), false) if now.seconds().saturating_sub(since) > MISSING_FOR_S => {
                return self.journal.give_up(
                    id,
                    "its file has been gone for a week",
                    self.monitor,
                    now,
                );
            }
            _ => return,
        };
        if let Some(task) = self.journal.tasks.change(id, Save::Soon) {
            task.set_missing_since(missing_since);
        }
    }
}
