//! Did the command in a new tmux session survive its start?
//!
//! `tmux new-session -d` exits 0 even if the command dies at once. A command that fails after the
//! check passes it, so ordinary supervision must follow.

use std::thread;
use std::time::Duration;

use serde::Serialize;

use crate::json::display_as_serialized;
use crate::tmux::{Presence, Probe, SessionName, Tmux};

/// Long enough for a bad flag or a missing binary to end the command.
pub const DEFAULT_DELAY: Duration = Duration::from_millis(150);

/// What became of a spawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The command is running.
    Started,
    /// It has ended. Treat it like any other failed spawn.
    Died,
    /// tmux could not be asked. Check again, and neither kill nor respawn.
    Unknown,
}

display_as_serialized!(Outcome);

/// Judges a spawn by whether its session has a pane whose command is running.
pub fn classify(living_pane: Presence) -> Outcome {
    match living_pane {
        Presence::Present => Outcome::Started,
        Presence::Absent => Outcome::Died,
        Presence::Unknown => Outcome::Unknown,
    }
}

/// Waits for `delay`, then judges the spawn of `session`. Also gives the probe that decided.
pub fn check(tmux: &Tmux, session: &SessionName, delay: Duration) -> (Outcome, Probe) {
    thread::sleep(delay);
    let mut probe = tmux.session(session);
    // With `remain-on-exit` on, a session outlives its command.
    if probe.presence() == Presence::Present {
        probe = tmux.panes_of(session).any_living();
    }
    (classify(probe.presence()), probe)
}
