//! Turns a capture into plain lines, and notes which of them are dim.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// The grey ramp at the end of the 256-colour palette.
const GREYS: std::ops::RangeInclusive<u16> = 232..=255;

/// One line of a capture.
pub struct Line {
    /// Its text without escapes.
    pub text: String,
    pub dim: Dim,
}

/// How much of a line is dim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dim {
    Whole,
    /// All but its first character, and perhaps a cursor on the second.
    AfterGlyph,
    /// Less than that.
    No,
}

#[derive(Clone, Copy, Default)]
struct Style {
    faint: bool,
    grey: bool,
    reversed: bool,
}

#[derive(Default)]
struct LineReader {
    style: Style,
    text: String,
    /// Characters other than white space.
    visible: usize,
    any_dim: bool,
    bright_glyph: bool,
    bright_text: bool,
}

/// Every line of `capture`, blank ones too.
pub fn lines(capture: &str) -> impl Iterator<Item = Line> {
    // tmux writes an attribute only where it changes, so the style runs on from line to line. A
    // broken escape does not: each line has a parser of its own.
    capture.lines().scan(Style::default(), |style, line| {
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        let mut reader = LineReader {
            style: *style,
            ..LineReader::default()
        };
        for byte in line.bytes() {
            parser.advance(&mut reader, byte);
        }
        *style = reader.style;
        Some(reader.finish())
    })
}

impl LineReader {
    fn finish(self) -> Line {
        let dim = match (self.any_dim && !self.bright_text, self.bright_glyph) {
            (false, _) => Dim::No,
            (true, true) => Dim::AfterGlyph,
            (true, false) => Dim::Whole,
        };
        Line {
            text: self.text,
            dim,
        }
    }
}

impl Perform for LineReader {
    fn print(&mut self, c: char) {
        self.text.push(c);
        if c.is_whitespace() {
            return;
        }
        match self.visible {
            _ if self.style.faint || self.style.grey => self.any_dim = true,
            0 => self.bright_glyph = true,
            1 if self.style.reversed => {}
            _ => self.bright_text = true,
        }
        self.visible += 1;
    }

    fn execute(&mut self, byte: u8) {
        if byte == b'\t' {
            self.print('\t');
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        if action == b'm' && intermediates.is_empty() {
            self.style.apply(params);
        }
    }
}

impl Style {
    fn apply(&mut self, params: &Params) {
        let mut params = params.iter();
        while let Some(param) = params.next() {
            match *param {
                [0] => *self = Self::default(),
                [2] => self.faint = true,
                [22] => self.faint = false,
                [7] => self.reversed = true,
                [27] => self.reversed = false,
                [30..=37 | 39 | 90..=97] => self.grey = false,
                [38] => self.grey = take_colour(&mut params.by_ref().flatten().copied()),
                [38, ref colour @ ..] => self.grey = take_colour(&mut colour.iter().copied()),
                // The numbers of a background or underline colour are no attributes.
                [48 | 58] => _ = take_colour(&mut params.by_ref().flatten().copied()),
                _ => {}
            }
        }
    }
}

/// Takes `5;n` or `2;r;g;b`, and says whether it is a grey.
fn take_colour(numbers: &mut impl Iterator<Item = u16>) -> bool {
    match numbers.next() {
        Some(5) => numbers.next().is_some_and(|index| GREYS.contains(&index)),
        Some(2) => {
            numbers.nth(2);
            false
        }
        _ => false,
    }
}
