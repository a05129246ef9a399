//! Runs the simulation for many seeds, or replays one.

use std::process::ExitCode;

use bridge_simulation::{Defect, Options, run_all};
use clap::Parser;

/// Simulate the bridge's core under faults
#[derive(Parser)]
struct Args {
    /// How many seeds to run
    #[arg(long, default_value_t = 5000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run only this seed, and print each step
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
    /// Print a digest of each seed's actions, to compare before and after a change that should keep them
    #[arg(long)]
    digests: bool,
    /// Put a fault into the bridge, to see it found
    #[arg(long)]
    defect: Option<Defect>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let seeds = args
        .replay
        .map_or(args.from..args.from + args.seeds, |seed| seed..seed + 1);
    let options = Options {
        trace: args.replay.is_some(),
        digest: args.digests,
        defect: args.defect,
    };
    match run_all(seeds.clone(), options) {
        Ok(tally) => {
            tally
                .iter()
                .for_each(|(name, count)| println!("{count:>12}  {name}"));
            println!("{} passed, 0 failed", seeds.end - seeds.start);
            ExitCode::SUCCESS
        }
        Err((seed, broken)) => {
            println!("seed {seed} failed: {broken}\nTo see each step, add --replay {seed}");
            ExitCode::FAILURE
        }
    }
}
