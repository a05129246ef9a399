//! A result may claim that another task's answer covers it. A wrong claim would leave a question unanswered, so each
//! is checked, and the agent is asked once more, under a new id.
//!
//! The first task ends and the new one begins in one commit. The new one has the lease, and is held until the ledger
//! has it. It is then made from the first's file, and published like any task that was held.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Bridge;
use super::deliver::A_MOMENT;
use super::files::{File, Kind, Stage};
use super::plan::Next;
use crate::disk::Findings;
use crate::sends::FileId;
use crate::tasks::{Again, End, Ending, Flaw, Happening, Hold, Phase, Save, Task};
use crate::text::task_file;
use crate::time::{Instant, Moment};
use crate::wire::ids::{GatewayId, LocalId};

/// An agent that answers two messages at once may write the claim first.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A result's claim, while it is undecided.
#[derive(Debug)]
pub(super) struct Claim {
    since: Instant,
    is_overdue: bool,
    /// What the ledger said of a task that was not in memory.
    found: Option<(LocalId, Holder)>,
}

/// How the task that a claim names stands towards the task that makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Holder {
    /// No task can have that id.
    Malformed,
    /// It has another source, room or sender.
    Elsewhere,
    /// Its answer was accepted, under this id.
    Answered(GatewayId),
    BeingSent,
    /// It has an answer, which went to another room or to none.
    Astray,
    InFlight,
    /// It is unknown, or ended with no answer.
    Unanswered,
    /// It was asked again itself, so the new task speaks for it.
    AskedAgain,
}

/// What comes of a claim.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The answer under this id covers it.
    Honour(GatewayId),
    Wait,
    AskAgain(Flaw),
    /// The sender is told that the message still needs a reply.
    Notice,
}

impl Holder {
    fn of(holder: Option<&Task>, asker: &Task, is_being_sent: bool) -> Self {
        let Some(holder) = holder.filter(|task| task.id != asker.id && task.origin.is_some())
        else {
            return Self::Unanswered;
        };
        match holder.phase {
            _ if !holder.is_from_same_place(asker) => Self::Elsewhere,
            Phase::Closed(End::Answered) if holder.is_redirected => Self::Astray,
            Phase::Closed(End::Answered | End::Replied | End::Released) => {
                Self::Answered(holder.wire_id.clone())
            }
            Phase::Closed(End::AskedAgain) => Self::AskedAgain,
            Phase::Closed(End::KeptPrivate) => Self::Astray,
            Phase::Closed(_) => Self::Unanswered,
            Phase::SetAside(_) | Phase::HeldForOwner(_) => Self::Astray,
            _ if is_being_sent => Self::BeingSent,
            _ => Self::InFlight,
        }
    }

    fn verdict(self, is_overdue: bool, may_ask_again: bool) -> Verdict {
        let flaw = match self {
            Self::Answered(id) => return Verdict::Honour(id),
            Self::BeingSent => return Verdict::Wait,
            Self::InFlight if !is_overdue => return Verdict::Wait,
            Self::Malformed | Self::Astray => return Verdict::Notice,
            Self::Elsewhere => Flaw::Elsewhere,
            Self::InFlight | Self::Unanswered | Self::AskedAgain => Flaw::Unanswered,
        };
        if may_ask_again {
            Verdict::AskAgain(flaw)
        } else {
            Verdict::Notice
        }
    }
}

impl Bridge {
    /// The error says what must be found out first.
    pub(super) fn judge_claim(
        &self,
        asker: &Task,
        holder: &str,
        claim: Option<&Claim>,
    ) -> Result<Verdict, Next> {
        // The Python bridge ended after it had published the new task.
        if self.tasks.get(asker.id.asked_again().as_str()).is_some() {
            return Ok(Verdict::AskAgain(Flaw::Unanswered));
        }
        let holder = match self.settings.instance.parse_possible(holder) {
            Some(id) => self.holder(id, asker, claim)?,
            None if LocalId::is_well_formed(holder) => Holder::Unanswered,
            None => Holder::Malformed,
        };
        let is_for_agent = |origin: &crate::text::trust::Origin| {
            origin.trust.owner_mentioned || !origin.is_for_someone_else
        };
        let may_ask_again = asker.again.is_none()
            && asker.digest.is_some()
            && asker.origin.as_ref().is_some_and(is_for_agent);
        Ok(holder.verdict(claim.is_some_and(|claim| claim.is_overdue), may_ask_again))
    }

    fn holder(&self, id: LocalId, asker: &Task, claim: Option<&Claim>) -> Result<Holder, Next> {
        let known = |id: &LocalId| match self.tasks.get(id.as_str()) {
            Some(task) => Some(Holder::of(Some(task), asker, self.is_being_sent(id))),
            None => (claim?.found.clone())
                .filter(|(found, _)| found == id)
                .map(|(_, holder)| holder),
        };
        let successor = id.asked_again();
        match known(&successor).or_else(|| known(&id)) {
            Some(Holder::AskedAgain) if known(&successor).is_none() => {
                Err(Next::AskAbout(successor))
            }
            holder => holder.ok_or(Next::AskAbout(id)),
        }
    }

