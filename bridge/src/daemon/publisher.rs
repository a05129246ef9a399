//! Turns the link's reports into the status file, the history and the log.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::health::Outlook;
use gateway_bridge_core::link::Report;
use gateway_bridge_core::retry::Streak;
use gateway_status::{Runtime, SCHEMA_VERSION, State, Status, WriterLock};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::Observer;
use super::poller_locks::PollerLocks;
use crate::clock::{Clock, Moment};
use crate::config::Settings;
use crate::config::exec::Exec;
use crate::ledger;
use crate::os::process;
use crate::os::threads::{Shared, apart};
use crate::workspace::binding::Binder;
use crate::workspace::history::{self, Change};
use crate::workspace::{Workspace, status_file};

/// Just over an idle poll, which writes a record anyway. With the link's tick on top, none grows 30 s old.
const REFRESH_S: f64 = 26.0;
/// The least that a stop waits for its last record, even if a disk that hangs has used up its time.
const LAST_WRITE: Duration = Duration::from_millis(500);

pub struct Publisher {
    /// The fields that never change.
    fixed: Status,
    /// Those of `agent`: the name of its program, and its directory.
    agent: (Option<String>, Option<String>),
    last: Option<(Report, Outlook, f64)>,
    observer: Observer,
    desk: Arc<Desk>,
    /// Tells the writer that a record waits.
    bell: mpsc::Sender<()>,
    writer: AbortOnDropHandle<()>,
}

/// What the status file's writer shares with the rest.
#[derive(Default)]
pub struct Desk {
    /// The latest record that is not yet written, and the changes that led to it.
    waiting: Shared<(Option<Status>, Vec<Change>)>,
    /// The agent's id and its binding. Others read them for the writer, since they may be on a disk that hangs.
    identity: Shared<(Option<String>, Option<String>)>,
    binder: Shared<Binder>,
    /// Why the last write failed. It is locked during a write.
    pub fault: Shared<Option<String>>,
}

impl Desk {
    /// Looks up who the agent is. Blocks.
    pub fn identify(&self, settings: &Settings) {
        let agent = settings.identity.agent_id();
        let binding = agent.as_ref().and_then(|agent| self.bind(settings, agent));
        *self.identity.lock() = (agent, binding);
    }

    /// Blocks.
    pub fn bind(&self, settings: &Settings, agent: &str) -> Option<String> {
        let (key_file, gateway) = (settings.binding_key.as_deref(), &settings.credential.url);
        self.binder
            .lock()
            .bind(key_file, agent, &gateway.to_string())
    }
}

impl Publisher {
    /// Writing is a job of its own, so that a slow disk delays no poll.
    pub fn start(
        settings: Arc<Settings>,
        mut fixed: Status,
        observer: Observer,
        desk: Arc<Desk>,
        locks: Arc<PollerLocks>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        fixed.gateway = Some(settings.credential.url.to_string());
        fixed.launched_via = Some(
            if settings.supervised {
                "supervised"
            } else {
                "bare"
            }
            .to_owned(),
        );
        let (bell, rung) = mpsc::channel(1);
        let exec = settings.exec.as_ref();
        Self {
            fixed,
            agent: (
                exec.and_then(Exec::program_name),
                exec.map(|exec| exec.directory.path.display().to_string()),
            ),
            last: None,
            observer,
            desk: desk.clone(),
            bell,
            writer: AbortOnDropHandle::new(tokio::spawn(write_records(
                settings, desk, locks, clock, rung,
            ))),
        }
    }

    /// Publishes the report if it is news, or if the last record is growing old.
    pub fn publish(
        &mut self,
        report: Report,
        outlook: Outlook,
        now: gateway_bridge_core::time::Moment,
    ) {
        let last = self.last.as_ref();
        if last.is_some_and(|(old, old_outlook, at)| {
            *old == report
                && is_alike(old_outlook, &outlook)
                && (0.0..REFRESH_S).contains(&(now.wall - at))
        }) {
            return;
        }
        let old = last.map(|(old, ..)| old);
        let changed =
            old.is_none_or(|old| (old.state, &old.cause) != (report.state, &report.cause));
        let relink = |report: &Report| {
            report
                .reenroll
                .as_ref()
                .map(|claim| (claim.approval_code.clone(), claim.refused_status))
        };
        if changed
            || old.is_some_and(|old| {
                relink(old) != relink(&report) || old.is_overdue != report.is_overdue
            })
        {
            log(&report);
        }
        let change = changed.then(|| Change {
            at: now.seconds(),
            state: report.state,
            cause: report.cause.clone(),
            gap_from: None,
        });

        let mut status = with_outlook(
            report.clone().into_status(self.fixed.clone(), now),
            outlook.clone(),
        );
        if let Some(agent) = &mut status.agent {
            (agent.command, agent.directory) = self.agent.clone();
        }
        if let Some(runtime) = &mut status.runtime {
            runtime.core_confirmed = self.observer.counters.results_accepted.get();
        }
        self.observer.status.send_replace(Some(status.clone()));
        let (record, changes) = &mut *self.desk.waiting.lock();
        *record = Some(status);
        changes.extend(change);
        changes.drain(..changes.len().saturating_sub(history::KEPT));
        let _ = self.bell.try_send(());
        self.last = Some((report, outlook, now.wall));
    }

