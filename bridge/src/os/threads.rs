//! Concurrency helpers that cannot fail, so that their callers need not pretend that they can.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::task::JoinError;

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

/// Does disk work on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    or_panic(tokio::task::spawn_blocking(work).await).await
}

/// What a job gave, or its panic.
pub async fn or_panic<T>(joined: Result<T, JoinError>) -> T {
    match joined.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
