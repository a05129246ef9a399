//! `tasks`: what happened to a message.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use gateway_bridge_core::tasks::{Phase, Task};
use serde_json::json;

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::gateway::Secrets;
use crate::ledger::{First, Ledger, Mark};
use crate::operate::tasks::{self, Entry, Filter};
use crate::operate::terminal::{Columns, json_line, parse_span, write_json_array};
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
    super::stream(|output| act(args, env, output).map(|()| 0), 1)
}

fn act(args: Args, mut env: Env, output: &mut dyn Write) -> anyhow::Result<()> {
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
        let task = tasks::find(&ledger.context(none_yet)?, &workspace, wanted)?;
        let entry = in_full(task, &workspace, &env);
        let text = match args.json {
            true => json_line(&json!({"tasks": [entry]})),
            false => entry.render(),
        };
        return Ok(output.write_all(text.as_bytes())?);
    }

    let filter = Filter {
        from: args.from.map(|from| from.to_lowercase()),
        state: args.state,
    };
    let since = args.since.map_or(f64::MIN, |span| now - span.as_secs_f64());
    let tasks = |first| {
        let all = (ledger.iter()).flat_map(move |ledger| ledger.tasks_since(since, first));
        all.filter(|task| task.as_ref().map_or(true, |task| filter.admits(task)))
            .map(|task| task.with_context(unreadable))
    };
    if args.json {
        // So that a ledger that cannot be read at all leaves no half of a line.
        tasks(First::Earliest).next().transpose()?;
        output.write_all(br#"{"tasks":"#)?;
        write_json_array(
            output,
            tasks(First::Earliest).map(|task| task.map(Entry::from)),
        )?;
        return Ok(output.write_all(b"}\n")?);
    }
    if ledger.is_none() {
        return Ok(writeln!(output, "No tasks: {none_yet}.")?);
    }
    let rows = |first| tasks(first).map(|task| Ok(tasks::cells(&task?, now)));
    if args.since.is_some() {
        return write_table(output, || rows(First::Earliest));
    }
    let latest: Vec<_> =
        (rows(First::Latest).take(SCREENFUL + 1)).collect::<anyhow::Result<_>>()?;
    write_table(output, || {
        latest.iter().take(SCREENFUL).rev().cloned().map(Ok)
    })?;
    if latest.len() > SCREENFUL {
        writeln!(
            output,
            "These are the latest. For earlier ones, add --since."
        )?;
    }
    Ok(())
}

/// Goes through the rows twice, first for the columns' widths, so that it holds none.
fn write_table<Rows: Iterator<Item = anyhow::Result<[String; 7]>>>(
    output: &mut dyn Write,
    rows: impl Fn() -> Rows,
) -> anyhow::Result<()> {
    let (heading, mut columns, mut count) =
        (tasks::HEADING.map(str::to_owned), Columns::default(), 0);
    columns.fit(&heading);
    for row in rows() {
        columns.fit(&row?);
        count += 1;
    }
    if count == 0 {
        return Ok(writeln!(output, "No tasks to show.")?);
    }
    for row in std::iter::once(Ok(heading)).chain(rows()) {
        output.write_all(columns.line(&row?).as_bytes())?;
    }
    Ok(())
}

fn in_full(task: Task, workspace: &Workspace, env: &Env) -> Entry {
    let files = [
        workspace.stderr_file(&task.id),
        workspace.running_stderr_file(&task.id),
    ];
    let said = files.map(|file| match stderr::read(&file) {
        Ok(said) => said.0,
        Err(error) => format!("(cannot read {}: {error})", file.display()),
    });
    // A hook may be given the token, and print it.
    let said = Stderr(Secrets::from_iter(config::secrets_in_reach(env)).hide(said.concat()));
    Entry::from(task).with_stderr(&said)
}
