//! The core's state on one tick.

use serde::Serialize;

use super::screen::{self, Kind};
use crate::json::{Object, display_as_serialized};
use crate::tmux::Presence;

/// The core writes its status at each step, so a longer step reads as hung. A future time is fresh.
const MAX_STATUS_AGE_S: f64 = 90.0;

/// What one tick saw of the core.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// The core's tmux session.
    pub session: Presence,
    /// The text on its screen. `None` if that could not be read.
    pub pane: Option<String>,
    /// What it last said of itself.
    pub status: CoreStatus,
}

/// The record in `state/core-status.json`. The default is a missing file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CoreStatus {
    activity: Option<Activity>,
    ts: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Activity {
    Running,
    Idle,
}

/// The core's state, and the screen behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The state.
    pub state: State,
    /// A line for people. It changes only with `state`.
    pub detail: &'static str,
    /// The last lines of the screen. This is raw text: keep it out of logs.
    pub prompt: Option<String>,
    /// The kind of dialog.
    pub kind: Option<Kind>,
}

/// What the core is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// Its session is absent.
    Crashed,
    /// It shows a dialog that needs a person.
    BlockedHuman,
    /// It shows a routine dialog. That does not make it safe to accept.
    BlockedKnown,
    /// It needs a person to sign in.
    LoggedOut,
    /// Messages cannot reach it.
    GatewayDown,
    /// It is working.
    Running,
    /// It waits for a task.
    IdleReady,
    /// tmux could not be asked. Never a reason to restart.
    Unobserved,
    /// It shows no sign of progress. One long step looks the same.
    Hung,
}

display_as_serialized!(State);

/// Judges one tick. On a host with no bridge, pass `gateway_up` as true.
pub fn classify(seen: &Observation, gateway_up: bool, now: f64) -> Report {
    if seen.session == Presence::Absent {
        return Report::plain(State::Crashed);
    }
    let pane = seen.pane.as_deref().unwrap_or_default();
    let tail = screen::tail(pane);
    if let Some(kind) = screen::dialog(&tail) {
        return Report::showing(
            if kind.is_routine() {
                State::BlockedKnown
            } else {
                State::BlockedHuman
            },
            kind,
            tail,
        );
    }

    let present = seen.session == Presence::Present;
    let CoreStatus { activity, ts } = seen.status;
    let fresh = ts.map(|ts| now - ts <= MAX_STATUS_AGE_S);
    let acting = activity.is_some() && fresh == Some(true);
    if present && !acting && screen::has_login_marker(pane) {
        Report::plain(State::LoggedOut)
    } else if !gateway_up {
        Report::plain(State::GatewayDown)
    } else if present && activity == Some(Activity::Running) && fresh != Some(false) {
        Report::plain(State::Running)
    } else if (present && activity == Some(Activity::Idle)) || screen::has_idle_footer(&tail) {
        Report::plain(State::IdleReady)
    } else if !present || seen.pane.is_none() {
        Report::showing(State::Unobserved, Kind::Unknown, tail)
    } else {
        Report::showing(State::Hung, Kind::Unknown, tail)
    }
}

impl Observation {
    /// Gathers a tick's inputs.
    pub fn new(session: Presence, pane: Option<String>, status: CoreStatus) -> Self {
        Self {
            session,
            pane,
            status,
        }
    }
}

impl CoreStatus {
    /// Reads the file's text. Whatever is malformed counts as missing.
    pub fn parse(json: &[u8]) -> Self {
        let Some(keys) = Object::parse(json) else {
            return Self::default();
        };
        let activity = match keys.get::<String>("status").as_deref() {
            Some("running") => Some(Activity::Running),
            Some("idle") => Some(Activity::Idle),
            _ => None,
        };
        Self {
            activity,
            ts: keys.get("ts"),
        }
    }
}

impl Report {
    pub(super) fn plain(state: State) -> Self {
        Self {
            state,
            detail: state.detail(),
            prompt: None,
            kind: None,
        }
    }

    fn showing(state: State, kind: Kind, tail: String) -> Self {
        Self {
            prompt: Some(tail).filter(|tail| !tail.is_empty()),
            kind: Some(kind),
            ..Self::plain(state)
        }
    }
}

impl State {
    fn detail(self) -> &'static str {
        match self {
            Self::Crashed => "the core's tmux session is gone",
            Self::BlockedHuman => "the core waits at a dialog that needs a person",
            Self::BlockedKnown => "the core waits at a routine dialog",
            Self::LoggedOut => "the core needs a person to sign in",
            Self::GatewayDown => "the bridge is not serving, so messages cannot reach the core",
            Self::Running => "the core is working",
            Self::IdleReady => "the core is ready for a task",
            Self::Unobserved => "tmux could not be asked about the core",
            Self::Hung => "the core shows no recent progress and no known dialog",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(session: Presence, pane: &str, status: &str) -> State {
        let seen = Observation::new(
            session,
            Some(pane.to_owned()),
            CoreStatus::parse(status.as_bytes()),
        );
        classify(&seen, true, 1000.0).state
    }

    #[test]
    fn an_unknown_session_is_never_crashed_hung_or_vouched_for_by_its_status() {
        for status in [
            "",
            r#"{"status": "idle", "ts": 1}"#,
            r#"{"status": "running", "ts": 1000}"#,
        ] {
            assert_eq!(
                state(Presence::Unknown, "Not logged in", status),
                State::Unobserved,
                "{status}"
            );
        }
    }

    #[test]
    fn only_a_known_status_word_hides_a_login_marker() {
        assert_eq!(
            state(
                Presence::Present,
                "Not logged in",
                r#"{"status": "idle", "ts": 1000}"#
            ),
            State::IdleReady
        );
        assert_eq!(
            state(
                Presence::Present,
                "Not logged in",
                r#"{"status": "odd", "ts": 1000}"#
            ),
            State::LoggedOut
        );
    }

    #[test]
    fn a_status_from_the_future_is_fresh() {
        assert_eq!(
            state(
                Presence::Present,
                "",
                r#"{"status": "running", "ts": 9000}"#
            ),
            State::Running
        );
    }
}
