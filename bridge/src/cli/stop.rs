//! `stop`: ends the agent's jobs, and leaves the bridge running.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gateway_bridge_core::tasks::{End, Phase, Task};
use serde_json::json;

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::ledger::Ledger;
use crate::operate::standing::Standing;
use crate::operate::tasks::{self, Entry};
use crate::operate::terminal::{command_for, inert, json_line};
use crate::workspace::{Workspace, stops};

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge stop            every job that is running
  remote-gateway-bridge stop task-42    one task, running or waiting

What waits behind a job in its conversation is dropped too, and each sender is told. The bridge keeps running.
To stop that, press Ctrl-C or stop its service.
Exit codes: 0 done or nothing was running, 1 no such job or it has not ended, 2 bad usage.";

/// Twice the time within which a job is killed if its agent ignores the cancel.
const PATIENCE: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Stop the jobs that the agent is running, or one of them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The task to stop, as `tasks` lists it [default: all that are running]
    id: Option<String>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    super::conclude(act(args, env), 1)
}

fn act(args: Args, mut env: Env) -> anyhow::Result<(String, u8)> {
    let workspace = config::workspace(&mut env)?;
    ensure!(
        (Standing::read(&workspace, SystemClock.unix_now()).worker).is_some(),
        "no bridge with --acp or --exec is running on {}, so it has no job to stop: see `{}`",
        workspace.state.display(),
        command_for(&env, "status")
    );
    let mut jobs = chosen(&workspace, args.id.as_deref())?;
    let ids = Vec::from_iter(jobs.iter().map(|task| task.id.clone()));
    stops::request(&workspace, &ids)?;

    let began = Instant::now();
    while jobs.iter().any(is_unanswered) && began.elapsed() < PATIENCE {
        std::thread::sleep(LOOK_EVERY);
        let ledger = ledger(&workspace)?.context("the ledger has gone")?;
        for job in &mut jobs {
            *job = ledger.task(&job.id)?.unwrap_or_else(|| job.clone());
        }
    }
    let code = u8::from(jobs.iter().any(is_unanswered));
    let text = if args.json {
        json_line(&json!({"tasks": Vec::from_iter(jobs.into_iter().map(Entry::from))}))
    } else if jobs.is_empty() {
        "No job is running.\n".to_owned()
    } else {
        jobs.iter().map(line).collect()
    };
    Ok((text, code))
}

fn chosen(workspace: &Workspace, wanted: Option<&str>) -> anyhow::Result<Vec<Task>> {
    let ledger = ledger(workspace)?;
    let Some(wanted) = wanted else {
        let mut open = ledger.map_or(Ok(Vec::new()), |ledger| ledger.open_tasks())?;
        open.retain(|task| *task.phase() == Phase::Running);
        return Ok(open);
    };
    let ledger = ledger.context("no task has come to this bridge yet")?;
    let task = tasks::find(&ledger, workspace, wanted)?;
    ensure!(
        is_unanswered(&task),
        "{} is neither running nor waiting for the agent: its state is {}",
        task.id,
        task.phase().state()
    );
    Ok(vec![task])
}

/// `None` if the bridge has only just started, and has yet to make one.
fn ledger(workspace: &Workspace) -> anyhow::Result<Option<Ledger>> {
    Ledger::read(workspace)
        .with_context(|| format!("cannot read {}", Ledger::path(workspace).display()))
}

/// Whether the built-in worker runs it, or is still to.
fn is_unanswered(task: &Task) -> bool {
    let is_open = matches!(
        task.phase(),
        Phase::Fetching(_) | Phase::Publishing(_) | Phase::Queued { .. } | Phase::Running
    );
    is_open && task.turn.as_ref().is_some_and(|turn| turn.end.is_none())
}

fn was_stopped(task: &Task) -> bool {
    *task.phase() == Phase::Closed(End::Stopped)
        || task.turn.as_ref().and_then(|turn| turn.end) == Some(End::Stopped)
}

fn line(task: &Task) -> String {
    let id = &task.id;
    let sender = (task.origin.as_ref()).and_then(|origin| origin.trust.sender.as_deref());
    let sender = inert(sender.unwrap_or("an unknown sender"));
    if was_stopped(task) {
        format!("Stopped {id} from {sender}.\n")
    } else if is_unanswered(task) {
        format!("{id} from {sender} has not ended yet. `tasks {id}` shows how it stands.\n")
    } else {
        format!("{id} from {sender} ended by itself first.\n")
    }
}
