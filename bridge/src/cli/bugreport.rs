//! `bugreport`: what a maintainer needs to know, fit to be published.

use std::process::ExitCode;

use crate::config::Env;
use crate::operate::bugreport::Report;
use crate::operate::terminal::json_line;

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge bugreport > report.md

Run it with the bridge's settings. It holds no secret, approval code or message text, but it does name your gateway,
your agent and your directories, so read it before you publish it.
Exit codes: 0 it was printed, whatever it says, 2 bad usage.";

/// Print the version, settings, checks, history and recent log as Markdown
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    let gather = || {
        let runtime = super::runtime()?;
        let report = runtime.block_on(Report::gather(env));
        Ok((
            if args.json {
                json_line(&report)
            } else {
                report.to_markdown()
            },
            0,
        ))
    };
    super::conclude(gather(), 1)
}
