//! Whom work is for, and the one rule for whose goes next: the owner's, and then each other sender's in turn.

use std::collections::{BTreeMap, BTreeSet};

/// Whom work is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    /// Anyone at the owner's tier, or the agent or the bridge itself.
    Owner,
    /// A sender below that tier, by id.
    Other(Box<str>),
}

impl Party {
    /// All the senders who are not known count as one.
    pub(crate) fn unknown() -> Self {
        Self::Other("".into())
    }

    /// Whether it goes before the others, and is free of their limits.
    pub fn is_owner(&self) -> bool {
        *self == Self::Owner
    }
}

/// Gives the owner's items first, and then one of each other party's in a round, so that a flood delays only its
/// sender. Items sort by age, and each party's keep that order, as do the items of one round.
#[derive(Debug)]
pub(crate) struct FairQueue<T> {
    items: BTreeMap<Party, BTreeSet<T>>,
    /// Each party's first item, by the round in which it goes. The owner's round is 0.
    firsts: BTreeMap<(u64, T), Party>,
    round: u64,
    /// The parties that have had their turn in this round.
    served: BTreeSet<Party>,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self {
            items: BTreeMap::new(),
            firsts: BTreeMap::new(),
            round: 1,
            served: BTreeSet::new(),
        }
    }
}

impl<T: Clone + Ord> FairQueue<T> {
    pub fn insert(&mut self, party: &Party, item: T) {
        self.change(party, |items| items.insert(item));
    }

    pub fn remove(&mut self, party: &Party, item: &T) {
        self.change(party, |items| items.remove(item));
    }

    /// The item that is next.
    pub fn first(&self) -> Option<&T> {
        self.firsts.first_key_value().map(|((_, item), _)| item)
    }

    /// A party's oldest item.
    pub fn first_of(&self, party: &Party) -> Option<&T> {
        self.items.get(party)?.first()
    }

    /// Takes out the next item, which uses up its party's turn.
    pub fn pop(&mut self) -> Option<(Party, T)> {
        let ((round, item), party) = self.firsts.pop_first()?;
        if round > self.round {
            self.round = round;
            self.served.clear();
        }
        self.served.insert(party.clone());
        self.remove(&party, &item);
        Some((party, item))
    }

    fn change(&mut self, party: &Party, change: impl FnOnce(&mut BTreeSet<T>) -> bool) {
        let round = match party {
            Party::Owner => 0,
            Party::Other(_) => self.round + u64::from(self.served.contains(party)),
        };
        let items = self.items.entry(party.clone()).or_default();
        if let Some(first) = items.first() {
            self.firsts.remove(&(round, first.clone()));
        }
        change(items);
        match items.first() {
            Some(first) => _ = self.firsts.insert((round, first.clone()), party.clone()),
            None => _ = self.items.remove(party),
        }
        // A turn that was taken before a quiet spell must not change the order after it.
        if self.items.is_empty() {
            self.served.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item's first letter is its party, and `o` is the owner. They come in the order given.
    fn add(queue: &mut FairQueue<(u32, &'static str)>, from: u32, items: &'static str) {
        for (item, age) in items.split(' ').zip(from..) {
            let party = match &item[..1] {
                "o" => Party::Owner,
                name => Party::Other(name.into()),
            };
            queue.insert(&party, (age, item));
        }
    }

    fn take(queue: &mut FairQueue<(u32, &'static str)>, count: usize) -> String {
        let items = std::iter::from_fn(|| queue.pop()).take(count);
        Vec::from_iter(items.map(|(_, (_, item))| item)).join(" ")
    }

    #[test]
    fn the_owner_goes_first_and_the_others_take_turns() {
        let mut queue = FairQueue::default();
        add(&mut queue, 0, "a1 a2 a3 b1 o1 b2 o2 c1");
        assert_eq!(take(&mut queue, 9), "o1 o2 a1 b1 c1 a2 b2 a3");
    }

    #[test]
    fn a_latecomer_joins_the_round_under_way_and_has_saved_up_no_turns() {
        let mut queue = FairQueue::default();
        add(&mut queue, 0, "a1 a2 a3 a4 a5");
        assert_eq!(take(&mut queue, 3), "a1 a2 a3");
        add(&mut queue, 5, "b1 b2 b3");
        assert_eq!(take(&mut queue, 9), "b1 a4 b2 a5 b3");
    }

    #[test]
    fn after_a_quiet_spell_the_oldest_goes_first() {
        let mut queue = FairQueue::default();
        add(&mut queue, 0, "a1");
        assert_eq!(take(&mut queue, 1), "a1");
        add(&mut queue, 1, "a2 b1");
        assert_eq!(take(&mut queue, 9), "a2 b1");
    }
}
