//! Turns a capture into plain lines, and notes which of them are dim or coloured.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// The grey ramp at the end of the 256-colour palette.
const GREYS: std::ops::RangeInclusive<u16> = 232..=255;
/// The palette's other blacks, greys and whites.
const COLOURLESS: [u16; 10] = [0, 7, 8, 15, 16, 59, 102, 145, 188, 231];

/// One line of a capture.
pub struct Line {
    /// Its text without escapes.
    pub text: String,
    pub dim: Extent,
    /// In a colour, as the runtime draws its errors.
    pub coloured: Extent,
}

/// How much of a line has some style.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// All but its first character, and perhaps a cursor on the second.
    AfterGlyph,
    /// Less than that.
    No,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Ink {
    #[default]
    Plain,
    Grey,
    Colour,
}

#[derive(Clone, Copy, Default)]
struct Style {
    faint: bool,
    ink: Ink,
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
    plain_glyph: bool,
    plain_text: bool,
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
        Line {
            dim: Extent::of(self.any_dim && !self.bright_text, !self.bright_glyph),
            coloured: Extent::of(self.visible > 1 && !self.plain_text, !self.plain_glyph),
            text: self.text,
        }
    }
}

impl Extent {
    fn of(text: bool, glyph: bool) -> Self {
        match (text, glyph) {
            (false, _) => Self::No,
            (true, false) => Self::AfterGlyph,
            (true, true) => Self::Whole,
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
            _ if self.style.faint || self.style.ink == Ink::Grey => self.any_dim = true,
            0 => self.bright_glyph = true,
            1 if self.style.reversed => {}
            _ => self.bright_text = true,
        }
        match self.visible {
            _ if self.style.ink == Ink::Colour => {}
            0 => self.plain_glyph = true,
            _ => self.plain_text = true,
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
                [31..=36 | 91..=96] => self.ink = Ink::Colour,
                [30 | 37 | 39 | 90 | 97] => self.ink = Ink::Plain,
                [38] => self.ink = take_colour(&mut params.by_ref().flatten().copied()),
                [38, ref colour @ ..] => self.ink = take_colour(&mut colour.iter().copied()),
                // The numbers of a background or underline colour are no attributes.
                [48 | 58] => _ = take_colour(&mut params.by_ref().flatten().copied()),
                _ => {}
            }
        }
    }
}

/// Takes `5;n` or `2;r;g;b`.
fn take_colour(numbers: &mut impl Iterator<Item = u16>) -> Ink {
    match numbers.next() {
        Some(5) => match numbers.next() {
            Some(index) if GREYS.contains(&index) => Ink::Grey,
            Some(index) if !COLOURLESS.contains(&index) => Ink::Colour,
            _ => Ink::Plain,
        },
        Some(2) => match [numbers.next(), numbers.next(), numbers.next()] {
            [red, green, blue] if red == green && green == blue => Ink::Plain,
            _ => Ink::Colour,
        },
        _ => Ink::Plain,
    }
}
