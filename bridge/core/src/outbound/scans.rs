//! When the periodic scan comes that stands behind the watch, and how much it looks at.
//!
//! Other programs' files pile up in the results directory. While the watch works, a crowded directory is seldom listed,
//! and the scans between look only for the names that are expected.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::disk::Activity;
use crate::time::Instant;
use crate::wire::ids::LocalId;

/// A watch misses what is written from another host or through some mounts, so the scan is quick while an answer is
/// expected. Otherwise an idle bridge can sleep.
pub(crate) const SCAN: Duration = Duration::from_secs(1);
const SCAN_WHILE_IDLE: Duration = Duration::from_secs(30);
/// A directory with this many names is crowded. Its quick scans look for no more than that in a second.
const CROWD: usize = 500;
/// How long the next listing of a crowded directory waits, for each name and at most.
const REST_FOR_A_NAME: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = Duration::from_secs(10 * 60);
/// How often the files of the queued tasks are looked for.
pub(super) const ROLL_CALL_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Scans {
    next: Instant,
    next_roll_call: Instant,
    pub(super) is_under_way: bool,
    /// Until when the directory is not listed, if it is crowded and watched.
    pub(super) rests_until: Option<Instant>,
    /// Something other than the timer wants a scan, which only a listing satisfies.
    is_listing_wanted: bool,
    /// How many names a scan of the crowded directory has to look for.
    pub(super) expected: usize,
    /// Files that are not ours, or not yet, and when to look at them again.
    passed_over: BTreeMap<String, Instant>,
    /// Results that came before the word that their task was published. No look begins while there is one, or a
    /// later file could overtake it.
    pub(super) early: BTreeMap<LocalId, Option<Activity>>,
}

/// What a scan is to do.
pub(super) struct Scope {
    pub has_roll_call: bool,
    /// The scan looks only for the names that are expected.
    pub is_partial: bool,
}

impl Scans {
    /// Has the directory listed by then.
    pub fn hasten(&mut self, at: Instant) {
        (self.next, self.is_listing_wanted) = (self.next.min(at), true);
    }

    /// Has the next scan come soon, since an answer is expected. `every` is what the user has set.
    pub(super) fn quicken(&mut self, every: Option<Duration>, now: Instant) {
        let for_expected = Duration::from_secs((self.expected / CROWD) as u64);
        self.next = self.next.min(now + every.unwrap_or(SCAN.max(for_expected)));
    }

    /// Has the files of the queued tasks looked for in a moment.
    pub(super) fn call_roll_soon(&mut self, now: Instant) {
        self.next_roll_call = self.next_roll_call.min(now + SCAN);
    }

    pub(super) fn pass_over(&mut self, name: String, until: Instant) {
        self.passed_over.insert(name, until);
    }

    pub(super) fn is_passed_over(&self, name: &str, now: Instant) -> bool {
        self.passed_over.get(name).is_some_and(|until| now < *until)
    }

    /// Undoes [`Self::pass_over`].
    pub(super) fn take_up(&mut self, name: &str) {
        self.passed_over.remove(name);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        (!self.is_under_way).then_some(self.next.min(self.next_roll_call))
    }

    /// Begins a scan if one is due.
    pub(super) fn begin(&mut self, every: Option<Duration>, now: Instant) -> Option<Scope> {
        self.next_deadline().filter(|due| *due <= now)?;
        let has_roll_call = self.next_roll_call <= now;
        if has_roll_call {
            self.next_roll_call = now + ROLL_CALL_EVERY;
        }
        (self.next, self.is_under_way) = (now + every.unwrap_or(SCAN_WHILE_IDLE), true);
        let is_partial = !std::mem::take(&mut self.is_listing_wanted)
            && self.rests_until.is_some_and(|until| now < until);
        Some(Scope {
            has_roll_call,
            is_partial,
        })
    }

    /// Takes in the names of a whole listing.
    pub(super) fn note_listed(&mut self, names: &BTreeSet<&String>, may_rest: bool, now: Instant) {
        self.passed_over.retain(|name, _| names.contains(name));
        self.rests_until = (may_rest && names.len() >= CROWD).then(|| {
            let count = u32::try_from(names.len()).unwrap_or(u32::MAX);
            now + LONGEST_REST.min(REST_FOR_A_NAME * count)
        });
    }
}
