//! Whether the core waits for a person. The agent is asked before its screen.

use super::decision::{Decision, Tick};
use super::escalation::Block;
use super::{Report, Rule};
use crate::screen::{Cause, FailedTurn, Kind, Row};
use crate::signs::{Activity, Failure, LastTurn};

pub fn decide<'a>(tick: &Tick<'a>) -> Option<Decision<'a>> {
    dialog(tick).or_else(|| failure(tick))
}

fn dialog<'a>(tick: &Tick<'a>) -> Option<Decision<'a>> {
    let (said, shown) = (tick.said(), tick.screen.dialog());
    let mut kind = shown.map_or(Kind::Unknown, |(kind, _)| kind);
    let is_panel = tick.screen.has_panel() && kind == Kind::Unknown;
    let says_so = tick.by_runtime(Rule::RecordWaiting, Rule::TitleWaiting);
    let rule = match said {
        Some(Activity::Approval) => {
            kind = Kind::Permission;
            says_so
        }
        Some(Activity::Question) => says_so,
        // A turn goes on behind a panel that someone has opened.
        _ if is_panel && (said == Some(Activity::Busy) || tick.streaming_answer().is_some()) => {
            return None;
        }
        Some(Activity::Menu) if shown.is_none() && tick.screen.turn_in_flight().is_some() => {
            return None;
        }
        Some(Activity::Menu) => says_so,
        _ => shown.map(|_| Rule::Dialog)?,
    };
    Some(Decision {
        block: Some(Block::at_dialog(tick.screen, kind)),
        ..tick.showing_tail(rule, kind, shown.map(|(_, row)| row))
    })
}

fn failure<'a>(tick: &Tick<'a>) -> Option<Decision<'a>> {
    let (screen, shown) = (tick.screen, tick.screen.failed_turn());
    let note = || screen.login_note().and_then(|note| on_screen(tick, note));
    match tick.last_turn() {
        // Whatever looks like an error above an answer is a quotation.
        Some(LastTurn::Answered) => note(),
        Some(LastTurn::Failed(failure)) if is_this_panes(failure, shown.as_ref()) => {
            let is_over = failure.resets_at.is_some_and(|end| tick.now > end);
            let rule = tick.by_runtime(Rule::TranscriptError, Rule::RolloutError);
            let decision = failed(tick, rule, failure.cause, &failure.text, None);
            decision.filter(|_| !is_over).or_else(note)
        }
        _ => note()
            .or_else(|| on_screen(tick, screen.login_refusal()?))
            .or_else(|| marker(tick))
            .or_else(|| on_screen(tick, shown?)),
    }
}

/// The screen wraps an error anywhere, so only letters and digits are compared.
fn is_this_panes(failure: &Failure, shown: Option<&FailedTurn>) -> bool {
    let letters = |text: &str| {
        text.chars()
            .filter(|c| c.is_alphanumeric())
            .collect::<String>()
    };
    !failure.shared
        || shown.is_some_and(|shown| letters(&shown.text).starts_with(&letters(&failure.text)))
}

fn marker<'a>(tick: &Tick<'a>) -> Option<Decision<'a>> {
    let counts = tick.is_present()
        && !tick.seen.status.is_acting(tick.now)
        && tick.said() != Some(Activity::Busy);
    let row = tick.screen.login_marker().filter(|_| counts)?;
    Some(Decision {
        block: Some(Block::saying(&row.text, false)),
        ..Decision::plain(Rule::LoginMarker, Some(row))
    })
}

fn on_screen<'a>(tick: &Tick<'a>, turn: FailedTurn<'a>) -> Option<Decision<'a>> {
    let rule = match turn.cause {
        Cause::Login => Rule::LoginRefusal,
        _ => Rule::RefusedTurn,
    };
    failed(tick, rule, turn.cause, &turn.text, Some(turn.row))
}

fn failed<'a>(
    tick: &Tick<'a>,
    rule: Rule,
    cause: Cause,
    text: &str,
    row: Option<&'a Row>,
) -> Option<Decision<'a>> {
    let kind = match cause {
        // A signed-out agent retries for minutes, so being busy clears nothing.
        Cause::Login => Kind::Login,
        Cause::Passing => return None,
        _ if tick.said() == Some(Activity::Busy) => return None,
        Cause::Limit | Cause::Refused => Kind::TurnRejected,
    };
    Some(Decision {
        rule,
        row,
        block: Some(Block::saying(text, cause == Cause::Limit)),
        report: Report {
            prompt: Some(text.to_owned()),
            ..Report::new(rule, Some(kind))
        },
    })
}
