//! Finds the parts of a screen.

use std::ops::Range;

use super::escapes::Dim;
use super::phrases::{Phrases, Runtime};
use super::row::{self, Row, Shape};
use super::steady::Steady;

pub const TAIL_ROWS: usize = 14;

/// A parsed capture. Positions are indexes into `rows`.
pub struct Screen {
    pub(super) phrases: &'static Phrases,
    pub(super) rows: Vec<Row>,
    /// The prompt row where a person types, and the rest of its draft.
    pub(super) composer: Option<Range<usize>>,
    pub(super) last_done: Option<usize>,
    /// The rows of a banner that has outlasted its limit.
    pub(super) outdated: Range<usize>,
}

impl Screen {
    pub fn parse(capture: &str, runtime: Runtime) -> Self {
        let phrases = runtime.phrases();
        let mut rows = row::parse(capture, phrases);
        let composer = find_composer(&rows, phrases);
        if let Some([first, rest @ ..]) = composer.clone().map(|composer| &mut rows[composer]) {
            for row in rest.iter_mut().filter(|row| row.indent > first.indent) {
                row.shape = Shape::Draft;
            }
        }
        Self {
            phrases,
            last_done: rows.iter().rposition(Row::is_done),
            rows,
            composer,
            outdated: 0..0,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.rows.is_empty()
    }

    /// The last rows as they are shown. `None` on a blank screen.
    pub fn tail_text(&self) -> Option<String> {
        (!self.is_blank()).then(|| shown(&self.rows[self.tail()]))
    }

    /// The last footer in the tail.
    pub fn footer(&self) -> Option<&Row> {
        let tail = &self.rows[self.tail()];
        tail.iter().rfind(|row| row.shape == Shape::Footer)
    }

    /// The row that shows a turn to be in flight.
    pub fn turn_in_flight(&self) -> Option<&Row> {
        let unfinished = &self.rows[self.tail().start.max(self.below_last_done())..];
        let spinner = unfinished.iter().rfind(|row| row.shape == Shape::Spinner);
        spinner.or_else(|| {
            self.footer()
                .filter(|row| self.phrases.busy.is_match(&row.text))
        })
    }

    /// The rows that the core's work changes, which leaves out what a person is typing.
    pub fn transcript(&self) -> Steady {
        let end = self
            .composer
            .as_ref()
            .map_or(self.rows.len(), |composer| composer.start);
        Steady::of(&self.rows[..end])
    }

    pub(super) fn tail(&self) -> Range<usize> {
        self.rows.len().saturating_sub(TAIL_ROWS)..self.rows.len()
    }

    pub(super) fn below_last_done(&self) -> usize {
        self.last_done.map_or(0, |at| at + 1)
    }

    /// The rows of the turn that the row at `end` closes, as far as they are on the screen.
    pub(super) fn turn_ending_at(&self, end: usize) -> Range<usize> {
        self.rows[..end]
            .iter()
            .rposition(Row::starts_turn)
            .unwrap_or(0)..end
    }

    /// Where the composer is, if nothing is typed in it.
    pub(super) fn empty_composer(&self) -> Option<usize> {
        let composer = self.composer.clone()?;
        let (first, rest) = self.rows[composer.clone()].split_first()?;
        // A long suggestion wraps.
        let is_empty = first.body().is_empty() && rest.iter().all(|row| row.dim == Dim::Whole);
        is_empty.then_some(composer.start)
    }
}

/// An echoed prompt and a menu's caret start with the same glyph, so the place tells them apart.
fn find_composer(rows: &[Row], phrases: &Phrases) -> Option<Range<usize>> {
    let footer = rows.iter().rposition(|row| row.shape == Shape::Footer)?;
    let start = rows[..footer]
        .iter()
        .rposition(|row| row.shape == Shape::Prompt)?;
    let under_rule = rows[..start]
        .last()
        .is_some_and(|row| row.shape == Shape::Rule);
    let prompt = &rows[start];
    let is_composer =
        prompt.body().is_empty() || under_rule || !(phrases.composer_has_rule || prompt.is_caret);
    let end = (start..=footer).find(|&at| matches!(rows[at].shape, Shape::Rule | Shape::Footer))?;
    is_composer.then_some(start..end)
}

pub fn shown<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    let lines: Vec<_> = rows.into_iter().map(|row| row.shown.as_str()).collect();
    lines.join("\n")
}
