//! The tasks that wait to be stored, and the rounds in which they are.

use std::collections::{BTreeMap, VecDeque};

use crate::disk::Lookup;
use crate::limits::DaysText;
use crate::link::PollYield;
use crate::log_events::LogEvent;
use crate::monitor::Monitor;
use crate::retry::Streak;
use crate::text::said::review_named_by;
use crate::text::tier::Tier;
use crate::time::Instant;
use crate::wire::ids::{Instance, LocalId};
use crate::wire::served::Served;

/// A large batch is stored in rounds, so that its first acks and answers go out while the rest is written.
const USUAL_ROUND: usize = 128;
/// Each round rewrites the lists of tasks, so a backlog is stored in about this many rounds, however long it is.
const SHARES: usize = 32;
/// While this many batches are not stored yet, polling waits for the disk.
const WAITING_BATCHES: usize = 2;
/// Past this many parked messages, a further one is left unacknowledged, so that the gateway serves it again.
const MOST_PARKED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Arrivals {
    waiting: VecDeque<Arrival>,
    batches: usize,
    /// The arrivals that are being stored now.
    pub(super) round: Vec<Arrival>,
    /// What the built-in worker's agent is to be given for each task of the round, as JSON, until it is published.
    pub(super) messages: BTreeMap<LocalId, String>,
    /// Messages that may be for the bridge, which will be known in a moment.
    parked: Vec<(LocalId, Served)>,
    /// The parked messages can be judged now, and go first in the next round.
    pub(super) is_unparking: bool,
    not_before: Instant,
    /// The last served tasks to be judged were all known already. A gateway that goes on so must not be polled at once.
    pub(super) is_repeating: bool,
    skips: Streak,
    pub(super) days_text: DaysText,
}

#[derive(Debug)]
pub(super) enum Arrival {
    Served(LocalId, Served),
    /// A task that was held, and is to be published now.
    Released(LocalId),
}

impl Arrival {
    pub fn id(&self) -> &LocalId {
        match self {
            Self::Served(id, _) | Self::Released(id) => id,
        }
    }

    /// Whether it is left for a later round when one cannot take all. Its sender's cap is not known yet, so this goes
    /// by the tier that the gateway gives.
    fn can_wait(&self) -> bool {
        let Self::Served(_, served) = self else {
            return false;
        };
        !served.ack_first && served.value("access_tier").map(Tier::parse) != Some(Tier::Owner)
    }
}

impl Arrivals {
    /// There is no point in leasing tasks that have nowhere to go.
    pub fn can_take_batch(&self) -> bool {
        self.batches < WAITING_BATCHES
    }

    /// Takes in a poll's tasks. `skipped` is how many of its entries had no id.
    pub fn handle_batch(
        &mut self,
        mut tasks: Vec<Served>,
        skipped: usize,
        instance: &Instance,
        monitor: &mut Monitor,
    ) -> PollYield {
        // Voice asks go first, unless they have a room whose order they must keep.
        tasks.sort_by_key(|served| !served.ack_first || served.value("channel_id").is_some());
        if skipped > 0
            && let Some(count) = self.skips.extend()
        {
            monitor.log(LogEvent::Skipped(skipped, count));
        }
        let is_worthless = tasks.is_empty() || self.is_repeating;
        self.batches += usize::from(!tasks.is_empty());
        let arrival = |served: Served| Arrival::Served(instance.local_id(&served.id), served);
        self.waiting.extend(tasks.into_iter().map(arrival));
        if is_worthless {
            PollYield::Nothing
        } else {
            PollYield::New
        }
    }

    pub fn release(&mut self, id: LocalId) {
        self.waiting.push_back(Arrival::Released(id));
    }

    /// Has the parked messages judged again.
    pub fn unpark(&mut self) {
        self.is_unparking = !self.parked.is_empty();
    }

    pub fn hasten(&mut self, now: Instant) {
        self.not_before = self.not_before.min(now);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        (self.is_unparking || !self.waiting.is_empty()).then_some(self.not_before)
    }

    /// If a round is due, gives what must be looked up for it.
    pub fn begin_round(&mut self, now: Instant) -> Option<Lookup> {
        self.next_deadline().filter(|due| *due <= now)?;
        if std::mem::take(&mut self.is_unparking) {
            for (id, served) in self.parked.drain(..).rev() {
                self.waiting.push_front(Arrival::Served(id, served));
            }
        }
        let size = (self.waiting.len() / SHARES)
            .max(USUAL_ROUND)
            .min(self.waiting.len());
        if size < self.waiting.len() {
            self.waiting
                .make_contiguous()
                .sort_by_cached_key(Arrival::can_wait);
        }
        self.round = self.waiting.drain(..size).collect();
        self.waiting.shrink_to_fit();
        self.messages.clear();
        let ids = self.round.iter().map(|arrival| arrival.id().clone());
        let reviews = self.round.iter().filter_map(|arrival| match arrival {
            Arrival::Served(_, served) => review_named_by(served),
            Arrival::Released(_) => None,
        });
        Some(Lookup {
            tasks: ids.collect(),
            reviews: reviews.collect(),
            ..Lookup::default()
        })
    }

    /// Gives the round, now that it is stored.
    pub(super) fn end_round(&mut self) -> Vec<Arrival> {
        // Held tasks can be released for as long as a sender likes, and polling must not wait for those.
        if !(self.waiting.iter()).any(|arrival| matches!(arrival, Arrival::Served(..))) {
            self.batches = 0;
        }
        std::mem::take(&mut self.round)
    }

    pub(super) fn put_round_back(&mut self, not_before: Instant) {
        self.round
            .drain(..)
            .rev()
            .for_each(|arrival| self.waiting.push_front(arrival));
        self.not_before = not_before;
    }

    pub(super) fn len(&self) -> usize {
        self.round.len() + self.waiting.len()
    }

    pub(super) fn park(&mut self, id: &LocalId, served: &Served) {
        self.parked.retain(|(other, _)| other != id);
        if self.parked.len() < MOST_PARKED {
            self.parked.push((id.clone(), served.clone()));
        }
    }

    /// Whether a parked message could decide a review.
    pub(super) fn has_parked_decision(&self) -> bool {
        (self.parked.iter()).any(|(_, served)| review_named_by(served).is_some())
    }
}
