//! `input-watch heartbeat`

use std::io;
use std::path::PathBuf;

use serde_json::json;

use super::options::{Clock, Host};
use super::reply::{self, Exit};
use crate::Mtime;
use crate::heartbeat::{self, Reading};

#[derive(clap::Args)]
pub struct Args {
    /// The workspace
    #[arg(long, value_name = "DIR")]
    workspace: PathBuf,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    clock: Clock,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let file = args.host.heartbeat_file(&args.workspace);
    let (mtime, now) = (Mtime::of(&file), args.clock.now());
    let (reading, age_s) = (heartbeat::classify(mtime, now), mtime.age(now));
    let (reason, exit) = match reading {
        Reading::Fresh => ("beating", Exit::Yes),
        Reading::Stale if age_s < Some(0.0) => ("in_the_future", Exit::No),
        Reading::Stale => ("too_old", Exit::No),
        Reading::Absent => ("missing", Exit::No),
        Reading::Unknown => ("unreadable", Exit::CannotTell),
    };
    reply::answer(
        reading,
        reason,
        json!({"age_s": age_s, "file": file.to_string_lossy()}),
        exit,
    )
}
