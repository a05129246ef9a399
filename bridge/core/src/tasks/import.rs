//! Works out tasks from a workspace's files, for a ledger that has missed something.
//!
//! This serves an upgrade, a change-over from the Python bridge, and a ledger that was lost. A file's name or
//! headers decide a task's state only where the ledger does not know it.

use std::time::Duration;

use super::ask::ManifestEntry;
use super::attempts::Attempts;
use super::chores::Leftovers;
use super::ending::{End, Reason};
use super::phase::Phase;
use super::reask::Reask;
use super::review_record::FoundReview;
use super::story::Happening;
use super::task::Task;
use crate::stamp::Stamp;
use crate::text::prose::Flaw;
use crate::text::trust::{Origin, Trust};
use crate::wire::ids::{GatewayId, Instance, LocalId};
use crate::wire::served::Served;

/// What the workspace's lists say is in flight, and what the ledger has open.
#[derive(Debug, Default)]
pub struct Import {
    /// Who ran here last.
    pub predecessor: Predecessor,
    /// Each such task.
    pub listed: Vec<Listed>,
    /// Tasks that the first release kept out of sight until their ack was accepted.
    pub held: Vec<Served>,
    /// The records of reviews.
    pub reviews: Vec<FoundReview>,
    /// Messages to a bridge whose result is owed, and whether that was to be a notice.
    pub consumed: Vec<(GatewayId, bool)>,
}

/// Who last ran in a workspace, if it was not the process that last wrote the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Predecessor {
    /// The release of this bridge that had no ledger. Its lists say which tasks mention the owner.
    FirstRelease,
    /// The Python bridge, or one whose ledger is lost.
    #[default]
    Other,
}

/// All that is known of a task that may be in flight.
#[derive(Debug)]
pub struct Listed {
    /// Its id.
    pub id: LocalId,
    /// The ledger's record.
    pub recorded: Option<Task>,
    /// Its files.
    pub files: TaskFiles,
    /// Since when it has had no file.
    pub missing_since: Option<u64>,
    /// The lists are newer than its record, and no longer have it.
    pub has_left_lists: bool,
    /// Its room.
    pub room: Option<String>,
    /// The task mentions the owner.
    pub owner_mentioned: bool,
    /// Its ack is owed.
    pub owes_ack: bool,
    /// The lease to name in that ack.
    pub lease: Option<String>,
    /// The gateway accepted its result, which was not archived yet.
    pub was_sent: bool,
    /// The task that it asks again.
    pub first_id: Option<LocalId>,
    /// The uploads that were tried for it.
    pub attempts: Attempts,
    /// The task is marked as a voice ask.
    pub is_ask: bool,
    /// Set if the task is a held voice ask, whose file says that it came from this gateway.
    pub held: Option<(ManifestEntry, Option<Origin>)>,
}

/// The files that bear one task's id.
#[derive(Clone, Debug, Default)]
pub struct TaskFiles {
    /// Its task file is in the queue, perhaps claimed.
    pub is_queued: bool,
    /// Its task file is in an archive.
    pub is_archived: bool,
    /// What that file's headers say, if it has any.
    pub origin: Option<Origin>,
    /// When that file was written, in Unix seconds.
    pub written_at: Option<f64>,
    /// What the result in the archive did.
    pub archived_result: Option<End>,
    /// Why a result is in `undelivered/`.
    pub set_aside: Option<Reason>,
    /// The result that waits at its name, and that file's age.
    pub result: Option<(Stamp, Duration)>,
}

impl TaskFiles {
    /// Whether any shows that the agent was given the task.
    pub fn show_publication(&self) -> bool {
        self.is_queued
            || self.is_archived
            || self.archived_result.is_some()
            || self.set_aside.is_some()
    }

