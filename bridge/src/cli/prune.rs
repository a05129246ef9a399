//! `prune`: removes the text and files of old tasks.

use std::process::ExitCode;
use std::time::Duration;

use crate::clock::{Clock, SystemClock};
use crate::config::{Env, Storage};
use crate::operate::terminal::{inert, json_line, parse_span};
use crate::prune::{self, Mode, Summary};

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge prune --older-than 30d --dry-run    list what would go
  remote-gateway-bridge prune --older-than 30d

It is safe beside a running bridge. A pruned task's id is kept, so it is never run again. Unfinished tasks and other
programs' files stay. REMOTE_BRIDGE_PRUNE_AFTER=30d has the bridge do this daily.
Exit codes: 0 done, 1 something could not be removed, 2 bad usage.";

/// Remove the text and files of tasks that ended long ago
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How long ago a task must have ended, such as 12h, 30d or 8w
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    older_than: Duration,
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    let mode = if args.dry_run {
        Mode::DryRun
    } else {
        Mode::Remove
    };
    let mut act = || {
        let summary = prune::run(
            &Storage::from_env(&mut env)?,
            args.older_than,
            mode,
            SystemClock.unix_now(),
        )?;
        let text = if args.json {
            json_line(&summary)
        } else {
            render(&summary, mode)
        };
        Ok((text, u8::from(!summary.failures.is_empty())))
    };
    super::conclude(act(), 1)
}

fn render(summary: &Summary, mode: Mode) -> String {
    let count =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (verb, listed) = match mode {
        Mode::Remove => ("Pruned", &[][..]),
        Mode::DryRun => ("Would prune", &summary.files[..]),
    };
    let mut text: String = listed.iter().map(|path| inert(path) + "\n").collect();
    text += &format!(
        "{verb} {} and {} ({} KiB).\n",
        count(summary.tasks.len(), "task"),
        count(summary.files.len(), "file"),
        summary.bytes.div_ceil(1024)
    );
    if summary.unfinished > 0 {
        text += &format!(
            "Left {}: see `remote-gateway-bridge tasks`.\n",
            count(summary.unfinished, "unfinished task")
        );
    }
    text.extend(
        summary
            .failures
            .iter()
            .map(|failure| format!("Cannot remove {}\n", inert(failure))),
    );
    text
}
