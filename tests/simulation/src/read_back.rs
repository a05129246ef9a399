//! Answers that the gateway posts some time after it has accepted them, or never.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gateway_bridge_core::tasks::{Happening, Phase, Reason};
use gateway_bridge_core::wire::reply::Delivery;
use gateway_bridge_core::wire::reply::{Reply, ResultReply};
use gateway_bridge_core::wire::request::Request;

use crate::disk::Dir;
use crate::worker::Kind;
use crate::world::World;

#[derive(Default)]
pub struct ReadBack {
    is_offered: bool,
    /// What each accepted answer comes to, and for how many more readings it is pending.
    fates: BTreeMap<String, (Delivery, u32)>,
    /// The readings that this process has had of each.
    readings: BTreeMap<String, (u32, u32)>,
    /// Those of which the bridge's last reading was a failure.
    known_dead: BTreeSet<String>,
}

impl ReadBack {
    pub fn new(random: &mut Rng) -> Self {
        Self {
            is_offered: random.bool(),
            ..Self::default()
        }
    }
}

impl World {
    /// Posts an answer that has just been recorded, unless that is to fail.
    pub fn deliver(&mut self, id: &str, body: &str) {
        let is_plain = self.worker.tasks[id].kind == Kind::Plain && body.contains("<answer ");
        let fate = if self.read_back.is_offered && is_plain && self.one_in(4) {
            self.count("dead answers");
            Delivery::Failed("send-failed".to_owned())
        } else {
            self.post_in_room(self.worker.room_of(id), body);
            Delivery::Delivered
        };
        let pending = self.random.u32(..8);
        self.read_back.fates.insert(id.to_owned(), (fate, pending));
    }

    pub fn acceptance(&self, is_duplicate: bool) -> Reply {
        Reply::Result(Ok(ResultReply::Accepted {
            is_duplicate,
            is_readable: self.read_back.is_offered,
        }))
    }

    pub fn read_delivery(&mut self, id: &str) -> Delivery {
        match self.read_back.fates.get_mut(id) {
            Some((fate, 0)) => fate.clone(),
            Some((_, pending)) => {
                *pending -= 1;
                Delivery::Pending
            }
            None => Delivery::Unknown,
        }
    }

    /// Call it with each reply that reaches the bridge.
    pub fn note_reading(&mut self, request: &Request, reply: &Reply) {
        let Request::Delivery(id) = request else {
            return;
        };
        let (life, state) = (self.process.life, &mut self.read_back);
        let readings = state.readings.entry(id.to_string()).or_default();
        *readings = (
            life,
            if readings.0 == life {
                readings.1 + 1
            } else {
                1
            },
        );
        assert!(
            readings.1 <= 6 || self.faults.may_lose_ledger,
            "{id} was read back over six times"
        );
        match reply {
            Reply::Delivery(Ok(Delivery::Failed(_))) => state.known_dead.insert(id.to_string()),
            _ => state.known_dead.remove(id.as_str()),
        };
    }

    /// Whether the gateway dropped a task's answer. If the bridge was told, it must have kept it.
    pub fn check_delivery(&self, id: &str) -> bool {
        let task = &self.ledger.tasks[id];
        let fate = self.read_back.fates.get(task.wire_id.as_str());
        let is_dead = matches!(fate, Some((Delivery::Failed(_), _)));
        let mut steps = task.story.steps().iter();
        assert!(
            !steps.any(|step| step.what == Happening::Delivered) || fate.is_some() && !is_dead,
            "{id} is said to be delivered, and is not"
        );
        let is_set_aside = matches!(task.phase(), Phase::SetAside(Reason::SendFailed(_)));
        assert!(is_dead || !is_set_aside, "{id} was set aside for nothing");
        let is_kept = (self.file_with(Dir::Undelivered, &format!("<answer {id}>"))).is_some()
            || self.checks.lost_with_the_power.contains(id);
        assert!(
            !self.read_back.known_dead.contains(id) || is_set_aside && is_kept,
            "the answer to {id} is known to be dead, and was not kept: {task:?}"
        );
        is_dead
    }

    /// Whether the gateway accepted a task's answer and never posted it.
    pub fn was_dropped(&self, id: &str) -> bool {
        matches!(self.read_back.fates.get(id), Some((Delivery::Failed(_), _)))
    }
}
