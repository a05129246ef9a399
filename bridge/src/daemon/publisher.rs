//! Turns the link's reports into the status file, the history and the log.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gateway_status::{Runtime, SCHEMA_VERSION, State, Status, WriterLock, cause};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Observer;
use super::poller_locks::PollerLocks;
use crate::clock::Moment;
use crate::config::Settings;
use crate::ledger;
use crate::os::threads::blocking;
use crate::workspace::history::{self, Change};
use crate::workspace::{Workspace, process, status_file};
use gateway_bridge_core::link::Report;
use gateway_bridge_core::retry::Streak;

/// Just over an idle poll, which writes a record anyway. With the link's tick on top, none grows 30 s old.
const REFRESH_S: f64 = 26.0;
/// How long a stop waits for its last record, on a disk that hangs.
const LAST_WRITE: Duration = Duration::from_millis(500);

pub struct Publisher {
    /// The fields that never change.
    fixed: Status,
    last: Option<(Report, f64)>,
    observer: Observer,
    records: mpsc::UnboundedSender<(Status, Option<Change>)>,
    writer: AbortOnDropHandle<()>,
}

impl Publisher {
    /// Writing is a job of its own, so that a slow disk delays no poll.
    pub fn start(settings: Arc<Settings>, mut fixed: Status, observer: Observer) -> Self {
        fixed.gateway = Some(settings.credential.url.to_string());
        fixed.launched_via = Some(
            if settings.supervised {
                "supervised"
            } else {
                "bare"
            }
            .to_owned(),
        );
        let (records, queue) = mpsc::unbounded_channel();
        Self {
            fixed,
            last: None,
            observer,
            records,
            writer: AbortOnDropHandle::new(tokio::spawn(write_records(settings, queue))),
        }
    }

    /// Publishes the report if it is news, or if the last record is growing old.
    pub fn publish(&mut self, report: Report, now: gateway_bridge_core::time::Moment) {
        let last = self.last.as_ref();
        if last
            .is_some_and(|(old, at)| *old == report && (0.0..REFRESH_S).contains(&(now.wall - at)))
        {
            return;
        }
        let old = last.map(|(old, _)| old);
        let changed =
            old.is_none_or(|old| (old.state, &old.cause) != (report.state, &report.cause));
        let stalls = |report: &Report| {
            report
                .error
                .as_ref()
                .is_some_and(|error| error.starts_with("stalled:"))
        };
        let relink = |report: &Report| {
            report
                .reenroll
                .as_ref()
                .map(|claim| (claim.approval_code.clone(), claim.refused_status))
        };
        if changed
            || old
                .is_some_and(|old| relink(old) != relink(&report) || stalls(old) != stalls(&report))
        {
            log(&report);
        }
        let change = changed.then(|| Change {
            at: now.seconds(),
            state: report.state,
            cause: report.cause.clone(),
            gap_from: None,
        });

        let mut status = report.clone().into_status(self.fixed.clone(), now);
        if let Some(runtime) = &mut status.runtime {
            runtime.core_confirmed = self.observer.counters.results_accepted.get();
        }
        self.observer.status.send_replace(Some(status.clone()));
        let _ = self.records.send((status, change));
        self.last = Some((report, now.wall));
    }

    /// Waits for the last record to reach the file.
    pub async fn finish(self) {
        drop(self.records);
        let _ = tokio::time::timeout(LAST_WRITE, self.writer).await;
    }

    /// Writes nothing more: the file is another process's.
    pub fn abandon(&self) {
        self.writer.abort();
    }
}

/// Records that the process refused its settings, unless another bridge owns the status file. Blocks.
pub fn report_refusal(workspace: &Workspace, why: &str, now: Moment) {
    let Ok(locks) = PollerLocks::of_workspace(workspace, now.wall) else {
        return;
    };
    let memory = status_file::recall(&workspace.status_file());
    let report = Report {
        state: State::Stopped,
        since: now.seconds(),
        last_ok_ts: memory.last_ok_ts,
        backoff_s: 0,
        cause: Some(cause::CONFIG.to_owned()),
        error: Some(format!("FATAL: {why}")),
        rejected_status: memory.rejected_status,
        reenroll: None,
    };
    let change = Change {
        at: report.since,
        state: report.state,
        cause: report.cause.clone(),
        gap_from: None,
    };
    let status = report.into_status(fixed_fields(workspace, locks.writer_lock(), now), now);
    // The refusal is on its way to the terminal, whatever happens here.
    let _ = write(workspace, &status, vec![change], &mut Vec::new());
    locks.release();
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
pub fn fixed_fields(workspace: &Workspace, lock: Option<WriterLock>, now: Moment) -> Status {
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
    mut queue: mpsc::UnboundedReceiver<(Status, Option<Change>)>,
) {
    let (mut waiting, mut unwritten, mut failures) = (Vec::new(), Vec::new(), Streak::default());
    while queue.recv_many(&mut waiting, usize::MAX).await > 0 {
        let (mut records, changes): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
        let (Some(mut status), settings) = (records.pop(), settings.clone()) else {
            continue;
        };
        let written;
        (written, unwritten) = blocking(move || {
            status.agent_id = status
                .connected
                .then(|| settings.identity.agent_id())
                .flatten();
            (
                write(
                    &settings.workspace,
                    &status,
                    changes.into_iter().flatten().collect(),
                    &mut unwritten,
                ),
                unwritten,
            )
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
fn write(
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
