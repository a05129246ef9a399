//! Concurrency helpers that cannot fail, so that their callers need not pretend that they can.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A mutex without poisoning: a panic ends the process, so nobody sees what it left.
#[derive(Debug, Default)]
pub struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Locks it.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes a permit from a semaphore that is never closed.
pub async fn acquire(semaphore: &Semaphore) -> SemaphorePermit<'_> {
    semaphore
        .acquire()
        .await
        .expect("nothing closes the semaphore")
}

/// Does disk work on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The daemon's concurrent jobs, which are asked to stop and then made to.
#[derive(Clone, Default)]
pub struct Jobs {
    running: TaskTracker,
    stopping: CancellationToken,
    out_of_time: CancellationToken,
}

impl Jobs {
    /// Starts a job that is given a moment to finish at a stop.
    pub fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        self.running.spawn(
            self.out_of_time
                .clone()
                .run_until_cancelled_owned(Box::pin(job)),
        );
    }

    /// Starts a job that a stop ends at once.
    pub fn spawn_until_stop(&self, job: impl Future<Output = ()> + Send + 'static) {
        self.running.spawn(
            self.stopping
                .clone()
                .run_until_cancelled_owned(Box::pin(job)),
        );
    }

    /// Waits for something that is not worth waiting for at a stop. `None` if one came first.
    pub async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(wait).await
    }

    /// Asks every job to stop, and drops those still running after `grace`.
    pub async fn stop(&self, grace: Duration) {
        self.stopping.cancel();
        self.running.close();
        let _ = tokio::time::timeout(grace, self.running.wait()).await;
        self.out_of_time.cancel();
        self.running.wait().await;
    }
}
