//! A turn that failed. It leaves no dialog, so the core looks ready.
//!
//! It is known by its shape: the runtime has the last word, where the agent should. The words only
//! name the cause, and with none that is known a person must look.

use std::ops::Range;

use super::escapes::Extent;
use super::kind::{Cause, Kind};
use super::layout::Screen;
use super::row::{Row, Shape};

/// The runtime's reason for not finishing a turn.
pub struct FailedTurn<'a> {
    pub row: &'a Row,
    /// Without its glyph, and on one line.
    pub text: String,
    pub cause: Cause,
}

impl Screen {
    /// How the last turn failed, while the core rests after it.
    pub fn failed_turn(&self) -> Option<FailedTurn<'_>> {
        let composer = self.composer.as_ref()?.start;
        if self.turn_in_flight().is_some() {
            return None;
        }
        let found = self.last_failure(composer);
        // A capture without escapes shows a suggestion as typed.
        let advice = self.suggestion.as_deref();
        let advice = advice.unwrap_or(self.rows[composer].body());
        let (at, cause) = if self.phrases.try_again.is_match(advice) {
            (found?.0, Cause::Passing)
        } else if self.phrases.needs_person.is_match(advice) {
            let last_reply = self.rows[..composer].iter().rposition(Row::is_reply);
            let found = found.filter(|(_, cause)| *cause != Cause::Passing);
            found.unwrap_or((last_reply.unwrap_or(composer), Cause::Refused))
        } else {
            found?
        };
        Some(self.failed_at(at, cause))
    }

    pub(super) fn failed_at(&self, at: usize, cause: Cause) -> FailedTurn<'_> {
        FailedTurn {
            row: &self.rows[at],
            text: self.message(at),
            cause,
        }
    }

    /// The cause that the result or notice at `at` names.
    pub(super) fn cause_at(&self, at: usize) -> Option<Cause> {
        let reply = self.rows[at].is_reply().then(|| self.message(at))?;
        self.phrases.cause(&reply)
    }

    /// Looks past commands such as `/usage`, which neither run a turn nor mend one.
    fn last_failure(&self, mut end: usize) -> Option<(usize, Cause)> {
        loop {
            let turn = self.turn_ending_at(end);
            let rows = &self.rows[turn.clone()];
            let first = rows.first()?;
            let is_command = first.starts_turn() && self.phrases.command.is_match(&first.text);
            if !self.phrases.shell_prompt.is_match(&first.text)
                && let Some(failure) = self.failure_in(turn.clone(), is_command)
            {
                return Some(failure);
            }
            let settles = |row: &Row| row.is_done() || self.goes_well(row);
            if !is_command || rows.iter().any(settles) {
                return None;
            }
            end = turn.start;
        }
    }

    /// Whatever failed above this row is over.
    fn goes_well(&self, row: &Row) -> bool {
        row.shape == Shape::Agent || self.phrases.mended.is_match(&row.text)
    }

    fn failure_in(&self, turn: Range<usize>, is_command: bool) -> Option<(usize, Cause)> {
        let spoke = turn.clone().rfind(|&at| self.goes_well(&self.rows[at]));
        let ending = spoke.unwrap_or(turn.start)..turn.end;
        let done = ending.clone().find(|&at| self.rows[at].is_done());
        let was_long = done.is_some_and(|at| self.rows[at].shape == Shape::Done { short: false });
        let tool_output = spoke
            .filter(|&at| self.phrases.tool_call.is_match(&self.rows[at].text))
            .and_then(|_| {
                ending
                    .clone()
                    .find(|&at| self.rows[at].shape == Shape::Result)
            });
        // Notes at start-up, under a command and after a turn's end are no turn's failure.
        let is_in_turn = |at| {
            !is_command
                && (spoke.is_some() || self.rows[turn.start].starts_turn())
                && done.is_none_or(|done| at < done)
        };

        let mut unnamed = None;
        let replies = ending.filter(|&at| self.rows[at].is_reply());
        for at in replies.rev() {
            let (row, text) = (&self.rows[at], self.message(at));
            if self.phrases.harmless.is_match(&text) || Some(at) == tool_output {
                break;
            }
            let is_marked = row.shape == Shape::Notice || row.coloured != Extent::No;
            // A plain result in a turn that took its time may be a folded tool's output.
            let is_runtimes =
                is_marked || !was_long || self.phrases.names(&text, Kind::SessionLimit);
            if let Some(cause) = self.phrases.cause(&text).filter(|_| is_runtimes) {
                return Some((at, cause));
            }
            let is_alarming =
                row.dim == Extent::No && (is_marked || (spoke.is_none() && !was_long));
            if is_alarming && is_in_turn(at) {
                unnamed = unnamed.or(Some((at, Cause::Refused)));
            }
        }
        unnamed
    }
}
