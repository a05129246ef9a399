//! `prune`: removes the text and files of old tasks.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use crate::clock::{Clock, SystemClock};
use crate::config::{Env, Storage};
use crate::operate::terminal::{inert, parse_span, write_json_array};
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
    let act = |output: &mut dyn Write| {
        let (is_watched, mut has_shown) = (io::stderr().is_terminal(), false);
        let mut show = |done, all| {
            if is_watched && done < all {
                has_shown = write!(io::stderr(), "\r{done} of {all} tasks\x1b[K").is_ok();
            }
        };
        let (storage, now) = (Storage::from_env(&mut env)?, SystemClock.unix_now());
        let summary = prune::run(&storage, args.older_than, mode, now, &mut show);
        if has_shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
        let summary = summary?;
        if args.json {
            write_json(&summary, output)?;
        } else {
            for path in summary.files().take_while(|_| mode == Mode::DryRun) {
                writeln!(output, "{}", inert(&path))?;
            }
            output.write_all(render(&summary, mode).as_bytes())?;
        }
        Ok(u8::from(!summary.failures.is_empty()))
    };
    super::stream(act, 1)
}

fn write_json(summary: &Summary, output: &mut dyn Write) -> anyhow::Result<()> {
    let (bytes, conversations, unfinished) =
        (summary.bytes, summary.conversations, summary.unfinished);
    write!(output, r#"{{"tasks":"#)?;
    write_json_array(output, summary.tasks.iter().map(Ok))?;
    write!(output, r#","files":"#)?;
    write_json_array(output, summary.files().map(Ok))?;
    write!(
        output,
        r#","bytes":{bytes},"conversations":{conversations},"unfinished":{unfinished},"failures":"#
    )?;
    write_json_array(output, summary.failures.iter().map(Ok))?;
    Ok(writeln!(output, "}}")?)
}

fn render(summary: &Summary, mode: Mode) -> String {
    let count =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (verb, forget) = match mode {
        Mode::Remove => ("Pruned", "Forgot"),
        Mode::DryRun => ("Would prune", "Would forget"),
    };
    let mut text = format!(
        "{verb} {} and {} ({} KiB).\n",
        count(summary.tasks.len(), "task"),
        count(summary.files().len(), "file"),
        summary.bytes.div_ceil(1024)
    );
    if summary.conversations > 0 {
        text += &format!(
            "{forget} {}.\n",
            count(summary.conversations, "conversation")
        );
    }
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
