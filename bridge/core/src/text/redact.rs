//! Finds secrets by their shape.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex};

/// The text without its secrets, and the kinds that were found.
pub fn redact(text: &str) -> (Cow<'_, str>, Vec<&'static str>) {
    replace_shapes(redact_vault_values(text), &SHAPES)
}

/// The text for a room that others can read. `starts_inside_key` is what `ends_inside_key` said of the part before.
///
/// An answer may only mention a key's first line, so a key with no last line does not take all that follows.
pub fn mask(text: &str, starts_inside_key: bool) -> String {
    static KEY_LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Za-z0-9+/=]{32,}").expect("the pattern is a constant"));
    let [tokens @ .., key] = &SHAPES;
    let text = match starts_inside_key {
        true => Cow::Owned(format!("-----BEGIN PRIVATE KEY-----\n{text}")),
        false => Cow::Borrowed(text),
    };
    let (text, _) = replace_shapes(text, tokens);
    let Some(regex) = key.regex_for(&text) else {
        return text.into_owned();
    };
    let stand_in = format!("[REDACTED-{}]", key.kind);
    let masked = regex.replace_all(&text, |found: &Captures| {
        let found = found.get_match().as_str();
        match found.ends_with("-----") && found.contains("-----END ") {
            true => stand_in.clone(),
            false => KEY_LINE.replace_all(found, &stand_in).into_owned(),
        }
    });
    masked.into_owned()
}

/// Whether the text breaks off within a private key.
pub(crate) fn ends_inside_key(text: &str, starts_inside_key: bool) -> bool {
    let last_line = text.lines().next_back().unwrap_or_default().trim();
    let is_open = match text.rfind("PRIVATE KEY") {
        Some(at) => text[..at].rfind("-----BEGIN ") > text[..at].rfind("-----END "),
        None => starts_inside_key,
    };
    is_open && (last_line.ends_with("-----") || !last_line.contains(' '))
}

/// Whether a piece of a file holds a secret. Embedded pictures are long enough to have the shape of one by chance.
pub fn file_has_secret(text: &str) -> bool {
    /// The shortest line to which Base64 is wrapped.
    const ENCODED_LINE: usize = 60;
    let is_encoded = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let is_chance = |found: regex::Match| {
        let before = text[..found.start()].bytes().rev().take(ENCODED_LINE);
        let after = text[found.end()..].bytes().take(ENCODED_LINE);
        let around = before.take_while(is_encoded).count() + after.take_while(is_encoded).count();
        found.as_str().as_bytes().iter().all(is_encoded) && found.len() + around >= ENCODED_LINE
    };
    let mut regexes = SHAPES.iter().filter_map(|shape| shape.regex_for(text));
    regexes.any(|regex| !regex.find_iter(text).all(is_chance))
}

fn replace_shapes<'a>(
    mut text: Cow<'a, str>,
    shapes: &[Shape],
) -> (Cow<'a, str>, Vec<&'static str>) {
    let mut kinds = Vec::new();
    for shape in shapes {
        let Some(regex) = shape.regex_for(&text) else {
            continue;
        };
        if let Cow::Owned(redacted) =
            regex.replace_all(&text, format!("${{before}}[REDACTED-{}]", shape.kind))
        {
            text = Cow::Owned(redacted);
            kinds.push(shape.kind);
        }
    }
    (text, kinds)
}

/// Whether any part of the text has the shape of a secret.
pub fn has_secret(text: &str) -> bool {
    SHAPES.iter().any(|shape| {
        shape
            .regex_for(text)
            .is_some_and(|regex| regex.is_match(text))
    })
}

