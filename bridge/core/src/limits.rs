//! How much a sender below the owner's tier can use up, and what is said when they reach that.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::conditions::Code;
use crate::monitor::Monitor;
use crate::party::Party;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// Tasks that are taken and not yet answered.
pub(crate) const TASKS: Quota = Quota {
    each: 1_000,
    all: 10_000,
};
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
    pub fn of(parties: impl Iterator<Item = Party>) -> Self {
        let mut usage = Self::default();
        parties.for_each(|party| usage.add(party));
        usage
    }

    pub fn add(&mut self, party: Party) {
        if !party.is_owner() {
            *self.each.entry(party).or_default() += 1;
            self.all += 1;
        }
    }

    pub fn allows_another(&self, party: &Party, quota: Quota) -> bool {
        let own = self.each.get(party).copied().unwrap_or(0);
        party.is_owner() || quota.left(own, self.all) > 0
    }
}

/// A limit that has been reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    /// Of tasks that wait.
    Tasks,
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
            Self::Reviews => "too many reviews are open",
            Self::Attachments => "the space for senders' attachments is used up",
            Self::FreeSpace => "the agent's disk has too little free space",
        }
    }

    /// Tells the owner that a task has met it.
    pub(crate) fn report(self, id: &LocalId, monitor: &mut Monitor, now: Moment) {
        let what = match self {
            Self::Tasks => "was refused",
            Self::Reviews => "had its answer set aside with no review",
            Self::Attachments | Self::FreeSpace => "lost an attachment",
        };
        let detail = format!("{id} {what}, since {}", self.why());
        monitor.find(Code::LimitReached, Some(detail), now);
    }
}

/// The senders who have lately been told of a limit.
#[derive(Debug, Default)]
pub(crate) struct Told(BTreeMap<Party, Instant>);

impl Told {
    /// Whether this sender is to be told now. If so, they are taken to have been.
    pub fn take_turn(&mut self, party: Party, now: Instant) -> bool {
        self.0.retain(|_, at| now - *at < TELL_EVERY);
        let is_due = self.0.len() < MOST_TOLD && !self.0.contains_key(&party);
        self.0.extend(is_due.then_some((party, now)));
        is_due
    }
}
