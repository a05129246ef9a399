//! How many requests may be out at once, and of which kinds.

use std::time::Duration;

use crate::party::Party;
use crate::time::Instant;

/// A burst of 429s is one complaint, and the limit grows back only once they have stopped.
const CALM: Duration = Duration::from_secs(1);
/// A result up to this size crosses even a slow link in a moment.
const SMALL_RESULT: u64 = 16 << 10;
/// Few enough that each gets a useful share of a slow link.
const LARGE_RESULTS_AT_ONCE: usize = 4;
/// The large results that may be in memory together. One alone may always go.
const LARGE_BYTES_AT_ONCE: u64 = 8 << 20;
const UPLOADS_AT_ONCE: usize = 2;
/// On a fast link each holds about 2 MiB of buffers.
const DOWNLOADS_AT_ONCE: usize = 8;

/// A kind of request. No kind may take every place, so a hung route delays no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Ack,
    /// Heartbeats, questions about the owner or a room's members, and edits of a review's question.
    Other,
    Result,
    LargeResult,
    Message,
    Upload,
    Download,
    /// Questions about answers that the gateway already has.
    ReadBack,
}

impl Lane {
    pub const ALL: [Self; 8] = [
        Self::Ack,
        Self::Other,
        Self::Result,
        Self::LargeResult,
        Self::Message,
        Self::Upload,
        Self::Download,
        Self::ReadBack,
    ];

    pub fn for_result(bytes: u64) -> Self {
        if bytes > SMALL_RESULT {
            Self::LargeResult
        } else {
            Self::Result
        }
    }

    pub fn is_safe_to_repeat(self) -> bool {
        !matches!(self, Self::Message | Self::Upload)
    }

    /// Whether its requests have few tries, which are not to be spent on an outage.
    pub fn needs_working_link(self) -> bool {
        !self.is_safe_to_repeat() || self == Self::Download
    }

    /// Whether people see its requests arrive in a room.
    pub fn reaches_rooms(self) -> bool {
        !matches!(
            self,
            Self::Ack | Self::Other | Self::Download | Self::ReadBack
        )
    }
}

/// The places for requests. Their number halves on a 429, and grows back by one for each calm second of use.
#[derive(Debug)]
pub struct Places {
    most: usize,
    limit: usize,
    /// No 429 takes this one away: an ack is due within seconds.
    kept_for_acks: usize,
    taken: [usize; Lane::ALL.len()],
    /// For each lane, the number of its last start among those of all lanes.
    turns: [u64; Lane::ALL.len()],
    large_bytes: u64,
    halved_at: Option<Instant>,
    changed_at: Instant,
}

impl Places {
    pub fn new(count: usize) -> Self {
        let kept_for_acks = usize::from(count > 1);
        Self {
            most: count - kept_for_acks,
            limit: count - kept_for_acks,
            kept_for_acks,
            taken: Default::default(),
            turns: Default::default(),
            large_bytes: 0,
            halved_at: None,
            changed_at: Instant::ORIGIN,
        }
    }

    pub fn has_place(&self, lane: Lane, bytes: u64) -> bool {
        let acks = self.taken[Lane::Ack as usize];
        let shared: usize = Lane::ALL.map(|lane| self.share_of(lane)).iter().sum();
        let has_place = shared < self.limit || (lane == Lane::Ack && acks < self.kept_for_acks);
        let fits = lane != Lane::LargeResult
            || self.large_bytes == 0
            || self.large_bytes + bytes <= LARGE_BYTES_AT_ONCE;
        has_place && fits && self.taken[lane as usize] < self.width(lane)
    }

    /// Whether only the owner may have a lane's next place. A download can take minutes, so the last place is kept.
    pub fn is_kept_for_owner(&self, lane: Lane) -> bool {
        let taken = self.taken[lane as usize];
        lane == Lane::Download && taken > 0 && taken + 1 >= self.width(lane)
    }

    /// The lane with the least rank is next: the one that holds the fewest places, and then has waited longest for one.
    pub fn rank(&self, lane: Lane, party: &Party) -> (usize, u64) {
        let turn = match lane {
            // Other sends wait for the checks of the owner and of a room's members.
            Lane::Other if party.is_owner() => 0,
            // Nobody waits for a reading, and it is given up in time.
            Lane::ReadBack => u64::MAX,
            _ => self.turns[lane as usize],
        };
        (self.share_of(lane), turn)
    }

