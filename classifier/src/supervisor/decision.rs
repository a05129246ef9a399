//! What the rules read on one tick, and what they give.

use super::escalation::Block;
use super::motion::Pace;
use super::{Observation, Report, Rule};
use crate::screen::{Kind, Row, Runtime, Screen};
use crate::signs::{Activity, LastTurn, Program};
use crate::tmux::Presence;

/// Everything that the rules read.
pub struct Tick<'a> {
    pub seen: &'a Observation,
    pub screen: &'a Screen,
    pub runtime: Runtime,
    pub pace: Pace,
    /// An earlier tick saw an agent in this same pane.
    pub had_agent: bool,
    pub gateway_up: bool,
    pub now: f64,
}

/// The first rule that matched.
pub struct Decision<'a> {
    pub rule: Rule,
    pub report: Report,
    pub row: Option<&'a Row>,
    /// What the core waits at, if it waits for a person.
    pub block: Option<Block>,
}

impl<'a> Tick<'a> {
    /// A status file outlives its writer, so it counts only beside a session that was seen.
    pub fn is_present(&self) -> bool {
        self.seen.session == Presence::Present
    }

    /// What the agent says that it is doing.
    pub fn said(&self) -> Option<Activity> {
        let activity = self.seen.signs.activity.filter(|_| self.has_agent())?;
        // Claude Code stays busy for its helpers, though it takes prompts.
        let rests = activity == Activity::Busy && self.screen.rests_beside_helpers();
        (!rests).then_some(activity)
    }

    pub fn last_turn(&self) -> Option<&'a LastTurn> {
        self.seen
            .signs
            .last_turn
            .as_ref()
            .filter(|_| self.has_agent())
    }

    pub fn was_answered(&self) -> bool {
        self.last_turn() == Some(&LastTurn::Answered)
    }

    /// The last row of an answer that has just grown.
    pub fn streaming_answer(&self) -> Option<&'a Row> {
        let is_growing = self.pace.is_streaming && !self.was_answered();
        self.screen.open_answer().filter(|_| is_growing)
    }

    /// Names the source of a sign, which differs between the runtimes.
    pub fn by_runtime(&self, claude: Rule, codex: Rule) -> Rule {
        match self.runtime {
            Runtime::Claude => claude,
            Runtime::Codex => codex,
        }
    }

    pub fn showing_tail(&self, rule: Rule, kind: Kind, row: Option<&'a Row>) -> Decision<'a> {
        Decision {
            report: Report {
                prompt: self.screen.tail_text(),
                ..Report::new(rule, Some(kind))
            },
            ..Decision::plain(rule, row)
        }
    }

    fn has_agent(&self) -> bool {
        self.seen.signs.program == Program::Agent
    }
}

impl<'a> Decision<'a> {
    pub fn plain(rule: Rule, row: Option<&'a Row>) -> Self {
        Self {
            rule,
            report: Report::new(rule, None),
            row,
            block: None,
        }
    }
}
