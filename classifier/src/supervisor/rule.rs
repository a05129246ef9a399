//! The core's state on one tick.

use super::decision::{Decision, Tick};
use super::{Rule, activity, blocked};
use crate::signs::Program;
use crate::tmux::Presence;

pub fn decide<'a>(tick: &Tick<'a>) -> Decision<'a> {
    if tick.seen.session == Presence::Absent {
        Decision::plain(Rule::SessionAbsent, None)
    } else if tick.seen.pane_dead {
        Decision::plain(Rule::PaneDead, None)
    } else if has_lost_its_agent(tick) {
        Decision::plain(Rule::ProcessGone, None)
    } else if tick.seen.signs.program == Program::StoppedAgent {
        Decision::plain(Rule::ProcessStopped, None)
    } else if let Some(blocked) = blocked::decide(tick) {
        blocked
    } else if !tick.gateway_up {
        Decision::plain(Rule::GatewayDown, None)
    } else {
        activity::decide(tick)
    }
}

/// A shell also runs before its agent starts, so something must show that this one has outlived it.
fn has_lost_its_agent(tick: &Tick) -> bool {
    match tick.seen.signs.program {
        Program::Shell => tick.had_agent || !tick.screen.is_blank(),
        Program::Launcher => {
            let has_menu = tick.screen.menu().caret.is_some();
            tick.had_agent || tick.screen.ready_row().is_some() || has_menu
        }
        Program::BusyShell => tick.had_agent,
        Program::Agent | Program::StoppedAgent | Program::Other => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervisor::{CoreStatus, Observation, State, Supervisor};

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
