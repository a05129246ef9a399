//! How much a sender below the owner's tier can use up, and what is said when they reach that.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::party::Party;
use crate::time::Instant;

/// Tasks that are taken and not yet answered. Each file that is still to be fetched counts as one more.
pub(crate) const TASKS: Quota = Quota {
    each: 1_000,
    all: 10_000,
};
/// Tasks that have ended, until the gateway has been told. Past this, a message is left for it to serve again.
pub(crate) const CLOSES: Quota = Quota {
    each: 5_000,
    all: 20_000,
};
/// The bytes of messages that are taken in a day. They stay in the archive until the owner prunes it.
const TEXT: Quota = Quota {
    each: 64 << 20,
    all: 256 << 20,
};
/// A message counts as at least a block of the disk, so that their number has a bound too.
const LEAST_TEXT: u64 = 4 << 10;
const DAY: Duration = Duration::from_secs(86_400);
/// Reviews that are not decided. A review never expires.
pub(crate) const REVIEWS: Quota = Quota {
    each: 500,
    all: 1_000,
};
/// How many of one sender's reviews have a question open in the owner's DM. The rest wait their turn.
pub(crate) const QUESTIONS: usize = 3;
/// The MiB of attachments that all such senders may have stored, unless the owner sets another number.
pub const ATTACHMENTS_MIB: u32 = 2_048;
/// An attachment counts as at least this many bytes, so that their number has a bound too.
pub const LEAST_ATTACHMENT: u64 = 64 << 10;

/// A sender may be an agent that answers every notice, so they get one in this long.
const TELL_EVERY: Duration = Duration::from_secs(3600);
/// Anyone can make more accounts, so no more than this many are told in that time.
const MOST_TOLD: usize = 1_000;

/// The most of something that senders below the owner's tier may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    each: u64,
    all: u64,
}

impl Quota {
    /// For the bytes of attachments. One sender may have a quarter of them.
    pub fn of_attachments(all: u64) -> Self {
        Self { each: all / 4, all }
    }

    /// How much more a sender may have, who has `own` of the `all` that such senders have.
    pub fn left(self, own: u64, all: u64) -> u64 {
        (self.each.saturating_sub(own)).min(self.all.saturating_sub(all))
    }
}

/// The free space that a download must leave, given the least that the disk should have. Other senders leave twice
/// that, so that the owner's files still fit.
pub fn reserve(party: &Party, least_free_bytes: u64) -> u64 {
    least_free_bytes * if party.is_owner() { 1 } else { 2 }
}

/// How many of something each sender below the owner's tier has.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    each: BTreeMap<Party, u64>,
    all: u64,
}

impl Usage {
    pub fn of(amounts: impl Iterator<Item = (Party, u64)>) -> Self {
        let mut usage = Self::default();
        amounts.for_each(|(party, amount)| usage.add(party, amount));
        usage
    }

    pub fn add(&mut self, party: Party, amount: u64) {
        if !party.is_owner() {
            *self.each.entry(party).or_default() += amount;
            self.all += amount;
        }
    }

    pub fn allows_another(&self, party: &Party, quota: Quota) -> bool {
        let own = self.each.get(party).copied().unwrap_or(0);
        party.is_owner() || quota.left(own, self.all) > 0
    }
}

/// How much text each sender below the owner's tier has had stored today.
#[derive(Debug, Default)]
pub(crate) struct DaysText {
    since: Instant,
    usage: Usage,
}

impl DaysText {
    pub fn add(&mut self, party: Party, bytes: usize) {
        self.usage.add(party, (bytes as u64).max(LEAST_TEXT));
    }

    pub fn allows_more(&mut self, party: &Party, now: Instant) -> bool {
        if now - self.since >= DAY {
            (self.since, self.usage) = (now, Usage::default());
        }
        self.usage.allows_another(party, TEXT)
    }
}

/// A limit that has been reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    /// Of tasks that wait.
    Tasks,
    /// Of text that is stored in a day.
    Text,
    /// Of open reviews.
    Reviews,
    /// Of attachments that are stored.
    Attachments,
    /// The reserve of free space.
    FreeSpace,
}

impl Limit {
    /// Why something was refused, in words that anyone may read.
    pub(crate) fn why(self) -> &'static str {
        match self {
            Self::Tasks => "too many messages wait for an answer",
            Self::Text => "the day's space for senders' messages is used up",
            Self::Reviews => "too many reviews are open",
            Self::Attachments => "the space for senders' attachments is used up",
            Self::FreeSpace => "the agent's disk has too little free space",
        }
    }
}

/// The senders who have lately been told of a limit.
#[derive(Debug, Default)]
pub(crate) struct Told(BTreeMap<(Party, Limit), Instant>);

impl Told {
    /// Whether this sender is to be told now. If so, they are taken to have been.
    pub fn take_turn(&mut self, party: Party, limit: Limit, now: Instant) -> bool {
        let key = (party, limit);
        self.0.retain(|_, at| now - *at < TELL_EVERY);
        let is_due = self.0.len() < MOST_TOLD && !self.0.contains_key(&key);
        self.0.extend(is_due.then_some((key, now)));
        is_due
    }
}
