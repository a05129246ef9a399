//! A deterministic simulation of the bridge's real core.
//!
//! The core is driven as the daemon drives it, but the clock, the disk and the worker are models, and the gateway is
//! the sandbox's lease model. A seed decides the tasks, the timing and the faults, so it replays any failure.
//!
//! While faults come, what must never happen is checked at each step. Then they stop, and everything must finish.

mod again;
mod cards;
mod checks;
mod control;
mod digest;
mod disk;
mod faults;
mod flood;
mod gateway;
mod health;
mod host;
mod parts;
mod process;
#[cfg(test)]
mod races;
mod read_back;
mod reviews;
mod room_checks;
mod rooms;
mod shared;
mod store;
mod turns;
mod voice;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::world::World;

/// How one run is set up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Prints each event and action.
    pub trace: bool,
    /// Prints a digest of the run's actions.
    pub digest: bool,
    /// A fault to put into the bridge, to show that the simulation finds it.
    pub defect: Option<Defect>,
}

/// A fault that the bridge once had. Each leaves out some of what the core asks for, or is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Defect {
    /// An answer that has to wait is not synced.
    AnswersNotSynced,
    /// Finished files are moved, and their directories are not synced.
    ArchivesNotSynced,
    /// A message is posted with no durable record that it was about to be.
    MessagesNotRecorded,
    /// Only the archives remember a finished task.
    FinishedTasksForgotten,
    /// After a restart, a task's trust is read back from its file.
    TrustReadFromFiles,
    /// The gateway's word that it could not post an answer goes unheard.
    DeadAnswersArchived,
    /// Any ask whose lease is gone counts as withdrawn.
    AsksDroppedWithTheirLease,
    /// The host's files are not read before a message is taken.
    HostIgnored,
    /// A voice result's room is taken to hold the owner.
    MembersAssumed,
    /// The host's requests about rooms are read, and the verdicts are not written.
    VerdictsDropped,
    /// A guest's flood is served in one line with the owner's messages.
    FloodNotToldApart,
}

/// How often each notable thing happened. It shows that a run was rough enough to prove anything.
pub type Tally = BTreeMap<&'static str, u64>;

/// Runs one seed. The error says which promise was broken.
pub fn run(seed: u64, options: Options) -> Result<Tally, String> {
    catch_unwind(AssertUnwindSafe(|| World::new(seed, options).run())).map_err(|panic| match panic
        .downcast::<String>(
    ) {
        Ok(words) => *words,
        Err(panic) => panic
            .downcast::<&str>()
            .map_or("a panic".to_owned(), |words| (*words).to_owned()),
    })
}

/// Runs these seeds on every core, until one fails. The error gives that seed.
pub fn run_all(seeds: std::ops::Range<u64>, options: Options) -> Result<Tally, (u64, String)> {
    use std::sync::atomic::{AtomicU64, Ordering};

    let next = AtomicU64::new(seeds.start);
    let run_some = || {
        let mut total = Tally::new();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            add(
                &mut total,
                run(seed, options)
                    .map_err(|broken| (seed, broken))
                    .inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))?,
            );
        }
        Ok(total)
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(run_some)).collect();
        threads
            .into_iter()
            .try_fold(Tally::new(), |mut total, thread| {
                add(
                    &mut total,
                    thread.join().expect("each run's panic is caught")?,
                );
                Ok(total)
            })
    })
}

fn add(total: &mut Tally, more: Tally) {
    more.into_iter()
        .for_each(|(name, count)| *total.entry(name).or_default() += count);
}
