//! Puts the parts together, runs them, and stops them in order.

mod calls;
mod counters;
mod disk;
mod driver;
mod inspection;
mod poller_locks;
mod publisher;
mod records;
mod refusal;
mod requests;
mod scanner;
mod soundness;
mod work;

use std::sync::Arc;

use anyhow::Context as _;
pub(crate) use counters::Counters;
use gateway_bridge_core::bridge::Bridge;
use gateway_bridge_core::context;
use gateway_bridge_core::health::Outlook;
use gateway_bridge_core::link::Memory;
use gateway_status::Status;
pub(crate) use refusal::{Launch, refuse};
use tokio::sync::watch;

use self::calls::Calls;
use self::driver::Driver;
use self::poller_locks::PollerLocks;
use self::publisher::{Desk, Publisher};
use self::records::Records;
use self::work::Work;
use crate::clock::{Clock, Timeline};
use crate::config::Settings;
use crate::config::exec::{Exec, Protocol};
use crate::gateway::Gateway;
use crate::ledger::{self, Ledger};
use crate::os::files;
use crate::os::threads::Shared;
use crate::workspace::locks::LockError;
use crate::workspace::status_file::{self, Writer};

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
    locks: Arc<PollerLocks>,
    memory: Memory,
    past: Outlook,
    desk: Arc<Desk>,
    last_writer: Option<Writer>,
    observer: Observer,
}

/// A view of a running daemon.
#[derive(Clone)]
pub struct Observer {
    status: watch::Sender<Option<Status>>,
    in_flight: Arc<Shared<Option<usize>>>,
    set_aside: Arc<Shared<Option<usize>>>,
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
        *self.in_flight.lock()
    }

    /// How many files lay set aside at the last look, if that is known.
    pub(crate) fn set_aside(&self) -> Option<usize> {
        *self.set_aside.lock()
    }
}

impl Daemon {
    /// Takes the locks. A loser does not touch the holder's status file. Blocks.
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
        let locks =
            PollerLocks::take(&settings, clock.unix_now()).map_err(|error| match error {
                LockError::Held(holder) => StartError::Held(holder),
                LockError::Io(error) => anyhow::Error::from(error)
                    .context("cannot take the workspace's lock")
                    .into(),
            })?;
        if let Err(holder) = locks.move_to(&settings, &settings.credential.secret) {
            locks.release();
            drop(locks);
            let (error, secrets) = (StartError::Held(holder), gateway.secrets_used());
            let notify = settings.notify.as_ref().map(|command| (command, &secrets));
            // The record of an earlier bridge here would call for one restart after another.
            if workspace.status_file().exists() {
                let launch = Launch {
                    entrypoint: settings.entrypoint.clone(),
                    host_label: settings.host_label.clone(),
                };
                refuse(workspace, &launch, &error.to_string(), notify, clock.now());
            }
            return Err(error);
        }
        // Any other fault of the ledger may pass, and is met again when it is loaded.
        if let Err(error @ ledger::Error::Newer(_)) = Ledger::read(workspace) {
            locks.release();
            return Err(anyhow::Error::from(error)
                .context(format!("cannot use {}", Ledger::path(workspace).display()))
                .into());
        }
        let desk = Arc::new(Desk::default());
        desk.identify(&settings);
        Ok(Self {
            desk,
            past: status_file::recall_outlook(&workspace.status_file(), clock.unix_now()),
            last_writer: Writer::at(&workspace.status_file()),
            memory: status_file::recall(&workspace.status_file()),
            observer: Observer {
                status: watch::Sender::new(None),
                in_flight: Arc::default(),
                set_aside: Arc::default(),
                counters: Arc::default(),
            },
            settings: Arc::new(settings),
            locks: Arc::new(locks),
            clock,
            gateway,
        })
    }

    /// A view that stays good while the daemon runs.
    pub fn observer(&self) -> Observer {
        self.observer.clone()
    }

    /// Runs until `stop` completes, or the daemon must end. Dropping the future ends every part of it.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Exit {
        let Self {
            settings,
            clock,
            gateway,
            locks,
            memory,
            past,
            desk,
            last_writer,
            observer,
        } = self;
        let now = clock.now();
        let timeline = Timeline::starting(now);
        let script = settings.entrypoint.as_deref();
        let fixed = publisher::fixed_fields(&settings.workspace, script, locks.writer_lock(), now);
        let writer = Writer::of(&serde_json::to_value(&fixed).unwrap_or_default());
        let records = Records::new(settings.clone(), writer.name, last_writer);
        let mut bridge = Bridge::new(core_settings(&settings), memory, timeline.moment(now));
        bridge.inherit(&past, timeline.moment(now));
        let driver = Driver {
            bridge,
            calls: Calls::new(
                settings.clone(),
                gateway.clone(),
                locks.clone(),
                observer.counters.clone(),
            ),
            work: Work::new(
                settings.clone(),
                clock.clone(),
                gateway.clone(),
                records,
                desk.clone(),
            ),
            publisher: Publisher::start(
                settings,
                fixed,
                observer.clone(),
                desk,
                locks.clone(),
                clock.clone(),
            ),
            timeline,
            clock,
            gateway,
            locks,
            observer,
        };
        driver.run(stop).await
    }
}

fn core_settings(settings: &Settings) -> context::Settings {
    context::Settings {
        link: settings.link.clone(),
        url: settings.credential.url.clone(),
        instance: settings.workspace.instance.clone(),
        results_dir: settings.workspace.results.clone(),
        provider: settings.provider.clone(),
        media_marker: settings.media.marker.clone(),
        max_requests: settings.http.max_requests,
        ack_cooldown: settings.ack_cooldown,
        scan_every: settings.scan_every,
        prune_after: settings.prune_after,
        has_hook: settings.hook.is_some(),
        worker: settings.exec.as_ref().map(|exec| worker(exec, settings)),
        has_notify: settings.notify.is_some(),
        has_health_command: settings.health_command.is_some(),
        overdue_after: settings.overdue_after,
        least_free_bytes: settings.least_free_bytes,
        approver: settings.approver.clone(),
        pid: std::process::id(),
    }
}

fn worker(exec: &Exec, settings: &Settings) -> context::Worker {
    let given = exec.directory.unless_private(settings.home.as_deref());
    let paths = given
        .into_iter()
        .flat_map(|path| [Some(path.to_owned()), path.canonicalize().ok()]);
    let mut directory = Vec::from_iter(paths.flatten().map(|path| path.display().to_string()));
    directory.sort_by_key(|name| std::cmp::Reverse(name.len()));
    directory.dedup();
    context::Worker {
        remembers: exec.protocol != Protocol::Plain,
        least_tier: exec.least_tier,
        jobs: exec.jobs,
        timeout: exec.timeout,
        directory,
    }
}
