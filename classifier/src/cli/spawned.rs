//! `input-watch spawned`

use std::io;

use super::options::{Seconds, Server};
use super::probe;
use super::reply::Exit;
use crate::spawn;
use crate::tmux::SessionName;

#[derive(clap::Args)]
pub struct Args {
    /// The session's exact name
    #[arg(long, value_name = "NAME")]
    session: SessionName,
    /// How long to wait before looking
    #[arg(long, value_name = "SECONDS", default_value_t = Seconds(spawn::DEFAULT_DELAY))]
    delay: Seconds,
    #[command(flatten)]
    server: Server,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let tmux = args.server.tmux();
    let (outcome, probe) = spawn::check(&tmux, &args.session, args.delay.0);
    probe::answer(outcome, &probe, &tmux)
}
