//! How many hooks may run at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::MOST_HOOKS;

pub struct Places {
    young: Arc<Semaphore>,
    all: Arc<Semaphore>,
    counts_for: Duration,
}

/// The right to run one hook.
pub struct Place {
    young: OwnedSemaphorePermit,
    _any: OwnedSemaphorePermit,
    counts_for: Duration,
}

impl Places {
    /// At most `limit` that are younger than `counts_for`.
    pub fn new(limit: usize, counts_for: Duration) -> Self {
        Self {
            young: Arc::new(Semaphore::new(limit)),
            all: Arc::new(Semaphore::new(MOST_HOOKS)),
            counts_for,
        }
    }

    pub async fn take(&self) -> Place {
        let permit = async |of: &Arc<Semaphore>| {
            let permit = of.clone().acquire_owned().await;
            permit.expect("nothing closes the semaphore")
        };
        Place {
            _any: permit(&self.all).await,
            young: permit(&self.young).await,
            counts_for: self.counts_for,
        }
    }
}

impl Place {
    pub async fn hold_during<T>(self, run: impl Future<Output = T>) -> T {
        let mut run = pin!(run);
        if let Ok(ended) = tokio::time::timeout(self.counts_for, &mut run).await {
            return ended;
        }
        drop(self.young);
        run.await
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn an_old_hook_stops_counting_but_not_towards_the_ceiling() {
        let places = Places::new(2, Duration::ZERO);
        let take = |seconds| timeout(Duration::from_secs(seconds), places.take());
        let mut running = Vec::new();
        for _ in 0..MOST_HOOKS {
            let place = take(30).await.unwrap();
            running.push(tokio::spawn(place.hold_during(pending::<()>())));
        }
        assert!(take(1).await.is_err());
        running[0].abort();
        assert!(take(30).await.is_ok());
    }
}
