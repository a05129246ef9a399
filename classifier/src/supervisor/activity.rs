//! Whether a core that waits for nobody is working.

use super::Rule;
use super::decision::{Decision, Tick};
use crate::screen::Kind;
use crate::signs::Activity;

pub fn decide<'a>(tick: &Tick<'a>) -> Decision<'a> {
    let (status, present, screen) = (tick.seen.status, tick.is_present(), tick.screen);
    let (turn, ready) = (screen.turn_in_flight(), screen.ready_row());
    let unknown = |rule, row| tick.showing_tail(rule, Kind::Unknown, row);
    if present && status.is_running(tick.now) {
        Decision::plain(Rule::StatusRunning, None)
    } else if tick.pace.is_stuck {
        unknown(Rule::TurnStuck, turn)
    } else if tick.said() == Some(Activity::Busy) {
        Decision::plain(tick.by_runtime(Rule::RecordBusy, Rule::TitleBusy), None)
    } else if turn.is_some() && tick.pace.is_moving {
        Decision::plain(Rule::TurnMoving, turn)
    } else if let Some(row) = screen.hidden_turn() {
        Decision::plain(Rule::TurnHidden, Some(row))
    } else if let Some(row) = screen.viewer() {
        // Typed prompts do not reach the agent, however idle it is.
        unknown(Rule::ViewerOpen, Some(row))
    } else if tick.said() == Some(Activity::Idle) {
        Decision::plain(Rule::RecordIdle, None)
    } else if let Some(row) = tick.streaming_answer().filter(|_| turn.is_none()) {
        Decision::plain(Rule::AnswerStreaming, Some(row))
    } else if present && status.is_idle() {
        Decision::plain(Rule::StatusIdle, None)
    } else if ready.is_some() && turn.is_none() {
        Decision::plain(Rule::IdleFooter, ready)
    } else if !present || tick.seen.pane.is_none() {
        unknown(Rule::CannotObserve, None)
    } else if ready.is_some() {
        // A long silent step looks the same as a wedge, so this must not permit a restart.
        unknown(Rule::TurnStill, turn)
    } else {
        unknown(Rule::UnknownScreen, None)
    }
}

/// Whether a turn is surely in flight, in plain view, and waits neither for a person nor for the model's server.
pub fn should_progress(tick: &Tick) -> bool {
    let screen = tick.screen;
    let is_in_flight = match tick.said() {
        Some(activity) => activity == Activity::Busy,
        None => {
            let is_denied = tick.seen.status.is_idle() || tick.was_answered();
            screen.turn_in_flight().is_some() && screen.ready_row().is_some() && !is_denied
        }
    };
    let is_hidden = screen.is_blank() || screen.viewer().is_some() || screen.has_panel();
    is_in_flight
        && tick.is_present()
        && !(is_hidden || screen.is_retrying() || screen.dialog().is_some())
        && !tick.seen.status.is_running(tick.now)
}
