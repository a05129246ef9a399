//! Which agents are alive, in tmux or outside it?
//!
//! An agent outside tmux carries a stand-in pane id such as `sdk`, and a pane probe would call it
//! dead. So the pane id picks the evidence. [`classify`] is the pure rule, and [`probe_panes`] fills
//! in what tmux knows.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::display_as_serialized;
use crate::tmux::{Presence, Tmux, is_pane_id};

/// What the caller's registry holds about one agent.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// The agent's id.
    pub id: String,
    /// Rows with one role describe one agent.
    pub role: Option<String>,
    /// A tmux pane id, a stand-in, or empty in a row that only records an identity.
    pub pane_id: String,
    /// The cached state.
    pub state: Option<String>,
    /// The answer of the pane probe, if one was made.
    pub pane: Option<Presence>,
    /// The state of the process that does the agent's work, if there is one.
    pub executor: Option<String>,
}

/// The answer for one agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Agent {
    /// Whether it is alive.
    pub liveness: Liveness,
    /// The state to show.
    pub state: Option<String>,
}

/// Whether an agent is alive, in order from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
    /// It is.
    Alive,
    /// The evidence could not be read. Do not spawn another.
    Unknown,
    /// It is not.
    Dead,
}

display_as_serialized!(Liveness);

/// Judges the rows, and gives one answer for each role, or each id that has no role.
///
/// The order of the rows does not matter.
pub fn classify(rows: &[Row]) -> BTreeMap<String, Agent> {
    let mut ranked: Vec<_> = rows.iter().map(|row| (row, row.judge())).collect();
    ranked.sort_by_key(|(row, (liveness, state))| {
        (row.pane_id.is_empty(), *liveness, &row.id, *state)
    });
    let mut agents = BTreeMap::new();
    for (row, (liveness, state)) in ranked {
        agents
            .entry(row.name().to_owned())
            .or_insert_with(|| Agent {
                liveness,
                state: state.map(str::to_owned),
            });
    }
    agents
}

/// Fills in [`Row::pane`] wherever it is needed, with at most one call to tmux.
pub fn probe_panes(rows: &mut [Row], tmux: &Tmux) {
    let panes = LazyCell::new(|| tmux.panes());
    for row in rows.iter_mut().filter(|row| row.needs_probe()) {
        row.pane = Some(panes.find(&row.pane_id).presence());
    }
}

impl Row {
    /// A row with nothing else known.
    pub fn new(id: impl Into<String>, pane_id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            role: None,
            pane_id: pane_id.into(),
            state: None,
            pane: None,
            executor: None,
        }
    }

    pub(crate) fn needs_probe(&self) -> bool {
        self.pane.is_none() && is_pane_id(&self.pane_id)
    }

    fn name(&self) -> &str {
        self.role
            .as_deref()
            .filter(|role| !role.is_empty())
            .unwrap_or(&self.id)
    }

    fn judge(&self) -> (Liveness, Option<&str>) {
        let (cached, executor) = (self.state.as_deref(), self.executor.as_deref());
        if is_pane_id(&self.pane_id) {
            return match self.pane {
                Some(Presence::Present) => (Liveness::Alive, cached),
                Some(Presence::Absent) => (Liveness::Dead, cached),
                Some(Presence::Unknown) | None => (Liveness::Unknown, cached),
            };
        }
        match executor {
            Some("spawning" | "running" | "working" | "idle" | "permission" | "question") => {
                (Liveness::Alive, executor)
            }
            Some("done" | "error" | "terminated") => (Liveness::Dead, executor),
            Some(_) => (Liveness::Unknown, cached),
            None => (Liveness::Dead, cached),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pane_that_was_not_probed_is_unknown_and_an_empty_role_is_none() {
        let row = Row {
            role: Some(String::new()),
            ..Row::new("a", "%1")
        };
        assert_eq!(classify(&[row])["a"].liveness, Liveness::Unknown);
    }
}
