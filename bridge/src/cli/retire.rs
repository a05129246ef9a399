//! `retire`: takes an agent, or one instance of it, out of service and out of the status.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::json;

use crate::clock::{Clock, SystemClock};
use crate::config::agent::ConfigFile;
use crate::config::{self, Env};
use crate::operate::service::{self, Manager};
use crate::operate::terminal::{inert, json_line};
use crate::os::files;
use crate::workspace::locks::StatusLock;
use crate::workspace::{Workspace, lease};

/// launchd does not wait for a job that it stops, and a stop takes up to two seconds.
const LOOKS_FOR_THE_STOP: usize = 50;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge retire --agent work
  GATEWAY_INSTANCE=dev remote-gateway-bridge retire    only that instance

Its messages stay, and `tasks` and `outbox` still show them. `setup` brings it back.
Exit codes: 0 done, 1 a bridge that is no service still runs, or a file cannot be changed, 2 bad usage.";

/// Stop an agent's service and take it out of the status, keeping its messages
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    super::conclude(retire(&args, env).map(|output| (output, 0)), 1)
}

fn retire(args: &Args, mut env: Env) -> anyhow::Result<String> {
    let workspace = config::workspace(&mut env)?;
    let name = service::name(&env, &workspace.instance);
    let had_service = Manager::NATIVE.uninstall(&name, &Manager::NATIVE.file(&env, &name)?)?;
    let had_status = remove_status(&workspace, had_service)?;

    // An instance that a variable names is one of several that share the file.
    let is_whole_agent =
        workspace.instance.name().is_none() || env.is_from_file("GATEWAY_INSTANCE");
    let file = (env.file.as_ref()).filter(|file| is_whole_agent && !file.is_retired);
    let retired_file = file
        .map(|ConfigFile { path, .. }| {
            let retired = ConfigFile::retired(path);
            std::fs::rename(path, &retired).map_err(files::at(path))?;
            anyhow::Ok(retired.to_string_lossy().into_owned())
        })
        .transpose()?;

    let (tasks, results) = (
        workspace.tasks.to_string_lossy(),
        workspace.results.to_string_lossy(),
    );
    if args.json {
        return Ok(json_line(&json!({
            "service_removed": had_service, "status_removed": had_status, "config_file": retired_file,
            "tasks": tasks, "results": results,
        })));
    }
    let mut lines: Vec<_> = [
        had_service.then(|| format!("Stopped and removed the service {name}.")),
        had_status.then(|| "Took it out of the status.".to_owned()),
        retired_file.map(|path| format!("Its settings and token are now in {path}.")),
    ]
    .into_iter()
    .flatten()
    .collect();
    lines.push(if lines.is_empty() {
        "There is nothing to retire.".to_owned()
    } else {
        format!("Its messages stay in {tasks} and {results}.")
    });
    Ok(lines.iter().map(|line| inert(line) + "\n").collect())
}

/// False if there was no status file. A bridge that runs would only write it again.
fn remove_status(workspace: &Workspace, is_stopping: bool) -> anyhow::Result<bool> {
    let holder = || lease::living_holder(workspace, SystemClock.unix_now());
    for _ in (0..LOOKS_FOR_THE_STOP).take_while(|_| is_stopping && holder().is_some()) {
        std::thread::sleep(BETWEEN_LOOKS);
    }
    if let Some(holder) = holder() {
        bail!("its bridge still runs, as {holder}: stop that, then retire it");
    }
    let path = workspace.status_file();
    if path.symlink_metadata().is_err() {
        return Ok(false);
    }
    let _lock =
        StatusLock::acquire(workspace).context("cannot tell that its bridge has stopped")?;
    files::remove_if_present(&path)?;
    Ok(true)
}
