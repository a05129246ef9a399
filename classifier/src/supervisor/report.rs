//! The answer of one tick, and the reason for it.

use serde::Serialize;

use crate::json::display_as_serialized;
use crate::screen::{Kind, Runtime};

/// The core's state, and the screen behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The state.
    pub state: State,
    /// A line for people. It holds nothing from the screen.
    pub detail: &'static str,
    /// The last lines of the screen, or a refusal's words. This is raw text: keep it out of logs.
    pub prompt: Option<String>,
    /// The kind of dialog.
    pub kind: Option<Kind>,
}

/// What the core is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// Its session is absent, its pane is dead, or only a shell is left there.
    Crashed,
    /// It shows a dialog that needs a person, or its last turn was refused.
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
    /// Nothing that is understood shows its state. Never a reason to restart.
    Unobserved,
    /// Its process is stopped, or a turn has not changed for an hour.
    Hung,
}

display_as_serialized!(State);

/// Which rule decided a state, and on which row of the screen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The first rule that matched.
    pub rule: Rule,
    /// Whose wording the screen was read in.
    pub runtime: Runtime,
    /// The row's line in the capture, from 1. `None` if no row decided.
    pub line: Option<usize>,
    /// The row. This is raw text: keep it out of logs.
    pub row: Option<String>,
}

/// The rules, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rule {
    /// tmux has no such session.
    SessionAbsent,
    /// The command in the core's pane has ended.
    PaneDead,
    /// Only a shell is left in the pane.
    ProcessGone,
    /// The agent's process is stopped.
    ProcessStopped,
    /// Claude Code's status record says that it waits.
    RecordWaiting,
    /// Codex's title says so.
    TitleWaiting,
    /// A dialog waits for input.
    Dialog,
    /// Claude Code's transcript ends in a failed turn.
    TranscriptError,
    /// Codex's rollout file does.
    RolloutError,
    /// The runtime demands a sign-in.
    LoginRefusal,
    /// The screen has a login error, and the core has no fresh status.
    LoginMarker,
    /// The last turn was refused.
    RefusedTurn,
    /// The bridge is not serving.
    GatewayDown,
    /// The core says that it is running.
    StatusRunning,
    /// A turn is in flight, and nothing has changed for an hour.
    TurnStuck,
    /// Claude Code's status record says that it is busy.
    RecordBusy,
    /// Codex's title says so.
    TitleBusy,
    /// A turn is in flight, and the screen has changed lately.
    TurnMoving,
    /// A viewer hides the composer, and says that a turn goes on.
    TurnHidden,
    /// A viewer hides the composer.
    ViewerOpen,
    /// Claude Code's status record says that it is idle.
    RecordIdle,
    /// An answer is growing, though nothing else shows a turn.
    AnswerStreaming,
    /// The core says that it is idle.
    StatusIdle,
    /// A footer or the composer shows, and no turn is in flight.
    IdleFooter,
    /// tmux could not be asked.
    CannotObserve,
    /// A turn is in flight under a footer, and the screen has not changed lately.
    TurnStill,
    /// Nothing above matched.
    UnknownScreen,
    /// A dialog or a refused turn has not yet come on enough ticks.
    Settling,
}

display_as_serialized!(Rule);

impl Report {
    /// The report of `rule`, with no `prompt`.
    pub(super) fn new(rule: Rule, kind: Option<Kind>) -> Self {
        use Rule::*;
        let (state, detail) = match rule {
            SessionAbsent => (State::Crashed, "the core's tmux session is gone"),
            PaneDead => (State::Crashed, "the command in the core's pane has ended"),
            ProcessGone => (State::Crashed, "only a shell is left in the core's pane"),
            ProcessStopped => (State::Hung, "the core's process is stopped"),
            TurnStuck => (State::Hung, "the core's turn has not changed for an hour"),
            Dialog | RecordWaiting | TitleWaiting if kind.is_some_and(Kind::is_routine) => {
                (State::BlockedKnown, "the core waits at a routine dialog")
            }
            Dialog | RecordWaiting | TitleWaiting => (
                State::BlockedHuman,
                "the core waits at a dialog that needs a person",
            ),
            RefusedTurn | TranscriptError | RolloutError if kind == Some(Kind::TurnRejected) => {
                (State::BlockedHuman, "the core's last turn was refused")
            }
            LoginRefusal | LoginMarker | RefusedTurn | TranscriptError | RolloutError => {
                (State::LoggedOut, "the core needs a person to sign in")
            }
            GatewayDown => (
                State::GatewayDown,
                "the bridge is not serving, so messages cannot reach the core",
            ),
            StatusRunning | RecordBusy | TitleBusy | TurnMoving | TurnHidden | AnswerStreaming
            | Settling => (State::Running, "the core is working"),
            RecordIdle | StatusIdle | IdleFooter => {
                (State::IdleReady, "the core is ready for a task")
            }
            CannotObserve => (State::Unobserved, "tmux could not be asked about the core"),
            TurnStill => (
                State::Unobserved,
                "a turn is in flight, and no progress has been seen",
            ),
            ViewerOpen => (State::Unobserved, "a viewer hides the core's screen"),
            UnknownScreen => (
                State::Unobserved,
                "the core's screen is blank or not understood",
            ),
        };
        Self {
            state,
            detail,
            prompt: None,
            kind,
        }
    }
}
