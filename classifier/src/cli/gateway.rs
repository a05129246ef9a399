//! `input-watch gateway`

use std::io;
use std::path::PathBuf;

use super::options::Clock;
use super::reply::{self, Exit};
use crate::gateway::{self, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The bridge's state/gateway-status.json
    file: PathBuf,
    #[command(flatten)]
    clock: Clock,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let assessment = gateway::check(&args.file, args.clock.now());
    let exit = match assessment.verdict {
        Verdict::Alive => Exit::Yes,
        Verdict::Down => Exit::No,
        Verdict::Unknown => Exit::CannotTell,
    };
    reply::print(&assessment, exit)
}