    /// The phase that they prove, for a task that was in flight.
    fn proven_end(&self) -> Option<Phase> {
        let is_set_aside = !self.is_queued && self.result.is_none();
        let set_aside = self.set_aside.clone().filter(|_| is_set_aside);
        self.archived_result
            .map(Phase::Closed)
            .or(set_aside.map(Phase::SetAside))
    }
}

impl Task {
    /// The record of a task that nothing lists as in flight, given what the ledger has and what the files show.
    ///
    /// Other programs' tasks share the directories. Their ids are remembered, without an origin.
    pub fn from_files(
        id: &LocalId,
        recorded: Option<Self>,
        files: &TaskFiles,
        instance: &Instance,
        agent: Option<&str>,
        now: f64,
    ) -> Option<Self> {
        let mut task = match recorded {
            Some(task)
                if !task.is_settled()
                    || task.was_pruned()
                    || !(task.is_only_imported()
                        || *task.phase() == Phase::Closed(End::Unknown)) =>
            {
                return Some(task);
            }
            Some(task) => task,
            None if !files.show_publication() => return None,
            None => Self::imported(id, Phase::Closed(End::Unknown), files, instance, now),
        };
        if let Some(end) = files.archived_result {
            task.import_phase(Phase::Closed(end));
        } else if let Some(reason) = files
            .set_aside
            .clone()
            .filter(|_| *task.phase() == Phase::Closed(End::Unknown))
        {
            task.import_phase(Phase::SetAside(reason));
        }
        // Whoever ended it may have closed its lease.
        if *task.phase() != Phase::Closed(End::Unknown) {
            task.spend_lease();
        }
        if task.origin.is_none() {
            task.origin = files
                .origin
                .clone()
                .filter(|origin| origin.trust.is_for(agent));
        }
        Some(task)
    }

    /// Settles a task that is known to have ended since this record of it was written.
    pub fn end_as_found(&mut self, files: Option<&TaskFiles>, review: Option<&FoundReview>) {
        match (review.map(|found| &found.phase), self.phase()) {
            (Some(end @ (Phase::Closed(_) | Phase::SetAside(_))), _) => {
                self.import_phase(end.clone())
            }
            (_, Phase::Closed(_) | Phase::SetAside(_)) => {}
            _ => self.import_phase(Phase::Closed(End::Unknown)),
        }
        if let Some(files) = files {
            self.correct_ending(files);
        }
        self.chores = Default::default();
        self.settle_ack();
        self.end_leases(self.lease().serves);
        self.spend_lease();
    }

    /// A result that was set aside, and is now only in the archive, has been sent again since the record was written.
    fn correct_ending(&mut self, files: &TaskFiles) {
        if let (Phase::SetAside(_), Some(end)) = (self.phase(), files.archived_result)
            && !self.was_withheld()
            && files.set_aside.is_none()
            && files.result.is_none()
        {
            self.import_phase(Phase::Closed(end));
            self.chores.note = None;
            self.spend_lease();
        }
    }

    /// What could still be read of a record counts for more than the files, which a worker can write.
    fn with_what_is_left_of(mut self, recorded: Self, now: f64) -> Self {
        if recorded.is_stand_in() {
            self.origin = recorded.origin.or(self.origin);
            (self.attempts, self.downloads) = (recorded.attempts, recorded.downloads);
            self.story = recorded.story;
            self.story.add(Happening::Imported, now);
        }
        self
    }

    fn imported(
        id: &LocalId,
        phase: Phase,
        files: &TaskFiles,
        instance: &Instance,
        now: f64,
    ) -> Self {
        Self::new(
            id.clone(),
            instance.gateway_id(id),
            phase,
            Happening::Imported,
            // A clock that was fast may have dated the file.
            files.written_at.map_or(now, |at| at.min(now)),
        )
    }
}

impl Listed {
    /// A task of which the lists say nothing more.
    pub fn new(id: LocalId, recorded: Option<Task>, files: TaskFiles) -> Self {
        Self {
            id,
            recorded,
            files,
            missing_since: None,
            has_left_lists: false,
            room: None,
            owner_mentioned: false,
            owes_ack: false,
            lease: None,
            was_sent: false,
            first_id: None,
            attempts: Attempts::default(),
            is_ask: false,
            held: None,
        }
    }

