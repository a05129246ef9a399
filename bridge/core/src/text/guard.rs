//! What an answer to someone other than the owner must not hold.

use super::markers::Text;
use super::redact::has_secret;
use super::tier::Tier;
use super::trust::Trust;

/// Why this answer must be withheld, in words that quote nothing of it.
pub fn withhold(text: &Text, trust: &Trust) -> Option<&'static str> {
    if trust.tier == Tier::Owner {
        None
    } else if text.leaves_the_room() {
        Some("it is redirected to another room")
    } else if !text.files.is_empty() {
        Some("it attaches a file")
    } else if trust.filter_waived {
        None
    } else if has_secret(&text.body) {
        Some("it holds what looks like a secret")
    } else if shows_raw_error(&text.body) {
        Some("it shows a raw error from this machine")
    } else if shows_local_path(&text.body) {
        Some("it shows a private path on this machine")
    } else {
        None
    }
}

fn shows_raw_error(body: &str) -> bool {
    let is_numbered = |label: &str| {
        body.match_indices(label).any(|(at, _)| {
            let number = body[at + label.len()..].trim_start_matches('-');
            let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
            rest.len() < number.len() && rest.starts_with(']')
        })
    };
    is_numbered("[Errno ")
        || is_numbered("[WinError ")
        || body.contains("Traceback (most recent call last)")
}

fn shows_local_path(body: &str) -> bool {
    #[rustfmt::skip]
    const ROOTS: [&str; 11] = [
        "/Users/", "/home/", "/root/", "/tmp/", "/var/tmp/", "/var/folders/", "/private/var/", "/private/tmp/",
        "~/Library/", r"C:\Users\", r"c:\users\",
    ];
    // After a letter or digit it is the middle of some other path, such as that of a URL.
    let starts_path = |at: usize| !body[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
    ROOTS
        .iter()
        .any(|root| body.match_indices(root).any(|(at, _)| starts_path(at)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::markers::Answer;

    const ROUTING: [&str; 4] = [
        "[channel: !a:x] hi",
        "[file: a]",
        "[CHANNEL: !a:x]\nhi",
        "[dm-only] [channel: !a:x\n]\nhi",
    ];
    const LEAKS: [&str; 7] = [
        "key AKIAIOSFODNN7EXAMPLE",
        "[Errno -2] Name not known",
        "[WinError 5]",
        "Traceback (most recent call last):",
        "see file:///Users/me/x",
        "(`/var/tmp/x`)",
        r"C:\Users\me",
    ];

    fn is_withheld(result: &str, trust: &Trust) -> bool {
        let Answer::Text(text) = Answer::parse(result) else {
            panic!("{result:?} is a skip")
        };
        withhold(&text, trust).is_some()
    }

    #[test]
    fn only_the_owner_gets_everything() {
        for result in ROUTING.iter().chain(&LEAKS) {
            let withheld = |tier| {
                is_withheld(
                    result,
                    &Trust {
                        tier,
                        ..Trust::default()
                    },
                )
            };
            assert_eq!(
                [Tier::Guest, Tier::Team, Tier::Owner].map(withheld),
                [true, true, false],
                "{result}"
            );
        }
    }

    #[test]
    fn a_waiver_covers_content_but_not_routing() {
        let trust = Trust {
            tier: Tier::Team,
            collaborator: true,
            filter_waived: true,
            ..Trust::default()
        };
        assert!(ROUTING.iter().all(|result| is_withheld(result, &trust)));
        assert!(LEAKS.iter().all(|result| !is_withheld(result, &trust)));
    }

    #[test]
    fn lookalikes_pass() {
        for result in [
            "https://example.org/home/page",
            "use /tmp",
            "[Errno N]",
            "`[file: a]` or [channel: !a:x]",
        ] {
            assert!(!is_withheld(result, &Trust::default()), "{result}");
        }
    }

    #[test]
    fn an_error_label_counts_only_with_a_number_and_its_bracket() {
        for (result, withheld) in [
            ("[Errno 2]", true),
            ("[Errno ]", false),
            ("[Errno 2 or so]", false),
        ] {
            assert_eq!(is_withheld(result, &Trust::default()), withheld, "{result}");
        }
    }

    #[test]
    fn invisible_characters_do_not_hide_a_redirect() {
        for hidden in ["\x01", "\x01 ", "\x01\u{feff}"] {
            let result = format!("{hidden}[channel: !a:x] hi");
            assert!(is_withheld(&result, &Trust::default()), "{result:?}");
        }
    }
}
