//! How many hooks may run at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Places {
    young: Arc<Semaphore>,
    all: Arc<Semaphore>,
}

/// The right to run one hook.
pub struct Place {
    young: Option<OwnedSemaphorePermit>,
    _any: OwnedSemaphorePermit,
}

impl Places {
    /// At most `limit` that are young, and `ceiling` of any age.
    pub fn new(limit: usize, ceiling: usize) -> Self {
        Self {
            young: Arc::new(Semaphore::new(limit)),
            all: Arc::new(Semaphore::new(ceiling)),
        }
    }

    pub async fn take(&self) -> Place {
        let permit = async |of: &Arc<Semaphore>| {
            let permit = of.clone().acquire_owned().await;
            permit.expect("nothing closes the semaphore")
        };
        Place {
            _any: permit(&self.all).await,
            young: Some(permit(&self.young).await),
        }
    }
}

/// Keeps a hook's places while it runs. After `young_for` it is no longer young.
pub async fn hold_during<T>(
    mut places: Vec<Place>,
    young_for: Duration,
    run: impl Future<Output = T>,
) -> T {
    let mut run = pin!(run);
    if let Ok(ended) = tokio::time::timeout(young_for, &mut run).await {
        return ended;
    }
    places.iter_mut().for_each(|place| place.young = None);
    run.await
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn an_old_hook_stops_counting_but_not_towards_the_ceiling() {
        let places = Places::new(2, 5);
        let take = |seconds| timeout(Duration::from_secs(seconds), places.take());
        let mut running = Vec::new();
        for _ in 0..5 {
            let place = take(30).await.unwrap();
            running.push(tokio::spawn(hold_during(
                vec![place],
                Duration::ZERO,
                pending::<()>(),
            )));
        }
        assert!(take(1).await.is_err());
        running[0].abort();
        assert!(take(30).await.is_ok());
    }
}
