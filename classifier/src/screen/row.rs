//! Gives each non-blank line of a screen its shape.

use super::escapes::{self, Extent};
use super::phrases::Phrases;

/// How far the rest of an agent's message is indented under its glyph.
pub const MESSAGE_INDENT: usize = 2;

/// A non-blank line of the screen.
pub struct Row {
    /// Its line in the capture, from 1.
    pub line: usize,
    /// As it is on the screen.
    pub shown: String,
    /// As phrases are sought in it.
    pub text: String,
    pub indent: usize,
    pub shape: Shape,
    pub dim: Extent,
    pub coloured: Extent,
    /// A blank line, or the top of the screen, is just above it.
    pub follows_gap: bool,
    /// It is the chosen row of a numbered menu, or looks like one.
    pub is_caret: bool,
    /// It is an agent row or is indented under one, so it may quote anything.
    pub is_from_agent: bool,
}

/// What a row is. [`Phrases`] describes most of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Prompt,
    /// A further row of what is being typed in the composer.
    Draft,
    Event,
    Agent,
    Result,
    Notice,
    /// A further row of the result or notice above it.
    Continuation,
    Tip,
    /// A passing note at the right, just above the composer.
    Aside,
    Spinner,
    Done {
        short: bool,
    },
    Rule,
    Footer,
    Text,
}

/// Reads a capture in one pass.
pub fn parse(capture: &str, phrases: &Phrases) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    let mut under_prompt = false;
    // The indent of the agent row, and of the result, that later rows may still belong to.
    let mut agent: Option<usize> = None;
    let mut result: Option<(usize, Shape)> = None;
    for (line, drawn) in (1..).zip(escapes::lines(capture)) {
        let escapes::Line {
            text: shown,
            dim,
            coloured,
        } = drawn;
        let text = shown.trim().replace('’', "'").replace('\u{a0}', " ");
        if text.is_empty() {
            continue;
        }
        let indent = shown.chars().take_while(|c| c.is_whitespace()).count();
        agent = agent.filter(|above| indent >= above + MESSAGE_INDENT);
        result = result.filter(|(above, _)| indent > *above);
        let above = rows.last().filter(|above| above.line + 1 == line);
        // Codex wraps a notice with no indent.
        let in_notice = above.is_some_and(|above| {
            above.indent == 0 && matches!(above.shape, Shape::Notice | Shape::Continuation)
        });
        let follows_gap = above.is_none();
        let at_margin = shape_at_margin(&text, coloured, phrases).filter(|_| indent == 0);
        let shape = at_margin.unwrap_or_else(|| shape_of(&text, under_prompt, phrases));
        let shape = match (shape, result) {
            // A footer is indented too, and may come straight after a result.
            (Shape::Footer, _) => Shape::Footer,
            (_, Some((_, continuation))) => continuation,
            (Shape::Text, None) if in_notice => Shape::Continuation,
            (shape, None) => shape,
        };
        match shape {
            Shape::Prompt => under_prompt = true,
            Shape::Agent => agent = agent.or(Some(indent)),
            Shape::Result | Shape::Notice => result = Some((indent, Shape::Continuation)),
            Shape::Tip => result = result.or(Some((indent, Shape::Tip))),
            _ => {}
        }
        rows.push(Row {
            line,
            is_caret: phrases.caret.is_match(&text),
            is_from_agent: agent.is_some(),
            shown,
            text,
            indent,
            shape,
            dim,
            coloured,
            follows_gap,
        });
    }
    rows
}

/// The shapes that no message can quote, since a message is indented.
fn shape_at_margin(text: &str, coloured: Extent, phrases: &Phrases) -> Option<Shape> {
    let is_alert = coloured == Extent::Whole
        && phrases.notice_if_coloured.is_match(text)
        && !phrases.event.is_match(text);
    if is_alert || phrases.notice.is_match(text) {
        Some(Shape::Notice)
    } else {
        phrases.shell_prompt.is_match(text).then_some(Shape::Prompt)
    }
}

/// A leading glyph outranks words further on, so prose about a footer is no footer.
fn shape_of(text: &str, under_prompt: bool, phrases: &Phrases) -> Shape {
    if phrases.done.is_match(text) {
        let short = phrases.short_done.is_match(text);
        return Shape::Done { short };
    }
    let is_footer = || {
        phrases.footer.is_match(text)
            || (under_prompt && phrases.footer_under_prompt.is_match(text))
    };
    let by_glyph = [
        (&phrases.prompt, Shape::Prompt),
        (&phrases.event, Shape::Event),
        (&phrases.agent, Shape::Agent),
        (&phrases.tip, Shape::Tip),
        (&phrases.result, Shape::Result),
        (&phrases.rule, Shape::Rule),
    ];
    let found = by_glyph.iter().find(|(glyph, _)| glyph.is_match(text));
    match found.map(|(_, shape)| *shape) {
        None if is_footer() => Shape::Footer,
        // Codex draws its spinner with the agent's glyph.
        None | Some(Shape::Agent) if phrases.spinner.is_match(text) => Shape::Spinner,
        shape => shape.unwrap_or(Shape::Text),
    }
}

/// Extent text in the last prompt row is the runtime's suggestion, which nobody has typed.
pub fn take_suggestion(rows: &mut [Row]) -> Option<String> {
    let last = rows.iter_mut().rfind(|row| row.shape == Shape::Prompt);
    let row = last.filter(|row| row.dim != Extent::No)?;
    let suggestion = row.body().to_owned();
    row.text = row.text.chars().take(1).collect();
    row.is_caret = false;
    Some(suggestion)
}

impl Row {
    /// The text after the row's glyph.
    pub fn body(&self) -> &str {
        let mut chars = self.text.chars();
        chars.next();
        chars.as_str().trim_start()
    }

    pub fn starts_turn(&self) -> bool {
        matches!(self.shape, Shape::Prompt | Shape::Event) && !self.is_from_agent
    }

    pub fn is_done(&self) -> bool {
        matches!(self.shape, Shape::Done { .. })
    }

    /// The runtime's answer to a turn, or a tool's to a call.
    pub fn is_reply(&self) -> bool {
        matches!(self.shape, Shape::Result | Shape::Notice)
    }

    /// A person wrote it.
    pub fn is_typed(&self) -> bool {
        matches!(self.shape, Shape::Prompt | Shape::Draft)
    }
}
