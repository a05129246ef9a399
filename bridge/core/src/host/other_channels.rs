//! Messages that name no room, and that are another lane's or another channel's for now.
//!
//! Such a file is read once. After that only the host's files are, at each inspection, until they make it ours.

use std::collections::{BTreeMap, BTreeSet};

use super::lanes::Host;
use crate::text::proactive;
use crate::time::Moment;
use crate::wire::ids::Instance;

#[derive(Debug, Default)]
pub(crate) struct OtherChannels {
    /// What the host's files said at the last look at a message.
    pub host: Host,
    /// When each message that was left was written, by name.
    left: BTreeMap<String, u64>,
}

impl OtherChannels {
    /// Whether this instance is to send the message of this name, should it name no room.
    pub fn is_ours(&self, name: &str, written: u64, instance: &Instance, now: Moment) -> bool {
        is_ours(name, written, instance, &self.host, now)
    }

    pub fn leave(&mut self, name: String, written: u64) {
        self.left.insert(name, written);
    }

    pub fn forget_unless_listed(&mut self, names: &BTreeSet<&String>) {
        self.left.retain(|name, _| names.contains(name));
    }

    /// The messages that were left, and that the host's files now make ours.
    pub fn take_up(&mut self, host: &Host, instance: &Instance, now: Moment) -> Vec<String> {
        let ours = (self.left).extract_if(.., |name, written| {
            is_ours(name, *written, instance, host, now)
        });
        ours.map(|(name, _)| name).collect()
    }
}

fn is_ours(name: &str, written: u64, instance: &Instance, host: &Host, now: Moment) -> bool {
    let stem = name.trim_end_matches(".txt");
    match proactive::task_of_note(stem) {
        Some(id) => instance.parse_local(id).is_some(),
        None => {
            *instance == host.primary_lane
                && (proactive::is_for_gateway(stem)
                    || !host.leaves_to_another_channel(written, now.nanoseconds()))
        }
    }
}
