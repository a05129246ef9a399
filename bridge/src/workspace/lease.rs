//! The lock record that this bridge and the Python one both obey. An `flock` alone does not stop that one.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gateway_status::WriterLock;
use serde::Deserialize;
use serde_json::json;

use super::Workspace;
use crate::os::lock::{LockError, lock_file};
use crate::os::{files, process};

/// How often the holder must renew the record.
pub const RENEW_EVERY: Duration = Duration::from_secs(30);
/// A record this old is anyone's.
const EXPIRES_S: f64 = 90.0;
/// Others hold the guard only for one read and write.
const GUARD_PATIENCE: Duration = Duration::from_secs(1);

/// This process's claim to be the workspace's one poller.
pub struct Lease {
    path: PathBuf,
    role: String,
    workspace: PathBuf,
    me: Holder,
    acquired_at: u64,
    /// False while the disk has had no space for the record, which may then still name an earlier holder.
    recorded: AtomicBool,
}

/// Who a record names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Holder {
    /// The process.
    pub pid: u32,
    /// Its host.
    pub host: String,
    heartbeat_at: f64,
    proc_start: Option<String>,
    retained: serde_json::Value,
    writer_lock: Option<WriterLock>,
}

impl Lease {
    /// Takes the lease. `writer_lock` is the workspace's lock that dies with its process, already held.
    /// `label` replaces the name of this machine.
    pub fn acquire(
        label: Option<String>,
        workspace: &Workspace,
        writer_lock: Option<WriterLock>,
        now: f64,
    ) -> Result<Self, LockError> {
        let pid = std::process::id();
        let lease = Self {
            path: path(workspace),
            role: role(workspace),
            workspace: workspace.root().to_owned(),
            me: Holder {
                pid,
                host: label.unwrap_or_else(process::host),
                proc_start: process::start_mark(pid),
                writer_lock,
                ..Holder::default()
            },
            acquired_at: now as u64,
            recorded: AtomicBool::new(false),
        };
        match lease.renew(now) {
            // Nobody holds it, answers may be waiting, and a later renewal will write it.
            Err(LockError::Io(error))
                if matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                ) =>
            {
                tracing::warn!("cannot write the lock record yet: {error}");
            }
            outcome => outcome?,
        }
        Ok(lease)
    }

    /// Renews it. [`LockError::Held`] means that another process has taken it.
    pub fn renew(&self, now: f64) -> Result<(), LockError> {
        if self.recorded.load(Ordering::Relaxed) {
            return self.write_unless(now, |holder| !holder.is(&self.me));
        }
        self.write_unless(now, |holder| holder.keeps_out(&self.me, now))?;
        self.recorded.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Deletes the record, if it is still ours.
    pub fn release(&self) -> io::Result<()> {
        let _guard = self.guard()?;
        if read(&self.path).is_some_and(|holder| holder.is(&self.me)) {
            std::fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    fn write_unless(&self, now: f64, stands: impl Fn(&Holder) -> bool) -> Result<(), LockError> {
        let _guard = self.guard()?;
        if let Some(holder) = read(&self.path).filter(stands) {
            return Err(LockError::Held(format!(
                "{holder} holds {}",
                self.path.display()
            )));
        }
        let mut record = json!({
            "role": self.role,
            "pid": self.me.pid,
            "host": self.me.host,
            "workspace": self.workspace.to_string_lossy(),
            "acquired_at": self.acquired_at,
            "heartbeat_at": now as u64,
            "schema_version": 1,
            "writer_lock": self.me.writer_lock,
        });
        // Read afresh, since sutando compares the whole mark, and on macOS a part of it moves with the clock.
        if let Some(mark) = process::start_mark(self.me.pid).or(self.me.proc_start.clone()) {
            record["proc_start"] = mark.into();
        }
        Ok(files::replace(&self.path, record.to_string().as_bytes())
            .map_err(files::at(&self.path))?)
    }

    fn guard(&self) -> io::Result<std::fs::File> {
        let path = self.path.with_added_extension("guard");
        lock_file(&path, GUARD_PATIENCE)?
            .ok_or_else(|| files::at(&path)(io::Error::other("it stays locked")))
    }
}

/// Who the workspace's record names, alive or not.
pub fn holder(workspace: &Workspace) -> Option<Holder> {
    read(&path(workspace))
}

/// The holder that would keep a bridge on this host from starting now.
pub fn living_holder(workspace: &Workspace, now: f64) -> Option<Holder> {
    let me = Holder {
        host: process::host(),
        ..Holder::default()
    };
    holder(workspace).filter(|holder| holder.keeps_out(&me, now))
}

impl Holder {
    fn keeps_out(&self, me: &Self, now: f64) -> bool {
        let mut me = me.clone();
        // Inside sutando, a record has this machine's label in place of its host name.
        if self.host != me.host {
            me.host = gateway_classifier::heartbeat::host_label();
        }
        self.still_applies(&me, now, is_that_process)
    }

    fn still_applies(&self, me: &Self, now: f64, is_that_process: impl Fn(&Self) -> bool) -> bool {
        let retained = !self.retained.is_null() && self.retained != false;
        // Holding its lock proves it dead, even across containers with other names and ids.
        let lock_is_ours = self.writer_lock.is_some() && self.writer_lock == me.writer_lock;
        let gone = lock_is_ours || (self.host == me.host && !retained && !is_that_process(self));
        now - self.heartbeat_at < EXPIRES_S && !gone
    }

    fn is(&self, other: &Self) -> bool {
        let is_same_start = match (&self.proc_start, &other.proc_start) {
            (Some(one), Some(other)) => process::is_same_start(one, other),
            (one, other) => one == other,
        };
        (self.pid, &self.host) == (other.pid, &other.host) && is_same_start
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "process {} on {}",
            self.pid,
            self.host.escape_debug()
        )
    }
}

fn is_that_process(holder: &Holder) -> bool {
    let marks = holder
        .proc_start
        .as_ref()
        .zip(process::start_mark(holder.pid));
    process::is_running(holder.pid)
        && marks.is_none_or(|(recorded, found)| process::is_same_start(recorded, &found))
}

fn read(path: &std::path::Path) -> Option<Holder> {
    files::read_json(path, files::SETTINGS_LIMIT).ok()?
}

fn role(workspace: &Workspace) -> String {
    format!("gateway-bridge{}", workspace.instance.suffix())
}

/// That `state` is literal, whatever the state directory is called.
pub(super) fn directory(workspace: &Workspace) -> PathBuf {
    workspace.root().join("state/locks")
}

fn path(workspace: &Workspace) -> PathBuf {
    directory(workspace).join(format!("{}.lock", role(workspace)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_could_not_be_written_at_first_replaces_a_stale_one_but_once_written_yields() {
        let root = tempfile::tempdir().unwrap();
        let [tasks, results, state] =
            ["tasks", "results", "state"].map(|name| root.path().join(name));
        let workspace = Workspace {
            tasks,
            results,
            state,
            instance: Default::default(),
        };
        let lease = Lease::acquire(None, &workspace, None, 1000.0).unwrap();
        files::replace(
            &path(&workspace),
            br#"{"pid": 1, "host": "there", "heartbeat_at": 0}"#,
        )
        .unwrap();
        assert!(matches!(lease.renew(1000.0), Err(LockError::Held(_))));
        lease.recorded.store(false, Ordering::Relaxed);
        lease.renew(1000.0).unwrap();
        assert_eq!(holder(&workspace).unwrap().pid, std::process::id());
    }

    #[test]
    fn a_holder_on_a_mac_is_the_same_after_the_clock_was_set() {
        let holder = |mark: &str| Holder {
            proc_start: Some(mark.to_owned()),
            ..Holder::default()
        };
        for (one, other, is_same) in [
            ("darwin-1.000001:5.000005", "darwin-2.000002:5.000005", true),
            (
                "darwin-1.000001:5.000005",
                "darwin-1.000001:5.000006",
                false,
            ),
            ("one-boot:5", "another-boot:5", false),
        ] {
            assert_eq!(holder(one).is(&holder(other)), is_same, "{other}");
        }
    }

    #[test]
    fn a_record_stands_until_it_expires_or_its_process_is_known_to_be_gone() {
        let lock = Some(WriterLock::new("lock".to_owned(), 7));
        let me = Holder {
            host: "here".to_owned(),
            writer_lock: lock.clone(),
            ..Holder::default()
        };
        let local = Holder {
            host: "here".to_owned(),
            heartbeat_at: 1000.0,
            ..Holder::default()
        };
        let remote = Holder {
            host: "there".to_owned(),
            ..local.clone()
        };

        assert!(local.still_applies(&me, 1089.0, |_| true));
        assert!(!local.still_applies(&me, 1090.0, |_| true));
        assert!(!local.still_applies(&me, 1000.0, |_| false));
        assert!(
            Holder {
                retained: true.into(),
                ..local
            }
            .still_applies(&me, 1000.0, |_| false)
        );
        assert!(remote.still_applies(&me, 1000.0, |_| false));
        assert!(
            !Holder {
                writer_lock: lock,
                ..remote
            }
            .still_applies(&me, 1000.0, |_| true)
        );
    }
}
