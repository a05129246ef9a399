//! The look over the whole workspace for what would lose the next answer.

use std::path::PathBuf;

use crate::conditions::Code;
use crate::context::Settings;
use crate::host::Host;
use crate::monitor::Monitor;
use crate::time::Moment;

/// What a look over the whole workspace found. Each fault is in words that name the path.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// Why the built-in worker's agent could not be started, if it could not.
    pub agent_fault: Option<String>,
    /// Why one of the three directories cannot be used.
    pub unusable: Option<String>,
    /// The one of them with the least free space, and that space in bytes.
    pub least_free: Option<(PathBuf, u64)>,
    /// Why the status file was not replaced the last time.
    pub status_fault: Option<String>,
    /// Where a ledger lies that was replaced because it was damaged.
    pub damaged_ledger: Option<PathBuf>,
    /// What is wrong with the tier map.
    pub tier_map_fault: Option<String>,
    /// How many of this instance's files lie set aside. `None` if they cannot be listed.
    pub set_aside: Option<usize>,
    /// How many of those the owner is being asked about.
    pub under_review: usize,
    /// What the host's files say.
    pub host: Host,
    /// Whether the bridge runs in a host that has a directory for asking about rooms.
    pub has_room_checks: bool,
}

impl Inspection {
    /// Raises and clears the conditions that it shows.
    pub(super) fn report(self, settings: &Settings, monitor: &mut Monitor, now: Moment) {
        monitor.find(Code::Directory, self.unusable, now);
        monitor.find(Code::StatusFile, self.status_fault, now);
        let damage = |copy: PathBuf| {
            format!(
                "the ledger was damaged, and its sound rows were salvaged; the damaged copy is {}",
                copy.display()
            )
        };
        monitor.find(Code::LedgerDamaged, self.damaged_ledger.map(damage), now);
        monitor.find(Code::TierMap, self.tier_map_fault, now);

        // It takes a quarter more space to end the condition, so that a disk at the edge is one episode.
        let least = settings.least_free_bytes;
        let least = least
            + if monitor.holds(Code::LowDisk) {
                least / 4
            } else {
                0
            };
        let low = self.least_free.filter(|(_, bytes)| *bytes < least);
        let detail = |(path, bytes): (PathBuf, u64)| {
            format!(
                "the disk of {} has {} MiB left",
                path.display(),
                bytes >> 20
            )
        };
        monitor.find(Code::LowDisk, low.map(detail), now);

        if let Some(count) = self
            .set_aside
            .map(|all| all.saturating_sub(self.under_review))
        {
            let path = settings.results_dir.join("undelivered");
            let detail = || format!("{} holds {count} that nobody received", path.display());
            monitor.find(Code::SetAside, (count > 0).then(detail), now);
        }
    }
}
