//! What `state` and `watch` look at.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::bridge::Bridge;
use super::options::{CORE_SESSION, Server};
use crate::gateway;
use crate::supervisor::{self, CoreStatus, Finding, Observation, Report, Supervisor};
use crate::tmux::SessionName;

#[derive(clap::Args)]
pub struct Core {
    /// The core's tmux session
    #[arg(long, value_name = "NAME", default_value = CORE_SESSION)]
    pub session: SessionName,
    /// The session is a worker with this name: ignore core-status.json
    #[arg(long, value_name = "LABEL")]
    seat: Option<String>,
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

impl Core {
    /// Launch lines pass an empty label for the core itself.
    pub fn seat(&self) -> Option<&str> {
        self.seat.as_deref().filter(|label| !label.is_empty())
    }

    /// Asks tmux. The answer means nothing if `stop` was set meanwhile.
    pub fn observe(&self, stop: &Arc<AtomicBool>) -> Observation {
        let mut tmux = self.server.tmux();
        tmux.patience.stop = Arc::clone(stop);
        supervisor::observe_session(&tmux, &self.session)
    }

    /// One tick, on `seen` and the files in `state_dir`.
    pub fn judge(
        &self,
        supervisor: &mut Supervisor,
        mut seen: Observation,
        state_dir: &Path,
        stop: &Arc<AtomicBool>,
    ) -> Finding {
        if self.seat().is_none() {
            seen.status = CoreStatus::read(&state_dir.join("core-status.json"));
        }
        let now = self.server.clock.now();
        let gateway_up = self
            .bridge
            .is_up(&gateway::status_file(state_dir), now, stop);
        supervisor.tick(&seen, gateway_up, now)
    }

    pub fn record<'a>(&'a self, report: &'a Report) -> Record<'a> {
        Record {
            report,
            session: self.session.as_str(),
        }
    }
}
