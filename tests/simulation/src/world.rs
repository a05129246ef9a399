//! The clock, and the order in which things happen.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::time::{Instant, Moment};

use crate::cards::Cards;
use crate::checks::Checks;
use crate::control::Said;
use crate::digest::Digest;
use crate::disk::Disk;
use crate::faults::Faults;
use crate::gateway::Gateway;
use crate::health::Health;
use crate::host::Host;
use crate::process::Process;
use crate::read_back::ReadBack;
use crate::reviews::Reviews;
use crate::room_checks::RoomChecks;
use crate::rooms::Rooms;
use crate::shared::SharedFiles;
use crate::store::Ledger;
use crate::turns::Turns;
use crate::worker::Worker;
use crate::{Options, Tally};

const EPOCH: Duration = Duration::from_secs(1_800_000_000);
/// Many times what any run needs, so only a machine that spins reaches it.
const MOST_STEPS: u64 = 200_000;
/// Longer than every ladder and lease together, and than the half hour for which an archived task is waited for.
const TIME_TO_FINISH: Duration = Duration::from_secs(2100);

type Deed = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub options: Options,
    seed: u64,
    pub digest: Option<Digest>,
    pub random: Rng,
    /// How long the machine has been awake. Everything is scheduled by this.
    pub awake: Duration,
    pub asleep: Duration,
    pub disk: Disk,
    pub ledger: Ledger,
    pub gateway: Gateway,
    pub rooms: Rooms,
    pub said: Said,
    pub reviews: Reviews,
    pub cards: Cards,
    pub shared: SharedFiles,
    pub worker: Worker,
    pub turns: Turns,
    pub health: Health,
    pub host: Host,
    pub read_back: ReadBack,
    pub parts: crate::parts::Parts,
    pub room_checks: RoomChecks,
    pub process: Process,
    pub faults: Faults,
    pub checks: Checks,
    /// How many files of other programs lie among the results. Only a listing meets them.
    pub crowd: usize,
    /// In a scripted race, the owner decides no review before its question is asked.
    pub is_scripted: bool,
    agenda: BTreeMap<(Duration, u64), Deed>,
    scheduled: u64,
    tally: Tally,
}

impl World {
    pub fn new(seed: u64, options: Options) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            options,
            seed,
            digest: options.digest.then(Digest::default),
            awake: Duration::ZERO,
            asleep: Duration::ZERO,
            disk: Disk::default(),
            ledger: Ledger::default(),
            gateway: Gateway::new(&mut random),
            rooms: Rooms::new(&mut random),
            said: Said::new(),
            reviews: Reviews::new(),
            cards: Cards::default(),
            shared: SharedFiles::default(),
            worker: Worker::default(),
            turns: Turns::default(),
            health: Health::new(&mut random),
            host: Host::default(),
            room_checks: RoomChecks::default(),
            process: Process::new(&mut random),
            faults: Faults::new(&mut random),
            read_back: ReadBack::new(&mut random),
            parts: Default::default(),
            checks: Checks::default(),
            crowd: if seed.is_multiple_of(8) { 600 } else { 0 },
            is_scripted: false,
            agenda: BTreeMap::new(),
            scheduled: 0,
            tally: Tally::new(),
            random,
        }
    }

    pub fn run(mut self) -> Tally {
        let span = self.between(2_000, 90_000);
        self.turns = Turns::new(self.seed);
        if self.turns.are_on() {
            self.plan_turns(span);
            return self.play(span);
        }
        self.plan_flood(self.seed, span);
        self.plan_work(span);
        self.plan_cards(span);
        self.plan_dm_changes(span);
        self.plan_faults(span);
        self.plan_host(span);
        self.play(span)
    }

    /// Runs what is planned for so long, and then without faults until all is done.
    pub fn play(mut self, span: Duration) -> Tally {
        self.start_bridge();
        self.run_until(span);
        self.end_faults();
        loop {
            self.finish(span + TIME_TO_FINISH);
            // Whatever would be done twice now has the chance. A task may also be served again just now.
            self.run_until(self.awake + Duration::from_secs(3));
            if self.unfinished().is_none() {
                break;
            }
        }
        self.check_the_end();
        self.check_host_messages();
        self.digest
            .iter()
            .for_each(|digest| digest.print(self.seed));
        self.tally
    }

    fn finish(&mut self, by: Duration) {
        while let Some(unfinished) = self.unfinished() {
            assert!(self.awake < by, "once the faults stopped, {unfinished}");
            self.look_after_outbox();
            self.look_after_reviews();
            self.look_after_agent();
            self.run_until(self.awake + Duration::from_millis(3700));
        }
    }

    fn run_until(&mut self, end: Duration) {
        loop {
            self.count("steps");
            assert!(self.tally["steps"] < MOST_STEPS, "the bridge spins");
            let next_deed = self
                .agenda
                .first_key_value()
                .map_or(Duration::MAX, |((at, _), _)| *at);
            let next_tick = self.process.deadline.unwrap_or(Duration::MAX);
            self.awake = self.awake.max(next_deed.min(next_tick).min(end));
            if next_deed.min(next_tick) > end {
                return;
            } else if next_tick < next_deed {
                self.tick();
            } else if let Some((_, deed)) = self.agenda.pop_first() {
                deed(self);
            }
            self.check_status();
            self.check_agents_status();
        }
    }

    pub fn after(&mut self, delay: Duration, deed: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda
            .insert((self.awake + delay, self.scheduled), Box::new(deed));
    }

    /// The gateway's time, which goes on while the machine sleeps.
    pub fn real_time(&self) -> Duration {
        self.awake + self.asleep
    }

    pub fn unix_time(&self) -> Duration {
        EPOCH + self.real_time()
    }

    pub fn moment(&self) -> Moment {
        Moment {
            steady: Instant::ORIGIN + self.awake,
            wall: self.unix_time().as_secs_f64(),
        }
    }

    /// A span of so many milliseconds, at random.
    pub fn between(&mut self, least: u64, most: u64) -> Duration {
        Duration::from_micros(self.random.u64(least * 1000..=most * 1000))
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn tally_of(&self, what: &str) -> u64 {
        self.tally.get(what).copied().unwrap_or_default()
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.options.trace {
            println!("{:10.4}  {}", self.real_time().as_secs_f64(), line());
        }
    }
}
