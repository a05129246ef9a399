//! What the inbound and outbound paths share.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;

use crate::clock::Clock;
use crate::config::Settings;
use crate::gateway::{Failure, Gateway, Outcome, Posted, Rejections};
use crate::hook::Hooks;
use crate::ids::LocalId;
use crate::retry::{Ladder, Streak};
use crate::sync::{Jobs, blocking};
use crate::workspace::Workspace;
use crate::workspace::flight::Flight;
use crate::workspace::watch::{Activity, Cue};

/// A disk that is full now may not be in a moment, and trying costs the gateway nothing.
pub const DISK_RETRY: Duration = Duration::from_secs(1);

/// The running daemon's parts.
pub struct Context {
    /// The settings.
    pub settings: Arc<Settings>,
    /// The gateway.
    pub gateway: Arc<Gateway>,
    /// The tasks in flight.
    pub flight: Flight,
    /// The wake hook, if there is one.
    pub(crate) hooks: Option<Arc<Hooks>>,
    /// The wall clock.
    pub clock: Arc<dyn Clock>,
    /// Concurrent jobs.
    pub jobs: Jobs,
    /// Counts for metrics.
    pub counters: Arc<Counters>,
    /// Asks the outbound path to look at the results directory.
    pub cues: UnboundedSender<Cue>,
}

/// What has happened since the process started.
#[derive(Debug, Default)]
pub struct Counters {
    /// Polls that completed.
    pub polls_completed: Counter,
    /// Polls that failed or were rejected.
    pub polls_failed: Counter,
    /// Task files published.
    pub tasks_published: Counter,
    /// Tasks served again.
    pub tasks_repeated: Counter,
    /// Results that the gateway accepted.
    pub results_accepted: Counter,
    /// Results and messages moved to `undelivered/`.
    pub results_set_aside: Counter,
    /// Acks, results and messages that failed and were to be tried again.
    pub retries: Counter,
}

/// A count that only grows.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds one.
    pub fn bump(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    /// The count.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The tries at one request so far.
#[derive(Default)]
pub struct Tries {
    streak: Streak,
    /// How the next one is to be sent.
    pub rejections: Rejections,
}

impl Context {
    /// The directories.
    pub fn workspace(&self) -> &Workspace {
        &self.settings.workspace
    }

    /// Has the outbound path look for a task's result.
    pub fn look_for_result(&self, id: &LocalId) {
        let _ = self.cues.send(Cue::File(id.file_name(), Activity::Present));
    }

    /// Does disk work on another thread.
    pub async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let context = self.clone();
        blocking(move || work(&context)).await
    }

    /// Repeats disk work until it succeeds. `None` if the daemon stops first.
    pub async fn on_disk_until_done<T: Send + 'static>(
        self: &Arc<Self>,
        what: &str,
        work: impl Fn(&Self) -> io::Result<T> + Send + Sync + 'static,
    ) -> Option<T> {
        let (work, mut streak) = (Arc::new(work), Streak::default());
        loop {
            let work = work.clone();
            match self.on_disk(move |context| work(context)).await {
                Ok(done) => return Some(done),
                Err(error) => {
                    if let Some(count) = streak.extend() {
                        tracing::error!("cannot {what}: {error} (try {count}); trying again");
                    }
                }
            }
            self.jobs
                .unless_stopping(tokio::time::sleep(DISK_RETRY))
                .await?;
        }
    }

    /// Ends a lease that has no result file behind it.
    pub async fn close(&self, wire_id: &str, outcome: &Outcome) {
        let (what, mut tries) = (format!("close {wire_id:?}"), Tries::default());
        loop {
            match self
                .gateway
                .post_result(wire_id, outcome, tries.rejections)
                .await
            {
                Ok(Posted::Accepted) => return,
                Ok(Posted::Refused(why)) => {
                    return tracing::warn!("the gateway refused to {what}: {why}");
                }
                Err(failure) => {
                    if self
                        .back_off(&what, Ladder::RESULT, &mut tries, &failure)
                        .await
                        .is_none()
                    {
                        return;
                    }
                }
            }
        }
    }

    /// Waits before the next try at a request that failed. `None` if the daemon stops first.
    pub async fn back_off(
        &self,
        what: &str,
        ladder: Ladder,
        tries: &mut Tries,
        failure: &Failure,
    ) -> Option<()> {
        self.counters.retries.bump();
        tries.rejections = Rejections::after(failure);
        if let Some(count) = tries.streak.extend() {
            tracing::warn!("cannot {what}: {failure} (try {count}); trying again");
        }
        let delay = ladder.delay(tries.streak.count(), failure.retry_after());
        match failure.retry_after() {
            Some(_) => self.jobs.unless_stopping(tokio::time::sleep(delay)).await,
            None => {
                self.jobs
                    .unless_stopping(self.gateway.access.rest(delay))
                    .await
            }
        }
    }
}
