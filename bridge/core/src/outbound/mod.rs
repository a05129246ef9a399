//! From a file in the results directory to a posted answer or message.
//!
//! `scans` and `finding` find the file, and wait until its writer has finished. `plan` decides what its text asks for,
//! and `tries` which request that takes next. `deliver` makes the request, and `endings` has the file put away.

mod deliver;
mod endings;
mod files;
mod finding;
mod listing;
mod plan;
mod read_back;
mod reask;
mod recording;
mod referral;
mod scans;
mod suspects;
mod tries;
mod unknown_results;

use std::collections::VecDeque;

use self::files::{Files, Kind};
pub(crate) use self::scans::SCAN;
use self::scans::Scans;
use self::suspects::Suspects;
use crate::context::Context;
use crate::host::OtherChannels;
use crate::journal::Journal;
use crate::monitor::Monitor;
use crate::owner::{Members, Owner};
use crate::party::Party;
use crate::sends::Sends;
use crate::tasks::{Save, Task};
use crate::text::proactive;
use crate::time::{Instant, Moment};
use crate::wire::ids::{FileId, LocalId};

#[derive(Debug, Default)]
pub(crate) struct State {
    pub files: Files,
    pub scans: Scans,
    pub suspects: Suspects,
    pub other_channels: OtherChannels,
    /// The files whose next request waits for a commit, and those that wait for the one under way.
    unrecorded: Vec<FileId>,
    recording: Vec<FileId>,
    /// When each result that is still here is synced.
    unpreserved: VecDeque<(Instant, FileId)>,
    /// The tasks that were made to reask others, and that have yet to join their rooms' lines.
    reasks: VecDeque<LocalId>,
}

/// The files on their way out, with what they borrow.
pub(crate) struct Outbound<'a> {
    pub state: &'a mut State,
    pub owner: &'a Owner,
    pub members: &'a mut Members,
    pub journal: &'a mut Journal,
    pub sends: &'a mut Sends,
    pub monitor: &'a mut Monitor,
    pub context: &'a Context,
    pub now: Moment,
}

impl State {
    pub fn next_reask(&mut self) -> Option<LocalId> {
        self.reasks.pop_front()
    }

    /// When a look or a scan is next due.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_look()
            .into_iter()
            .chain(self.scans.next_deadline())
            .min()
    }

    fn next_look(&self) -> Option<Instant> {
        self.files
            .next_deadline()
            .filter(|_| self.scans.early.is_empty())
    }
}

impl Outbound<'_> {
    /// The id of the task that a file answers.
    fn task_id_of(&self, id: FileId) -> Option<LocalId> {
        match &self.state.files.get(id)?.kind {
            Kind::Answer(task, _) => Some(task.clone()),
            Kind::Second(_) | Kind::Message { .. } => None,
        }
    }

    fn task_of(&self, id: FileId) -> Option<&Task> {
        self.journal.tasks.get(self.task_id_of(id)?.as_str())
    }

    /// Whom a file is sent for. Any sender can cause one of the bridge's notes, so those are not the owner's.
    fn party_of(&self, id: FileId) -> Party {
        match self.state.files.get(id).map(|file| &file.kind) {
            Some(Kind::Message { stem, .. }) if !proactive::is_from_bridge(stem) => Party::Owner,
            _ => self.task_of(id).map_or_else(Party::unknown, Task::party),
        }
    }

    fn change_task_of(&mut self, id: FileId, save: Save) -> Option<&mut Task> {
        let task = self.task_id_of(id)?;
        self.journal.tasks.change(&task, save)
    }
}
