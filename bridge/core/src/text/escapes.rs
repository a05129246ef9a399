//! Takes out what only a terminal understands, so that the text which is judged is the text that people read.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Parser, Perform};

/// The text without escape sequences, and without control characters other than white space.
pub fn strip(text: &str) -> Cow<'_, str> {
    if !text.contains(is_for_terminal) {
        return Cow::Borrowed(text);
    }
    let mut plain = String::with_capacity(text.len());
    // Each line has a parser of its own, so that a sequence which never ends takes no more than that line.
    for line in text.split_inclusive('\n') {
        let words = line.trim_end_matches(['\r', '\n']);
        let (mut parser, mut shown) = (Parser::<DefaultCharAccumulator>::new(), Shown::default());
        for byte in words.replace('\u{9b}', "\x1b[").bytes() {
            parser.advance(&mut shown, byte);
        }
        plain.extend([&shown.0, &line[words.len()..]]);
    }
    Cow::Owned(plain)
}

fn is_for_terminal(character: char) -> bool {
    character.is_control() && !character.is_whitespace()
}

#[derive(Default)]
struct Shown(String);

impl Perform for Shown {
    fn print(&mut self, character: char) {
        self.0
            .extend(Some(character).filter(|it| !is_for_terminal(*it)));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            // `man` makes a letter bold by typing it, a backspace, and the letter again.
            0x08 => _ = self.0.pop(),
            _ if byte.is_ascii() => self.print(byte.into()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_a_terminal_would_show_is_left() {
        for (written, shown) in [
            ("\x1b[1;38;2;1;2;3mé🙂\x1b[0m\r\n\tb", "é🙂\r\n\tb"),
            ("\x1b(B\x1b[m\x1b[?25l\x1b[2Ka\x07\0\x7f", "a"),
            ("\x1b]8;;file:///x\x1b\\link\x1b]8;;\x07.", "link."),
            ("\u{9b}31mred", "red"),
            ("N\x08N_\x08o", "No"),
            ("a\x1b]0;no end\nb\x1b[\nc", "a\nb\nc"),
        ] {
            assert_eq!(strip(written), shown, "{written:?}");
        }
    }

    proptest! {
        #[test]
        fn nothing_is_left_for_a_second_pass(text in "[\x1b\x07\x08\u{9b}\\[\\]P0;mé\r\n\\\\]{0,24}") {
            prop_assert!(!strip(&text).contains(is_for_terminal));
        }
    }
}
