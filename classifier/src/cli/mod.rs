//! The `input-watch` command line. It is no part of the library's API.

mod gateway;
mod options;
mod reply;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Is the agent alive, and what should be done about it?
///
/// Each command prints one line of JSON. Exit codes: 0 yes, 1 a definite no, 2 bad usage,
/// 3 cannot tell. Act on 1 only, never on "not 0".
#[derive(Parser)]
#[command(name = "input-watch", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Judge a gateway-status.json: alive, down or unknown
    Gateway(gateway::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Gateway(args) => gateway::run(&args),
    };
    outcome.unwrap_or_else(|error| reply::failure(&error)).into()
}
