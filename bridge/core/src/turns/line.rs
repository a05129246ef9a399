//! The tasks that wait for a turn. The owner's go first, and the other senders take turns, as do each one's
//! conversations. A sender's tasks in one conversation keep their order.

use std::collections::BTreeMap;

use crate::party::Party;
use crate::wire::ids::{ConversationId, LocalId};

#[derive(Debug, Default)]
pub(super) struct Line {
    parties: BTreeMap<Party, Rota<ConversationId, Conversation>>,
    seats: BTreeMap<LocalId, (Seat, Standing)>,
    /// How many of the tasks are [`Standing::Unchecked`].
    unchecked: usize,
    /// Counts up, to order the tasks, the conversations and the parties.
    last_ticket: u64,
}

/// Whose a task is, its conversation, and its position there. A task that goes back in line has the same position.
#[derive(Clone, Debug)]
pub(super) struct Seat {
    pub party: Party,
    pub conversation: ConversationId,
    ticket: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Admitted,
    /// Its sender may be a stranger. Until that is known it only keeps its position, and is not counted.
    Unchecked,
}

/// A party or a conversation. It takes a new ticket after each turn, so one with many tasks starves no other.
#[derive(Debug)]
struct Rota<K, V> {
    ticket: u64,
    members: BTreeMap<K, V>,
}

/// One party's tasks in a conversation, by their tickets.
type Conversation = Rota<u64, (LocalId, Standing)>;

impl<K, V> Rota<K, V> {
    fn new(ticket: u64) -> Self {
        let members = BTreeMap::new();
        Self { ticket, members }
    }
}

impl Line {
    /// The position behind every task that has come so far.
    pub fn last_seat(&mut self, party: Party, conversation: ConversationId) -> Seat {
        Seat {
            party,
            conversation,
            ticket: self.next_ticket(),
        }
    }

    pub fn insert(&mut self, id: LocalId, seat: Seat, standing: Standing) {
        self.remove(&id);
        let ticket = self.next_ticket();
        let party = (self.parties.entry(seat.party.clone())).or_insert(Rota::new(ticket));
        let conversation =
            (party.members.entry(seat.conversation.clone())).or_insert(Rota::new(ticket));
        (conversation.members).insert(seat.ticket, (id.clone(), standing));
        self.unchecked += usize::from(standing == Standing::Unchecked);
        self.seats.insert(id, (seat, standing));
    }

    /// Takes out the task whose turn is next, of a conversation that has no turn under way.
    pub fn pop(
        &mut self,
        is_for_owner: bool,
        is_busy: impl Fn(&ConversationId) -> bool,
    ) -> Option<(LocalId, Seat)> {
        let parties =
            (self.parties.iter()).take_while(|(whose, _)| whose.is_owner() || !is_for_owner);
        let firsts = parties.flat_map(|(whose, party)| {
            let free = party.members.iter().filter(|(id, _)| !is_busy(id));
            free.filter_map(|(_, conversation)| {
                let (id, standing) = conversation.members.values().next()?;
                let rank = (!whose.is_owner(), party.ticket, conversation.ticket);
                (*standing == Standing::Admitted).then_some((rank, id))
            })
        });
        let id = firsts.min()?.1.clone();
        let (seat, ticket) = (self.remove(&id)?, self.next_ticket());
        if let Some(party) = self.parties.get_mut(&seat.party) {
            party.ticket = ticket;
            (party.members.entry(seat.conversation.clone())).and_modify(|it| it.ticket = ticket);
        }
        Some((id, seat))
    }

    pub fn remove(&mut self, id: &LocalId) -> Option<Seat> {
        let (seat, standing) = self.seats.remove(id)?;
        self.unchecked -= usize::from(standing == Standing::Unchecked);
        let conversations = &mut self.parties.get_mut(&seat.party)?.members;
        let waiters = &mut conversations.get_mut(&seat.conversation)?.members;
        waiters.remove(&seat.ticket);
        if waiters.is_empty() {
            conversations.remove(&seat.conversation);
        }
        if conversations.is_empty() {
            self.parties.remove(&seat.party);
        }
        Some(seat)
    }

    pub fn contains(&self, id: &LocalId) -> bool {
        self.seats.contains_key(id)
    }

    /// The tasks whose senders are admitted.
    pub fn ids(&self) -> impl Iterator<Item = &LocalId> {
        let conversations = self.parties.values().flat_map(|it| it.members.values());
        let waiters = conversations.flat_map(|it| it.members.values());
        waiters.filter_map(|(id, standing)| (*standing == Standing::Admitted).then_some(id))
    }

    /// How many of those there are.
    pub fn len(&self) -> usize {
        self.seats.len() - self.unchecked
    }

    fn next_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }
}
