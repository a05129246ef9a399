//! What one tick saw.

use super::CoreStatus;
use crate::screen::Runtime;
use crate::signs::Signs;
use crate::tmux::Presence;

/// What one tick saw of the core.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// The core's tmux session.
    pub session: Presence,
    /// The text on its screen. `None` if that could not be read.
    ///
    /// It may hold the escapes of `capture-pane -e`, which tell a suggestion from typed text.
    pub pane: Option<String>,
    /// What it last said of itself.
    pub status: CoreStatus,
    /// The program on its screen. `None` if that could not be read: the last one known is assumed,
    /// and Claude Code at first.
    pub runtime: Option<Runtime>,
    /// The session remains, but the command in the core's pane has ended.
    pub pane_dead: bool,
    /// What its process and its own records say.
    pub signs: Signs,
}

impl Observation {
    /// Gathers a tick's inputs.
    pub fn new(session: Presence, pane: Option<String>, status: CoreStatus) -> Self {
        Self {
            session,
            pane,
            status,
            runtime: None,
            pane_dead: false,
            signs: Signs::default(),
        }
    }
}
