//! `completions`: a completion script for a shell.

use std::process::ExitCode;

use clap::CommandFactory;

const EXAMPLES: &str = "\
Examples:
  source <(remote-gateway-bridge completions bash)
  remote-gateway-bridge completions fish > ~/.config/fish/completions/remote-gateway-bridge.fish";

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut super::Cli::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    super::conclude(Ok((script, 0)), 1)
}
