//! Time, as the core is told it.

use std::ops::{Add, Sub};
use std::time::Duration;

/// A reading of a clock that never goes back, and stands still while the machine sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

impl Instant {
    /// Whichever moment the driver counts from.
    pub const ORIGIN: Self = Self(Duration::ZERO);
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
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

    /// Unix nanoseconds, as a file's time is given.
    pub fn nanoseconds(self) -> u64 {
        (self.wall * 1e9) as u64
    }
}

impl From<Moment> for f64 {
    /// Unix seconds.
    fn from(moment: Moment) -> Self {
        moment.wall
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_keeps_its_fraction_when_compared_with_a_files_time() {
        let moment = Moment {
            steady: Instant::ORIGIN,
            wall: 1_800_000_000.5,
        };
        assert_eq!(moment.seconds(), 1_800_000_000);
        assert_eq!(moment.nanoseconds(), 1_800_000_000_500_000_000);
    }
}
