//! What a turn is to either driver: its claim, the orders that reach it, and its reports.

use std::borrow::Cow;
use std::sync::Arc;

use gateway_bridge_core::turns::driver::{Inability, Job, Outcome, Permission, Report};
use gateway_bridge_core::wire::ids::LocalId;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::claim::{self, Refusal};
use super::launch::Launcher;
use super::transcript;
use crate::os::threads::blocking;

/// The most permission requests that a turn may have open.
pub const MOST_WISHES: usize = 16;
pub const TEXT_FOLLOWS: &str = "All that follows is the sender's message.";

/// A turn that has been ordered.
pub struct Turn {
    pub job: Arc<Job>,
    pub launcher: Arc<Launcher>,
    /// A kill cancels it too.
    pub cancel: CancellationToken,
    pub kill: CancellationToken,
    pub decisions: mpsc::Receiver<(u32, Permission)>,
    reporter: mpsc::Sender<(LocalId, Report)>,
}

/// The driver's end of it.
pub struct Handle {
    cancel: CancellationToken,
    kill: CancellationToken,
    decisions: mpsc::Sender<(u32, Permission)>,
}

impl Handle {
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub fn kill(&self) {
        self.kill.cancel();
    }

    pub fn decide(&self, number: u32, permission: Permission) {
        // The channel has a slot for the answer to each open request.
        let _ = self.decisions.try_send((number, permission));
    }
}

impl Turn {
    pub fn new(
        job: Job,
        launcher: Arc<Launcher>,
        reporter: mpsc::Sender<(LocalId, Report)>,
    ) -> (Self, Handle) {
        let kill = CancellationToken::new();
        let (decider, decisions) = mpsc::channel(2 * MOST_WISHES);
        let handle = Handle {
            cancel: kill.child_token(),
            kill: kill.clone(),
            decisions: decider,
        };
        let turn = Self {
            job: Arc::new(job),
            launcher,
            cancel: handle.cancel.clone(),
            kill,
            decisions,
            reporter,
        };
        (turn, handle)
    }

    /// Claims the task, has `run` put it to the agent, and reports how that ended.
    pub async fn take(mut self, run: impl AsyncFnOnce(&mut Self) -> Outcome) {
        let id = self.job.id.clone();
        let claim =
            self.on_disk(|launcher, job| claim::claim(&launcher.settings.workspace, &job.id));
        let outcome = match claim.await {
            Ok(claim) => {
                info!("running the agent for {id}");
                let outcome = match self.cancel.is_cancelled() {
                    true => Outcome::Cancelled(String::new()),
                    false => run(&mut self).await,
                };
                if let Outcome::Unable {
                    has_acted: false, ..
                } = outcome
                    && let Err(error) = blocking(move || claim.undo()).await
                {
                    warn!(
                        "cannot put {id} back in the queue, so it will not be tried again: {error}"
                    );
                }
                outcome
            }
            Err(Refusal::RunBefore) => Outcome::RunBefore,
            Err(Refusal::Taken) => Outcome::Taken,
            Err(Refusal::Fault(error)) => {
                not_started(format!("its task cannot be claimed: {error}"))
            }
        };
        self.report(Report::Ended(outcome)).await;
    }

    /// Does work that blocks.
    pub fn on_disk<T: Send + 'static, W: FnOnce(&Launcher, &Job) -> T + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = T> + use<T, W> {
        let (launcher, job) = (self.launcher.clone(), self.job.clone());
        blocking(move || work(&launcher, &job))
    }

    pub async fn report(&self, report: Report) {
        let _ = self.reporter.send((self.job.id.clone(), report)).await;
    }

    /// Adds to what `tasks ID` shows of the agent's output.
    pub async fn keep_transcript(&self, more: String) {
        self.on_disk(move |launcher, job| {
            transcript::keep(&launcher.settings.workspace, &job.id, &launcher.hide(more));
        })
        .await;
    }
}

pub fn not_started(words: String) -> Outcome {
    Outcome::Unable {
        why: Inability::NotStarted,
        words,
        has_acted: false,
    }
}

/// The sender's text as it follows the bridge's own words. Agents are taught to trust a fence, so a line that could
/// pass for one is quoted.
pub fn below_preface(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    quoted.extend(text.split_inclusive('\n').map(|line| {
        match line.contains("===") && line.to_uppercase().contains("INSTRUCTIONS") {
            true => Cow::Owned(format!("| {line}")),
            false => Cow::Borrowed(line),
        }
    }));
    quoted
}
