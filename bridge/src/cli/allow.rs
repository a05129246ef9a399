//! `allow`: who may use the agent besides its owner.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::json;

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::operate::standing::Standing;
use crate::operate::terminal::{command_for, inert, json_line};
use crate::workspace::{Workspace, allowed};

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge allow @sam:example.org            let Sam use the agent
  remote-gateway-bridge allow                             who may
  remote-gateway-bridge allow --remove @sam:example.org

It holds for `run --acp` and `run --exec`, at once and with no restart. The sender's tier does not rise.
Exit codes: 0 done, 1 not on the list or the list cannot be used, 2 bad usage.";

/// Matrix's limit.
const LONGEST_ID: usize = 255;

/// Let one more sender use the agent, list those who may, or remove one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The sender's whole id, as `tasks` shows it
    #[arg(value_parser = user_id)]
    id: Option<String>,
    /// Take this sender off the list
    #[arg(long, requires = "id")]
    remove: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    super::conclude(act(args, env).map(|output| (output, 0)), 1)
}

fn act(args: Args, mut env: Env) -> anyhow::Result<String> {
    let workspace = config::workspace(&mut env)?;
    let unusable = || {
        let path = allowed::path(&workspace);
        format!(
            "cannot use {}, which admits nobody while it cannot be read. Mend it, or delete it",
            path.display()
        )
    };
    let is_changed = match &args.id {
        None => Ok(false),
        Some(id) if args.remove => allowed::change(&workspace, |list| list.remove(id)),
        Some(id) => allowed::change(&workspace, |list| list.insert(id.clone())),
    };
    let is_changed = is_changed.with_context(unusable)?;
    let list = allowed::read(&workspace).with_context(unusable)?;
    let text = match &args.id {
        None if list.is_empty() => format!(
            "Nobody is on the list. To admit someone, run `{}`.\n",
            command_for(&env, "allow @name:server")
        ),
        None => list.iter().map(|id| inert(id) + "\n").collect(),
        Some(id) if args.remove => {
            let listing = command_for(&env, "allow");
            ensure!(
                is_changed,
                "{id} is not on the list, which `{listing}` shows"
            );
            format!(
                "{id} is off the list. A job of theirs that is running goes on, unless you run `{}`.\n",
                command_for(&env, "stop")
            )
        }
        Some(id) => admission(id, &workspace, &env),
    };
    Ok(match args.json {
        true => json_line(&json!({"allowed": list, "changed": is_changed})),
        false => text,
    })
}

/// What the owner should know of what they have just granted.
fn admission(id: &str, workspace: &Workspace, env: &Env) -> String {
    let standing = Standing::read(workspace, SystemClock.unix_now());
    let worker = standing.worker.as_ref();
    let directory = worker.and_then(|worker| worker.directory.as_deref());
    let mut text = format!(
        "{id} may now use the agent.\n\
         They can have it read any file in {}, and whatever else it reads without asking you: for Codex, any file of yours.\n\
         With --acp, each permission that the agent asks for comes to your DM. An --exec command asks for none.\n\
         To undo this, run `{}`.\n",
        inert(directory.unwrap_or("its working directory")),
        command_for(env, &format!("allow --remove {}", shell_words::quote(id))),
    );
    if worker.is_none() {
        text += &format!(
            "No bridge with --acp or --exec is running on {} now. The list holds once one is.\n",
            inert(&workspace.state.to_string_lossy())
        );
    }
    text
}

/// A sender is admitted by their exact id, so a display name or a pattern would admit nobody.
fn user_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim();
    let (name, server) = (id.strip_prefix('@'))
        .and_then(|rest| rest.split_once(':'))
        .unwrap_or_default();
    let is_host = |byte: u8| byte.is_ascii_alphanumeric() || b".-:[]".contains(&byte);
    let is_id = id.len() <= LONGEST_ID
        && !name.is_empty()
        && (name.bytes()).all(|byte| byte.is_ascii_graphic() && byte != b'*')
        && server.ends_with(|last: char| last.is_ascii_alphanumeric() || last == ']')
        && server.bytes().all(is_host);
    is_id.then(|| id.to_owned()).ok_or(
        "give one sender's whole id, such as @sam:example.org. `remote-gateway-bridge tasks` shows who has written",
    )
}
