//! Reads the whole ledger at start, once a day, and when a command has met damage. The daemon's own work touches few of
//! its pages, and would leave damage unseen for months. All of it blocks.

use std::time::{Duration, Instant};

use super::disk::Disk;
use crate::ledger::{Error, Ledger};
use crate::os::threads::Shared;
use crate::workspace::Workspace;

const CHECK_EVERY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Checks {
    /// Which ledger was last checked, by [`super::records::Records::number`], and when.
    last: Option<(u32, Instant)>,
}

impl Checks {
    /// Makes a check if one is due. True if the ledger is damaged, or is no longer in its place.
    pub fn find_trouble(&mut self, workspace: &Workspace, disk: &Shared<Disk>) -> bool {
        let Some(number) = disk.lock().records.number() else {
            return false;
        };
        let is_fresh = |(last, at): (u32, Instant)| last == number && at.elapsed() < CHECK_EVERY;
        if Ledger::take_check_request(workspace) || !self.last.is_some_and(is_fresh) {
            self.last = Some((number, Instant::now()));
            // On a connection of its own, so that tasks are stored meanwhile.
            let outcome = Ledger::read(workspace)
                .and_then(|ledger| ledger.as_ref().map_or(Ok(()), Ledger::check));
            if let Err(Error::Damaged(how)) = outcome {
                disk.lock().records.note_damage(number, how);
            }
        }
        disk.lock().records.is_in_trouble()
    }
}
