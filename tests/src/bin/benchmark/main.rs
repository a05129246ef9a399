//! Measures bridge commands from outside, side by side, against the sandbox and an instant worker.

mod arrivals;
mod chart;
mod figures;
mod floor;
mod machine;
mod measures;
mod output;
mod plan;
mod report;
mod rig;
mod table;
mod targets;
mod usage;
mod worker;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Parser;

use crate::figures::Side;
use crate::machine::Machine;
use crate::measures::Subjects;
use crate::plan::{Measure, Plan};
use crate::report::Report;
use crate::rig::Program;

/// Measures a bridge beside the Python bridge and the floor, and prints a table.
///
/// A missed target does not change the exit code. A bridge that exits, hangs or answers wrongly does.
#[derive(Parser)]
struct Arguments {
    /// The bridge to measure [default: remote-gateway-bridge beside this program]
    #[arg(long, value_name = "COMMAND")]
    bridge: Option<Program>,
    /// The bridge to compare it with. Without this, the Python side is skipped
    #[arg(long, value_name = "COMMAND")]
    python: Option<Program>,
    /// The classifier's command [default: input-watch beside this program]
    #[arg(long, value_name = "COMMAND")]
    input_watch: Option<Program>,
    /// An ACP agent that answers `{{say WORD}}` with that word. Without this, the follow-up is skipped
    #[arg(long, value_name = "COMMAND")]
    adapter: Option<Program>,
    /// ag2-agent-connect, to compare the follow-up with
    #[arg(long, value_name = "COMMAND", requires = "adapter")]
    agent_connect: Option<Program>,
    /// Take only these measures, and those that their targets refer to
    #[arg(long, value_name = "MEASURES", value_delimiter = ',')]
    only: Vec<Measure>,
    /// A few seconds' run that shows that the command works. Its figures mean nothing
    #[arg(long)]
    tiny: bool,
    /// Write benchmark.json, benchmark.svg and the table in benchmark.md here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where the workspaces go. It must be on a disk [default: beside this program]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Be the floor: a bridge with no logic, set up by the environment
    #[arg(long, hide = true)]
    floor: bool,
}

// One thread, which leaves the other cores to what is measured.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    if arguments.floor {
        return floor::run().await;
    }
    let this = std::env::current_exe()?;
    let subjects = Subjects {
        ours: arguments
            .bridge
            .unwrap_or_else(|| Program::at(this.with_file_name("remote-gateway-bridge"))),
        python: arguments.python,
        adapter: arguments.adapter,
        agent_connect: arguments.agent_connect,
        floor: Program::at(this.clone()).with(["--floor"]),
        input_watch: arguments
            .input_watch
            .unwrap_or_else(|| Program::at(this.with_file_name("input-watch"))),
    };
    let plan = if arguments.tiny {
        Plan::TINY
    } else {
        Plan::FULL
    };
    let chosen = Measure::needed_for(&arguments.only, subjects.adapter.is_some());
    subjects.check(&chosen)?;

    let parent = arguments.scratch.unwrap_or_else(|| this.with_file_name(""));
    let scratch = tempfile::TempDir::with_prefix_in("benchmark-", &parent)
        .with_context(|| format!("cannot write in {}", parent.display()))?;
    let _ = tempfile::env::override_temp_dir(scratch.path());
    let machine = Machine::holding(scratch.path())?;
    ensure!(
        arguments.tiny || !machine.keeps_files_in_memory(),
        "{} is on {}, where a sync costs nothing; give --scratch a directory on a disk",
        parent.display(),
        machine.file_system,
    );
    if let Some(out) = &arguments.out {
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    }

    let figures = measures::take(&subjects, &plan, &chosen).await?;
    let report = Report::new(machine, &plan, &figures);
    print!("{}", table::markdown(&report));
    if subjects.program(Side::Python).is_none() && chosen != [Measure::FollowUp] {
        eprintln!("Targets that refer to the Python bridge need --python.");
    }
    if let Some(out) = &arguments.out {
        output::write(&report, out)?;
    }
    eprintln!("Removing the scratch files, which takes a while on some disks.");
    scratch.close().context("cannot remove the scratch files")
}
