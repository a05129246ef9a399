//! The command line: one file a command, each with its `Args` and a `run` that gives the exit code.

mod sandbox;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Connects an agent behind NAT to its gateway.
#[derive(Parser)]
#[command(name = "remote-gateway-bridge", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Sandbox(sandbox::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Sandbox(args) => sandbox::run(args),
    }
}
