//! Voice asks, which their speaker may take back until the gateway has accepted an ack.

use gateway_bridge_core::tasks::{End, Phase, Task};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::text::trust::Trust;
use gateway_bridge_core::wire::reply::AskState;
use gateway_bridge_core::wire::request::Outcome;
use serde_json::Value;

use crate::disk::Dir;
use crate::world::World;

impl World {
    /// Now and then, has an ask that was just sent taken back.
    pub fn plan_withdrawal(&mut self, id: &str) {
        self.count("asks");
        let (id, delay) = (id.to_owned(), self.between(0, 400));
        if self.one_in(3) {
            self.after(delay, move |world| {
                if world.gateway.leases.handle_withdrawal(&id) {
                    world.trace(|| format!("== {id} is withdrawn"));
                    world.count("withdrawals");
                }
            });
        }
    }

    pub fn ask_state(&self, id: &str) -> AskState {
        AskState::named(self.gateway.leases.state_of(id).unwrap_or_default())
    }

    /// An ask is published only after an accepted ack, and with the tier that it was held with.
    pub fn check_ask(&self, id: &str, tier: Tier) {
        if !self.worker.tasks[id].is_ack_first {
            return;
        }
        let record = self.gateway.leases.record(id).expect("a task");
        assert!(
            record.acks.iter().any(|ack| ack.accepted),
            "{id} was published without the gateway's consent"
        );
        let mut names = self.disk.names(Dir::State);
        let held = names.find(|name| name.starts_with(&format!(".{id}.txt.")));
        let held = held.and_then(|name| self.disk.file(Dir::State, name));
        assert!(
            held.is_some_and(|file| Trust::read(&file.text).tier == tier),
            "{id} was published with another tier than it was held with"
        );
    }

    /// The gateway would act on these for any task.
    pub fn check_outcome(&self, id: &str, outcome: &Outcome) {
        assert!(
            self.worker.tasks[id].is_ack_first
                || !matches!(outcome, Outcome::Failed | Outcome::Consolidated(_)),
            "{id} is no ask, and was ended as one"
        );
    }

    /// Whether an ask was rightly kept from the agent for good.
    pub fn was_never_to_run(&self, id: &str) -> bool {
        let phase = self.ledger.tasks.get(id).map(|task| task.phase());
        let has_lost_trust = self.worker.tasks[id].is_ack_first
            && phase == Some(&Phase::Closed(End::Failed))
            && !self.checks.published.contains_key(id)
            && self.faults.cap < self.worker.tasks[id].tier;
        has_lost_trust || self.gateway.leases.state_of(id) == Some("withdrawn")
    }

    /// Whether the Python bridge would find all that it needs to finish a held task.
    pub fn is_handed_over(&self, task: &Task) -> bool {
        let listed = |name: &str| {
            let list = serde_json::from_str::<Value>(&self.disk.file(Dir::State, name)?.text);
            list.ok()?.get(task.id.as_str()).cloned()
        };
        listed("remote-task-ack-first.json").is_some()
            && listed("remote-task-ack-first-manifest.json").is_some_and(|entry| {
                let name = entry["staged"].as_str().unwrap_or_default();
                entry["accepted"] != task.awaits_consent()
                    && entry["lease_id"].as_str() == task.lease().id.as_deref()
                    && self.disk.file(Dir::State, name).is_some()
            })
    }
}