    /// Whether another ack would shut out every other lane: there is one place, and an ack had it last.
    pub fn is_hogged_by_acks(&self) -> bool {
        self.kept_for_acks == 0 && self.turns.iter().max() == Some(&self.turns[Lane::Ack as usize])
    }

    /// How many of the shared places a lane holds.
    fn share_of(&self, lane: Lane) -> usize {
        match lane {
            Lane::Ack => self.taken[lane as usize].saturating_sub(self.kept_for_acks),
            _ => self.taken[lane as usize],
        }
    }

    pub fn take(&mut self, lane: Lane, bytes: u64) {
        self.taken[lane as usize] += 1;
        self.turns[lane as usize] = self.turns.into_iter().fold(0, u64::max) + 1;
        if lane == Lane::LargeResult {
            self.large_bytes += bytes;
        }
    }

    pub fn give_back(&mut self, lane: Lane, bytes: u64) {
        self.taken[lane as usize] -= 1;
        if lane == Lane::LargeResult {
            self.large_bytes -= bytes;
        }
    }

    /// Takes note of a reply, and of whether it asked for fewer requests.
    pub fn observe(&mut self, was_too_many: bool, now: Instant) {
        if was_too_many {
            self.changed_at = now;
            if self.halved_at.is_none_or(|at| now - at >= CALM) {
                self.limit -= self.limit / 2;
                self.halved_at = Some(now);
            }
        } else if self.limit < self.most && now - self.changed_at >= CALM {
            self.limit += 1;
            self.changed_at = now;
        }
    }

    fn width(&self, lane: Lane) -> usize {
        let narrow = self.most.div_ceil(4);
        match lane {
            Lane::Ack | Lane::Result => self.most - self.most / 8,
            Lane::Download => self.most.div_ceil(2).min(DOWNLOADS_AT_ONCE),
            Lane::Message | Lane::Other | Lane::ReadBack => narrow,
            Lane::LargeResult => narrow.min(LARGE_RESULTS_AT_ONCE),
            Lane::Upload => narrow.min(UPLOADS_AT_ONCE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(places: &mut Places, lane: Lane, bytes: u64) -> usize {
        let mut count = 0;
        while places.has_place(lane, bytes) {
            places.take(lane, bytes);
            count += 1;
        }
        count
    }

    #[test]
    fn a_burst_of_429s_halves_the_limit_once_and_calm_restores_it() {
        let (mut places, start) = (Places::new(33), Instant::ORIGIN);
        assert_eq!(fill(&mut places, Lane::Result, 0), 28);
        (0..28).for_each(|_| places.observe(true, start));
        assert_eq!(
            [Lane::Message, Lane::Ack].map(|lane| fill(&mut places, lane, 0)),
            [0, 1]
        );

        (0..28).for_each(|_| places.give_back(Lane::Result, 0));
        places.observe(false, start);
        assert_eq!(fill(&mut places, Lane::Result, 0), 16);
        (1..100).for_each(|second| places.observe(false, start + CALM * second));
        assert_eq!(
            [Lane::Result, Lane::Message].map(|lane| fill(&mut places, lane, 0)),
            [12, 4]
        );
    }

    #[test]
    fn large_results_are_bounded_in_number_and_bytes_and_hold_up_no_small_one() {
        for (bytes, at_once) in [(100 << 10, 4), (3 << 20, 2), (9 << 20, 1)] {
            let mut places = Places::new(31);
            assert_eq!(fill(&mut places, Lane::for_result(bytes), bytes), at_once);
            assert!(places.has_place(Lane::for_result(100), 100));
        }
    }

    #[test]
    fn large_results_share_8_mib_and_one_that_ends_frees_its_part() {
        let mut places = Places::new(31);
        assert_eq!(fill(&mut places, Lane::LargeResult, 4 << 20), 2);
        places.give_back(Lane::LargeResult, 4 << 20);
        assert!(places.has_place(Lane::LargeResult, 4 << 20));
        assert!(!places.has_place(Lane::LargeResult, (4 << 20) + 1));
    }
}
