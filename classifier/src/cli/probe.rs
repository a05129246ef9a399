//! `input-watch probe`

use std::io;

use serde::Serialize;
use serde_json::json;

use super::options::Server;
use super::reply::{self, Exit};
use crate::tmux::{Presence, Probe, SessionName, Tmux, is_pane_id};

#[derive(clap::Args)]
pub struct Args {
    /// The session's exact name
    #[arg(
        long,
        value_name = "NAME",
        required_unless_present = "pane",
        conflicts_with = "pane"
    )]
    session: Option<SessionName>,
    /// The pane's id
    #[arg(long, value_name = "%N", value_parser = pane_id)]
    pane: Option<String>,
    #[command(flatten)]
    server: Server,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let tmux = args.server.tmux();
    let probe = match (&args.session, &args.pane) {
        (Some(session), _) => tmux.session(session),
        (None, Some(pane)) => tmux.panes().find(pane),
        (None, None) => unreachable!("clap requires one of them"),
    };
    answer(probe.presence(), &probe, &tmux)
}

/// Prints a verdict with the probe that decided it.
pub fn answer(verdict: impl Serialize, probe: &Probe, tmux: &Tmux) -> io::Result<Exit> {
    let exit = match probe.presence() {
        Presence::Present => Exit::Yes,
        Presence::Absent => Exit::No,
        Presence::Unknown => Exit::CannotTell,
    };
    reply::answer(
        verdict,
        probe.reason,
        json!({"socket": tmux.socket().to_string_lossy(), "stderr": probe.stderr}),
        exit,
    )
}

fn pane_id(text: &str) -> Result<String, &'static str> {
    is_pane_id(text)
        .then(|| text.to_owned())
        .ok_or("expected % and digits; `agents` judges agents outside tmux")
}
