//! What is remembered from one tick to the next.

use super::debounce::Debounce;
use super::decision::{Decision, Tick};
use super::escalation::{Escalation, Escalator};
use super::motion::Motion;
use super::{Explanation, Observation, Report, Rule, Runtime, State, activity, rule};
use crate::screen::{BannerAge, Screen};
use crate::signs::Program;
use crate::tmux::Presence;

/// Judges the core tick by tick. It reads no clock and no file.
#[derive(Clone, Debug)]
pub struct Supervisor {
    runtime: Runtime,
    motion: Motion,
    banner: BannerAge,
    /// The pane in which an agent was last seen to take prompts.
    agent_pane: Option<u32>,
    debounce: Debounce,
    escalator: Escalator,
}

/// All that a [`Supervisor`] makes of one tick.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What to publish.
    pub report: Report,
    /// Why.
    pub explanation: Explanation,
    pub(crate) escalation: Escalation,
}

impl Supervisor {
    /// The usual number of ticks that must show a dialog.
    pub const DEFAULT_STABLE: u32 = 2;

    /// Wants a dialog on `stable` ticks in a row, usually [`Supervisor::DEFAULT_STABLE`].
    pub fn new(stable: u32) -> Self {
        Self {
            runtime: Runtime::default(),
            motion: Motion::default(),
            banner: BannerAge::default(),
            agent_pane: None,
            debounce: Debounce::new(stable),
            escalator: Escalator::new(stable),
        }
    }

    /// Judges the next tick. On a host with no bridge, pass `gateway_up` as true.
    pub fn tick(&mut self, seen: &Observation, gateway_up: bool, now: f64) -> Finding {
        let screen = self.read_screen(seen, now);
        let mut tick = self.inputs(seen, &screen, gateway_up, now);
        self.motion
            .time_turn(activity::should_progress(&tick), seen.signs.log_bytes, now);
        tick.pace = self.motion.pace(now);
        let was_answered = tick.was_answered();
        let Decision {
            rule,
            report,
            row,
            block,
        } = rule::decide(&tick);

        let state = report.state;
        let settled = self.debounce.settled(report, &screen);
        let escalation = match block {
            Some(block) => self
                .escalator
                .handle_block(state, block, settled.is_some(), now),
            None if state == State::Unobserved => self.escalator.handle_unobserved(&screen, now),
            None => self.escalator.handle_no_block(&screen, was_answered),
        };
        let rule = if settled.is_some() {
            rule
        } else {
            Rule::Settling
        };
        Finding {
            report: settled.unwrap_or_else(|| Report::new(rule, None)),
            explanation: Explanation {
                rule,
                runtime: self.runtime,
                line: row.map(|row| row.line),
                row: row.map(|row| row.shown.clone()),
            },
            escalation,
        }
    }

    fn inputs<'a>(
        &self,
        seen: &'a Observation,
        screen: &'a Screen,
        gateway_up: bool,
        now: f64,
    ) -> Tick<'a> {
        Tick {
            seen,
            screen,
            runtime: self.runtime,
            pace: self.motion.pace(now),
            had_agent: self.agent_pane == Some(seen.signs.pane_pid),
            gateway_up,
            now,
        }
    }

    /// Parses the tick's screen, and compares it with earlier ones. It is blank if there is none.
    fn read_screen(&mut self, seen: &Observation, now: f64) -> Screen {
        self.runtime = seen.runtime.unwrap_or(self.runtime);
        if seen.session == Presence::Absent || seen.pane_dead {
            // The next screen will be another process's.
            (self.motion, self.banner, self.agent_pane) = Default::default();
            return Screen::parse("", self.runtime);
        }
        let mut screen = Screen::parse(seen.pane.as_deref().unwrap_or_default(), self.runtime);
        // A launcher may run `claude --version` before the agent itself.
        if seen.signs.program == Program::Agent && screen.ready_row().is_some() {
            self.agent_pane = Some(seen.signs.pane_pid);
        }
        // A screen is blank for a moment while it is redrawn, which changes nothing.
        if !screen.is_blank() {
            self.motion.see(screen.work(), now);
            self.banner.apply(&mut screen);
        }
        screen
    }
}
