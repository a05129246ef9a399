//! Says that the bridge cannot run until a person acts: in the status file, and by the notify command.

use std::path::PathBuf;
use std::process::Stdio;

use gateway_bridge_core::conditions::Conditions;
use gateway_bridge_core::health::Outlook;
use gateway_bridge_core::health::episodes::Episodes;
use gateway_bridge_core::link::Report;
use gateway_bridge_core::retry::Ladder;
use gateway_bridge_core::time::Instant;
use gateway_status::{State, cause};

use super::poller_locks::PollerLocks;
use super::publisher::{self, fixed_fields};
use crate::clock::Moment;
use crate::config::Hook;
use crate::gateway::Secrets;
use crate::hook;
use crate::workspace::history::Change;
use crate::workspace::locks::{LockError, StatusLock};
use crate::workspace::status_file::{self, Writer};
use crate::workspace::{Workspace, lease};

/// The process must exit, so what fails this often is left to the next start.
const NOTIFY_TRIES: u32 = 3;

/// How a host started the process. It is known even when the other settings are refused.
#[derive(Default)]
pub(crate) struct Launch {
    pub entrypoint: Option<PathBuf>,
    pub host_label: Option<String>,
}

/// Records that the process refused its settings, unless another bridge owns the status file. Blocks.
/// It also tells a person, unless an earlier start has.
pub(crate) fn refuse(
    workspace: &Workspace,
    launch: &Launch,
    why: &str,
    notify: Option<(&Hook, &Secrets)>,
    now: Moment,
) {
    let memory = status_file::recall(&workspace.status_file());
    let mut outlook = status_file::recall_outlook(&workspace.status_file(), now.wall);
    let report = Report {
        state: State::Stopped,
        since: now.seconds(),
        last_ok_ts: memory.last_ok_ts,
        backoff_s: 0,
        cause: Some(cause::CONFIG.to_owned()),
        error: Some(format!("FATAL: {why}")),
        rejected_status: memory.rejected_status,
        reenroll: None,
        cause_detail: None,
        is_overdue: false,
    };
    let mut episodes = Episodes::resume(&outlook.episodes, outlook.watched);
    episodes.observe(
        &report,
        &Conditions::default(),
        Instant::ORIGIN,
        outlook.watched,
    );
    let change = Change {
        at: report.since,
        state: report.state,
        cause: report.cause.clone(),
        gap_from: None,
    };
    let is_ours = record(workspace, launch, &report, &outlook, vec![change], now);
    let (true, Some((command, secrets)), Some(notice)) =
        (is_ours, notify, episodes.next_alert(outlook.watched))
    else {
        return;
    };
    // No lock is held meanwhile, so that a start with mended settings need not wait.
    for failures in 1..=NOTIFY_TRIES {
        match hook::notify(
            command,
            &notice,
            &workspace.instance,
            secrets,
            Stdio::null(),
        ) {
            Ok(()) => {
                episodes.handle_end(true, outlook.watched);
                outlook.episodes = episodes.records();
                record(workspace, launch, &report, &outlook, Vec::new(), now);
                return;
            }
            Err(why) => tracing::warn!("cannot notify (REMOTE_BRIDGE_NOTIFY): {why}"),
        }
        if failures < NOTIFY_TRIES {
            std::thread::sleep(Ladder::POLL.delay(failures, None));
        }
    }
}

/// False if the workspace is another bridge's.
fn record(
    workspace: &Workspace,
    launch: &Launch,
    report: &Report,
    outlook: &Outlook,
    changes: Vec<Change>,
    now: Moment,
) -> bool {
    let write = |lock| {
        let fixed = fixed_fields(workspace, launch.entrypoint.as_deref(), lock, now);
        let mut status = report.clone().into_status(fixed, now);
        // This process has touched no ledger, and the next start must still learn who last kept the workspace.
        status.ledger_version =
            Writer::at(&workspace.status_file()).map_or(Some(0), |last| last.ledger_version);
        // The refusal is on its way to the terminal, whatever happens here.
        let _ = publisher::write(
            workspace,
            &publisher::with_outlook(status, outlook.clone()),
            changes,
            &mut Vec::new(),
        );
    };
    match PollerLocks::of_workspace(workspace, launch.host_label.clone(), now.wall) {
        Ok(locks) => {
            write(locks.writer_lock());
            locks.release();
        }
        Err(LockError::Held(_)) => return false,
        Err(LockError::Io(_)) if lease::living_holder(workspace, now.wall).is_some() => {
            return false;
        }
        // A lock that cannot be used may be the very fault. The old record would call for one restart after another.
        Err(LockError::Io(_)) => match StatusLock::acquire(workspace) {
            Ok(lock) => write(Some(lock.name.clone())),
            Err(LockError::Held(_)) => return false,
            Err(LockError::Io(_)) => write(None),
        },
    }
    true
}
