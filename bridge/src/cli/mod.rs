//! The command line: one file a command.

use std::process::ExitCode;

use clap::Parser;

/// Connects an agent behind NAT to its gateway.
#[derive(Parser)]
#[command(name = "remote-gateway-bridge", version)]
struct Cli {}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
