//! `input-watch state`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::core::{Core, Record};
use super::options::optional;
use super::reply::{self, Exit};
use crate::file::cannot;
use crate::process::MAX_OUTPUT_BYTES;
use crate::supervisor::{CoreStatus, Explanation, Observation, Runtime, State, Supervisor};
use crate::tmux::Presence;

#[derive(clap::Args)]
#[command(
    mut_arg("workspace", |workspace| workspace.required_unless_present("screen")),
    mut_arg("socket", optional)
)]
pub struct Args {
    #[command(flatten)]
    core: Core,
    /// Judge this saved `tmux capture-pane -e -p`, or stdin for -, and ask tmux nothing
    #[arg(long, value_name = "FILE")]
    screen: Option<PathBuf>,
    /// The program that drew the saved screen: claude or codex [default: claude]
    #[arg(long, value_name = "NAME", requires = "screen", value_parser = runtime)]
    runtime: Option<Runtime>,
    /// Also print the rule and the row that decided
    #[arg(long)]
    explain: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    record: Record<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<&'a Explanation>,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let (core, stop) = (&args.core, Arc::default());
    let seen = match &args.screen {
        Some(file) => saved(file, args.runtime)?,
        None => core.observe(&stop),
    };
    let mut supervisor = Supervisor::new(1);
    let finding = match &core.server.workspace {
        Some(workspace) => core.judge(&mut supervisor, seen, &workspace.join("state"), &stop),
        // A saved screen alone, which says nothing against the gateway.
        None => supervisor.tick(&seen, true, core.server.clock.now()),
    };
    let report = &finding.report;
    let exit = match report.state {
        State::Running | State::IdleReady => Exit::Yes,
        State::Unobserved => Exit::CannotTell,
        _ => Exit::No,
    };
    let answer = Answer {
        record: core.record(report),
        explain: args.explain.then_some(&finding.explanation),
    };
    reply::answer(report.state, report.detail, answer, exit)
}

fn runtime(name: &str) -> serde_json::Result<Runtime> {
    serde_json::from_value(name.into())
}

fn saved(file: &Path, runtime: Option<Runtime>) -> io::Result<Observation> {
    let screen = read_screen(file).map_err(|error| cannot("read", file, &error))?;
    let mut seen = Observation::new(Presence::Present, Some(screen), CoreStatus::default());
    seen.runtime = runtime;
    Ok(seen)
}

fn read_screen(file: &Path) -> io::Result<String> {
    let source: Box<dyn Read> = if file == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file)?)
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_OUTPUT_BYTES as u64)
        .read_to_end(&mut bytes)?;
    if bytes.len() == MAX_OUTPUT_BYTES {
        return Err(io::Error::other("8 MiB or more is too much for a screen"));
    }
    // An editor may have added a byte-order mark, which would hide the first row's glyph.
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .to_owned())
}
