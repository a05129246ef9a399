//! What goes wrong, and when.

use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::disk::Fault;
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::failure::Failure;

use crate::disk::Dir;
use crate::store::Ledger;
use crate::world::World;

pub struct Faults {
    pub are_on: bool,
    /// Some runs have none, and are held to the order of each room.
    pub is_calm: bool,
    pub loses_replies: bool,
    has_flaky_disk: bool,
    /// What only the ledger knew goes with it, so fewer promises hold in such a run.
    pub may_lose_ledger: bool,
    /// `REMOTE_TASK_TIER`, as the owner changes it.
    pub cap: Tier,
    spells: Vec<Spell>,
    /// A crash that waits for so many more disk steps.
    armed: Option<(u32, Crash)>,
}

/// A fault that lasts.
#[derive(Clone, Debug, PartialEq)]
enum Spell {
    FullDisk,
    UnwritableQueue,
    UnwritableArchives,
    Unreachable(Failure),
}

#[derive(Clone, Copy, Debug)]
enum Crash {
    Kill,
    PowerCut,
}

impl Faults {
    pub fn new(random: &mut Rng) -> Self {
        let is_calm = random.u8(..8) == 0;
        Self {
            are_on: !is_calm,
            is_calm,
            loses_replies: random.u8(..3) == 0,
            has_flaky_disk: random.u8(..5) == 0,
            may_lose_ledger: !is_calm && random.u8(..8) == 0,
            cap: Tier::Owner,
            spells: Vec::new(),
            armed: None,
        }
    }

    /// What a request meets on its way, if it does not reach the gateway's routes.
    pub fn obstacle(&self) -> Option<Failure> {
        self.spells.iter().find_map(|spell| match spell {
            Spell::Unreachable(failure) => Some(failure.clone()),
            _ => None,
        })
    }

    pub fn use_space(&self) -> Result<(), Fault> {
        self.unless(&Spell::FullDisk)
    }

    pub fn use_queue(&self) -> Result<(), Fault> {
        self.unless(&Spell::UnwritableQueue)
    }

    pub fn use_archives(&self) -> Result<(), Fault> {
        self.unless(&Spell::UnwritableArchives)
            .and_then(|()| self.use_queue())
    }

    pub fn is_disk_sound(&self) -> bool {
        self.spells
            .iter()
            .all(|spell| matches!(spell, Spell::Unreachable(_)))
    }

    fn unless(&self, spell: &Spell) -> Result<(), Fault> {
        if self.spells.contains(spell) {
            Err(Fault::Io(format!("{spell:?}")))
        } else {
            Ok(())
        }
    }
}

impl World {
    pub fn plan_faults(&mut self, span: Duration) {
        for _ in 0..if self.faults.is_calm {
            0
        } else {
            self.random.u8(1..16)
        } {
            let at = self.between(0, span.as_millis() as u64);
            self.after(at, Self::strike);
        }
    }

    pub fn end_faults(&mut self) {
        self.trace(|| "== the faults stop".to_owned());
        (self.faults.are_on, self.faults.armed) = (false, None);
        self.faults.spells.clear();
    }

    fn strike(&mut self) {
        if !self.faults.are_on {
            return;
        }
        let http = |status| Failure::Http {
            status,
            retry_after: None,
        };
        let outages = [
            Failure::Connect("refused".to_owned()),
            Failure::Timeout,
            http(503),
            http(429),
        ];
        match self.random.u8(..22) {
            0 => self.crash(Crash::Kill),
            1 | 2 => self.crash(Crash::PowerCut),
            // An idle bridge takes no steps, so these fall where the work is.
            3..=5 => self.faults.armed = Some((self.random.u32(..60), Crash::Kill)),
            6..=8 => self.faults.armed = Some((self.random.u32(..60), Crash::PowerCut)),
            9 => {
                self.count("stops");
                self.stop_bridge();
            }
            10 | 11 => self.cast(Spell::FullDisk, "full disks"),
            12 => self.cast(Spell::UnwritableQueue, "unwritable queues"),
            13 => self.cast(Spell::UnwritableArchives, "unwritable archives"),
            14 | 15 => {
                let outage = outages[self.random.usize(..outages.len())].clone();
                self.cast(Spell::Unreachable(outage), "outages");
            }
            16 => self.cast(Spell::Unreachable(Failure::Rejected(401)), "revocations"),
            17 => self.sleep(),
            18 => self.faults.cap = [Tier::Guest, Tier::Owner][self.random.usize(..2)],
            19 => self.look_after_outbox(),
            _ => {
                self.count("replays");
                if !self.faults.may_lose_ledger && self.random.bool() {
                    self.empty_archives();
                }
                self.replay();
            }
        }
    }

    fn cast(&mut self, spell: Spell, name: &'static str) {
        self.trace(|| format!("== {spell:?} begins"));
        self.count(name);
        self.faults.spells.push(spell.clone());
        let longest = if self.random.bool() { 1_500 } else { 40_000 };
        let span = self.between(1, longest);
        self.after(span, move |world| {
            world.trace(|| format!("== {spell:?} ends"));
            world.faults.spells.retain(|other| *other != spell);
        });
    }

    fn sleep(&mut self) {
        self.count("sleeps");
        self.drop_connection();
        let longest = if self.random.bool() {
            30_000
        } else {
            8 * 3_600_000
        };
        let span = self.between(1, longest);
        self.asleep += span;
        self.trace(|| format!("== the machine has slept for {span:?}"));
        self.checks.woke_at = Some(self.awake);
    }

    fn empty_archives(&mut self) {
        for dir in [Dir::TaskArchive, Dir::ResultArchive] {
            for name in self.disk.names(dir).map(str::to_owned).collect::<Vec<_>>() {
                self.disk.remove(dir, &name);
            }
        }
    }

    /// Now and then, has a crash follow what has just happened, before the disk can have much of it.
    pub fn crash_soon(&mut self) {
        if self.faults.are_on && self.one_in(6) {
            let crash = [Crash::Kill, Crash::PowerCut][self.random.usize(..2)];
            self.faults.armed = Some((self.random.u32(..3), crash));
        }
    }

    /// Lets a crash or a passing fault come before the next step on the disk.
    pub fn between_steps(&mut self) -> Result<(), Fault> {
        match &mut self.faults.armed {
            Some((0, crash)) => {
                let crash = *crash;
                self.faults.armed = None;
                self.crash(crash);
                return Err(Fault::Changed);
            }
            Some((steps, _)) => *steps -= 1,
            None => {}
        }
        self.fail_now_and_then()
    }

    pub fn fail_now_and_then(&mut self) -> Result<(), Fault> {
        if !self.faults.are_on || !self.faults.has_flaky_disk || !self.one_in(25) {
            return Ok(());
        }
        self.count("passing disk faults");
        self.note_trouble();
        Err(Fault::Io("a passing fault".to_owned()))
    }

    fn crash(&mut self, crash: Crash) {
        self.trace(|| format!("== {crash:?}"));
        match crash {
            Crash::Kill => self.count("kills"),
            Crash::PowerCut => {
                self.count("power cuts");
                self.disk.cut_power(&mut self.random);
                self.check_power_cut();
            }
        }
        self.end_bridge();
        if matches!(crash, Crash::PowerCut) {
            if !self.turns.are_on() {
                self.reboot_worker();
            }
        } else if self.faults.may_lose_ledger && self.random.bool() {
            self.trace(|| "== the ledger is lost".to_owned());
            self.count("lost ledgers");
            self.ledger = Ledger::default();
            self.answer_again();
        }
    }
}
