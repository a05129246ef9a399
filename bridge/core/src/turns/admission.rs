//! Whose tasks the agent is given, and what the other senders hear.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Turns;
use super::line::{Seat, Standing};
use crate::context::Worker;
use crate::disk::Findings;
use crate::journal::Need;
use crate::tasks::{Conversation, End, Notice, Phase, Save, Task};
use crate::text::display;
use crate::text::tier::Tier;
use crate::text::trust::{Origin, Trust};
use crate::time::Instant;
use crate::wire::ids::{ConversationId, LocalId};

/// A stranger may be an agent that answers every notice, so they get one in this long.
const TELL_STRANGER_EVERY_S: f64 = 3600.0;
/// Anyone can make more accounts, so the owner hears of no more strangers than this in an hour.
const MOST_STRANGERS_TOLD_OF: usize = 10;
/// How many turns in a row the owner's agents may give each other in a room, with no person speaking.
const MOST_AGENT_TURNS: u32 = 20;
/// After this long with no turn between agents, a pause ends by itself.
const AGENTS_REST: Duration = Duration::from_secs(3600);
const HOUR: Duration = Duration::from_secs(3600);

/// What keeps agents from talking to each other for ever.
#[derive(Debug, Default)]
pub(super) struct Guards {
    /// For each room, how many tasks in a row have come from the owner's agents, and when the last one was let in.
    agent_turns: BTreeMap<Option<String>, (u32, Instant)>,
    /// When the owner was told of a stranger, within the last hour.
    strangers_told_of: Vec<Instant>,
}

/// Whether the agent is to be given a task from here, as things stand.
pub(crate) fn is_for_worker(worker: &Worker, origin: &Origin, findings: &Findings) -> bool {
    let is_allowed = |sender: &String| findings.allowed.contains(sender);
    origin.awaits_answer()
        && (origin.trust.tier >= worker.least_tier || origin.trust.sender.iter().any(is_allowed))
}

