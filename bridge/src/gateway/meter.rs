//! Ends a request when it stops making progress, or when the bridge stops and nothing is lost by that.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Failure;
use crate::os::threads::Shared;

/// Fewer bytes are no progress, or a peer that sends one now and then would hold its place for ever.
const LEAST_PROGRESS: u64 = 1 << 10;
/// Well within the time for which a room waits for a send that makes no progress.
const REPORT_EVERY: Duration = Duration::from_millis(250);
/// What a stop grants to a body that is nearly out.
pub const LAST_STRETCH: Duration = Duration::from_secs(2);

tokio::task_local! {
    static WATCHER: Arc<Watcher>;
}

/// Whoever waits for a request.
pub(crate) struct Watcher {
    pub on_progress: Box<dyn Fn() + Send + Sync>,
    /// Ends each request that can be made again by the next process.
    pub stop: CancellationToken,
}

impl Watcher {
    /// Watches the requests that `work` makes.
    pub async fn watch<T>(self, work: impl Future<Output = T>) -> T {
        WATCHER.scope(Arc::new(self), work).await
    }
}

/// How far a request that is not safe to repeat has got. Any other stays at the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Partial,
    /// At its present pace, the rest goes within [`LAST_STRETCH`].
    NearlyWhole,
    /// The gateway may have all of it.
    Whole,
}

/// One request's progress, in both directions.
pub struct Meter {
    watcher: Option<Arc<Watcher>>,
    state: Shared<State>,
}

struct State {
    patience: Duration,
    progress_at: Instant,
    bytes_since: u64,
    reported_at: Instant,
    extent: Extent,
}

impl Meter {
    /// For a request that may go without progress for this long.
    pub fn new(patience: Duration) -> Self {
        let now = Instant::now();
        Self {
            watcher: WATCHER.try_with(Arc::clone).ok(),
            state: Shared::new(State {
                patience,
                progress_at: now,
                bytes_since: 0,
                reported_at: now,
                extent: Extent::Partial,
            }),
        }
    }

    /// Counts bytes that have crossed the link.
    pub fn count(&self, bytes: u64) {
        let mut state = self.state.lock();
        state.bytes_since += bytes;
        if state.bytes_since >= LEAST_PROGRESS {
            drop(state);
            self.note_progress();
        }
    }

    pub fn note_progress(&self) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        (state.progress_at, state.bytes_since) = (now, 0);
        if let Some(watcher) = &self.watcher
            && now - state.reported_at >= REPORT_EVERY
        {
            state.reported_at = now;
            (watcher.on_progress)();
        }
    }

    pub fn excuse(&self, silence: Duration) {
        self.state.lock().progress_at += silence;
    }

    pub fn add_patience(&self, more: Duration) {
        self.state.lock().patience += more;
    }

    pub fn extent(&self) -> Extent {
        self.state.lock().extent
    }

    pub fn set_extent(&self, extent: Extent) {
        self.state.lock().extent = extent;
    }

    /// Waits for one step of the request.
    pub async fn guard<T>(
        &self,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.stop() => Err(interrupted()),
            outcome = step => outcome,
            () = self.silence() => Err(Failure::Timeout),
        }
    }

    async fn silence(&self) {
        let deadline = || {
            let state = self.state.lock();
            state.progress_at + state.patience
        };
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    async fn stop(&self) {
        if let Some(watcher) = &self.watcher {
            watcher.stop.cancelled().await;
            if self.extent() == Extent::NearlyWhole {
                sleep(LAST_STRETCH).await;
            }
            // Only its reply can tell whether a whole one was posted.
            if self.extent() != Extent::Whole {
                return;
            }
        }
        std::future::pending().await
    }
}

/// How a request ends that the bridge's own stop cut short.
pub(crate) fn interrupted() -> Failure {
    Failure::Network("interrupted by a stop".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_slow_transfer_goes_on_and_a_dribble_does_not() {
        for (bytes_a_second, outcome) in [(200, Ok(())), (50, Err(Failure::Timeout))] {
            let meter = Meter::new(10 * SECOND);
            let transfer = async {
                for _ in 0..1000 {
                    sleep(SECOND).await;
                    meter.count(bytes_a_second);
                }
                Ok(())
            };
            assert_eq!(meter.guard(transfer).await, outcome);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_spares_only_what_is_whole_or_soon_will_be() {
        for (extent, whole_after_s, finishes) in [
            (Extent::Partial, 1, false),
            (Extent::NearlyWhole, 1, true),
            (Extent::NearlyWhole, 3, false),
            (Extent::Whole, 3, true),
        ] {
            let watcher = Watcher {
                on_progress: Box::new(|| {}),
                stop: CancellationToken::new(),
            };
            watcher.stop.cancel();
            let request = async {
                let meter = Meter::new(60 * SECOND);
                meter.set_extent(extent);
                let rest = async {
                    sleep(whole_after_s * SECOND).await;
                    meter.set_extent(Extent::Whole);
                    sleep(10 * SECOND).await;
                    Ok(())
                };
                meter.guard(rest).await
            };
            assert_eq!(watcher.watch(request).await.is_ok(), finishes, "{extent:?}");
        }
    }
}
