//! `input-watch watcher`

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::options::{Seconds, Server};
use super::reply::{self, Exit};
use crate::atomic;
use crate::file::{Mtime, read_small};
use crate::tmux::SessionName;
use crate::watcher::{self, Decision, Evidence, Observation};

#[derive(clap::Args)]
pub struct Args {
    /// The watcher's .alive file in state/watchers
    #[arg(long, value_name = "FILE")]
    beat: PathBuf,
    /// The worker's tmux session
    #[arg(long, value_name = "NAME")]
    session: SessionName,
    /// Whether a watcher started with `--role session` serves the inbox
    #[arg(long)]
    held: Held,
    /// Where evidence is kept between ticks: one file for each worker
    #[arg(long, value_name = "FILE")]
    state: PathBuf,
    /// The expected time between ticks
    #[arg(long, value_name = "SECONDS", default_value_t = Seconds(watcher::DEFAULT_PERIOD))]
    period: Seconds,
    /// The owner has paused this worker
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Held {
    Yes,
    No,
    Unknown,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let session = args.server.tmux().session(&args.session).presence();
    let (mtime, now) = (Mtime::of(&args.beat), args.server.clock.now());
    let held = (args.held != Held::Unknown).then_some(args.held == Held::Yes);
    let seen = Observation::new(session, watcher::beat(mtime, now), held).with_paused(args.paused);
    let step = watcher::tick(load(&args.state)?, seen, args.period.0, now);
    // Saved before it is printed: a re-arm that is not on record would be given twice.
    let evidence = serde_json::to_string(&step.evidence)?;
    atomic::replace(&args.state, &evidence, atomic::SHARED)?;

    let exit = match step.decision {
        Decision::Nothing if step.reason.keeps_evidence() => Exit::CannotTell,
        Decision::Nothing => Exit::Yes,
        Decision::RearmWatcher | Decision::Escalate => Exit::No,
    };
    reply::answer(
        step.decision,
        step.reason,
        json!({"beat": seen.beat, "count": step.evidence.count()}),
        exit,
    )
}

fn load(path: &Path) -> io::Result<Evidence> {
    let evidence = match read_small(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Evidence::default()),
        Ok(json) if json.trim_ascii().is_empty() => Ok(Evidence::default()),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    evidence.map_err(|error| {
        io::Error::other(format!(
            "{} is not a watcher's state file ({error}): remove it or name another",
            path.display()
        ))
    })
}
