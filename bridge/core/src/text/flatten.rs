//! Keeps a value on one line, or each of its lines behind a mark, which is all that stops a sender from forging a header.

use super::display::steers;

/// Turns each line break into one space, after dropping one final break.
pub fn flatten(value: &str) -> String {
    let mut flat = String::new();
    push_flat(&mut flat, value);
    flat
}

pub(super) fn push_flat(file: &mut String, value: &str) {
    make_room(file, value.len());
    for (number, line) in lines(value).enumerate() {
        file.extend([if number == 0 { "" } else { " " }, line]);
    }
}

pub(super) fn has_several_lines(text: &str) -> bool {
    lines(text).nth(1).is_some()
}

/// Adds the text with each line behind `| `, so that none can pass for a header or a fence.
pub(super) fn push_quoted(file: &mut String, text: &str) {
    make_room(file, text.len() + 2 * lines(text).count());
    lines(text).for_each(|line| file.extend(["| ", line, "\n"]));
}

/// A long message would take several times its size if its file grew by doubling.
fn make_room(file: &mut String, bytes: usize) {
    const FOR_WHAT_FOLLOWS: usize = 64 << 10;
    if bytes > FOR_WHAT_FOLLOWS {
        file.reserve_exact(bytes + FOR_WHAT_FOLLOWS);
    }
}

fn lines(value: &str) -> impl Iterator<Item = &str> {
    let pieces = without_final_break(value).split("\r\n");
    pieces.flat_map(|piece| piece.split(is_line_break))
}

fn without_final_break(value: &str) -> &str {
    value
        .strip_suffix("\r\n")
        .or_else(|| value.strip_suffix(is_line_break))
        .unwrap_or(value)
}

/// Whether some reader ends a line here. The widest such set is that of Python's `splitlines`.
pub fn is_line_break(character: char) -> bool {
    matches!(character, '\n'..='\r' | '\u{1c}'..='\u{1e}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// The start of a value, with a space for each character that [`steers`] a screen.
pub fn printable(value: &str, most_characters: usize) -> String {
    let start = value.chars().take(most_characters);
    start.map(|c| if steers(c) { ' ' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BREAKS: [&str; 11] = [
        "\r\n", "\n", "\r", "\x0b", "\x0c", "\x1c", "\x1d", "\x1e", "\u{85}", "\u{2028}",
        "\u{2029}",
    ];

    #[test]
    fn only_one_final_break_is_dropped() {
        assert_eq!(flatten(" a\r\n\r\n"), " a ");
        assert_eq!(flatten("\n"), "");
        assert_eq!(flatten("a\t\x1f\0"), "a\t\x1f\0");
    }

    #[test]
    fn only_a_text_of_several_lines_is_quoted_and_each_has_the_mark() {
        for end in BREAKS {
            let (text, mut file) = (format!("a{end}{end}id: b{end}"), String::new());
            assert!(has_several_lines(&text) && !has_several_lines(&format!("a{end}")));
            push_quoted(&mut file, &text);
            assert_eq!(file, "| a\n| \n| id: b\n");
        }
    }

    proptest! {
        #[test]
        fn each_break_becomes_one_space(
            lines in prop::collection::vec(("[a-z :\té]{1,8}", prop::sample::select(&BREAKS[..])), 0..8),
        ) {
            let value: String = lines.iter().flat_map(|(line, end)| [line.as_str(), end]).collect();
            let expected = lines.iter().map(|(line, _)| line.as_str()).collect::<Vec<_>>().join(" ");
            prop_assert_eq!(flatten(&value), expected);
        }

        #[test]
        fn no_break_survives(value in "[a\n-\r\x1c-\x1f\u{85}\u{2028}\u{2029}]{0,20}") {
            let flat = flatten(&value);
            prop_assert!(BREAKS.iter().all(|end| !flat.contains(end)));
        }
    }
}
