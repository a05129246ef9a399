//! Messages that name no room, and that are another lane's or another channel's for now.
//!
//! Such a file is read once. After that only the host's files are, at each inspection, until they make it ours.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Bridge;
use super::files::{File, Kind};
use crate::host::Host;
use crate::sends::FileId;
use crate::text::proactive;
use crate::time::Moment;

/// Without a watch, only reading it shows that another message has come under the same name.
const READ_AGAIN: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Leaving {
    /// As of the last look at a message.
    pub host: Host,
    /// When each was written, by name.
    left: BTreeMap<String, u64>,
}

impl Leaving {
    pub fn forget_unless_listed(&mut self, names: &BTreeSet<&String>) {
        self.left.retain(|name, _| names.contains(name));
    }
}

impl Bridge {
    /// Whether a file is a message that another bridge is to take if it names no room.
    pub(super) fn is_anothers(&self, file: &File, written: u64, now: Moment) -> bool {
        // One that is claimed is out of the others' sight, so it stays ours.
        matches!(file.kind, Kind::Message { record: None, .. })
            && !self.takes(&file.name, written, &self.leaving.host, now)
    }

    fn takes(&self, name: &str, written: u64, host: &Host, now: Moment) -> bool {
        let (stem, instance) = (name.trim_end_matches(".txt"), &self.settings.instance);
        match proactive::task_of_note(stem) {
            Some(id) => instance.parse_local(id).is_some(),
            None => {
                *instance == host.primary_lane
                    && (proactive::is_for_gateway(stem)
                        || !host.leaves_to_another_channel(written, now.nanoseconds()))
            }
        }
    }

    pub(super) fn leave_for_now(&mut self, id: FileId, written: u64, now: Moment) {
        if let Some(file) = self.drop_file(id) {
            self.leaving.left.insert(file.name.clone(), written);
            self.scans.pass_over(file.name, now.steady + READ_AGAIN);
        }
    }

    /// Looks again at each message that is still there, and that has become ours.
    pub(super) fn take_up_left_messages(&mut self, host: &Host, now: Moment) {
        let mut left = std::mem::take(&mut self.leaving.left);
        let ours = left.extract_if(.., |name, written| self.takes(name, *written, host, now));
        for (name, _) in ours.collect::<Vec<_>>() {
            self.scans.pass_over(name, now.steady);
            self.scans.hasten(now.steady);
        }
        self.leaving.left = left;
    }
}