impl Turns<'_> {
    /// Takes up a task that is in the queue, or that was when the last process ended.
    pub fn handle_published(&mut self, id: &LocalId) {
        let Some(task) = self.journal.tasks.change(id, Save::Soon) else {
            return;
        };
        let Some(origin) = task.origin.clone() else {
            return;
        };
        let turn = task.turn.get_or_insert_default();
        if let Some(end) = turn.end {
            let notice = turn.notice.take();
            return self.close(id, end, notice);
        }
        if !origin.awaits_answer() {
            return self.close(id, End::Silenced, None);
        }
        if self.pauses_agents(id, &origin.trust) {
            return self.close(id, End::Refused, None);
        }
        self.drop_what_is_edited(id, &origin);
        let Some(conversation) = self.task(id).map(|task| self.conversation_of(task)) else {
            return;
        };
        let seat = self
            .state
            .line
            .last_seat(origin.trust.party(), conversation);
        if origin.trust.tier < self.worker.least_tier {
            (self.state.line).insert(id.clone(), seat, Standing::Unchecked);
            // A refusal waits for no place, so the list of allowed senders is read at once.
            return self.look_up(id);
        }
        if self.state.outage.is_some() && origin.trust.tier == Tier::Owner {
            self.hasten_retry();
        }
        self.join_line(id, seat);
    }

    /// Has the ledger asked for all that a task's turn needs.
    pub(super) fn look_up(&mut self, id: &LocalId) {
        let Some(task) = self.task(id) else { return };
        let need = Need::Turn {
            conversations: [self.conversation_of(task), stranger_record_of(task)],
            needs_file: !task.turn.as_ref().is_some_and(|turn| turn.has_text),
        };
        self.journal.lookups.add(id.clone(), need);
    }

    /// Has a task wait whose sender is admitted. Its tier may have been lowered since it took its seat.
    pub(super) fn join_line(&mut self, id: &LocalId, mut seat: Seat) {
        if let Some(party) = self.task(id).map(Task::party) {
            seat.party = party;
            self.state.line.insert(id.clone(), seat, Standing::Admitted);
        }
    }

    /// A command has no memory to keep apart, so for it a conversation is only a room's order.
    pub(super) fn conversation_of(&self, task: &Task) -> ConversationId {
        let origin = task.origin.clone().unwrap_or_default();
        let trust = &origin.trust;
        if !self.worker.remembers {
            return ConversationId::of(&[task.room().or(Some(task.id.as_str()))]);
        }
        // Below owner, nobody hears what another said. A voice ask names the owner whoever spoke.
        let speaker = match &task.ask {
            Some(ask) => ask.speaker.as_deref().or(Some(task.id.as_str())),
            None if trust.tier == Tier::Owner && trust.room.is_some() => None,
            None => trust.sender.as_deref().or(Some(task.id.as_str())),
        };
        ConversationId::of(&[
            task.room(),
            origin.thread_root.as_deref(),
            Some(trust.tier.as_str()),
            speaker,
        ])
    }

    /// Closes a stranger's task. They hear of that once an hour, and the owner hears of them once.
    pub(super) fn refuse(&mut self, id: &LocalId, findings: &Findings) {
        let Some(task) = self.task(id) else { return };
        let (record, sender) = (stranger_record_of(task), task.sender().map(display::id));
        let told_at = (self.journal.conversation(&record, findings)).map(|it| it.used_at);
        if told_at.is_some_and(|at| (0.0..TELL_STRANGER_EVERY_S).contains(&(self.now.wall - at))) {
            return self.close(id, End::Refused, None);
        }
        let told = Conversation {
            session: None,
            used_at: self.now.wall,
        };
        self.journal.save_conversation(record, Some(told));
        let recent = &mut self.state.guards.strangers_told_of;
        recent.retain(|at| self.now.steady - *at < HOUR);
        if let (None, Some(sender)) = (told_at, sender)
            && recent.len() < MOST_STRANGERS_TOLD_OF
        {
            recent.push(self.now.steady);
            self.tell_owner(id, &format!(
                "`{sender}` wrote to me, and I told them that I do not take their requests. To let them in, run \
                 `remote-gateway-bridge allow` with that id on my machine."
            ));
        }
        self.close(id, End::Refused, Some(Notice::NotAllowed));
    }

    /// Counts a task towards a run of turns between the owner's agents. True if that run is paused.
    fn pauses_agents(&mut self, id: &LocalId, trust: &Trust) -> bool {
        let (runs, now) = (&mut self.state.guards.agent_turns, self.now.steady);
        runs.retain(|_, (_, last)| now - *last < AGENTS_REST);
        if !self.owner.is_agent(trust.sender.as_deref()) {
            // A stranger, who may be an agent too, ends no pause.
            if trust.tier >= self.worker.least_tier {
                runs.remove(&trust.room);
            }
            return false;
        }
        let (count, last) = runs.entry(trust.room.clone()).or_insert((0, now));
        *count = count.saturating_add(1);
        if *count <= MOST_AGENT_TURNS {
            *last = now;
            return false;
        }
        if *count == MOST_AGENT_TURNS + 1 {
            let room = display::id(trust.room.as_deref().unwrap_or("a call"));
            self.tell_owner(id, &format!(
                "Your agents have given me {MOST_AGENT_TURNS} messages in a row in `{room}`, so I have stopped \
                 answering them there. I go on when you write in that room, or in an hour."
            ));
        }
        true
    }

    /// If a task is the edit of a message that has not been started, only the edit runs.
    fn drop_what_is_edited(&mut self, id: &LocalId, edit: &Origin) {
        let Some(event) = &edit.edit_of else { return };
        let is_edited = |task: &&Task| {
            let message = task
                .origin
                .as_ref()
                .and_then(|origin| origin.place.as_ref()?.message_id.as_ref());
            task.id != *id
                && message == Some(event)
                && (task.room(), task.sender())
                    == (edit.trust.room.as_deref(), edit.trust.sender.as_deref())
                && matches!(
                    task.phase(),
                    Phase::Fetching(_) | Phase::Publishing(_) | Phase::Queued { .. }
                )
        };
        let edited = self.journal.tasks.iter().filter(is_edited);
        let edited = Vec::from_iter(edited.map(|task| task.id.clone()));
        for first in &edited {
            self.cancel_unstarted(first, End::Silenced, None);
        }
        if let Some(turn) = self.turn_mut(id, Save::Soon) {
            turn.replaces_unseen = !edited.is_empty();
        }
    }
}

/// The record that says when a stranger was last told that they are refused.
fn stranger_record_of(task: &Task) -> ConversationId {
    ConversationId::of(&[Some("refused"), task.sender()])
}
