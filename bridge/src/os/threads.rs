//! Concurrency helpers that cannot fail, so that their callers need not pretend that they can.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;
use tokio::task::JoinError;

type Job = Box<dyn FnOnce() + Send>;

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
    let (job, answer) = job_for(work);
    or_panic(tokio::task::spawn_blocking(job).await).await;
    answer.await.expect("the job has ended without a panic")
}

/// Does work on a thread of its own, for what must go on while a hung disk has all the shared ones.
pub async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (give, given) = std::sync::mpsc::channel::<Job>();
    if std::thread::Builder::new()
        .spawn(move || given.recv().map(|job| job()))
        .is_err()
    {
        return blocking(work).await;
    }
    let (job, answer) = job_for(work);
    let _ = give.send(job);
    answer.await.expect("a panic ends the process")
}

/// Runs async work for code that blocks, whether or not the caller's thread belongs to a runtime.
pub fn block_on_apart<T: Send>(work: impl Future<Output = T> + Send) -> io::Result<T> {
    let run = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        Ok(runtime.enable_all().build()?.block_on(work))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
        thread.join().expect("a panic ends the process")
    })
}

/// One type of job for every caller, so that tokio's task code is compiled once.
fn job_for<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (Job, oneshot::Receiver<T>) {
    let (sender, answer) = oneshot::channel();
    (Box::new(move || drop(sender.send(work()))), answer)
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
