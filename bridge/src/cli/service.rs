//! `service`: prints a definition for a service manager.

use std::process::ExitCode;

use crate::config::Env;
use crate::operate::service::{Service, launchd, systemd};
use crate::operate::terminal::json_line;

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge service systemd > ~/.config/systemd/user/remote-gateway-bridge.service
  remote-gateway-bridge service launchd > ~/Library/LaunchAgents/remote-gateway-bridge.plist

Run it with the settings that the service should have. The token is never printed.";

/// Print a systemd unit or a launchd job for the current settings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The service manager
    manager: Manager,
    /// Print the definition and the notes on it as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    let mut define = || {
        let service = Service::from_env(&mut env)?;
        let definition = match args.manager {
            Manager::Systemd => systemd::unit(&service)?,
            Manager::Launchd => launchd::plist(&service),
        };
        if args.json {
            return Ok((
                json_line(&serde_json::json!({"definition": definition, "notes": service.notes})),
                0,
            ));
        }
        service
            .notes
            .iter()
            .for_each(|note| super::remark(&format!("note: {note}")));
        Ok((definition, 0))
    };
    super::conclude(define(), 1)
}
