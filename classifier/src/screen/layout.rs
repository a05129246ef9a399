//! Finds the parts of a screen.

use std::ops::Range;

use super::phrases::{Phrases, Runtime};
use super::row::{self, MESSAGE_INDENT, Row, Shape};
use super::steady::Steady;

pub const TAIL_ROWS: usize = 14;
/// Deeper than a result's further rows are indented.
const ASIDE_INDENT: usize = 8;
/// A narrow window wraps a viewer's status.
const MAX_VIEWER_ROWS: usize = 6;

/// A parsed capture. Positions are indexes into `rows`.
pub struct Screen {
    pub(super) phrases: &'static Phrases,
    pub(super) rows: Vec<Row>,
    /// The prompt row where a person types, and the rest of its draft.
    pub(super) composer: Option<Range<usize>>,
    /// What the runtime proposes in the composer.
    pub(super) suggestion: Option<String>,
    pub(super) last_done: Option<usize>,
    /// The rows of a banner that has outlasted its limit.
    pub(super) outdated: Range<usize>,
}

impl Screen {
    pub fn parse(capture: &str, runtime: Runtime) -> Self {
        let phrases = runtime.phrases();
        let mut rows = row::parse(capture, phrases);
        let suggestion = row::take_suggestion(&mut rows);
        let boxed = find_boxed_composer(&rows);
        if let Some(composer) = &boxed {
            mark_surroundings(&mut rows, composer);
        }
        let composer = boxed.or_else(|| find_composer_by_footer(&rows, phrases));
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
            suggestion,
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

    /// The row that shows the agent to take prompts: its footer, or else its composer.
    pub fn ready_row(&self) -> Option<&Row> {
        // The list of commands under a draft can fill the tail.
        let composer = self.composer.clone().filter(|composer| {
            composer.end >= self.tail().start || !self.rows[composer.start].body().is_empty()
        });
        self.footer()
            .or(composer.map(|composer| &self.rows[composer.start]))
    }

    /// The status at the foot of a viewer that hides the composer.
    pub fn viewer(&self) -> Option<&Row> {
        let rule = self.rows.iter().rposition(|row| row.shape == Shape::Rule)?;
        let status = &self.rows[rule + 1..];
        let is_last = self.composer.is_none() && status.len() <= MAX_VIEWER_ROWS;
        status
            .first()
            .filter(|row| is_last && self.phrases.viewer.is_match(&row.text))
    }

    /// The viewer's row, if it says that a turn goes on behind it.
    pub fn hidden_turn(&self) -> Option<&Row> {
        self.viewer()
            .filter(|row| self.phrases.hidden_turn.is_match(&row.text))
    }

    /// Whether a panel, such as `/usage`, lies over the foot of the conversation.
    pub fn has_panel(&self) -> bool {
        self.panel().is_some()
    }

    /// The row that shows a turn to be in flight.
    pub fn turn_in_flight(&self) -> Option<&Row> {
        let near = self.conversation_end().saturating_sub(TAIL_ROWS);
        let unfinished = &self.rows[near.max(self.below_last_done())..];
        let spinner = unfinished.iter().rfind(|row| row.shape == Shape::Spinner);
        spinner.or_else(|| {
            self.footer()
                .filter(|row| self.phrases.busy.is_match(&row.text))
        })
    }

    /// Whether the turn in flight waits for the model's server to come back.
    pub fn is_retrying(&self) -> bool {
        self.turn_in_flight()
            .is_some_and(|row| self.phrases.retrying.is_match(&row.text))
    }

    /// Whether the last turn has ended, and has left helpers at work.
    pub fn rests_beside_helpers(&self) -> bool {
        let last = self.conversation().next_back();
        last.is_some_and(|row| row.is_done() && self.phrases.background.is_match(&row.text))
            && self.turn_in_flight().is_none()
    }

    /// The last row of an answer that nothing closes. No spinner shows while one streams.
    pub fn open_answer(&self) -> Option<&Row> {
        let at_rest = |row: &Row| self.phrases.at_rest.is_match(&row.text);
        if self.conversation_end() == self.rows.len() || self.footer().is_some_and(at_rest) {
            return None;
        }
        let is_prose = |row: &Row| row.shape == Shape::Text && row.indent >= MESSAGE_INDENT;
        let last = self.conversation().next_back()?;
        let is_open = match self.conversation().rfind(|row| !is_prose(row)) {
            // A long answer pushes its own agent row off the top, where Codex keeps the prompt.
            Some(row) if row.shape == Shape::Prompt => {
                is_prose(last) && !self.phrases.command.is_match(&row.text)
            }
            Some(row) => row.shape == Shape::Agent,
            None => true,
        };
        is_open.then_some(last)
    }

    /// The rows that the core's work changes, which leaves out what a person is typing.
    pub fn work(&self) -> Steady {
        Steady::of(self.conversation())
    }

    fn conversation(&self) -> impl DoubleEndedIterator<Item = &Row> {
        let rows = self.rows[..self.conversation_end()].iter();
        rows.filter(|row| !matches!(row.shape, Shape::Rule | Shape::Aside))
    }

    fn conversation_end(&self) -> usize {
        let composer = self.composer.as_ref().map(|composer| composer.start);
        composer.or_else(|| self.panel()).unwrap_or(self.rows.len())
    }

    pub(super) fn panel(&self) -> Option<usize> {
        let is_top = |row: &Row| row.indent == 0 && self.phrases.panel.is_match(&row.text);
        self.rows.iter().rposition(is_top)
    }

    fn footer(&self) -> Option<&Row> {
        let tail = &self.rows[self.tail()];
        tail.iter().rfind(|row| row.shape == Shape::Footer)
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

    /// The row's text. For a result or a notice, that is all its rows without the glyph.
    pub(super) fn message(&self, at: usize) -> String {
        if !self.rows[at].is_reply() {
            return self.rows[at].text.clone();
        }
        let rest = self.rows[at + 1..]
            .iter()
            .take_while(|row| row.shape == Shape::Continuation);
        let mut parts = vec![self.rows[at].body()];
        parts.extend(rest.map(|row| row.text.as_str()));
        parts.join(" ").trim_start().to_owned()
    }
}

/// A prompt between two rules, all at the margin. Typing, help and a narrow window hide the footer, but not this.
fn find_boxed_composer(rows: &[Row]) -> Option<Range<usize>> {
    let is = |row: &Row, shape| row.shape == shape && row.indent == 0;
    let start = rows.iter().rposition(|row| is(row, Shape::Prompt))?;
    let end = (start + 1..rows.len()).find(|&at| rows[at].indent == 0)?;
    (is(rows[..start].last()?, Shape::Rule) && is(&rows[end], Shape::Rule)).then_some(start..end)
}

/// The notes above the composer and the list of helpers below it borrow the conversation's glyphs.
fn mark_surroundings(rows: &mut [Row], composer: &Range<usize>) {
    let (above, below) = rows.split_at_mut(composer.start - 1);
    if let Some(row) = above.last_mut().filter(|row| row.indent > ASIDE_INDENT) {
        row.shape = Shape::Aside;
    }
    for row in below
        .iter_mut()
        .filter(|row| row.shape == Shape::Agent && row.indent > 0)
    {
        row.shape = Shape::Text;
    }
}

/// An echoed prompt and a menu's caret start with the same glyph, so the place tells them apart.
fn find_composer_by_footer(rows: &[Row], phrases: &Phrases) -> Option<Range<usize>> {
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
