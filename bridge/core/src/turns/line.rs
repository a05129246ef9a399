//! The tasks that wait for a turn. The owner's go first, and otherwise each conversation keeps its order.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::ids::{ConversationId, LocalId};

#[derive(Debug, Default)]
pub(super) struct Line {
    conversations: BTreeMap<ConversationId, Queue>,
    conversation_of: BTreeMap<LocalId, ConversationId>,
    /// Counts up, to order the conversations.
    ticket: u64,
}

#[derive(Debug)]
struct Queue {
    /// A conversation takes a new ticket after each turn, so one with many tasks starves no other.
    ticket: u64,
    waiters: VecDeque<Waiter>,
}

#[derive(Debug)]
struct Waiter {
    id: LocalId,
    is_owners: bool,
}

impl Line {
    pub fn push_back(&mut self, conversation: ConversationId, id: LocalId, is_owners: bool) {
        if let Some(waiters) = self.waiters_for(conversation, &id) {
            // Under a command a room is one conversation, in which the owner must not wait behind a flood.
            let last_ahead = waiters.iter().rposition(|it| it.is_owners || !is_owners);
            waiters.insert(last_ahead.map_or(0, |at| at + 1), Waiter { id, is_owners });
        }
    }

    /// Puts back a task whose turn did not happen.
    pub fn push_front(&mut self, conversation: ConversationId, id: LocalId, is_owners: bool) {
        if let Some(waiters) = self.waiters_for(conversation, &id) {
            waiters.push_front(Waiter { id, is_owners });
        }
    }

    /// Takes out the task whose turn is next, of a conversation that has no turn under way.
    pub fn pop(
        &mut self,
        is_busy: impl Fn(&ConversationId) -> bool,
    ) -> Option<(ConversationId, LocalId)> {
        let free = self.conversations.iter_mut().filter(|(id, _)| !is_busy(id));
        let (conversation, queue) = free.min_by_key(|(_, queue)| {
            let is_owners = queue.waiters.front().is_some_and(|first| first.is_owners);
            (!is_owners, queue.ticket)
        })?;
        self.ticket += 1;
        queue.ticket = self.ticket;
        let next = (conversation.clone(), queue.waiters.front()?.id.clone());
        self.remove(&next.1);
        Some(next)
    }

    pub fn remove(&mut self, id: &LocalId) {
        let Some(conversation) = self.conversation_of.remove(id) else {
            return;
        };
        if let Some(Queue { waiters, .. }) = self.conversations.get_mut(&conversation) {
            let at = waiters.iter().position(|waiter| waiter.id == *id);
            at.and_then(|at| waiters.remove(at));
            if waiters.is_empty() {
                self.conversations.remove(&conversation);
            }
        }
    }

    pub fn contains(&self, id: &LocalId) -> bool {
        self.conversation_of.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &LocalId> {
        self.conversation_of.keys()
    }

    pub fn len(&self) -> usize {
        self.conversation_of.len()
    }

    /// `None` if the task is in line already.
    fn waiters_for(
        &mut self,
        conversation: ConversationId,
        id: &LocalId,
    ) -> Option<&mut VecDeque<Waiter>> {
        if self.contains(id) {
            return None;
        }
        self.ticket += 1;
        self.conversation_of
            .insert(id.clone(), conversation.clone());
        let new = Queue {
            ticket: self.ticket,
            waiters: VecDeque::new(),
        };
        Some(
            &mut self
                .conversations
                .entry(conversation)
                .or_insert(new)
                .waiters,
        )
    }
}
