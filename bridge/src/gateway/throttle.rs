//! How many requests go out at once.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::sync::{Shared, acquire};

/// A burst of 429s is one complaint, and the limit grows back only once they have stopped.
const CALM: Duration = Duration::from_secs(1);

/// A kind of request. No kind may take every place, so a hung route delays no other.
#[derive(Clone, Copy)]
pub enum Lane {
    /// Acks.
    Ack,
    /// Results.
    Result,
    /// Downloads.
    Download,
    /// Uploads.
    Upload,
    /// Heartbeats and room operations.
    Other,
}

/// A limit that halves on a 429 and grows back by one for each calm second of use.
pub struct Throttle {
    lanes: [Semaphore; 5],
    places: Semaphore,
    /// One of the places, which no 429 takes away: an ack is due within seconds.
    kept_for_acks: Semaphore,
    most: usize,
    limit: Shared<Limit>,
}

struct Limit {
    now: usize,
    /// Places in use that are to be taken away as they come back.
    owed: usize,
    halved_at: Option<Instant>,
    changed_at: Instant,
}

/// The right to make one request.
pub struct Turn<'a> {
    throttle: &'a Throttle,
    place: Option<SemaphorePermit<'a>>,
    _kept: Option<SemaphorePermit<'a>>,
    _lane: SemaphorePermit<'a>,
}

impl Throttle {
    /// At most `most` at once.
    pub fn new(most: usize) -> Self {
        let kept_for_acks = usize::from(most > 1);
        let most = most - kept_for_acks;
        let wide = most - most / 8;
        let narrow = most.div_ceil(4);
        Self {
            lanes: [wide, wide, most.div_ceil(2), narrow, narrow].map(Semaphore::new),
            places: Semaphore::new(most),
            kept_for_acks: Semaphore::new(kept_for_acks),
            most,
            limit: Shared::new(Limit {
                now: most,
                owed: 0,
                halved_at: None,
                changed_at: Instant::now(),
            }),
        }
    }

    /// Waits for a place.
    pub async fn turn(&self, lane: Lane) -> Turn<'_> {
        let _lane = acquire(&self.lanes[lane as usize]).await;
        let (place, _kept) = tokio::select! {
            biased;
            kept = acquire(&self.kept_for_acks), if matches!(lane, Lane::Ack) => (None, Some(kept)),
            place = acquire(&self.places) => (Some(place), None),
        };
        Turn {
            throttle: self,
            place,
            _kept,
            _lane,
        }
    }

    /// Takes note of a reply's status.
    pub fn observe(&self, status: u16, now: Instant) {
        let mut limit = self.limit.lock();
        if status == 429 {
            limit.changed_at = now;
            if limit.halved_at.is_none_or(|at| now - at >= CALM) {
                let cut = limit.now / 2;
                limit.now -= cut;
                limit.owed += cut - self.places.forget_permits(cut);
                limit.halved_at = Some(now);
            }
        } else if limit.now < self.most && now - limit.changed_at >= CALM {
            limit.now += 1;
            limit.changed_at = now;
            self.places.add_permits(1);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut limit = self.throttle.limit.lock();
        if limit.owed > 0
            && let Some(place) = self.place.take()
        {
            limit.owed -= 1;
            place.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_burst_of_429s_halves_the_limit_once_and_calm_restores_it() {
        let (throttle, start) = (Throttle::new(33), Instant::now());
        let mut turns = Vec::new();
        for _ in 0..28 {
            turns.push(throttle.turn(Lane::Result).await);
        }
        assert_eq!(throttle.lanes[Lane::Result as usize].available_permits(), 0);
        drop(throttle.turn(Lane::Ack).await);

        (0..28).for_each(|_| throttle.observe(429, start));
        assert_eq!(throttle.places.available_permits(), 0);
        drop(
            tokio::time::timeout(CALM, throttle.turn(Lane::Ack))
                .await
                .expect("a place for an ack"),
        );
        drop(turns);
        throttle.observe(200, start);
        assert_eq!(throttle.places.available_permits(), 16);
        (1..100).for_each(|second| throttle.observe(200, start + CALM * second));
        assert_eq!(throttle.places.available_permits(), 32);
    }
}