    /// Waits for the last record to reach the file.
    pub async fn finish(self, deadline: Instant) {
        drop(self.bell);
        let _ = timeout_at(deadline.max(Instant::now() + LAST_WRITE), self.writer).await;
    }

    /// Writes nothing more: the file is another process's.
    pub fn abandon(&self) {
        self.writer.abort();
    }
}

/// A condition's line may count seconds, so a change in that alone waits for the next record.
fn is_alike(old: &Outlook, new: &Outlook) -> bool {
    let [old_codes, new_codes] =
        [old, new].map(|outlook| outlook.conditions.iter().map(|one| &one.code));
    let retrying = |outlook: &Outlook| outlook.retrying_results.as_ref().map(|all| all.count);
    old.episodes == new.episodes
        && old.agent == new.agent
        && old.unresolved_asks == new.unresolved_asks
        && retrying(old) == retrying(new)
        && old_codes.eq(new_codes)
}

/// Adds the fields that are not the link's.
pub fn with_outlook(mut status: Status, outlook: Outlook) -> Status {
    status.awake = gateway_classifier::gateway::awake();
    status.watched_s = Some(outlook.watched.as_secs_f64());
    (status.conditions, status.episodes) = (outlook.conditions, outlook.episodes);
    status.agent = outlook.agent;
    status.ack_first_unresolved = outlook.unresolved_asks;
    status.relay_results_retrying = outlook.retrying_results;
    status
}

fn log(report: &Report) {
    let (state, cause) = (report.state.as_str(), report.cause.as_deref());
    match (report.state, &report.error) {
        (State::BackingOff | State::AuthWait | State::Stalled, Some(error)) => {
            tracing::warn!(state, cause, "{error}")
        }
        _ => tracing::info!(state, "the link is {state}"),
    }
}

/// The fields that stay the same for as long as a process lives.
pub fn fixed_fields(
    workspace: &Workspace,
    entrypoint: Option<&Path>,
    lock: Option<WriterLock>,
    now: Moment,
) -> Status {
    let real = |path: &Path| {
        Some(
            path.canonicalize()
                .unwrap_or(path.to_owned())
                .to_string_lossy()
                .into_owned(),
        )
    };
    let mut runtime = Runtime::default();
    runtime.engine = concat!("remote-gateway-bridge ", env!("CARGO_PKG_VERSION")).to_owned();
    runtime.entrypoint = entrypoint.map(|script| script.to_string_lossy().into_owned());
    let mut status = Status::default();
    status.schema_version = SCHEMA_VERSION;
    status.pid = Some(std::process::id());
    status.proc_start = process::start_mark(std::process::id());
    status.start = jiff::Timestamp::from_second(now.wall as i64)
        .ok()
        .map(|start| start.to_string());
    status.tasks_dir = real(&workspace.tasks);
    status.results_dir = real(&workspace.results);
    status.writer_lock = lock;
    status.ledger_version = Some(ledger::VERSION);
    status.runtime = Some(runtime);
    status
}

async fn write_records(
    settings: Arc<Settings>,
    desk: Arc<Desk>,
    locks: Arc<PollerLocks>,
    clock: Arc<dyn Clock>,
    mut rung: mpsc::Receiver<()>,
) {
    let (mut unwritten, mut failures) = (Vec::new(), Streak::default());
    while rung.recv().await.is_some() {
        let (Some(mut status), changes) = std::mem::take(&mut *desk.waiting.lock()) else {
            continue;
        };
        if status.connected {
            (status.agent_id, status.gateway_binding) = desk.identity.lock().clone();
        }
        let (settings, desk, _hold) = (settings.clone(), desk.clone(), clock.hold("status"));
        let locks = locks.clone();
        let written;
        (written, unwritten) = apart(move || {
            let mut fault = desk.fault.lock();
            status.writer_lock = locks.restore_writer_lock(&settings.workspace);
            let written = write(&settings.workspace, &status, changes, &mut unwritten);
            *fault = written
                .as_ref()
                .err()
                .map(|error| format!("cannot write the status: {error}"));
            (written, unwritten)
        })
        .await;
        match written {
            Ok(()) => failures = Streak::default(),
            Err(error) => {
                if let Some(count) = failures.extend() {
                    tracing::error!("cannot write the status: {error} (time {count})");
                }
            }
        }
    }
}

/// Changes stay in `unwritten` while the disk refuses them, so that the history shows that spell too.
pub fn write(
    workspace: &Workspace,
    status: &Status,
    mut new: Vec<Change>,
    unwritten: &mut Vec<Change>,
) -> io::Result<()> {
    if let Some(first) = new.first_mut() {
        first.gap_from = history::gap_before(workspace, status);
    }
    unwritten.append(&mut new);
    unwritten.drain(..unwritten.len().saturating_sub(history::KEPT));
    status_file::write(&workspace.status_file(), status)?;
    if !unwritten.is_empty() {
        history::extend(workspace, unwritten)?;
        unwritten.clear();
    }
    Ok(())
}