    /// The task as it now stands. What the ledger knows of its trust is never replaced.
    pub(crate) fn into_task(
        mut self,
        predecessor: Predecessor,
        instance: &Instance,
        now: f64,
    ) -> Task {
        // An ask that was withdrawn may have been served to the other bridge since.
        let is_taken_up = self.is_ask || self.held.is_some() || self.files.show_publication();
        self.recorded
            .take_if(|task| is_taken_up && *task.phase() == Phase::Closed(End::Withdrawn));
        let is_unpublished = !self.files.show_publication()
            && self.files.result.is_none()
            && (self.recorded.iter()).all(|task| matches!(task.phase(), Phase::Fetching(_)));
        let mut task = match self.recorded.take() {
            Some(stand_in) if *stand_in.phase() == Phase::Closed(End::Unknown) => {
                let task = self.unrecorded_task(predecessor, instance, now);
                task.with_what_is_left_of(stand_in, now)
            }
            Some(mut task) if task.phase().has_ended() => {
                task.correct_ending(&self.files);
                return task;
            }
            Some(task) => task,
            None => self.unrecorded_task(predecessor, instance, now),
        };
        if self.is_ask || self.held.is_some() {
            task.ask.get_or_insert_default();
        }
        if let Some((entry, origin)) = self.held.filter(|_| is_unpublished) {
            task.origin = origin.or(task.origin);
            task.import_held_ask(entry);
        }
        if matches!(task.phase(), Phase::Fetching(_) | Phase::Publishing(_))
            && self.files.show_publication()
        {
            task.import_as_queued();
            task.chores.wake = false;
        }
        let has_ended_somehow = self.has_left_lists
            && matches!(
                task.phase(),
                Phase::Queued { .. } | Phase::Running | Phase::Sending(_)
            )
            && !self.files.is_queued
            && self.files.result.is_none();
        if let Some(end) = self
            .files
            .proven_end()
            .or(self.was_sent.then_some(Phase::Closed(End::Answered)))
            .or(has_ended_somehow.then_some(Phase::Closed(End::Unknown)))
        {
            let is_unarchived = self.was_sent && self.files.archived_result.is_none();
            let result = self
                .files
                .result
                .map(|(stamp, _)| stamp)
                .filter(|_| is_unarchived);
            task.chores.leftovers =
                (self.files.is_queued || result.is_some()).then_some(Leftovers { result });
            task.import_phase(end);
            task.chores.wake = false;
            task.spend_lease();
            task.settle_ack();
        }
        task
    }

