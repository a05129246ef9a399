//! A host that asks, in bursts, whether a voice session may be bound to the voice room.

use std::collections::BTreeMap;
use std::time::Duration;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::host::{MOST_AT_ONCE, RoomCheck, RoomCheckReport, Verdict};

use crate::Defect;
use crate::host::VOICE_ROOM;
use crate::world::World;

#[derive(Default)]
pub struct RoomChecks {
    /// Whether the directory does.
    pub exists: bool,
    pub is_watched: bool,
    /// The requests in it, and when each was written.
    waiting: BTreeMap<RoomCheck, Duration>,
}

impl World {
    pub fn plan_room_checks(&mut self, span_ms: u64) {
        self.room_checks.exists = self.random.bool();
        for burst in 0..self.random.u8(..4) {
            let at = self.between(0, span_ms);
            for number in 0..self.random.usize(1..=2 * MOST_AT_ONCE) {
                let check = RoomCheck {
                    key: format!("{burst}-{number}"),
                    room: VOICE_ROOM.to_owned(),
                };
                let at = at + self.between(0, 300);
                self.after(at, |world| world.ask_about_room(check));
            }
        }
    }

    fn ask_about_room(&mut self, check: RoomCheck) {
        self.room_checks.exists = true;
        self.room_checks.waiting.insert(check, self.awake);
        if self.room_checks.is_watched && !(self.faults.are_on && self.one_in(10)) {
            self.tell(Event::RoomChecksTouched);
        }
    }

    pub fn answer_room_checks(&mut self, verdicts: &[Verdict]) -> RoomCheckReport {
        assert!(self.room_checks.exists, "a missing directory was read");
        assert!(verdicts.len() <= 2 * MOST_AT_ONCE, "verdicts pile up");
        self.room_checks.is_watched = self.process.can_watch;
        let fault = self.fail_now_and_then().err();
        if fault.is_none() && self.options.defect != Some(Defect::VerdictsDropped) {
            verdicts.iter().for_each(|one| self.take_verdict(one));
        }
        let waiting = self.room_checks.waiting.keys().take(MOST_AT_ONCE);
        RoomCheckReport {
            waiting: waiting.cloned().collect(),
            lacks_watch: !self.process.can_watch,
            fault,
        }
    }

    fn take_verdict(&mut self, verdict: &Verdict) {
        let asked_at = self.room_checks.waiting.remove(&verdict.check);
        assert!(asked_at.is_some(), "a request was answered twice");
        if verdict.confirms() {
            assert!(
                self.host.owner_seen_at >= asked_at,
                "a room was confirmed without the owner being seen in it since the request"
            );
            self.count("rooms confirmed");
        } else {
            self.count("rooms refused");
        }
    }

    pub fn unanswered_room_check(&self) -> Option<String> {
        let (check, _) = self.room_checks.waiting.first_key_value()?;
        Some(format!("the request {} was never answered", check.key))
    }
}
