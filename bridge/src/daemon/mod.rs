//! Puts the parts together, runs them, and stops them in order.

mod driver;
mod heartbeat;
mod publisher;
mod role;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context as _;
use gateway_status::Status;
pub use publisher::report_refusal;
use tokio::sync::{mpsc, watch};

use self::driver::Driver;
use self::publisher::Publisher;
use self::role::Role;
use crate::clock::Clock;
use crate::config::Settings;
use crate::context::{Context, Counters, DISK_RETRY};
use crate::gateway::{Batch, Gateway};
use crate::hook::Hooks;
use crate::link::{Link, Memory};
use crate::retry::Streak;
use crate::sync::{Jobs, blocking};
use crate::workspace::flight::Flight;
use crate::workspace::locks::LockError;
use crate::workspace::{files, status_file};
use crate::{inbound, outbound};

/// How long requests under way may take to finish at a stop. The whole stop must fit in two seconds.
const GRACE: Duration = Duration::from_secs(1);
const LAST_TIDY: Duration = Duration::from_secs(5);
/// How long removals from the in-flight record are gathered, so that a burst costs few writes.
const GATHER: Duration = Duration::from_millis(250);

/// Why the daemon did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another process polls. The text names it.
    #[error("another bridge is running: {0}")]
    Held(String),
    /// Something that a person must mend.
    #[error("{0:#}")]
    Refused(#[from] anyhow::Error),
}

/// Why the daemon ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Exit {
    /// It was asked to.
    Stopped,
    /// It stalled, and a supervisor has promised to restart it.
    Stalled,
    /// Another process took its place. The text names it.
    Displaced(String),
}

/// A daemon that holds its locks and has not yet polled.
pub struct Daemon {
    settings: Arc<Settings>,
    clock: Arc<dyn Clock>,
    gateway: Arc<Gateway>,
    role: Arc<Role>,
    memory: Memory,
    observer: Observer,
}

/// A view of a running daemon.
#[derive(Clone)]
pub struct Observer {
    status: watch::Sender<Option<Status>>,
    context: Arc<OnceLock<Arc<Context>>>,
    /// What has happened since the start.
    pub counters: Arc<Counters>,
}

impl Observer {
    /// The latest status record. Its `ts` moves at least every 30 s while the loop turns.
    pub fn status(&self) -> watch::Receiver<Option<Status>> {
        self.status.subscribe()
    }

    /// How many tasks are in flight. `None` until the workspace has been recovered.
    pub fn in_flight(&self) -> Option<usize> {
        Some(self.context.get()?.flight.count())
    }
}

impl Daemon {
    /// Takes the locks. It leaves the status file alone, so that a loser does not touch the holder's. Blocks.
    pub fn start(settings: Settings, clock: Arc<dyn Clock>) -> Result<Self, StartError> {
        let workspace = &settings.workspace;
        let gateway = Arc::new(Gateway::new(
            &settings.credential,
            &settings.http,
            clock.clone(),
        )?);
        for (name, directory) in [
            ("AGENT_CONNECT_STATE_DIR", &workspace.state),
            ("AGENT_CONNECT_TASK_DIR", &workspace.tasks),
            ("AGENT_CONNECT_RESULT_DIR", &workspace.results),
        ] {
            files::make_directory(directory).with_context(|| {
                format!(
                    "cannot make {} (set {name} to a directory that can be written)",
                    directory.display()
                )
            })?;
        }
        let role = Role::take(&settings, clock.unix_now()).map_err(|error| match error {
            LockError::Held(holder) => StartError::Held(holder),
            LockError::Io(error) => anyhow::Error::from(error)
                .context("cannot take the workspace's lock")
                .into(),
        })?;
        Ok(Self {
            memory: status_file::recall(&workspace.status_file()),
            observer: Observer {
                status: watch::Sender::new(None),
                context: Arc::default(),
                counters: Arc::default(),
            },
            settings: Arc::new(settings),
            role: Arc::new(role),
            clock,
            gateway,
        })
    }

    /// A view that stays good while the daemon runs.
    pub fn observer(&self) -> Observer {
        self.observer.clone()
    }

