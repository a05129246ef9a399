//! Looks at the core.

use std::path::Path;

use super::{CoreStatus, Observation};
use crate::file::read_small;
use crate::tmux::{Presence, Reason, SessionName, Tmux};

/// Probes the core's session, reads its screen, and then reads `status_file`, its `core-status.json`.
///
/// tmux can take seconds to answer, so judge the gateway and take `now` afterwards.
pub fn observe(tmux: &Tmux, session: &SessionName, status_file: &Path) -> Observation {
    let probe = tmux.session(session);
    // A frozen server would cost a second deadline for nothing.
    let worth_reading = probe.presence() != Presence::Absent && probe.reason != Reason::Timeout;
    let pane = worth_reading.then(|| tmux.capture(session)).flatten();
    Observation::new(
        probe.presence(),
        pane,
        CoreStatus::parse(&read_small(status_file).unwrap_or_default()),
    )
}
