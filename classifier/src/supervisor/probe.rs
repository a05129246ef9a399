//! Looks at the core.

use std::path::Path;

use super::{CoreStatus, Observation, Runtime};
use crate::file::read_small;
use crate::signs;
use crate::tmux::{CorePane, Presence, Reason, SessionName, Tmux};

/// The launcher sets this in the core's session.
const RUNTIME_VARIABLE: &str = "SUTANDO_CORE_RUNTIME";

/// Probes the core's session, reads its screen and its [`Signs`](super::Signs), and then reads `status_file`, its `core-status.json`.
///
/// tmux can take seconds to answer, so judge the gateway and take `now` afterwards.
pub fn observe(tmux: &Tmux, session: &SessionName, status_file: &Path) -> Observation {
    let mut seen = observe_session(tmux, session);
    seen.status = CoreStatus::read(status_file);
    seen
}

/// As [`observe`], for a worker: `core-status.json` is the core's, and says nothing of other seats.
pub fn observe_session(tmux: &Tmux, session: &SessionName) -> Observation {
    let probe = tmux.session(session);
    let mut seen = Observation::new(probe.presence(), None, CoreStatus::default());
    // Each question is asked only if the last was answered, so a frozen server costs one deadline.
    if probe.presence() == Presence::Absent || probe.reason == Reason::Timeout {
        return seen;
    }
    match tmux.core_pane(session) {
        Some(CorePane::Living(id, terminal)) => {
            if let Some(capture) = tmux.capture_styled(&id) {
                seen.pane = Some(capture);
                let read = |terminal| signs::read(&terminal, &tmux.patience);
                let (signs, running) = terminal.map(read).unwrap_or_default();
                seen.signs = signs;
                seen.runtime = running.or_else(|| runtime(tmux, session));
            }
        }
        Some(CorePane::Dead) => seen.pane_dead = true,
        None => {}
    }
    seen
}

impl CoreStatus {
    pub(crate) fn read(file: &Path) -> Self {
        Self::parse(&read_small(file).unwrap_or_default())
    }
}

fn runtime(tmux: &Tmux, session: &SessionName) -> Option<Runtime> {
    Some(match tmux.variable(session, RUNTIME_VARIABLE)?.as_str() {
        "codex" => Runtime::Codex,
        _ => Runtime::Claude,
    })
}
