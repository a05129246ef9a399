//! Time, as the daemon is given it.

use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// The wall clock. Timers follow tokio's clock, so a scenario that pauses that supplies one to match.
pub trait Clock: Send + Sync {
    /// Unix seconds.
    fn unix_now(&self) -> f64;

    /// Called as a request to `route` goes out, and dropped when it ends. A paused clock must stand
    /// still meanwhile, or it would jump to the request's deadline while the socket waits.
    fn hold(&self, _route: &'static str) -> Option<Box<dyn Send + Sync>> {
        None
    }

    /// Both clocks, read together.
    fn now(&self) -> Moment {
        Moment {
            steady: Instant::now(),
            wall: self.unix_now(),
        }
    }
}

/// A reading of both clocks. They part when the machine sleeps or its clock is set.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// For timers.
    pub steady: Instant,
    /// Unix seconds, for what other programs read.
    pub wall: f64,
}

impl Moment {
    /// Whole Unix seconds.
    pub fn seconds(self) -> u64 {
        self.wall as u64
    }
}

/// The machine's clock.
pub struct SystemClock;

impl Clock for SystemClock {
    fn unix_now(&self) -> f64 {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs_f64()
    }
}
