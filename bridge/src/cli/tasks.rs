//! `tasks`: what happened to a message.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use gateway_bridge_core::tasks::Phase;
use gateway_bridge_core::wire::ids::GatewayId;
use serde_json::json;

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::gateway::Secrets;
use crate::ledger::{Ledger, Mark};
use crate::operate::tasks::{self, Entry, Filter};
use crate::operate::terminal::{json_line, parse_span};
use crate::workspace::Workspace;
use crate::workspace::status_file::Writer;
use crate::workspace::stderr::{self, Stderr};

/// How many a person is shown unless they ask for a span of time.
const SCREENFUL: usize = 50;

const BEHIND: &str = "note: a bridge that keeps no ledger ran here last, so this may be out of date until \
                      remote-gateway-bridge is started again";

const OLDER_COPY: &str = "note: the ledger is an older copy, so this is out of date until remote-gateway-bridge is \
                          started again";

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge tasks                          the latest tasks, and how each ended
  remote-gateway-bridge tasks task-42                  each step of one
  remote-gateway-bridge tasks --since 2d --from sam    all from one sender in two days
  remote-gateway-bridge tasks --state waiting --json

It works whether or not the bridge is running, and shows no message's text, unless a hook printed it.
Exit codes: 0 done, 1 no such task or the ledger cannot be read, 2 bad usage.";

/// List tasks and what became of them, or show each step of one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The task to show in full
    id: Option<String>,
    /// Only those that came within this time, such as 90m, 12h or 2d
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    since: Option<Duration>,
    /// Only those whose sender's id or name, or whose room, has this text
    #[arg(long, value_name = "TEXT")]
    from: Option<String>,
    /// Only those in this state
    #[arg(long, value_parser = Phase::STATES)]
    state: Option<String>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    super::conclude(act(args, env).map(|output| (output, 0)), 1)
}

fn act(args: Args, mut env: Env) -> anyhow::Result<String> {
    let (workspace, now) = (config::workspace(&mut env)?, SystemClock.unix_now());
    let path = Ledger::path(&workspace);
    let unreadable = || format!("cannot read {}", path.display());
    let mark = Mark::read(&workspace);
    let ledger = Ledger::read(&workspace).with_context(unreadable)?;
    let none_yet = format!(
        "there is no ledger at {}: the bridge makes one when it starts. Set AGENT_CONNECT_STATE_DIR and \
         GATEWAY_INSTANCE as it has them",
        path.display()
    );
    if ledger.is_some()
        && Writer::at(&workspace.status_file()).is_some_and(|last| !last.had_ledger())
    {
        super::remark(BEHIND);
    }
    let bookmark = ledger.as_ref().and_then(|ledger| ledger.bookmark().ok());
    if (mark.zip(bookmark)).is_some_and(|(mark, bookmark)| mark.is_ahead_of(&bookmark)) {
        super::remark(OLDER_COPY);
    }

    if let Some(wanted) = &args.id {
        let entry =
            find(&ledger.context(none_yet)?, &workspace, wanted, &env).with_context(unreadable)?;
        let entry =
            entry.with_context(|| format!("no task called {wanted} has come to this bridge"))?;
        return Ok(if args.json {
            json_line(&json!({"tasks": [entry]}))
        } else {
            entry.render()
        });
    }

    let filter = Filter {
        from: args.from.map(|from| from.to_lowercase()),
        state: args.state,
    };
    let most = if args.json || args.since.is_some() {
        usize::MAX
    } else {
        SCREENFUL
    };
    let (mut entries, mut has_more) = (Vec::new(), false);
    let since = args.since.map_or(f64::MIN, |span| now - span.as_secs_f64());
    let take = |task| {
        let entry = Entry::from(task);
        if filter.admits(&entry) {
            has_more = entries.len() == most;
            entries.extend((!has_more).then_some(entry));
        }
        !has_more
    };
    ledger
        .as_ref()
        .map_or(Ok(()), |ledger| ledger.visit_tasks(since, take))
        .with_context(unreadable)?;
    entries.reverse();
    if args.json {
        return Ok(json_line(&json!({"tasks": entries})));
    }
    Ok(match (ledger, entries.is_empty()) {
        (None, _) => format!("No tasks: {none_yet}.\n"),
        (_, true) => "No tasks to show.\n".to_owned(),
        _ if has_more => {
            tasks::table(&entries, now) + "These are the latest. For earlier ones, add --since.\n"
        }
        _ => tasks::table(&entries, now),
    })
}

/// A person may give the workspace's id, the gateway's, or the name of the task's file.
fn find(
    ledger: &Ledger,
    workspace: &Workspace,
    wanted: &str,
    env: &Env,
) -> anyhow::Result<Option<Entry>> {
    let instance = &workspace.instance;
    for name in [Some(wanted), wanted.strip_suffix(".txt")]
        .into_iter()
        .flatten()
    {
        let served = GatewayId::parse(name).map(|id| instance.local_id(&id));
        let ids = instance.parse_possible(name).into_iter().chain(served);
        let by_id = ids.map(|id| ledger.task(&id));
        let mut found = by_id
            .chain([ledger.reviewed(name)])
            .filter_map(Result::transpose);
        if let Some(task) = found.next().transpose()? {
            let file = workspace.stderr_file(&task.id);
            let said = stderr::read(&file).unwrap_or_else(|error| {
                Stderr(format!("(cannot read {}: {error})", file.display()))
            });
            // A hook may be given the token, and print it.
            let said = Stderr(Secrets::from_iter(config::secrets_in_reach(env)).hide(said.0));
            return Ok(Some(Entry::from(task).with_stderr(&said)));
        }
    }
    Ok(None)
}
