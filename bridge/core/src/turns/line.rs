//! The tasks that wait for a turn. The owner's go first, and otherwise each conversation keeps its order.

use std::collections::BTreeMap;

use crate::wire::ids::{ConversationId, LocalId};

#[derive(Debug, Default)]
pub(super) struct Line {
    conversations: BTreeMap<ConversationId, Queue>,
    seats: BTreeMap<LocalId, (Seat, Standing)>,
    /// How many of the tasks are [`Standing::Unchecked`].
    unchecked: usize,
    /// Counts up, to order the tasks and the conversations.
    last_ticket: u64,
}

/// A task's conversation, and its position there. A task that goes back in line has the same position.
#[derive(Clone, Debug)]
pub(super) struct Seat {
    pub conversation: ConversationId,
    ticket: u64,
}

/// Whose a task is. They are listed in the order in which they get a free place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Owner,
    Other,
    /// Its sender may be a stranger. Until that is known it only keeps its position, and is not counted.
    Unchecked,
}

#[derive(Debug)]
struct Queue {
    /// A conversation takes a new ticket after each turn, so one with many tasks starves no other.
    ticket: u64,
    waiters: BTreeMap<(bool, u64), (LocalId, Standing)>,
}

impl Seat {
    /// Under a command a room is one conversation, in which the owner must not wait behind a flood.
    fn rank(&self, standing: Standing) -> (bool, u64) {
        (standing != Standing::Owner, self.ticket)
    }
}

impl Line {
    /// The position behind every task that has come so far.
    pub fn last_seat(&mut self, conversation: ConversationId) -> Seat {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        Seat {
            conversation,
            ticket,
        }
    }

    pub fn insert(&mut self, id: LocalId, seat: Seat, standing: Standing) {
        self.remove(&id);
        self.last_ticket += 1;
        let new = Queue {
            ticket: self.last_ticket,
            waiters: BTreeMap::new(),
        };
        let queue = (self.conversations.entry(seat.conversation.clone())).or_insert(new);
        queue
            .waiters
            .insert(seat.rank(standing), (id.clone(), standing));
        self.unchecked += usize::from(standing == Standing::Unchecked);
        self.seats.insert(id, (seat, standing));
    }

    /// Takes out the task whose turn is next, of a conversation that has no turn under way.
    pub fn pop(&mut self, is_busy: impl Fn(&ConversationId) -> bool) -> Option<(LocalId, Seat)> {
        let free = self.conversations.iter_mut().filter(|(id, _)| !is_busy(id));
        let firsts = free.filter_map(|(_, queue)| {
            let (id, standing) = queue.waiters.values().next()?;
            (*standing != Standing::Unchecked).then_some((id, *standing, &mut queue.ticket))
        });
        let (id, _, ticket) = firsts.min_by_key(|(_, standing, ticket)| (*standing, **ticket))?;
        self.last_ticket += 1;
        *ticket = self.last_ticket;
        let id = id.clone();
        self.remove(&id).map(|seat| (id, seat))
    }

    pub fn remove(&mut self, id: &LocalId) -> Option<Seat> {
        let (seat, standing) = self.seats.remove(id)?;
        let waiters = &mut self.conversations.get_mut(&seat.conversation)?.waiters;
        waiters.remove(&seat.rank(standing));
        self.unchecked -= usize::from(standing == Standing::Unchecked);
        if waiters.is_empty() {
            self.conversations.remove(&seat.conversation);
        }
        Some(seat)
    }

    /// The tasks whose senders are admitted.
    pub fn ids(&self) -> impl Iterator<Item = &LocalId> {
        let waiters = self
            .conversations
            .values()
            .flat_map(|it| it.waiters.values());
        waiters.filter_map(|(id, standing)| (*standing != Standing::Unchecked).then_some(id))
    }

    /// How many of those there are.
    pub fn len(&self) -> usize {
        self.seats.len() - self.unchecked
    }
}
