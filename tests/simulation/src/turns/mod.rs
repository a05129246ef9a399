//! The runs in which the bridge has a built-in worker: its `agent`, the `people` who write to it, and its `promises`.

mod agent;
mod people;
mod promises;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::context::Worker;
use gateway_bridge_core::disk::{Activity, Fault, Findings, Lookup};
use gateway_bridge_core::tasks::Phase;
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::ids::{ConversationId, LocalId};

use self::agent::Agent;
use self::people::{Message, TEAMMATE};
use self::promises::Promises;
use crate::disk::Dir;
use crate::world::World;

/// It marks what only the owner may read: a tool's title, a request for permission, the reason for a failure.
const PRIVATE: &str = "PRIVATE";

#[derive(Default)]
pub struct Turns {
    /// `None` in the runs whose worker is another program.
    pub worker: Option<Worker>,
    /// Until when the agent may misbehave, even in a run that has no other fault.
    rough_until: Duration,
    messages: BTreeMap<String, Message>,
    agent: Agent,
    promises: Promises,
}

impl Turns {
    /// One seed in five has a built-in worker.
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(!seed);
        let worker = (seed % 5 == 4).then(|| Worker {
            remembers: random.u8(..3) > 0,
            least_tier: [Tier::Owner, Tier::Guest][random.usize(..2)],
            jobs: [1, 2, 4][random.usize(..3)],
            timeout: Duration::from_secs([20, 90][random.usize(..2)]),
            directory: Vec::new(),
        });
        Self {
            worker,
            ..Self::default()
        }
    }

    pub fn are_on(&self) -> bool {
        self.worker.is_some()
    }

    fn settings(&self) -> &Worker {
        self.worker.as_ref().expect("a built-in worker")
    }
}

impl World {
    pub fn plan_turns(&mut self, span: Duration) {
        (self.turns.rough_until, self.process.has_hook) = (span, false);
        self.plan_messages(span);
        self.plan_inabilities(span);
        self.plan_dm_changes(span);
        self.plan_faults(span);
        // The other faults come at any moment, and this one while there is work.
        for _ in 0..self.random.u8(..3) {
            let at = self.between(0, span.as_millis() as u64);
            self.after(at, |world| {
                if world.faults.are_on && world.turns.agent.is_busy() {
                    world.stop_bridge();
                }
            });
        }
    }

    /// A signal gives a bridge with a worker a moment to tell the senders of the turns that it ends.
    pub fn want_stop(&mut self) {
        self.turns.promises.is_closing = true;
        self.tell(Event::StopWanted);
    }

    /// What a lookup finds for the worker's sake.
    pub fn add_turn_findings(&self, lookup: &Lookup, mut findings: Findings) -> Findings {
        findings.allowed.insert(TEAMMATE.to_owned());
        let stored = |id: &ConversationId| self.ledger.conversations.get_key_value(id);
        let stored = lookup.conversations.iter().filter_map(stored);
        (findings.conversations).extend(stored.map(|(id, record)| (id.clone(), record.clone())));
        for (id, known) in lookup.tasks.iter().zip(&mut findings.known) {
            if lookup.task_files.contains(id) {
                let name = self.queued_name(id.as_str());
                known.source = name
                    .and_then(|name| self.disk.file(Dir::Tasks, name))
                    .map(|file| file.text.clone());
            }
        }
        findings
    }

    /// As the daemon does, it syncs the file and not yet its directory, and replaces nothing.
    pub fn leave_result(&mut self, id: &LocalId, text: &str) -> Result<(), Fault> {
        self.faults.use_space()?;
        let name = id.file_name();
        if self.disk.inode(Dir::Results, &name).is_none() {
            (self.disk).create(Dir::Results, &name, text, self.unix_time());
            self.disk.sync_file(Dir::Results, &name);
            self.notify(&name, Activity::Renamed);
            self.crash_soon();
        }
        Ok(())
    }

    /// Only an answer shows that the agent works again, so the owner writes once nothing else is left.
    pub fn look_after_agent(&mut self) {
        let Some(bridge) = self.process.bridge.as_ref().filter(|_| self.turns.are_on()) else {
            return;
        };
        let counts = self.gateway.leases.counts();
        let has_work = |phase: &Phase| matches!(phase, Phase::Queued { .. } | Phase::Running);
        let is_idle = (counts.queued == 0 || self.faults.may_lose_ledger)
            && !self.ledger.tasks.values().any(|it| has_work(it.phase()));
        if is_idle && bridge.conditions().iter().next().is_some() {
            self.faults.cap = Tier::Owner;
            self.ask_as_owner();
        }
    }
}