    /// A claim is no answer. Two results that each name the other must not wait for ever.
    fn is_being_sent(&self, id: &LocalId) -> bool {
        let file = self.files.find(&id.file_name());
        matches!(
            file.and_then(|file| self.files.get(file)),
            Some(File {
                kind: Kind::Answer(_, None),
                ..
            })
        )
    }

    /// Takes note that a file's claim is undecided, and forgets what was found, which may not hold for long.
    pub(super) fn note_claim(&mut self, id: FileId, now: Moment) {
        if let Some(claim) = self.claim_of(id) {
            let since = claim.as_ref().map_or(now.steady, |claim| claim.since);
            *claim = Some(Box::new(Claim {
                since,
                is_overdue: now.steady - since >= LONGEST_WAIT,
                found: None,
            }));
        }
    }

    /// Takes note that a file makes no claim that is still open.
    pub(super) fn forget_claim(&mut self, id: FileId) {
        if let Some(claim) = self.claim_of(id) {
            *claim = None;
        }
    }

    fn claim_of(&mut self, id: FileId) -> Option<&mut Option<Box<Claim>>> {
        match &mut self.files.get_mut(id)?.kind {
            Kind::Answer(_, claim) => Some(claim),
            _ => None,
        }
    }

    pub(super) fn await_holder(&mut self, id: FileId, now: Moment) {
        self.note_claim(id, now);
        self.look_later(id, A_MOMENT, now);
    }

    /// Takes in what the ledger has of the task that a file names.
    pub(super) fn handle_holder(
        &mut self,
        file: FileId,
        id: LocalId,
        holder: Option<Task>,
        now: Moment,
    ) {
        let asker = self.task_of(file);
        let Some(asker) = asker.and_then(|asker| self.tasks.get(asker.as_str())) else {
            return;
        };
        let holder = Holder::of(holder.as_ref(), asker, self.is_being_sent(&id));
        if let Some(Some(claim)) = self.claim_of(file) {
            claim.found = Some((id, holder));
        }
        if (self.files.get(file)).is_some_and(|file| matches!(file.stage, Stage::Waiting)) {
            self.files.look_at(file, Some(now.steady));
        }
    }

    /// Ends a file's task, and hands its lease to a new one.
    pub(super) fn ask_again(&mut self, file: FileId, flaw: Flaw, now: Moment) {
        let Some(first) = self.change_task_of(file, Save::Now) else {
            return;
        };
        let id = first.id.asked_again();
        first.story.add(Happening::PassedTo(id.clone()), now.wall);
        let mut task = Task::new(
            id.clone(),
            first.wire_id.clone(),
            Phase::QUEUED,
            Happening::TookOver(first.id.clone()),
            now.wall,
        );
        task.origin = first.origin.clone();
        task.ask = first.ask.clone();
        task.lease = std::mem::take(&mut first.lease);
        task.again = Some(Box::new(Again {
            first: first.id.clone(),
            flaw,
            digest: first.digest.clone(),
        }));
        if self.tasks.get(id.as_str()).is_none() {
            task.phase = Phase::Fetching(Hold {
                turn: self.holds.join(&id, task.room(), now.steady),
                ..Hold::default()
            });
            task.chores.wake = self.settings.has_hook;
            self.tasks.insert(task);
        }
        self.end_file(file, Ending::Closed(End::AskedAgain), None, now);
    }

    /// The file of a task that is asked again, from the text that was found in the first's.
    ///
    /// `None` unless that is the text that was published: a stamp must not vouch for what a worker wrote.
    pub(super) fn render_again(
        &mut self,
        id: &LocalId,
        found: Option<&str>,
        findings: &Findings,
    ) -> Option<String> {
        let task = self.tasks.change(id, Save::Now)?;
        let (again, origin) = (task.again.as_ref()?, task.origin.as_mut()?);
        let first = task_file::without_stamp(found?);
        if again.digest != Some(task_file::digest(&first)) {
            return None;
        }
        let cap = findings.caps.cap(origin.trust.sender.as_deref());
        origin.trust.lower_to(cap);
        let results_dir = &self.settings.results_dir;
        Some(task_file::again(
            &first,
            id,
            origin,
            again.flaw,
            results_dir,
        ))
    }

    /// The tasks in memory that were asked again, by the id under which the gateway still serves each.
    pub(super) fn successors(&self) -> BTreeMap<LocalId, LocalId> {
        let successor = |task: &Task| Some((task.again.as_ref()?.first.clone(), task.id.clone()));
        self.tasks.iter().filter_map(successor).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_in_flight_is_waited_for_only_so_long_and_one_that_is_being_sent_for_ever() {
        let ask_again = Verdict::AskAgain(Flaw::Unanswered);
        assert_eq!(Holder::InFlight.verdict(false, true), Verdict::Wait);
        assert_eq!(Holder::InFlight.verdict(true, true), ask_again);
        assert_eq!(Holder::InFlight.verdict(true, false), Verdict::Notice);
        assert_eq!(Holder::BeingSent.verdict(true, true), Verdict::Wait);
    }
}
