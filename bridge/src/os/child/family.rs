//! Finds and ends all the processes that a child started.
//!
//! A process group does not hold them: `timeout` makes a new one, and agents run each shell command in a new session.
//! Parents do not lead to them either, since an orphan goes to init. So each child also has a mark, which is inherited.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Command;

use super::table::{self, Process};

const MARK_VARIABLE: &str = "BRIDGE_CHILD_MARK";
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// A process that the bridge may not signal could start new ones for ever.
const MOST_ROUNDS: usize = 100;
/// Their ids must fit in the pipe to the sentry.
const MOST_RELEASED: usize = 1000;

/// A number that only one child and its descendants carry.
#[derive(Clone, Copy)]
pub struct Mark(pub u64);

impl Mark {
    pub fn random() -> io::Result<Self> {
        // Some shells take a limit for a signed number.
        Ok(Self(getrandom::u64().map_err(io::Error::other)? >> 1))
    }

    pub fn put_on(self, command: &mut Command) {
        command.env(MARK_VARIABLE, self.0.to_string());
        #[cfg(target_os = "linux")]
        table::mark_by_limit(command, self.0);
    }

    fn is_on(self, process: i32) -> bool {
        #[cfg(target_os = "linux")]
        if table::is_marked_by_limit(process, self.0) {
            return true;
        }
        let wanted = format!("{MARK_VARIABLE}={}", self.0);
        let environment = table::environment(process).unwrap_or_default();
        (environment.split(|byte| *byte == 0)).any(|entry| entry == wanted.as_bytes())
    }
}

/// A child and its descendants. Every method blocks.
pub struct Family {
    mark: Mark,
    child: Option<Pid>,
    /// Kept from one listing to the next, because a member may since have lost the parent that led to it.
    known: BTreeSet<i32>,
    /// These and their descendants have the mark, but are left alone.
    released: BTreeSet<i32>,
}

impl Family {
    pub fn new(mark: Mark, child: Option<Pid>, released: &[i32]) -> Self {
        let known = child.iter().map(|id| id.as_raw_pid()).collect();
        let released = released.iter().copied().collect();
        Self {
            mark,
            child,
            known,
            released,
        }
    }

    /// The processes that only the mark leads to, and their sessions, by which their later orphans are known.
    pub fn detached(mut self) -> Vec<i32> {
        let all = Vec::from_iter(table::process_ids().into_iter().filter_map(table::process));
        add_descendants(&mut self.known, &all);
        let detached = all
            .iter()
            .filter(|one| !self.known.contains(&one.id) && self.mark.is_on(one.id));
        // Every orphan is a child of process 1.
        let ids = detached
            .flat_map(|one| [one.id, one.session])
            .filter(|id| *id > 1);
        BTreeSet::from_iter(ids)
            .into_iter()
            .take(MOST_RELEASED)
            .collect()
    }

    /// Sends SIGTERM, and waits at most `patience` for all to exit.
    pub fn terminate(&mut self, patience: Duration) {
        let mut living = self.living();
        living.iter().for_each(|id| signal(*id, Signal::TERM));
        let start = Instant::now();
        while !living.is_empty() && start.elapsed() < patience {
            std::thread::sleep(LOOK_AGAIN);
            living.retain(|id| table::process(*id).is_some());
        }
    }

    /// Sends SIGKILL, and then to whatever was started meanwhile.
    pub fn kill(&mut self) {
        let mut killed = BTreeSet::new();
        for _ in 0..MOST_ROUNDS {
            let mut living = self.living();
            living.retain(|id| killed.insert(*id));
            if living.is_empty() {
                break;
            }
            living.iter().for_each(|id| signal(*id, Signal::KILL));
        }
        // This much works even where processes cannot be listed.
        if let Some(child) = self.child {
            let _ = kill_process_group(child, Signal::KILL);
        }
    }

    fn living(&mut self) -> Vec<i32> {
        let ids = table::process_ids();
        let marked = Vec::from_iter(ids.iter().copied().filter(|id| self.mark.is_on(*id)));
        let all: Vec<_> = ids.into_iter().filter_map(table::process).collect();
        add_descendants(&mut self.released, &all);
        (self.known).extend(marked.iter().filter(|id| !self.released.contains(id)));
        add_descendants(&mut self.known, &all);
        let ids = all.iter().map(|process| process.id);
        ids.filter(|id| self.known.contains(id)).collect()
    }
}

fn signal(id: i32, signal: Signal) {
    if let Some(id) = Pid::from_raw(id) {
        let _ = kill_process(id, signal);
    }
}

/// Adds each process whose parent is a member, or whose session a member began.
///
/// To share a session with a member is not enough: on macOS, `open` passes the mark to an application in launchd's.
fn add_descendants(members: &mut BTreeSet<i32>, all: &[Process]) {
    loop {
        let before = members.len();
        for process in all {
            if members.contains(&process.parent) || members.contains(&process.session) {
                members.insert(process.id);
            }
        }
        if members.len() == before {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_and_sessions_lead_to_descendants_and_never_to_strangers() {
        let all = [
            (5, 21, 5),   // A grandchild whose id has wrapped around.
            (10, 1, 10),  // The bridge.
            (20, 10, 20), // The child.
            (21, 20, 21),
            (22, 1, 20), // Orphans.
            (23, 1, 5),
            (30, 10, 30), // Another child.
            (40, 1, 1),   // A marked application, and its neighbour.
            (41, 1, 1),
        ]
        .map(|(id, parent, session)| Process {
            id,
            parent,
            session,
        });
        let mut members = BTreeSet::from([20, 40]);
        add_descendants(&mut members, &all);
        assert_eq!(members, BTreeSet::from([5, 20, 21, 22, 23, 40]));
    }
}
