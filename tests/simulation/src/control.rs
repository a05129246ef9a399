//! Messages that may be for the bridge itself, and the promise that one it consumes is never a task.

use std::collections::BTreeMap;

use gateway_bridge_core::tasks::{End, Phase, Task};
use gateway_bridge_core::text::tier::Tier;
use serde_json::{Value, json};

use crate::worker::{Job, Kind};
use crate::world::World;

/// Whom each was for, as far as its sender could know.
pub type Said = BTreeMap<String, MeantFor>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MeantFor {
    Bridge,
    /// Unless the cap makes its sender a guest.
    BridgeFromOwner,
    Agent,
    /// It answers something of which the bridge may not know yet, or any more.
    Either,
}

impl World {
    /// The id that the next message will have.
    pub fn next_said(&self) -> String {
        format!("said-{}", self.said.len())
    }

    /// Sends a message at owner tier, which the owner's other agents have too.
    pub fn say(&mut self, sender: &str, room: &str, meant: MeantFor, mut task: Value) {
        let id = self.next_said();
        (task["id"], task["user_id"]) = (json!(id), json!(sender));
        (task["channel_id"], task["access_tier"]) = (json!(room), json!("owner"));
        self.trace(|| format!("== {task} is said"));
        let job = Job::new(room.into(), Tier::Owner, Kind::Silent, "[no-send]".into());
        self.worker.tasks.insert(id.clone(), job);
        self.said.insert(id, meant);
        self.queue_task(task);
    }

    pub fn consumed(&self, id: &str) -> Option<&Task> {
        let task = self.ledger.tasks.get(id);
        task.filter(|task| *task.phase() == Phase::Closed(End::Consumed))
    }

    /// Call it before the ledger has this record.
    pub fn check_consumption(&mut self, task: &Task) {
        let id = task.id.as_str();
        if *task.phase() != Phase::Closed(End::Consumed) {
            return assert!(
                self.consumed(id).is_none(),
                "{id} was consumed, and became a task"
            );
        } else if self.consumed(id).is_none() {
            self.count("consumed messages");
        }
        assert!(
            self.said
                .get(id)
                .is_some_and(|meant| *meant != MeantFor::Agent),
            "{id} was for the agent, and was consumed"
        );
        assert!(
            !self.checks.published.contains_key(id) || self.faults.may_lose_ledger,
            "{id} was a task, and was consumed"
        );
    }

    /// A lease that was left open would end too, once the message was served again. So this is for calm runs.
    pub fn check_consumed_leases(&self) {
        for id in self.said.keys().filter(|id| self.consumed(id).is_some()) {
            let record = self.gateway.leases.record(id).expect("a record");
            assert!(
                record.acks.is_empty() && record.serves.len() == 1,
                "{id} was consumed, and not just closed"
            );
        }
    }

    pub fn check_is_for_agent(&self, id: &str, tier: Tier) {
        let is_for_bridge = match self.said.get(id) {
            Some(MeantFor::Bridge) => true,
            Some(MeantFor::BridgeFromOwner) => tier == Tier::Owner && !self.faults.may_lose_ledger,
            _ => false,
        };
        assert!(!is_for_bridge, "{id} was for the bridge, and became a task");
        self.check_click_for_agent(id);
    }
}
