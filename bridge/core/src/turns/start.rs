//! From a place in line to an order for the driver.

use std::time::Duration;

use super::admission::is_for_worker;
use super::approvals::Approvals;
use super::commands::Command;
use super::driver::{Enclosure, Job, Order};
use super::line::Seat;
use super::progress::Progress;
use super::{Run, Running, Stage, Turns, in_words};
use crate::disk::{Findings, Known};
use crate::tasks::{End, Notice, Phase, Save, Task, Turn};
use crate::text::prompt::{self, Message};
use crate::text::said::said;
use crate::text::tier::Tier;
use crate::text::trust::Origin;
use crate::wire::ids::{ConversationId, LocalId};

/// A message that has waited this long may no longer be what its sender wants.
const OLD_AFTER: Duration = Duration::from_secs(600);

impl Turns<'_> {
    /// A turn can take half an hour, so the other senders leave the owner a place, unless there is only one.
    fn next_in_line(&mut self) -> Option<(LocalId, Seat)> {
        let seats = || self.state.runs.values().map(|run| &run.seat);
        let others = seats().filter(|seat| !seat.party.is_owner()).count();
        let is_for_owner = others > 0 && others + 1 >= self.worker.jobs;
        (self.state.line).pop(is_for_owner, |id| {
            seats().any(|seat| seat.conversation == *id)
        })
    }

    /// Gives each free place to the task whose turn is next.
    pub(super) fn give_places(&mut self) {
        let places = match &self.state.outage {
            _ if self.state.is_closing => 0,
            None => self.worker.jobs,
            // One turn at a time finds out whether the agent can work again.
            Some(outage) => {
                usize::from(outage.may_retry(self.now.steady))
                    + outage.turns_from_before(&self.state.runs)
            }
        };
        while self.state.runs.len() < places.min(self.worker.jobs)
            && let Some((id, seat)) = self.next_in_line()
        {
            if self.task(&id).is_some_and(is_queued) {
                self.look_up(&id);
                let stage = Stage::LookingUp;
                self.state.runs.insert(id, Run { seat, stage });
            }
        }
    }

    /// Takes in what the ledger has for a task's turn.
    pub fn handle_found(&mut self, id: &LocalId, known: &Known, findings: &Findings) {
        let (has_place, seat) = match self.state.runs.get(id).map(|run| &run.stage) {
            Some(Stage::LookingUp) => (true, self.state.runs.remove(id).map(|run| run.seat)),
            Some(Stage::Recording(_) | Stage::Running(_)) => return,
            None => (false, self.state.line.remove(id)),
        };
        let Some(mut seat) = seat else { return };
        // The driver looks for a result too, but by then this one could have been sent and put away.
        if known.files.result.is_some() {
            return self.leave_to_another_worker(id);
        }
        let Some(task) = (self.journal.tasks.change(id, Save::Soon)).filter(|task| is_queued(task))
        else {
            return;
        };
        // A sender who has lost trust since must not be run with it. While the owner is unknown, a broken map says nothing.
        let is_map_usable = !findings.caps.trusts_only_owner() || findings.caps.owner.is_some();
        let Some(origin) = &mut task.origin else {
            return;
        };
        if is_map_usable {
            let cap = findings.caps.cap(origin.trust.sender.as_deref());
            origin.trust.lower_to(cap);
        }
        let origin = origin.clone();
        if !is_for_worker(self.worker, &origin, findings) {
            return self.refuse(id, findings);
        }
        let Some(conversation) = self.task(id).map(|task| self.conversation_of(task)) else {
            return;
        };
        if has_place && seat.conversation == conversation {
            return self.begin(id, seat, &origin, known, findings);
        }
        // With a lower tier it belongs to another conversation, whose session has not been read.
        seat.conversation = conversation;
        self.join_line(id, seat);
    }

    fn begin(
        &mut self,
        id: &LocalId,
        seat: Seat,
        origin: &Origin,
        known: &Known,
        findings: &Findings,
    ) {
        let Some(task) = self.task(id) else { return };
        let Some(message) = self.message_of(id, known) else {
            // The message went with a ledger that was lost, so the next lookup reads the file, if that is still queued.
            if self
                .turn_mut(id, Save::Soon)
                .is_some_and(|turn| std::mem::take(&mut turn.has_text))
            {
                return self.join_line(id, seat);
            }
            let why = "its text is in neither the ledger nor the queue";
            return self.journal.give_up(id, why, self.monitor, self.now);
        };
        if self.worker.remembers && Command::parse(&message.text) == Some(Command::New) {
            return self.forget(id, seat.conversation);
        }
        let remarks = self.remarks_on(task, &message, origin);
        let is_owners = origin.trust.tier == Tier::Owner;
        let record = self.journal.conversation(&seat.conversation, findings);
        let job = Job {
            id: id.clone(),
            session: record.and_then(|record| record.session.clone()),
            briefing: match self.worker.remembers {
                true => prompt::briefing(origin),
                false => String::new(),
            },
            preface: message.preface(origin, self.worker.remembers, &remarks),
            files: (message.files.iter().cloned())
                .map(|(path, media_type)| Enclosure {
                    path: path.into(),
                    media_type,
                })
                .collect(),
            // An agent knows its own commands only at the very start of a text.
            text: match said(&message.text) {
                words if is_owners && self.worker.remembers && words.starts_with('/') => {
                    words.to_owned()
                }
                _ => message.text,
            },
            conversation: seat.conversation.clone(),
            is_owners,
        };
        if let Some(task) = self.journal.tasks.change(id, Save::Now) {
            task.start_turn(self.now.wall);
        }
        let stage = Stage::Recording(Box::new(job));
        self.state.runs.insert(id.clone(), Run { seat, stage });
    }

    /// Only a task that another bridge stored, or that reasks another, has to be read from its file.
    fn message_of(&self, id: &LocalId, known: &Known) -> Option<Message> {
        let kept = self.journal.texts.get(id).or(known.text.as_ref());
        kept.and_then(|json| Message::from_json(json))
            .or_else(|| known.source.as_deref().map(Message::imported))
    }

    fn remarks_on(&self, task: &Task, message: &Message, origin: &Origin) -> Vec<String> {
        let sent_at = (message.sent_at).map_or(task.story.began(), |at| at.min(task.story.began()));
        let age = Duration::try_from_secs_f64(self.now.wall - sent_at).unwrap_or_default();
        let is_seen_edit = origin.edit_of.is_some()
            && !task.turn.as_ref().is_some_and(|turn| turn.replaces_unseen);
        [
            (age >= OLD_AFTER).then(|| prompt::age(&in_words(age))),
            is_seen_edit.then(|| prompt::EDITED.to_owned()),
            task.reask
                .is_some()
                .then(|| prompt::ANSWER_DIRECTLY.to_owned()),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// `/new` waits in line like any message, so that it ends the conversation after what came before it.
    fn forget(&mut self, id: &LocalId, conversation: ConversationId) {
        if self.state.warm.remove(&conversation).is_some() {
            self.state
                .orders
                .push_back(Order::Close(conversation.clone()));
        }
        self.journal.save_conversation(conversation, None);
        self.close(id, End::Answered, Some(Notice::NewConversation));
    }

    pub(super) fn start_if_recorded(&mut self, id: &LocalId) {
        let is_answered = !self.is_running(id);
        let Some(run) = self.state.runs.get_mut(id) else {
            return;
        };
        let (Stage::Recording(job), true) = (&run.stage, self.journal.tasks.is_saved(id)) else {
            return;
        };
        if is_answered {
            self.state.runs.remove(id);
            return;
        }
        let running = Stage::Running(Box::new(Running {
            since: self.now.steady,
            limit: self.now.steady + self.worker.timeout,
            session: job.session.clone(),
            halt: None,
            approvals: Approvals::default(),
            progress: Progress::new(self.now.steady),
        }));
        if let Stage::Recording(job) = std::mem::replace(&mut run.stage, running) {
            self.state.warm.remove(&job.conversation);
            self.state.orders.push_back(Order::Start(job));
        }
    }

    pub(super) fn turn_mut(&mut self, id: &LocalId, save: Save) -> Option<&mut Turn> {
        self.journal.tasks.change(id, save)?.turn.as_deref_mut()
    }
}

fn is_queued(task: &Task) -> bool {
    matches!(task.phase(), Phase::Queued { .. })
}
