//! Shows text that someone else chose, so that it can neither reorder the bridge's own words nor pass for them.

/// Matrix allows no longer id, and no longer name for a room.
const LONGEST: usize = 255;

/// Whether a character acts on a screen instead of being shown: it moves the cursor, ends a line or turns text round.
pub fn steers(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            // Unicode's `Bidi_Control`, with the line and paragraph separators at the start of the third range.
            '\u{61c}' | '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Text to be read before a decision. Lines and tabs stay, and U+FFFD marks each other character that steers.
pub(crate) fn visible(text: &str) -> String {
    (text.replace("\r\n", "\n")).replace(|c| steers(c) && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// A sender's or a room's id. All but visible ASCII is spelt out, so that no id looks like another.
pub fn id(id: &str) -> String {
    let spell = |character: char| match character.is_ascii_graphic() && character != '`' {
        true => character.to_string(),
        false => character.escape_unicode().to_string(),
    };
    let mut spelt: String = id.chars().take(LONGEST).map(spell).collect();
    spelt.truncate(LONGEST);
    spelt
}

/// A name on one line, with single spaces, so that no padding can wrap it into a line of its own.
///
/// Put it last on its line: letters that run from right to left move the digits and punctuation after them.
pub fn name(name: &str) -> String {
    let name: String = name.chars().take(LONGEST).collect();
    let words = name.split(|c: char| steers(c) || c.is_whitespace());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}

/// A [`name`] as a Markdown code span that it cannot leave. `None` if nothing of it shows.
pub(crate) fn code_span(text: &str) -> Option<String> {
    let text = name(&text.replace('`', "'"));
    (!text.is_empty()).then(|| format!("`{text}`"))
}

/// [`visible`] text as a Markdown code block that it cannot leave. No link, comment or tag hides a word there.
pub(crate) fn code_block(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", visible(text))
}

/// The start of a text, in at most this many UTF-16 units, which no count of characters exceeds.
///
/// It never ends inside an ASCII word, since a secret that is cut in two is no longer found and masked.
pub(crate) fn start_of(text: &str, most: usize) -> &str {
    let mut units = 0;
    let past = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > most
    });
    match past {
        None => text,
        Some((end, next)) if !next.is_ascii_graphic() => &text[..end],
        Some((end, _)) => text[..end].trim_end_matches(|c: char| c.is_ascii_graphic()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_turns_text_round_is_marked_and_ordinary_writing_is_not() {
        let turning = "\u{61c}\u{200e}\u{200f}\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";
        assert_eq!(visible(turning), "\u{fffd}".repeat(12));
        assert_eq!(name(&format!("a{turning}\x1b\u{9b}\n   b ")), "a b");
        let writing = "שלום\tمی\u{200c}خواهم\n👩\u{200d}💻";
        assert_eq!(visible(writing), writing);
    }

    #[test]
    fn an_id_that_looks_like_another_is_spelt_out() {
        assert_eq!(id("@sam:example.org"), "@sam:example.org");
        assert_eq!(
            id("@s\u{430}m\u{200b} `"),
            r"@s\u{430}m\u{200b}\u{20}\u{60}"
        );
    }

    #[test]
    fn no_text_can_close_its_code_block_or_span() {
        assert_eq!(code_block("a"), "```\na\n```");
        assert_eq!(code_block("````\nours"), "`````\n````\nours\n`````");
        assert_eq!(code_span("a`\n\nb").as_deref(), Some("`a' b`"));
        assert_eq!(code_span("\u{202e}"), None);
    }

    #[test]
    fn a_start_holds_no_part_of_a_word_that_could_be_a_secret() {
        assert_eq!(start_of("key made-up-secret", 10), "key ");
        assert_eq!(start_of("key made-up secret", 11), "key made-up");
        assert_eq!(start_of("日本語の文", 3), "日本語");
        assert_eq!(start_of("😀😀", 3), "😀");
    }
}