    fn unrecorded_task(&mut self, predecessor: Predecessor, instance: &Instance, now: f64) -> Task {
        let phase = Phase::Queued {
            missing_since: self.missing_since,
        };
        let mut task = Task::imported(&self.id, phase, &self.files, instance, now);
        task.wire_id = instance.gateway_id(self.first_id.as_ref().unwrap_or(&self.id));
        task.reask = self.first_id.take().map(|first| {
            Box::new(Reask {
                first,
                flaw: Flaw::Unanswered,
                digest: None,
            })
        });
        task.attempts = std::mem::take(&mut self.attempts);
        task.import_lease(self.lease.take(), self.owes_ack);
        // A result that is in the undelivered directory too is one that a person has asked to have sent again.
        if self.files.set_aside.is_some() {
            task.spend_lease();
        }
        let lists_are_enough = self.owner_mentioned || predecessor == Predecessor::FirstRelease;
        let guest = || Origin {
            trust: Trust {
                room: self.room.take(),
                ..Trust::default()
            },
            ..Origin::default()
        };
        task.origin = self
            .files
            .origin
            .take()
            .or_else(|| lists_are_enough.then(guest));
        if let Some(origin) = &mut task.origin {
            origin.trust.owner_mentioned |= self.owner_mentioned;
        }
        task
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWERED: Phase = Phase::Closed(End::Answered);
    const UNKNOWN: Phase = Phase::Closed(End::Unknown);
    const WITHDRAWN: Phase = Phase::Closed(End::Withdrawn);
    const SET_ASIDE: Phase = Phase::SetAside(Reason::Imported);
    const RESULT: Stamp = Stamp {
        inode: 1,
        size: 1,
        modified: 1,
    };

    fn id() -> LocalId {
        "task-1".to_owned().try_into().unwrap()
    }

    /// Gives the files of these names.
    fn files(names: &[&str]) -> TaskFiles {
        let has = |name| names.contains(&name);
        TaskFiles {
            is_queued: has("task"),
            is_archived: has("archived task"),
            archived_result: has("archived result").then_some(End::Answered),
            set_aside: has("undelivered").then_some(Reason::Imported),
            result: has("result").then_some((RESULT, Duration::ZERO)),
            ..TaskFiles::default()
        }
    }

    fn import(listed: Listed) -> Task {
        listed.into_task(Predecessor::Other, &Instance::default(), 200.0)
    }

    #[test]
    fn any_file_but_a_waiting_result_shows_that_a_task_was_published() {
        for name in ["task", "archived task", "archived result", "undelivered"] {
            assert!(files(&[name]).show_publication(), "{name}");
        }
        assert!(!files(&["result"]).show_publication());
    }

    #[test]
    fn a_result_in_undelivered_ends_a_task_unless_the_task_or_a_result_is_back() {
        for (names, expected) in [
            (["undelivered", "archived task"], SET_ASIDE),
            (["undelivered", "task"], Phase::QUEUED),
            (["undelivered", "result"], Phase::QUEUED),
        ] {
            let task = import(Listed::new(id(), None, files(&names)));
            assert_eq!(*task.phase(), expected, "{names:?}");
        }
    }

    #[test]
    fn files_correct_only_a_settled_record_that_was_imported_or_has_no_known_end() {
        let (instance, files) = (Instance::default(), files(&["archived result"]));
        for (first, phase, is_corrected) in [
            (Happening::Imported, SET_ASIDE, true),
            (Happening::Served, UNKNOWN, true),
            (Happening::Served, SET_ASIDE, false),
            (Happening::Imported, Phase::QUEUED, false),
            (Happening::Pruned, UNKNOWN, false),
        ] {
            let recorded = Task::new(
                id(),
                instance.gateway_id(&id()),
                phase.clone(),
                first.clone(),
                100.0,
            );
            let task = Task::from_files(&id(), Some(recorded), &files, &instance, None, 200.0);
            let expected = if is_corrected { ANSWERED } else { phase };
            assert_eq!(task.unwrap().phase().clone(), expected, "{first:?}");
        }
    }

    #[test]
    fn a_listed_task_that_the_ledger_has_ended_stays_as_it_is() {
        let recorded = Task::served_as("task-1", Phase::Closed(End::Failed));
        let listed = Listed::new(id(), Some(recorded.clone()), files(&["archived result"]));
        assert_eq!(import(listed), recorded);
    }

    #[test]
    fn an_answered_task_leaves_its_files_to_be_put_away_but_never_a_second_result() {
        let left = |result| Some(Leftovers { result });
        for (names, expected) in [
            (["archived task", "result"], left(Some(RESULT))),
            (["task", "archived result"], left(None)),
            (["archived result", "result"], None),
        ] {
            let task = import(Listed {
                was_sent: true,
                ..Listed::new(id(), None, files(&names))
            });
            assert_eq!(
                (task.phase(), task.chores.leftovers),
                (&ANSWERED, expected),
                "{names:?}"
            );
        }
    }

    #[test]
    fn without_headers_a_task_is_a_guests_in_its_listed_room_only_if_the_lists_are_enough() {
        for (predecessor, owner_mentioned, are_enough) in [
            (Predecessor::FirstRelease, false, true),
            (Predecessor::Other, true, true),
            (Predecessor::Other, false, false),
        ] {
            let room = Some("!room".to_owned());
            let listed = Listed {
                room: room.clone(),
                owner_mentioned,
                ..Listed::new(id(), None, files(&[]))
            };
            let task = listed.into_task(predecessor, &Instance::default(), 200.0);
            let guest = Trust {
                room,
                owner_mentioned,
                ..Trust::default()
            };
            assert_eq!(
                task.origin.map(|origin| origin.trust),
                are_enough.then_some(guest)
            );
        }
    }

    #[test]
    fn a_listed_task_that_the_ledger_has_open_ends_as_its_files_show() {
        let recorded = Task::served_as("task-1", Phase::QUEUED);
        let listed = Listed::new(id(), Some(recorded), files(&["archived result"]));
        assert_eq!(import(listed).phase().clone(), ANSWERED);
    }

    #[test]
    fn a_task_that_has_left_newer_lists_has_ended_unless_a_file_of_it_waits() {
        for (names, expected) in [
            (&[][..], UNKNOWN),
            (&["archived task"], UNKNOWN),
            (&["archived result"], ANSWERED),
            (&["task"], Phase::QUEUED),
            (&["result"], Phase::QUEUED),
        ] {
            let recorded = Task::served_as("task-1", Phase::QUEUED);
            let task = import(Listed {
                has_left_lists: true,
                ..Listed::new(id(), Some(recorded), files(names))
            });
            assert_eq!(*task.phase(), expected, "{names:?}");
        }
    }

    #[test]
    fn a_result_that_was_set_aside_counts_as_sent_once_only_the_archive_has_it() {
        for (names, expected) in [
            (&["archived result"][..], ANSWERED),
            (&["archived result", "undelivered"], SET_ASIDE),
            (&["archived result", "result"], SET_ASIDE),
            (&[], SET_ASIDE),
        ] {
            let recorded = Task::served_as("task-1", SET_ASIDE);
            let task = import(Listed::new(id(), Some(recorded), files(names)));
            assert_eq!(*task.phase(), expected, "{names:?}");
        }
    }

    #[test]
    fn a_withdrawn_ask_is_open_again_if_the_other_bridge_has_marked_held_or_published_it() {
        let listed = |names| {
            let withdrawn = Task::served_as("task-1", WITHDRAWN);
            Listed::new(id(), Some(withdrawn), files(names))
        };
        assert_eq!(import(listed(&[])).phase().clone(), WITHDRAWN);
        assert_eq!(import(listed(&["task"])).phase().clone(), Phase::QUEUED);
        let marked = import(Listed {
            is_ask: true,
            ..listed(&[])
        });
        assert!(marked.phase().clone() == Phase::QUEUED && marked.ask.is_some());
        let held = import(Listed {
            held: Some(Default::default()),
            ..listed(&[])
        });
        assert!(matches!(held.phase().clone(), Phase::Fetching(_)) && held.ask.is_some());
    }

    #[test]
    fn the_manifest_speaks_only_for_an_ask_that_the_agent_was_never_given() {
        let queued = Task::served_as("task-1", Phase::QUEUED);
        for (names, recorded, expected) in [
            (&[][..], None, WITHDRAWN),
            (&["task"], None, Phase::QUEUED),
            (&["result"], None, Phase::QUEUED),
            (&[], Some(queued), Phase::QUEUED),
        ] {
            let refused = ManifestEntry {
                refused: true,
                ..ManifestEntry::default()
            };
            let task = import(Listed {
                held: Some((refused, None)),
                ..Listed::new(id(), recorded, files(names))
            });
            assert_eq!(*task.phase(), expected, "{names:?}");
        }
    }
}
