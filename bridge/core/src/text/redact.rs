//! Finds secrets by their shape.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;

/// The text without its secrets, and the kinds that were found.
pub fn redact(text: &str) -> (Cow<'_, str>, Vec<&'static str>) {
    let mut text = redact_vault_values(text);
    let mut kinds = Vec::new();
    for shape in &SHAPES {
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
pub fn holds_secret(text: &str) -> bool {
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
    // Not inside a word, or every long `task-` id would be one.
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
    /// Every match has one of these, followed by `run` or more token characters.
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
                holds_secret(secret) && !holds_secret(&secret[..secret.len() - 1]),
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
