//! `doctor`: checks the settings, this machine and the way to the gateway.

use std::process::ExitCode;

use super::exec;
use crate::config::Env;
use crate::operate::doctor;
use crate::operate::terminal::{Palette, json_line};

const EXAMPLES: &str = "\
Examples:
  REMOTE_TASK_TOKEN_FILE=~/token remote-gateway-bridge doctor
  remote-gateway-bridge doctor --json | jq '.checks[] | select(.outcome == \"fail\")'
  remote-gateway-bridge doctor --acp claude    also check that this agent could be started
  remote-gateway-bridge doctor --notify        also send a test by REMOTE_BRIDGE_NOTIFY

It never polls and never prints a secret, so it is safe beside a running bridge.
Exit codes: 0 every check passed, 1 one did not, 2 bad usage.";

/// Check the settings, the directories, the lock and the way to the gateway
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Also run REMOTE_BRIDGE_NOTIFY with a test message
    #[arg(long)]
    notify: bool,
    /// Leave out the checks of a bridge, shim or service that is already there
    #[arg(long)]
    only_settings: bool,
    #[command(flatten)]
    exec: exec::Flags,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    args.exec.apply(&mut env);
    let examine = || {
        let runtime = super::runtime()?;
        let scope = match args.only_settings {
            true => doctor::Scope::Settings,
            false => doctor::Scope::All,
        };
        let mut findings = runtime.block_on(doctor::examine(env.clone(), scope));
        if args.notify {
            findings.try_notifying(env);
        }
        let text = if args.json {
            json_line(&findings)
        } else {
            findings.render(Palette::of_stdout())
        };
        Ok((text, u8::from(!findings.ok)))
    };
    super::conclude(examine(), 1)
}