/// In the order in which they are applied. `\w` stands for ASCII letters, digits, `_` and `-`.
static SHAPES: [Shape; 13] = [
    Shape::new("AWS Access Key", &["AKIA"], 16, "AKIA[A-Z0-9]{16}"),
    Shape::new("GitHub Token", &["gh"], 38, "gh[pousr]_[A-Za-z0-9]{36,}"),
    Shape::new("Google API Key", &["AIza"], 35, r"AIza\w{35}"),
    Shape::new(
        "GitHub Fine-Grained PAT",
        &["github_pat_"],
        36,
        "github_pat_[A-Za-z0-9_]{36,}",
    ),
    Shape::new("Matrix Access Token", &["syt_"], 20, r"syt_\w{20,}"),
    Shape::new(
        "Remote Task Token",
        &["|", "%7C", "%7c"],
        20,
        r"(?i-u:https?)://[^\s|]+?(?:\||%7[Cc])[\w+/=]{20,}",
    ),
    Shape::new("JSON Web Token", &["eyJ"], 1, r"eyJ\w+\.\w+\.\w+"),
    Shape::new(
        "Slack Token",
        &["xapp", "xox"],
        2,
        r"(?:xapp|(?:xoxe\.)?xox[abcdeoprs])-[0-9][A-Za-z0-9-]*",
    ),
    // A key must start a word, or every long `task-` id would match `sk-`.
    Shape::new(
        "OpenAI Token",
        &["sk-"],
        32,
        r"(?<before>^|[^A-Za-z0-9])sk-\w{32,}",
    ),
    Shape::new(
        "Stripe Access Key",
        &["sk_"],
        29,
        "sk_(?:live|test)_[A-Za-z0-9]{24,}",
    ),
    Shape::new(
        "Discord Bot Token",
        &["."],
        27,
        r"[MNO]\w{23,}\.\w{6,}\.\w{27,}",
    ),
    Shape::new("Telegram Bot Token", &[":"], 35, r"[0-9]{8,10}:\w{35}"),
    Shape::new(
        "Private Key",
        &["PRIVATE KEY"],
        0,
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|\z)",
    ),
];

struct Shape {
    kind: &'static str,
    /// Every match contains a hint, followed by `run` or more token characters.
    hints: &'static [&'static str],
    run: usize,
    pattern: &'static str,
    regex: OnceLock<Regex>,
}

impl Shape {
    const fn new(
        kind: &'static str,
        hints: &'static [&'static str],
        run: usize,
        pattern: &'static str,
    ) -> Self {
        Self {
            kind,
            hints,
            run,
            pattern,
            regex: OnceLock::new(),
        }
    }

    /// `None` if the text cannot match. Compiling costs time and memory that most bridges never need to spend.
    fn regex_for(&self, text: &str) -> Option<&Regex> {
        let starts_run = |at: usize| {
            let run = text.as_bytes()[at..].get(..self.run);
            run.is_some_and(|run| {
                run.iter()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-+/=".contains(byte))
            })
        };
        let is_hinted = |hint: &&str| {
            text.match_indices(hint)
                .any(|(at, _)| starts_run(at + hint.len()))
        };
        self.hints.iter().any(is_hinted).then(|| {
            self.regex.get_or_init(|| {
                Regex::new(&self.pattern.replace(r"\w", "[A-Za-z0-9_-]"))
                    .expect("the patterns are constants")
            })
        })
    }
}

fn redact_vault_values(text: &str) -> Cow<'_, str> {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let quoted = r#""(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`|“[^“”]*”|‘[^‘’]*’"#;
        Regex::new(&format!(
            r"(?i-u:\bvault)\s+(?i-u:set)\s+([^\s=]+)(?:\s*=\s*|\s+)((?:{quoted}|\S)\S*)"
        ))
        .expect("the pattern is a constant")
    });
    if !text
        .as_bytes()
        .windows(5)
        .any(|window| window.eq_ignore_ascii_case(b"vault"))
    {
        return Cow::Borrowed(text);
    }
    let (mut redacted, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(command) = COMMAND.captures_at(text, from) {
        let Some((key, value)) = command.get(1).zip(command.get(2)) else {
            break;
        };
        if is_prose(key.as_str()) && !text[key.end()..value.start()].contains('=') {
            // What was taken for a value may start a real command.
            from = key.end();
            continue;
        }
        let full_stop = if value.as_str().ends_with('.') {
            "."
        } else {
            ""
        };
        redacted += &text[copied..command.get_match().start()];
        redacted += &format!(
            "vault set {} [VAULT-SET-REDACTED: interceptor unavailable]{full_stop}",
            key.as_str()
        );
        (copied, from) = (value.end(), value.end());
    }
    if copied == 0 {
        return Cow::Borrowed(text);
    }
    Cow::Owned(redacted + &text[copied..])
}

