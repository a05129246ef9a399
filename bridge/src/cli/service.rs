//! `service`: installs the bridge as a service, removes it, or prints its definition.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use gateway_classifier::gateway::{self, Reason};
use gateway_status::State;
use serde_json::{Value, json};

use super::exec;
use crate::clock::{Clock, SystemClock};
use crate::config::agent_variables::AgentVariables;
use crate::config::{self, Env};
use crate::operate::service::{self, Manager, Service};
use crate::operate::standing::Standing;
use crate::operate::terminal::{Palette, command_for, inert, json_line};
use crate::workspace::{Workspace, lease};

/// Longer than launchd's ten seconds between two starts, and then a connection that times out.
const FIRST_STATUS: Duration = Duration::from_secs(30);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge service install --acp claude    start it now, and at every login
  remote-gateway-bridge service install --acp claude --keep ANTHROPIC_API_KEY
  remote-gateway-bridge service uninstall
  remote-gateway-bridge service systemd                 only print the unit

Run it with the settings that the service should have. The token is never in the definition.
Exit codes: 0 done, 1 refused, failed or installed but not working, 2 bad usage.";

/// Install the bridge as a service, remove it, or print its definition
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to do
    action: Action,
    /// The manager to install in or remove from [default: launchd on macOS, and systemd elsewhere]
    #[arg(long)]
    manager: Option<Manager>,
    /// Save this variable of the shell in the agent's private file, so that the service has it too. Can be repeated
    #[arg(long, value_name = "NAME")]
    keep: Vec<String>,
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
    code: u8,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    args.exec.apply(&mut env);
    let manager = args.manager.unwrap_or(Manager::NATIVE);
    let done = match args.action {
        Action::Install => install(manager, &args.keep, env),
        _ if !args.keep.is_empty() => Err(anyhow!("--keep is only for `service install`")),
        Action::Uninstall => uninstall(manager, env),
        Action::Systemd => print(Manager::Systemd, env),
        Action::Launchd => print(Manager::Launchd, env),
    };
    let output = done.map(|mut done| {
        if args.json {
            done.json["notes"] = done.notes.into();
            return (json_line(&done.json), done.code);
        }
        for note in done.notes {
            super::remark(&format!("note: {note}"));
        }
        (done.text, done.code)
    });
    super::conclude(output, 1)
}

fn print(manager: Manager, mut env: Env) -> anyhow::Result<Done> {
    let service = Service::from_env(&mut env)?;
    let text = manager.definition(&service)?;
    Ok(Done {
        json: json!({"definition": text}),
        text,
        notes: [service.notes(manager), service.obstacles].concat(),
        code: 0,
    })
}

fn install(manager: Manager, keep: &[String], mut env: Env) -> anyhow::Result<Done> {
    if !keep.is_empty() {
        AgentVariables::keep(&env, keep)?;
    }
    let service = Service::from_env(&mut env)?;
    ensure!(
        service.obstacles.is_empty(),
        "{}",
        service.obstacles.join(". Also, ")
    );
    let (name, file) = (&service.name, manager.file(&env, &service.name)?);
    let workspace = config::workspace(&mut env)?;
    let holder = lease::living_holder(&workspace, SystemClock.unix_now());
    if let Some(holder) = holder.filter(|_| !file.exists()) {
        bail!("a bridge is already running here, as {holder}: stop it first");
    }
    let earlier = Standing::read(&workspace, SystemClock.unix_now()).pid;
    let patience = match manager.install(&service, &file)? {
        true => FIRST_STATUS,
        false => Duration::ZERO,
    };
    let standing = first_status(&workspace, earlier, patience);

    let mut notes = service.notes(manager);
    if manager == Manager::Systemd {
        notes.push(
            "to keep it running while you are logged out, run `loginctl enable-linger`".to_owned(),
        );
    }
    let outcome = match &standing {
        Some(standing) => format!(
            "{}To look again: {}\n",
            standing.render(Palette::of_stdout(), SystemClock.unix_now() as u64),
            command_for(&env, "status")
        ),
        None => format!(
            "But it did not start: it has written no status. See {}, and run `{}`.\n",
            inert(&manager.log(&service)),
            command_for(&env, "doctor")
        ),
    };
    // A gateway that cannot be reached just now is no fault of the installation.
    let works = standing
        .as_ref()
        .is_some_and(|Standing { assessment, .. }| {
            assessment.reason == Reason::Serving || assessment.action == gateway::Action::Wait
        });
    Ok(Done {
        text: format!(
            "Installed {name}, as {}.\n{outcome}",
            inert(&file.to_string_lossy())
        ),
        json: json!({"name": name, "file": file.to_string_lossy(), "status": standing}),
        notes,
        code: u8::from(!works),
    })
}

/// How the new bridge stands after its first poll. `earlier` is the process that wrote the status before it.
fn first_status(
    workspace: &Workspace,
    earlier: Option<u64>,
    patience: Duration,
) -> Option<Standing> {
    let start = Instant::now();
    loop {
        let standing = Some(Standing::read(workspace, SystemClock.unix_now()))
            .filter(|standing| standing.pid.is_some() && standing.pid != earlier);
        let has_polled =
            (standing.as_ref()).is_some_and(|found| found.state != Some(State::Starting));
        if has_polled || start.elapsed() >= patience {
            return standing;
        }
        std::thread::sleep(BETWEEN_LOOKS);
    }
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
        code: 0,
    })
}