    /// Runs until `stop` completes, or the daemon must end.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Exit {
        let Self {
            settings,
            clock,
            gateway,
            role,
            memory,
            observer,
        } = self;
        let jobs = Jobs::default();
        // Two batches may wait to be stored. Past that, polling waits for the disk.
        let (batches, arriving) = mpsc::channel(2);
        let (storage_fault, storage) = watch::channel(None);
        let work = Work {
            settings: settings.clone(),
            clock: clock.clone(),
            gateway: gateway.clone(),
            jobs: jobs.clone(),
            observer: observer.clone(),
        };
        jobs.spawn(work.start(arriving, storage_fault));

        let publisher = Publisher::start(
            settings.clone(),
            role.writer_lock(),
            clock.now(),
            observer.clone(),
        );
        let link = Link::new(settings.link.clone(), memory, clock.now());
        let driver = Driver {
            link,
            settings,
            clock,
            gateway,
            role: role.clone(),
            publisher,
            counters: observer.counters.clone(),
            batches,
            storage,
        };
        let exit = driver.run(stop).await;

        jobs.stop(GRACE).await;
        let (context, displaced) = (
            observer.context.get().cloned(),
            matches!(exit, Exit::Displaced(_)),
        );
        let tidy = blocking(move || {
            if let Some(context) = context {
                outbound::set_aside_abandoned(&context);
                // Once displaced, the record may be another process's.
                if !displaced && let Err(error) = context.flight.save() {
                    tracing::warn!("cannot write the in-flight record: {error}");
                }
            }
            role.release();
        });
        // The next start does without it, so a disk that hangs need not hold up the exit.
        let _ = tokio::time::timeout(LAST_TIDY, tidy).await;
        exit
    }
}

/// What the inbound and outbound paths are made from, once the workspace is recovered. The link does not wait for it.
struct Work {
    settings: Arc<Settings>,
    clock: Arc<dyn Clock>,
    gateway: Arc<Gateway>,
    jobs: Jobs,
    observer: Observer,
}

impl Work {
    async fn start(self, batches: mpsc::Receiver<Batch>, fault: watch::Sender<Option<String>>) {
        let Some(flight) = self.recover(&fault).await else {
            return;
        };
        let Self {
            settings,
            clock,
            gateway,
            jobs,
            observer,
        } = self;
        let (cues, noticed) = mpsc::unbounded_channel();
        let context = Arc::new(Context {
            hooks: Hooks::new(settings.clone(), gateway.clone()).map(Arc::new),
            settings,
            gateway,
            flight,
            clock,
            jobs,
            counters: observer.counters,
            cues,
        });
        let _ = observer.context.set(context.clone());
        context
            .jobs
            .spawn_until_stop(heartbeat::run(context.clone()));
        context
            .jobs
            .spawn_until_stop(outbound::run(context.clone(), noticed));
        context.jobs.spawn_until_stop(keep_record(context.clone()));
        inbound::run(context, batches, fault).await;
    }

    async fn recover(&self, fault: &watch::Sender<Option<String>>) -> Option<Flight> {
        let mut failures = Streak::default();
        loop {
            let (settings, now) = (self.settings.clone(), self.clock.now().seconds());
            match blocking(move || Flight::recover(&settings.workspace, now)).await {
                Ok(flight) => {
                    fault.send_if_modified(|fault| fault.take().is_some());
                    return Some(flight);
                }
                Err(error) => {
                    if let Some(count) = failures.extend() {
                        tracing::error!(
                            "cannot take over the workspace: {error} (try {count}); trying again"
                        );
                    }
                    fault.send_replace(Some(error.to_string()));
                }
            }
            self.jobs
                .unless_stopping(tokio::time::sleep(DISK_RETRY))
                .await?;
        }
    }
}

async fn keep_record(context: Arc<Context>) {
    loop {
        context.flight.changed().await;
        tokio::time::sleep(GATHER).await;
        context
            .on_disk_until_done("write the in-flight record", |context| {
                context.flight.save()
            })
            .await;
    }
}
