//! The core's state on one tick.

use super::escalation::Block;
use super::{Observation, Report, Rule};
use crate::screen::{Kind, Refusal, Row, Screen};
use crate::tmux::Presence;

/// The first rule that matched.
pub struct Decision<'a> {
    pub rule: Rule,
    pub report: Report,
    pub row: Option<&'a Row>,
    /// What the core waits at, if it waits for a person.
    pub block: Option<Block>,
}

/// Everything that the rules read.
pub struct Tick<'a> {
    pub seen: &'a Observation,
    pub screen: &'a Screen,
    pub gateway_up: bool,
    pub moving: bool,
    pub now: f64,
}

impl<'a> Tick<'a> {
    pub fn decide(&self) -> Decision<'a> {
        if self.seen.session == Presence::Absent {
            Decision::plain(Rule::SessionAbsent, None)
        } else if self.seen.pane_dead {
            Decision::plain(Rule::PaneDead, None)
        } else if let Some(blocked) = self.blocked() {
            blocked
        } else if !self.gateway_up {
            Decision::plain(Rule::GatewayDown, None)
        } else {
            self.activity()
        }
    }

    fn blocked(&self) -> Option<Decision<'a>> {
        let screen = self.screen;
        if let Some((kind, row)) = screen.dialog() {
            return Some(Decision {
                block: Some(Block::at_dialog(screen, kind)),
                ..self.showing_tail(Rule::Dialog, kind, Some(row))
            });
        }
        if let Some(refusal) = screen.login_refusal() {
            return Some(Decision::refused(Rule::LoginRefusal, Kind::Login, refusal));
        }
        if self.is_present()
            && !self.seen.status.is_acting(self.now)
            && let Some(row) = screen.login_marker()
        {
            return Some(Decision {
                block: Some(Block::saying(&row.text, false)),
                ..Decision::plain(Rule::LoginMarker, Some(row))
            });
        }
        let refusal = screen.refused_turn()?;
        Some(Decision::refused(
            Rule::RefusedTurn,
            Kind::TurnRejected,
            refusal,
        ))
    }

    fn activity(&self) -> Decision<'a> {
        let (status, present) = (self.seen.status, self.is_present());
        let (turn, footer) = (self.screen.turn_in_flight(), self.screen.footer());
        if present && status.is_running(self.now) {
            Decision::plain(Rule::StatusRunning, None)
        } else if turn.is_some() && self.moving {
            Decision::plain(Rule::TurnMoving, turn)
        } else if present && status.is_idle() {
            Decision::plain(Rule::StatusIdle, None)
        } else if footer.is_some() && turn.is_none() {
            Decision::plain(Rule::IdleFooter, footer)
        } else if !present || self.seen.pane.is_none() {
            self.showing_tail(Rule::CannotObserve, Kind::Unknown, None)
        } else if footer.is_some() {
            // A long silent step looks the same as a wedge, so this must not permit a restart.
            self.showing_tail(Rule::TurnStill, Kind::Unknown, turn)
        } else {
            self.showing_tail(Rule::NoProgress, Kind::Unknown, None)
        }
    }

    /// A status file outlives its writer, so it counts only beside a session that was seen.
    fn is_present(&self) -> bool {
        self.seen.session == Presence::Present
    }

    fn showing_tail(&self, rule: Rule, kind: Kind, row: Option<&'a Row>) -> Decision<'a> {
        Decision {
            report: Report {
                prompt: self.screen.tail_text(),
                ..Report::new(rule, Some(kind))
            },
            ..Decision::plain(rule, row)
        }
    }
}

impl<'a> Decision<'a> {
    fn plain(rule: Rule, row: Option<&'a Row>) -> Self {
        Self {
            rule,
            report: Report::new(rule, None),
            row,
            block: None,
        }
    }

    fn refused(rule: Rule, kind: Kind, refusal: Refusal<'a>) -> Self {
        Self {
            rule,
            row: Some(refusal.row),
            block: Some(Block::saying(&refusal.text, refusal.is_usage_limit)),
            report: Report {
                prompt: Some(refusal.text),
                ..Report::new(rule, Some(kind))
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervisor::{CoreStatus, State, Supervisor};

    fn state(session: Presence, pane: &str, status: &str) -> State {
        let seen = Observation::new(
            session,
            Some(pane.to_owned()),
            CoreStatus::parse(status.as_bytes()),
        );
        Supervisor::new(1).tick(&seen, true, 1000.0).report.state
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
