//! The command line: one file a command, each with its `Args` and a `run` that gives the exit code.

mod run;
mod sandbox;
mod witness;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Connects an agent behind NAT to its gateway.
#[derive(Parser)]
#[command(name = "remote-gateway-bridge", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Sandbox(sandbox::Args),
    Witness(witness::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match Cli::parse().command.unwrap_or(Command::Run(run::Args::default())) {
        Command::Run(args) => run::run(args),
        Command::Sandbox(args) => sandbox::run(args),
        Command::Witness(args) => witness::run(args),
    }
}
