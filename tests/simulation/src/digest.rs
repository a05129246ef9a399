//! A digest of all that the core asks for in one run. A change that only moves code leaves it the same.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use gateway_bridge_core::bridge::Action;

#[derive(Default)]
pub struct Digest {
    actions: DefaultHasher,
    /// The sum of the log's lines, whose order within a moment changes nothing.
    log: u64,
}

impl Digest {
    pub fn add(&mut self, at: Duration, action: &Action) {
        if let Action::Log(line) = action {
            let mut hasher = DefaultHasher::new();
            (at, line.to_string()).hash(&mut hasher);
            self.log = self.log.wrapping_add(hasher.finish());
        } else {
            (at, format!("{action:?}")).hash(&mut self.actions);
        }
    }

    pub fn print(&self, seed: u64) {
        println!("{seed} {:016x} {:016x}", self.actions.finish(), self.log);
    }
}