/// Whether the word after "vault set" carries on a sentence, and so names no key.
fn is_prose(word: &str) -> bool {
    const WORDS: &str = "to up as in into on at for with without by from of off so and or but the that if when \
                         is was yet now already correctly properly right aside back";
    let word = word.trim_end_matches(['.', ',', '?', '!', ':', ';']);
    WORDS
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_found_at_its_shortest_and_not_below() {
        let x = |count| "X".repeat(count);
        let shortest = [
            format!("AKIA{}", x(16)),
            format!("ghs_{}", x(36)),
            format!("AIza{}", x(35)),
            format!("github_pat_{}", x(36)),
            format!("syt_{}", x(20)),
            format!("HTTPS://example.org/relay|+/={}", x(17)),
            "eyJx.x.x".to_owned(),
            "xoxe.xoxb-1".to_owned(),
            format!("sk-{}", x(32)),
            format!("sk_live_{}", x(24)),
            format!("M{}.{}.{}", x(23), x(6), x(27)),
            format!("12345678:{}", x(35)),
            "-----BEGIN PGP PRIVATE KEY BLOCK-----".to_owned(),
        ];
        for (secret, shape) in shortest.iter().zip(&SHAPES) {
            assert_eq!(
                redact(&format!("é{secret}")),
                (
                    format!("é[REDACTED-{}]", shape.kind).into(),
                    vec![shape.kind]
                )
            );
            assert!(
                has_secret(secret) && !has_secret(&secret[..secret.len() - 1]),
                "{}",
                shape.kind
            );
        }
    }

    #[test]
    fn a_private_key_ends_at_its_end_line() {
        let text = "a -----BEGIN PRIVATE KEY-----\nx\n-----END PRIVATE KEY----- b";
        assert_eq!(redact(text).0, "a [REDACTED-Private Key] b");
    }

    #[test]
    fn a_key_with_no_end_loses_its_lines_and_the_words_after_it_stay() {
        let (first, line) = ("-----BEGIN RSA PRIVATE KEY-----", "Ab+/".repeat(16));
        assert_eq!(
            mask(
                &format!("{first}\n{line}\nand so on. Use vault set K V"),
                false
            ),
            format!("{first}\n[REDACTED-Private Key]\nand so on. Use vault set K V")
        );
    }

    #[test]
    fn a_shape_within_base64_is_no_secret_in_a_file() {
        let key = format!("AIza{}", "x".repeat(35));
        assert!(file_has_secret(&format!("KEY={key}\n")));
        assert!(!file_has_secret(&format!("{}{key}", "Ab+/".repeat(9))));
    }

    #[test]
    fn a_vault_value_goes_however_it_is_quoted() {
        for value in [
            " bare",
            "=bare",
            " = 'a b'",
            r#" "a \" b""#,
            " “a b”",
            " \"unclosed",
            "\n`a b`",
        ] {
            let text = format!("VAULT  set K{value} next");
            assert_eq!(
                redact(&text).0,
                "vault set K [VAULT-SET-REDACTED: interceptor unavailable] next",
                "{value}"
            );
        }
    }

    #[test]
    fn a_sentence_about_a_vault_is_no_command() {
        for text in [
            "Is my Obsidian vault set to sync every hour?",
            "Is the vault set up? Thanks",
            "Keep that Vault set AS default",
        ] {
            assert_eq!(redact(text).0, text);
        }
        for text in ["vault set to=hunter2", "vault set up vault set K hunter2"] {
            assert!(!redact(text).0.contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn ordinary_text_needs_no_pattern() {
        let text = "Might task-17 be done by 10:30? See https://example.org/a.b | thanks.";
        assert!(SHAPES.iter().all(|shape| shape.regex_for(text).is_none()));
    }
}
