//! A wrong referral would leave a message unanswered, so the agent is given it once more, under a new id.
//!
//! The first task ends and the new one begins in one commit. The new one has the lease, and is held until the ledger
//! has it. It is then made from the first's file, and published like any task that was held.

use super::Outbound;
use super::files::{Kind, Stage};
use super::referral::{Cover, Referral, Verdict};
use crate::tasks::{End, Ending, Save, Task};
use crate::text::prose::Flaw;
use crate::text::trust::Origin;
use crate::wire::ids::{FileId, LocalId};

impl Outbound<'_> {
    /// The error is the task that must be looked up first.
    pub(super) fn judge_referral(
        &self,
        referrer: &Task,
        named: &str,
        referral: Option<&Referral>,
    ) -> Result<Verdict, LocalId> {
        // The Python bridge ended after it had published the new task.
        if self
            .journal
            .tasks
            .get(referrer.id.reasked().as_str())
            .is_some()
        {
            return Ok(Verdict::Reask(Flaw::Unanswered));
        }
        let cover = match self.context.settings.instance.parse_possible(named) {
            Some(id) => self.cover(id, referrer, referral)?,
            None if LocalId::is_well_formed(named) => Cover::Unanswered,
            None => Cover::Malformed,
        };
        let is_for_agent =
            |origin: &Origin| origin.trust.owner_mentioned || !origin.is_for_someone_else;
        let may_reask = referrer.reask.is_none()
            && referrer.digest.is_some()
            && referrer.origin.as_ref().is_some_and(is_for_agent);
        Ok(cover.verdict(referral.is_some_and(|it| it.is_overdue), may_reask))
    }

    fn cover(
        &self,
        id: LocalId,
        referrer: &Task,
        referral: Option<&Referral>,
    ) -> Result<Cover, LocalId> {
        let known = |id: &LocalId| match self.journal.tasks.get(id.as_str()) {
            Some(task) => Some(Cover::of(Some(task), referrer, self.is_being_sent(id))),
            None => (referral?.found.clone())
                .filter(|(found, _)| found == id)
                .map(|(_, cover)| cover),
        };
        let successor = id.reasked();
        match known(&successor).or_else(|| known(&id)) {
            Some(Cover::Reasked) if known(&successor).is_none() => Err(successor),
            cover => cover.ok_or(id),
        }
    }

    /// A referral is no answer. Two results that each name the other must not wait for ever.
    fn is_being_sent(&self, id: &LocalId) -> bool {
        let files = &self.state.files;
        let file = files.find(&id.file_name()).and_then(|file| files.get(file));
        file.is_some_and(|file| matches!(file.kind, Kind::Answer(_, None)))
    }

    /// Takes note of whether a file makes a referral that is undecided.
    pub(super) fn set_referral(&mut self, id: FileId, is_open: bool) {
        if let Some(Kind::Answer(_, referral)) =
            self.state.files.get_mut(id).map(|file| &mut file.kind)
        {
            *referral =
                is_open.then(|| Box::new(Referral::renewed(referral.as_deref(), self.now.steady)));
        }
    }

    /// Takes in what the ledger has of the task that a file's referral names.
    pub fn handle_referred(&mut self, id: FileId, named_id: LocalId, named: Option<&Task>) {
        let Some(referrer) = self.task_of(id) else {
            return;
        };
        let cover = Cover::of(named, referrer, self.is_being_sent(&named_id));
        let Some(file) = self.state.files.get_mut(id) else {
            return;
        };
        if let Kind::Answer(_, Some(referral)) = &mut file.kind {
            referral.found = Some((named_id, cover));
        }
        if matches!(file.stage, Stage::Waiting) {
            self.state.files.look_at(id, Some(self.now.steady));
        }
    }

    /// Ends a file's task, and hands its lease to a new one.
    pub(super) fn reask(&mut self, file: FileId, flaw: Flaw) {
        let at = self.now.wall;
        let Some(mut task) = self
            .change_task_of(file, Save::Now)
            .map(|first| first.pass_on(flaw, at))
        else {
            return;
        };
        if self.journal.tasks.get(task.id.as_str()).is_none() {
            task.chores.wake = self.context.settings.has_hook;
            self.state.reasks.push_back(task.id.clone());
            self.journal.tasks.insert(task);
        }
        self.end_file(file, Ending::Closed(End::AskedAgain), None);
    }
}
