//! The `input-watch` command line. It is no part of the library's API.

mod agents;
mod bridge;
mod core;
mod gateway;
mod heartbeat;
mod options;
mod probe;
mod reply;
mod socket;
mod spawned;
mod state;
mod stop;
mod watch;
mod watcher;

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Is the agent alive, and what should be done about it?
///
/// Each command but `watch` prints one line of JSON. Exit codes: 0 yes, 1 a definite no,
/// 2 bad usage, 3 cannot tell. Act on 1 only, never on "not 0".
///
/// Flags with no command mean `watch`.
#[derive(Parser)]
#[command(name = "input-watch", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Scripts run this in loops, so only the chosen command's flags are built.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Judge a gateway-status.json: alive, down or unknown
    Gateway(gateway::Args),
    /// Judge the core's heartbeat: fresh, stale, absent or unknown
    Heartbeat(heartbeat::Args),
    /// Find the core's tmux socket
    Socket(socket::Args),
    /// Ask tmux about a session or pane: present, absent or unknown
    Probe(probe::Args),
    /// Check a session that was just spawned: started, died or unknown
    Spawned(spawned::Args),
    /// Judge the agents in a JSON array of rows on stdin: alive, dead or unknown
    Agents(agents::Args),
    /// Weigh one tick of evidence about an inbox watcher: nothing, rearm_watcher or escalate
    Watcher(watcher::Args),
    /// Judge the core or a saved screen once, and write nothing
    State(state::Args),
    /// Keep core-supervisor.json up to date
    Watch(watch::Args),
}

/// The commands and their flags, from which the packages' man pages and completions are made.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let mut args: Vec<OsString> = env::args_os().collect();
    if args.get(1).is_some_and(|first| is_watch_flag(first)) {
        args.insert(1, "watch".into());
    }
    let outcome = match Cli::parse_from(args).command {
        Command::Gateway(args) => gateway::run(&args),
        Command::Heartbeat(args) => heartbeat::run(&args),
        Command::Socket(args) => socket::run(&args),
        Command::Probe(args) => probe::run(&args),
        Command::Spawned(args) => spawned::run(&args),
        Command::Agents(args) => agents::run(&args),
        Command::Watcher(args) => watcher::run(&args),
        Command::State(args) => state::run(&args),
        Command::Watch(args) => {
            Ok(watch::run(&args).unwrap_or_else(|error| reply::complain(&error)))
        }
    };
    outcome
        .unwrap_or_else(|error| reply::failure(&error))
        .into()
}

fn is_watch_flag(first: &OsStr) -> bool {
    first.as_encoded_bytes().starts_with(b"--") && first != "--help" && first != "--version"
}
