//! Answers a host that wants to know whether the agent and the owner are both in a room.
//!
//! A request stays on disk until its verdict is written, so nothing here needs to outlast the process. Outside
//! sutando there is no timer: the inspection, which runs anyway, starts the first reading.

use std::collections::BTreeMap;
use std::time::Duration;

use super::room_check_files::{MOST_AT_ONCE, Membership, RoomCheck, RoomCheckReport, Verdict};
use crate::conditions::Code;
use crate::context::Context;
use crate::disk::DISK_RETRY;
use crate::monitor::Monitor;
use crate::time::{Instant, Moment};

/// How often the directory is read if it cannot be watched. The host waits 6 s.
const READ_EVERY: Duration = Duration::from_secs(1);
/// A writer that keeps touching the directory causes no more readings than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct RoomChecks {
    /// The requests taken up, and when the members were requested for each, once they have been.
    open: BTreeMap<RoomCheck, Option<f64>>,
    unwritten: Vec<Verdict>,
    is_busy: bool,
    next_read: Option<Instant>,
    not_before: Instant,
}

impl RoomChecks {
    pub fn handle_touch(&mut self) {
        self.next_read = Some(Instant::ORIGIN);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        Some(
            self.next_read
                .filter(|_| !self.is_busy)?
                .max(self.not_before),
        )
    }

    /// If a reading is due, gives the verdicts to write before it.
    pub fn next_job(&mut self, now: Instant) -> Option<Vec<Verdict>> {
        self.next_deadline().filter(|due| *due <= now)?;
        (self.is_busy, self.next_read, self.not_before) = (true, None, now + SHORTEST_PAUSE);
        Some(std::mem::take(&mut self.unwritten))
    }

    /// Takes in a reading. Gives the rooms whose members are to be checked.
    pub fn handle_report(
        &mut self,
        report: RoomCheckReport,
        context: &Context,
        monitor: &mut Monitor,
        now: Moment,
    ) -> Vec<String> {
        self.is_busy = false;
        if !context.is_running() {
            return Vec::new();
        }
        if report.fault.is_some() {
            self.not_before = now.steady + DISK_RETRY;
        }
        if report.lacks_watch || report.fault.is_some() {
            self.next_read.get_or_insert(now.steady + READ_EVERY);
        }
        monitor.find(
            Code::RoomChecksFailing,
            report.fault.map(|fault| fault.to_string()),
            now,
        );
        let mut rooms = Vec::new();
        for check in report.waiting {
            // A request that is past the limit is read again when a verdict is written.
            if self.open.len() < MOST_AT_ONCE
                && !self.open.contains_key(&check)
                && !self.unwritten.iter().any(|done| done.check == check)
            {
                rooms.push(check.room.clone());
                self.open.insert(check, None);
            }
        }
        rooms
    }

    pub fn is_open_for(&self, room: &str) -> bool {
        self.open.keys().any(|check| check.room == room)
    }

    pub fn note_members_requested(&mut self, room: &str, now: Moment) {
        let open = self.open.iter_mut().filter(|(check, _)| check.room == room);
        open.for_each(|(_, requested_at)| *requested_at = Some(now.wall));
    }

    /// A request that came after the members were requested stays open: the owner may have joined or left since.
    pub fn decide(&mut self, room: &str, found: &Membership) {
        let is_decided =
            |check: &RoomCheck, at: &mut Option<f64>| check.room == room && at.is_some();
        for (check, requested_at) in self.open.extract_if(.., is_decided) {
            self.next_read = Some(Instant::ORIGIN);
            self.unwritten.push(Verdict {
                check,
                found: found.clone(),
                checked_at: requested_at.unwrap_or_default(),
            });
        }
    }
}
