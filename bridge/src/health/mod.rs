//! What a running daemon tells the machines that watch it: HTTP probes, metrics and systemd.
//!
//! Only fixed codes and numbers leave by these ways. The status record's `error` may hold an approval code.

mod listener;
mod metrics;
#[cfg(target_os = "linux")]
pub mod systemd;

use gateway_classifier::gateway::{self, Assessment, Reason, Record};
use gateway_status::Status;
pub use listener::serve;

use crate::clock::{Clock, SystemClock};
use crate::daemon::Observer;

/// The latest record, as the classifier judges it now.
struct Health {
    status: Status,
    assessment: Assessment,
}

impl Health {
    /// `None` until the link has made its first report.
    fn of(observer: &Observer) -> Option<Self> {
        Some(Self::at(
            observer.status().borrow().clone()?,
            SystemClock.unix_now(),
        ))
    }

    fn at(status: Status, now: f64) -> Self {
        Self {
            assessment: gateway::classify(&Record::from(&status), now),
            status,
        }
    }

    /// The loop renews the record whatever the link's state, so only a stuck one lets it go stale.
    fn is_turning(&self) -> bool {
        self.assessment.reason != Reason::Stale
    }
}
