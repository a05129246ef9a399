//! Edits to JSON as text. A tree would lose the order of keys and cost many times the memory.

use std::borrow::Cow;
use std::fmt::Write;

/// `serde_json` refuses to build anything this deep, and a worker's parser may too.
const TOO_DEEP: usize = 128;

/// The most bytes of memory that one text from outside may take as a tree.
pub const TREE_LIMIT: usize = 24 << 20;

/// Parses a text from outside, unless its tree would pass [`TREE_LIMIT`].
pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    (tree_size(json) <= TREE_LIMIT).then(|| serde_json::from_str(json).ok())?
}

/// About how many bytes of memory JSON takes as a tree, besides its strings. That can be a hundred times its length.
pub fn tree_size(json: &str) -> usize {
    let (mut size, mut in_string, mut escaped) = (0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            // A map's first node has room for eleven members, and a list's first allocation for four items.
            b'{' => size += 640,
            b'[' => size += 128,
            b',' => size += 64,
            _ => {}
        }
    }
    size
}

/// Replaces each escape that is half of a surrogate pair with that of U+FFFD.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    let mut repaired = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(offset) = json
        .as_bytes()
        .get(at..)
        .and_then(|rest| rest.iter().position(|&byte| byte == b'\\'))
    {
        at += offset;
        at += match (code_unit(json, at), code_unit(json, at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                repaired.to_mut().replace_range(at..at + 6, r"\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

/// Valid JSON as ASCII, without spaces between its tokens. `None` if it is nested too deeply.
pub fn compact(json: &str) -> Option<String> {
    let mut compact = String::with_capacity(json.len());
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    for character in json.chars() {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '[' | '{' if depth + 1 == TOO_DEEP => return None,
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            ' ' | '\t' | '\n' | '\r' => continue,
            _ => {}
        }
        push_ascii(&mut compact, character);
    }
    Some(compact)
}

/// Text as an ASCII JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    serde_json::Value::from(text)
        .to_string()
        .chars()
        .for_each(|character| push_ascii(&mut quoted, character));
    quoted
}

fn push_ascii(json: &mut String, character: char) {
    if character.is_ascii() {
        json.push(character);
    } else {
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(json, "\\u{unit:04x}");
        }
    }
}

fn code_unit(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        assert_eq!(
            repair_surrogates(r#""\ud83d\ud83d\ude42 \uDE42 \\ud83d \ud83d""#),
            r#""\ufffd\ud83d\ude42 \ufffd \\ud83d \ufffd""#
        );
    }

    #[test]
    fn compacting_keeps_order_and_the_insides_of_strings() {
        let json = "{ \"z\" : [1, \"a \\\" ] \\\\\"],\n \"a\": \"é🙂\" }";
        assert_eq!(
            compact(json).unwrap(),
            r#"{"z":[1,"a \" ] \\"],"a":"\u00e9\ud83d\ude42"}"#
        );
    }

    #[test]
    fn the_depth_limit_is_that_of_serde_json() {
        for depth in 125..131 {
            let json = "[".repeat(depth) + &"]".repeat(depth);
            assert_eq!(
                compact(&json).is_some(),
                serde_json::from_str::<serde_json::Value>(&json).is_ok(),
                "{depth}"
            );
        }
    }

    #[test]
    fn only_structure_makes_a_tree_too_large() {
        let nested = r#"{"":"#.repeat(100) + "0" + &"}".repeat(100);
        let list = format!("[{}]", vec![nested; 1000].join(","));
        assert_eq!(parse::<serde_json::Value>(&list), None);
        assert_eq!(parse(&quote(&list)), Some(list));
    }

    #[test]
    fn siblings_add_no_depth() {
        let json = format!("[{}0]", "[],{},".repeat(200));
        assert_eq!(compact(&json), Some(json));
    }
}
