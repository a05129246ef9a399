//! `outbox`: what was set aside.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::operate::outbox::{self, Item};
use crate::operate::terminal::{inert, json_line, local_time};

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge outbox                  what was set aside, and why
  remote-gateway-bridge outbox show task-42     its text
  remote-gateway-bridge outbox resend task-42   hand it back to the bridge
  remote-gateway-bridge outbox release task-42  post an answer that was withheld
  remote-gateway-bridge outbox rm task-42       delete it

It is safe beside a running bridge. Exit codes: 0 done, 1 not found or refused, 2 bad usage.";

/// List the results that were set aside, show one, send one again, release one, or delete some
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List what was set aside, and why. This is the default
    List,
    /// Print one's text
    Show {
        /// Its file name, or its task's id
        name: String,
    },
    /// Have the bridge send one again
    Resend {
        /// Its file name, or its task's id
        name: String,
    },
    /// Post a withheld answer in its room, as its file now stands
    Release {
        /// Its file name, its task's id, or its review's id
        name: String,
    },
    /// Delete some for good. One that is under review stays private
    Rm {
        /// Their file names, or their tasks' ids
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

pub fn run(args: Args, env: Env) -> ExitCode {
    super::conclude(act(args, env).map(|output| (output, 0)), 1)
}

fn act(args: Args, mut env: Env) -> anyhow::Result<String> {
    let workspace = config::workspace(&mut env)?;
    let (value, text) = match args.action.unwrap_or(Action::List) {
        Action::List => {
            let items = outbox::list(&workspace)?;
            let nothing = || {
                format!(
                    "Nothing is set aside in {}.\n",
                    inert(&workspace.undelivered().to_string_lossy())
                )
            };
            let text = if items.is_empty() {
                nothing()
            } else {
                items.iter().map(entry).collect()
            };
            (json!({"items": serde_json::to_value(items)?}), text)
        }
        Action::Show { name } => {
            let item = outbox::find(&workspace, &name)?;
            let text = item.text()?;
            let mut value = serde_json::to_value(&item)?;
            value["text"] = text.as_str().into();
            // A sender may have chosen what it says, so it must not steer a terminal.
            let shown = || text.lines().map(|line| inert(line) + "\n").collect();
            (
                value,
                if io::stdout().is_terminal() {
                    shown()
                } else {
                    text
                },
            )
        }
        Action::Resend { name } => {
            let item = outbox::find(&workspace, &name)?;
            queued(
                &item,
                &outbox::resend(&workspace, &item, SystemClock.unix_now())?,
            )
        }
        Action::Release { name } => {
            let item = outbox::find(&workspace, &name)?;
            queued(
                &item,
                &outbox::release(&workspace, &item, SystemClock.unix_now())?,
            )
        }
        Action::Rm { names } => {
            // All are found first, so that one wrong name deletes nothing.
            let items = outbox::find_all(&workspace, &names)?;
            outbox::remove(&workspace, &items, SystemClock.unix_now())?;
            let names: Vec<_> = items.iter().map(|item| &item.name).collect();
            let lines = names
                .iter()
                .map(|name| format!("Deleted {}.\n", inert(name)));
            (json!({"removed": names}), lines.collect())
        }
    };
    Ok(if args.json { json_line(&value) } else { text })
}

fn queued(item: &Item, outlook: &str) -> (Value, String) {
    let value = json!({"id": item.id, "queued": true, "detail": outlook});
    (value, inert(outlook) + "\n")
}

fn entry(
    Item {
        name,
        at,
        bytes,
        reason,
        review,
        ..
    }: &Item,
) -> String {
    let when = at
        .map(|at| format!("{}, ", local_time(at)))
        .unwrap_or_default();
    let choice = review.as_ref().map(|id| format!("  Review {id}: `outbox release {id}` posts it, and `outbox rm {id}` keeps it private.\n"));
    format!(
        "{}\n  {when}{bytes} bytes: {}\n{}",
        inert(name),
        inert(reason),
        choice.unwrap_or_default()
    )
}
