//! The signs, as the rules take them.

use serde::{Deserialize, Serialize};

use crate::screen::Cause;

/// What one tick learned from the pane's processes and the agent's own records. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Signs {
    /// The pane's first process, which tells this pane from the next.
    pub pane_pid: u32,
    /// What runs in the pane. The rest counts only beside [`Program::Agent`].
    pub program: Program,
    /// From Claude Code's status record, or Codex's title.
    pub activity: Option<Activity>,
    /// From Claude Code's transcript, or Codex's rollout file.
    pub last_turn: Option<LastTurn>,
    /// The length of that file, which grows as the agent works.
    pub log_bytes: Option<u64>,
}

/// What runs in a pane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Program {
    /// Claude Code or Codex.
    Agent,
    /// The same, stopped by a signal.
    StoppedAgent,
    /// A shell at its prompt.
    Shell,
    /// A shell script that waits for input, or that names an agent and only sleeps.
    Launcher,
    /// A shell that sleeps or has helpers, and may never have run an agent.
    BusyShell,
    /// Anything else, or the processes cannot be seen from here.
    #[default]
    Other,
}

/// What the agent says that it is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activity {
    /// It runs a turn.
    Busy,
    /// It runs none.
    Idle,
    /// It waits for an action to be approved.
    Approval,
    /// It waits for some other answer.
    Question,
    /// A menu or a panel is open, perhaps over a turn that goes on.
    Menu,
}

/// How the last turn of this process ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LastTurn {
    /// The model answered it.
    Answered,
    /// It did not.
    Failed(Failure),
}

/// A failed turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Why.
    pub cause: Cause,
    /// The error. This is raw text: keep it out of logs.
    pub text: String,
    /// When a limit ends, in Unix seconds.
    #[serde(default)]
    pub resets_at: Option<f64>,
    /// It is from a server that other panes may use too, so it counts only if this screen shows it.
    #[serde(default)]
    pub shared: bool,
}

impl Failure {
    /// An error can quote a whole web page.
    const MAX_CHARS: usize = 500;

    /// A failure of this pane's own agent.
    pub fn new(cause: Cause, text: &str) -> Self {
        let text = text.chars().take(Self::MAX_CHARS);
        Self {
            cause,
            text: text.map(|c| if c.is_control() { ' ' } else { c }).collect(),
            resets_at: None,
            shared: false,
        }
    }
}
