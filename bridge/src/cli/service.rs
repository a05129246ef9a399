//! `service`: installs the bridge as a service, removes it, or prints its definition.

use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::exec;
use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::operate::service::{self, Manager, Service};
use crate::operate::terminal::{command_for, inert, json_line};
use crate::workspace::lease;

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge service install --exec 'claude -p'    start it now, and at every login
  remote-gateway-bridge service uninstall
  remote-gateway-bridge service systemd                       only print the unit

Run it with the settings that the service should have. The token is never in the definition.
Exit codes: 0 done, 1 refused or failed, 2 bad usage.";

/// Install the bridge as a service, remove it, or print its definition
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to do
    action: Action,
    /// The manager to install in or remove from [default: launchd on macOS, and systemd elsewhere]
    #[arg(long)]
    manager: Option<Manager>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    exec: exec::Flags,
}

#[derive(Clone, clap::ValueEnum)]
enum Action {
    /// Write, enable and start it
    Install,
    /// Stop, disable and remove it
    Uninstall,
    /// Print a systemd user unit
    Systemd,
    /// Print a launchd job
    Launchd,
}

/// What was done, for people and for programs.
struct Done {
    text: String,
    json: Value,
    notes: Vec<String>,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    args.exec.apply(&mut env);
    let manager = args.manager.unwrap_or(Manager::NATIVE);
    let done = match args.action {
        Action::Install => install(manager, env),
        Action::Uninstall => uninstall(manager, env),
        Action::Systemd => print(Manager::Systemd, env),
        Action::Launchd => print(Manager::Launchd, env),
    };
    let output = done.map(|mut done| {
        if args.json {
            done.json["notes"] = done.notes.into();
            return (json_line(&done.json), 0);
        }
        for note in done.notes {
            super::remark(&format!("note: {note}"));
        }
        (done.text, 0)
    });
    super::conclude(output, 1)
}

fn print(manager: Manager, mut env: Env) -> anyhow::Result<Done> {
    let service = Service::from_env(&mut env)?;
    let text = manager.definition(&service)?;
    Ok(Done {
        json: json!({"definition": text}),
        text,
        notes: [service.notes, service.obstacles].concat(),
    })
}

fn install(manager: Manager, mut env: Env) -> anyhow::Result<Done> {
    let mut service = Service::from_env(&mut env)?;
    ensure!(
        service.obstacles.is_empty(),
        "{}",
        service.obstacles.join(". Also, ")
    );
    let (name, file) = (&service.name, manager.file(&env, &service.name)?);
    let holder = lease::living_holder(&config::workspace(&mut env)?, SystemClock.unix_now());
    if let Some(holder) = holder.filter(|_| !file.exists()) {
        bail!("a bridge is already running here, as {holder}: stop it first");
    }
    manager.install(&service, &file)?;
    if manager == Manager::Systemd {
        service.notes.push(
            "to keep it running while you are logged out, run `loginctl enable-linger`".to_owned(),
        );
    }
    Ok(Done {
        text: format!(
            "Installed and started {name}, from {}.\nTo see how it is doing: {}\n",
            inert(&file.to_string_lossy()),
            command_for(&env, "status")
        ),
        json: json!({"name": name, "file": file.to_string_lossy()}),
        notes: service.notes,
    })
}

fn uninstall(manager: Manager, mut env: Env) -> anyhow::Result<Done> {
    let workspace = config::workspace(&mut env)?;
    let name = service::name(&env, &workspace.instance);
    let file = manager.file(&env, &name)?;
    let was_installed = manager.uninstall(&name, &file)?;
    Ok(Done {
        text: if was_installed {
            format!("Stopped and removed {name}. Its settings and messages are kept.\n")
        } else {
            format!(
                "Nothing to do: there is no {}.\n",
                inert(&file.to_string_lossy())
            )
        },
        json: json!({"name": name, "file": file.to_string_lossy(), "removed": was_installed}),
        notes: Vec::new(),
    })
}
