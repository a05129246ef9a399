//! Answers a host that asks whether the agent and the owner are both in a room.
//!
//! A request stays on disk until its verdict is written, so nothing here needs to outlast the process. Outside
//! sutando there is no timer: the inspection, which runs anyway, starts the first reading.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Action, Bridge, DISK_RETRY, Life};
use crate::conditions::Code;
use crate::room_checks::{MOST_AT_ONCE, Membership, RoomCheck, RoomCheckReport, Verdict};
use crate::sends::{Lane, Send, Subject};
use crate::time::{Instant, Moment};

/// Without a watch. The host waits 6 s.
const READ_EVERY: Duration = Duration::from_secs(1);
/// A writer that keeps asking causes no more readings than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct RoomChecks {
    /// The requests taken up, and when the gateway was asked for each, once it has been.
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

    pub fn asks_about(&self, room: &str) -> bool {
        self.open.keys().any(|check| check.room == room)
    }

    pub fn note_asked(&mut self, room: &str, now: Moment) {
        let open = self.open.iter_mut().filter(|(check, _)| check.room == room);
        open.for_each(|(_, asked_at)| *asked_at = Some(now.wall));
    }

    /// A request that came while the gateway was being asked stays open: the owner may have joined or left since.
    pub fn decide(&mut self, room: &str, found: &Membership) {
        let is_decided =
            |check: &RoomCheck, at: &mut Option<f64>| check.room == room && at.is_some();
        for (check, asked_at) in self.open.extract_if(.., is_decided) {
            self.next_read = Some(Instant::ORIGIN);
            self.unwritten.push(Verdict {
                check,
                found: found.clone(),
                checked_at: asked_at.unwrap_or_default(),
            });
        }
    }
}

impl Bridge {
    pub(super) fn start_room_checks(&mut self, now: Moment) {
        let checks = &mut self.room_checks;
        if checks.next_deadline().is_some_and(|due| due <= now.steady) {
            (checks.is_busy, checks.next_read) = (true, None);
            checks.not_before = now.steady + SHORTEST_PAUSE;
            let verdicts = std::mem::take(&mut checks.unwritten);
            self.actions.push_back(Action::RoomChecks(verdicts));
        }
    }

    pub(super) fn handle_room_checks(&mut self, report: RoomCheckReport, now: Moment) {
        let checks = &mut self.room_checks;
        checks.is_busy = false;
        if self.life != Life::Running {
            return;
        }
        if report.fault.is_some() {
            checks.not_before = now.steady + DISK_RETRY;
        }
        if report.lacks_watch || report.fault.is_some() {
            checks.next_read.get_or_insert(now.steady + READ_EVERY);
        }
        for check in report.waiting {
            self.take_up_room_check(check, now);
        }
        let detail = report.fault.map(|fault| fault.to_string());
        self.find(Code::RoomChecksFailing, detail, now);
    }

    /// One for which there is no room is read again when a verdict is written.
    fn take_up_room_check(&mut self, check: RoomCheck, now: Moment) {
        let checks = &mut self.room_checks;
        if checks.open.len() >= MOST_AT_ONCE
            || checks.open.contains_key(&check)
            || checks.unwritten.iter().any(|done| done.check == check)
        {
            return;
        }
        let room = check.room.clone();
        checks.open.insert(check, None);
        // This has the owner looked up, if they are not known.
        self.wait_for_owner(now);
        self.ask_for_members(&room, now);
    }

    /// This also ends the rest of a check that holds a voice result, which may be longer than the host waits.
    pub(super) fn ask_for_members(&mut self, room: &str, now: Moment) {
        let check = Subject::Members(room.to_owned());
        if self.sends.place_of(&check).is_none() {
            self.sends.queue(&check, Send::unordered(Lane::Other, now));
        }
    }
}
