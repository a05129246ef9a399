//! What tmux's exit code, messages and listings mean.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::is_pane_id;
use crate::json::display_as_serialized;

/// The only messages that prove absence.
const ABSENCE: [(&str, Reason); 3] = [
    ("can't find session", Reason::NoSession),
    ("no server running", Reason::NoServer),
    ("(No such file or directory)", Reason::NoSocket),
];

/// Whether a session or pane is on the socket that was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// It is.
    Present,
    /// It is not.
    Absent,
    /// tmux could not be asked.
    Unknown,
}

/// tmux's answer to one question.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// What was found.
    pub reason: Reason,
    /// What tmux said, or why it could not be run.
    pub stderr: String,
}

/// What a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The server has it.
    Found,
    /// The server has no such session.
    NoSession,
    /// The server has no such pane.
    NoPane,
    /// The pane is still shown, but its command has ended.
    PaneDead,
    /// Nothing listens on the socket.
    NoServer,
    /// There is no socket file.
    NoSocket,
    /// tmux could not be run.
    CannotRun,
    /// tmux did not answer in time.
    Timeout,
    /// tmux was ended by a signal.
    Killed,
    /// tmux said something that proves nothing.
    Inconclusive,
}

/// The outcome of one `list-panes`, which answers for any number of panes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panes(Result<BTreeMap<String, Pane>, Probe>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pane {
    Living,
    Dead,
}

display_as_serialized!(Presence, Reason);

impl Probe {
    /// Reads how a tmux command ended. `code` is `None` after a signal.
    ///
    /// Do not pass the code of a client that you ended yourself: after SIGTERM it exits 0.
    pub fn from_exit(code: Option<i32>, stderr: &str) -> Self {
        let absence = ABSENCE.iter().find(|(message, _)| stderr.contains(message));
        let reason = match (code, absence) {
            (Some(0), _) => Reason::Found,
            (None, _) => Reason::Killed,
            (Some(_), Some((_, reason))) => *reason,
            (Some(_), None) => Reason::Inconclusive,
        };
        Self {
            reason,
            stderr: stderr.trim_end().to_owned(),
        }
    }

    /// Present, absent or cannot tell.
    pub fn presence(&self) -> Presence {
        use Reason::*;
        match self.reason {
            Found => Presence::Present,
            NoSession | NoPane | PaneDead | NoServer | NoSocket => Presence::Absent,
            CannotRun | Timeout | Killed | Inconclusive => Presence::Unknown,
        }
    }

    pub(super) fn silent(reason: Reason) -> Self {
        Self {
            reason,
            stderr: String::new(),
        }
    }
}

impl Panes {
    /// The `-F` argument whose output [`Panes::parse`] reads.
    pub(crate) const FORMAT: &str = "#{pane_id} #{pane_dead}";

    /// Reads the output of a `list-panes` that exited 0.
    pub fn parse(listing: &str) -> Self {
        let pane = |line: &str| match line.split_once(' ').filter(|(id, _)| is_pane_id(id))? {
            (id, "0") => Some((id.to_owned(), Pane::Living)),
            (id, "1") => Some((id.to_owned(), Pane::Dead)),
            _ => None,
        };
        let panes: Option<BTreeMap<_, _>> = listing.lines().map(pane).collect();
        // A server with no panes fails instead. Exit 0 with no output is a client that got SIGTERM.
        Self(
            panes
                .filter(|panes| !panes.is_empty())
                .ok_or(Probe::silent(Reason::Inconclusive)),
        )
    }

    /// Whether the pane with this id is there with its command running.
    pub fn find(&self, id: &str) -> Probe {
        self.ask(|panes| match panes.get(id) {
            Some(Pane::Living) => Reason::Found,
            Some(Pane::Dead) => Reason::PaneDead,
            None => Reason::NoPane,
        })
    }

    /// Whether any listed pane has its command running.
    pub(crate) fn any_living(&self) -> Probe {
        self.ask(|panes| {
            if panes.values().any(|pane| *pane == Pane::Living) {
                Reason::Found
            } else {
                Reason::PaneDead
            }
        })
    }

    pub(super) fn failed(probe: Probe) -> Self {
        Self(Err(probe))
    }

    fn ask(&self, question: impl FnOnce(&BTreeMap<String, Pane>) -> Reason) -> Probe {
        self.0
            .as_ref()
            .map_or_else(Probe::clone, |panes| Probe::silent(question(panes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_three_messages_mean_absent() {
        for (code, stderr, expected) in [
            (Some(0), "", Presence::Present),
            (Some(1), "can't find session: core\n", Presence::Absent),
            (Some(1), "no server running on /s\n", Presence::Absent),
            (
                Some(1),
                "error connecting to /s (No such file or directory)\n",
                Presence::Absent,
            ),
            (
                Some(1),
                "error connecting to /s (Permission denied)\n",
                Presence::Unknown,
            ),
            (
                Some(1),
                "error connecting to /s (Not a directory)\n",
                Presence::Unknown,
            ),
            (
                Some(1),
                "error connecting to /s (File name too long)\n",
                Presence::Unknown,
            ),
            (Some(1), "server exited unexpectedly\n", Presence::Unknown),
            (Some(1), "", Presence::Unknown),
            (
                Some(127),
                "libevent.so: cannot open shared object file: No such file or directory",
                Presence::Unknown,
            ),
            (None, "can't find session: core\n", Presence::Unknown),
        ] {
            assert_eq!(
                Probe::from_exit(code, stderr).presence(),
                expected,
                "{code:?} {stderr}"
            );
        }
    }

    #[test]
    fn one_listing_answers_for_every_pane() {
        let panes = Panes::parse("%1 1\n%10 0\n");
        assert_eq!(
            ["%1", "%10", "%100"].map(|id| panes.find(id).reason),
            [Reason::PaneDead, Reason::Found, Reason::NoPane]
        );
        assert_eq!(panes.any_living().presence(), Presence::Present);
        assert_eq!(
            Panes::parse("%1 1\n%2 1\n").any_living().presence(),
            Presence::Absent
        );
    }

    #[test]
    fn an_empty_or_garbled_listing_proves_nothing() {
        for listing in ["", "%1 1\n%2", "%1 1\nwarning 1\n", "%1 yes\n"] {
            let panes = Panes::parse(listing);
            assert_eq!(
                [panes.find("%2").presence(), panes.any_living().presence()],
                [Presence::Unknown; 2],
                "{listing}"
            );
        }
    }
}
