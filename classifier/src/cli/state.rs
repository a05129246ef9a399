//! `input-watch state`

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::bridge::Bridge;
use super::options::{CORE_SESSION, Server, optional};
use super::reply::{self, Exit};
use crate::supervisor::{self, Report, State};
use crate::tmux::SessionName;

#[derive(clap::Args)]
#[command(mut_arg("workspace", |workspace| workspace.required(true)), mut_arg("socket", optional))]
pub struct Args {
    #[command(flatten)]
    core: Core,
}

// What `state` and `watch` look at.
#[derive(clap::Args)]
pub struct Core {
    /// The core's tmux session
    #[arg(long, value_name = "NAME", default_value = CORE_SESSION)]
    session: SessionName,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    bridge: Bridge,
}

/// The five keys of `core-supervisor.json`.
#[derive(Serialize)]
pub struct Record<'a> {
    #[serde(flatten)]
    report: &'a Report,
    session: &'a str,
}

pub fn run(Args { core }: &Args) -> io::Result<Exit> {
    let workspace = core.server.workspace.as_ref().expect("clap requires it");
    let report = core.judge(&workspace.join("state"), &Arc::default());
    let exit = match report.state {
        State::Running | State::IdleReady => Exit::Yes,
        State::Unobserved => Exit::CannotTell,
        _ => Exit::No,
    };
    reply::answer(report.state, report.detail, core.record(&report), exit)
}

impl Core {
    /// One tick, with no debounce. The report means nothing if `stop` was set meanwhile.
    pub fn judge(&self, state_dir: &Path, stop: &Arc<AtomicBool>) -> Report {
        let mut tmux = self.server.tmux();
        tmux.patience.stop = Arc::clone(stop);
        let seen = supervisor::observe(&tmux, &self.session, &state_dir.join("core-status.json"));
        let now = self.server.clock.now();
        supervisor::classify(
            &seen,
            self.bridge
                .is_up(&state_dir.join("gateway-status.json"), now, stop),
            now,
        )
    }

    pub fn record<'a>(&'a self, report: &'a Report) -> Record<'a> {
        Record {
            report,
            session: self.session.as_str(),
        }
    }
}
