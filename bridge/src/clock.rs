//! Time, as the daemon is given it.

use std::time::{SystemTime, UNIX_EPOCH};

use gateway_bridge_core::time as core;
use jiff::Timestamp;
use jiff::tz::TimeZone;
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

impl From<Moment> for f64 {
    /// Unix seconds.
    fn from(moment: Moment) -> Self {
        moment.wall
    }
}

/// Puts tokio's time in the core's terms, and back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeline(Instant);

impl Timeline {
    pub fn starting(now: Moment) -> Self {
        Self(now.steady)
    }

    pub fn instant(self, at: Instant) -> core::Instant {
        core::Instant::ORIGIN + (at - self.0)
    }

    pub fn moment(self, at: Moment) -> core::Moment {
        core::Moment {
            steady: self.instant(at.steady),
            wall: at.wall,
        }
    }

    pub fn deadline(self, at: core::Instant) -> Instant {
        self.0 + (at - core::Instant::ORIGIN)
    }
}

/// A time in the system's zone, like `2026-01-01T09:30:00+01:00 Europe/Berlin`.
pub fn local_time(now: SystemTime) -> String {
    time_in(
        Timestamp::try_from(now).unwrap_or_default(),
        &TimeZone::system(),
    )
}

fn time_in(now: Timestamp, zone: &TimeZone) -> String {
    let time = now
        .to_zoned_datetime(zone.clone())
        .strftime("%Y-%m-%dT%H:%M:%S%:z")
        .to_string();
    zone.iana_name()
        .map(|name| format!("{time} {name}"))
        .unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_without_a_name_gives_the_offset_alone() {
        let now = "2026-01-01T08:30:00.5Z".parse().unwrap();
        assert_eq!(
            time_in(now, &TimeZone::fixed(jiff::tz::offset(1))),
            "2026-01-01T09:30:00+01:00"
        );
        assert_eq!(
            time_in(now, &TimeZone::UTC),
            "2026-01-01T08:30:00+00:00 UTC"
        );
    }
}
