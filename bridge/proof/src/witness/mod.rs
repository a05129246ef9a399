//! Shows on a running bridge that its status file tells a blip from a revoked credential.
//!
//! The witness knows a bridge only from outside: its process, its files, and its requests, which
//! pass through a tap on their way to the gateway. So it can judge any bridge, and a sandbox and a
//! live gateway differ only in who plays the gateway's owner.

mod bench;
mod bridge;
mod ledger;
mod markdown;
mod owner;
mod probe;
mod process;
mod recipe;
mod report;
mod secrets;
mod subject;
mod svg;
mod tap;
mod worker;

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use owner::{Credential, Live};
pub use probe::Reading;
pub use report::{Check, Interruption, Outcome, Progress, Report, Step, Task, TaskOutcome};
pub use subject::Subject;

/// What to witness.
pub struct Plan {
    /// The bridge's program and arguments.
    pub command: Vec<OsString>,
    /// A real gateway. Without one, the witness starts a sandbox.
    pub live: Option<Live>,
    /// How long to wait for any one thing.
    pub patience: Duration,
}

/// Runs the recipe, and tells `progress` of each finding as it is made.
///
/// An error means that it could not begin. Dropping the future ends every process that it started.
pub async fn run(plan: Plan, progress: &mut dyn FnMut(Progress<'_>)) -> anyhow::Result<Report> {
    Ok(recipe::follow(bench::Bench::set_up(plan, progress).await?).await)
}

/// How often the witness looks at anything that it cannot wait on.
const GLANCE: Duration = Duration::from_millis(10);

/// Seconds since the run began, to the millisecond.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn now(self) -> f64 {
        milliseconds(self.0.elapsed().as_secs_f64())
    }
}

fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

/// A value that a background task fills in and the recipe reads.
#[derive(Default)]
struct Notes<T>(Arc<Mutex<T>>);

impl<T> Notes<T> {
    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Notes<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
