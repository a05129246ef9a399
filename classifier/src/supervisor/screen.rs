//! What the text on the core's screen shows.
//!
//! Phrases are written in lower case and sought in text with its ASCII letters lowered, which
//! keeps every offset.

use serde::Serialize;

use crate::json::display_as_serialized;

const TAIL_LINES: usize = 14;

const LOGIN_MARKERS: [&str; 7] = [
    "not logged in",
    "please run /login",
    "run 'claude login'",
    "run `claude login`",
    "unlock-keychain",
    "invalid api key",
    "authentication_error",
];

/// Signs that input is awaited. A caret row is one too.
const HINTS: [&str; 6] = [
    "esc to cancel",
    "enter to confirm",
    "press enter",
    "paste code",
    "to accept",
    "continuing automatically",
];

/// The dialogs that are known by a phrase. [`Kind::Selection`] is known by its shape.
const DIALOGS: [(Kind, &[&str]); 6] = [
    (
        Kind::SessionLimit,
        &[
            "hit your session limit",
            "hit your usage limit",
            "hit your weekly limit",
        ],
    ),
    (
        Kind::FolderTrust,
        &["trust the files in this folder", "do you trust"],
    ),
    (
        Kind::BypassPermissions,
        &["bypass permissions mode", "yes, i accept"],
    ),
    (
        Kind::Login,
        &[
            "select login method",
            "paste code here",
            "browser didn't open",
            "browser didnt open",
        ],
    ),
    (Kind::PressEnter, &["press enter to continue"]),
    (
        Kind::Permission,
        &[
            "do you want to proceed",
            "do you want to allow",
            "allow this action",
            "permission to",
        ],
    ),
];

/// The kind of dialog on the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Usage has run out.
    SessionLimit,
    /// The first use of a folder.
    FolderTrust,
    /// The warning about the unrestricted mode.
    BypassPermissions,
    /// A sign-in step.
    Login,
    /// A notice to dismiss.
    PressEnter,
    /// Any menu.
    Selection,
    /// A request to approve an action.
    Permission,
    /// None that is known.
    Unknown,
}

display_as_serialized!(Kind);

impl Kind {
    pub(super) fn is_routine(self) -> bool {
        matches!(
            self,
            Self::FolderTrust | Self::BypassPermissions | Self::PressEnter
        )
    }
}

/// The last non-blank lines, unchanged.
pub fn tail(pane: &str) -> String {
    let lines: Vec<_> = pane
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// The dialog that waits for input, if there is one.
pub fn dialog(tail: &str) -> Option<Kind> {
    let lower = tail.to_ascii_lowercase();
    let hinted: Vec<_> = lower.lines().filter(|line| has_hint(line)).collect();
    if hinted.is_empty() {
        return None;
    }
    let by_phrase = DIALOGS.iter().filter_map(|(kind, phrases)| {
        Some((
            phrases
                .iter()
                .filter_map(|phrase| lower.rfind(phrase))
                .max()?,
            *kind,
        ))
    });
    // Older dialogs scroll up, so the lowest wins. Of equals `max_by_key` takes the last, which makes
    // "Select login method" a sign-in and not just a menu.
    let lowest = menu_start(tail)
        .map(|at| (at, Kind::Selection))
        .into_iter()
        .chain(by_phrase)
        .max_by_key(|(at, _)| *at);
    lowest
        .map(|(_, kind)| kind)
        .or_else(|| (!hinted.into_iter().all(has_idle_footer)).then_some(Kind::Unknown))
}

pub fn has_login_marker(pane: &str) -> bool {
    let lower = pane.to_ascii_lowercase();
    LOGIN_MARKERS.iter().any(|marker| lower.contains(marker))
}

pub fn has_idle_footer(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    around(&lower, "⏵⏵").any(|(_, after)| after.trim_start().starts_with("bypass permissions on"))
        || around(&lower, "for agents").any(|(_, after)| !after.starts_with(is_word_char))
}

fn has_hint(line: &str) -> bool {
    HINTS.iter().any(|hint| line.contains(hint)) || first_caret_row(line).is_some()
}

/// A menu counts from its top, so that words inside it can name a more exact kind.
fn menu_start(tail: &str) -> Option<usize> {
    let word = around(tail, "Select")
        .find(|(before, after)| !before.ends_with(is_word_char) && !after.starts_with(is_word_char))
        .map(|(before, _)| before.len());
    word.into_iter().chain(first_caret_row(tail)).min()
}

/// Where a row like `❯ 1.` starts.
fn first_caret_row(text: &str) -> Option<usize> {
    let is_numbered = |after: &str| {
        let number = after.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
        let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.len() < number.len() && rest.starts_with('.')
    };
    around(text, "❯")
        .find(|(_, after)| is_numbered(after))
        .map(|(before, _)| before.len())
}

/// The text before and after each occurrence of `needle`.
fn around<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices(needle)
        .map(|(at, found)| (&text[..at], &text[at + found.len()..]))
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_dialog_is_known_by_each_of_its_phrases() {
        for (kind, texts) in [
            (
                Kind::SessionLimit,
                "You hit your session limit|hit your usage limit|Hit your weekly limit",
            ),
            (
                Kind::FolderTrust,
                "Trust the files in this folder?|Do you trust",
            ),
            (
                Kind::BypassPermissions,
                "Bypass Permissions mode|Yes, I accept",
            ),
            (
                Kind::Login,
                "Select login method|Paste code here|Browser didn't open?|Browser didnt open",
            ),
            (Kind::PressEnter, "Press Enter to continue"),
            (Kind::Selection, "Select one|(Select)|❯12.|❯\u{a0}1. Yes"),
            (
                Kind::Permission,
                "Do you want to proceed|Do you want to allow|Allow this action|needs permission to",
            ),
            (
                Kind::Unknown,
                "select one|Selected|reSelect|Select_1|Selecté|❯ .|❯ 1|❯\n1. a list",
            ),
        ] {
            for text in texts.split('|') {
                assert_eq!(
                    dialog(&format!("İ\n{text}\nEsc to cancel")),
                    Some(kind),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn each_hint_alone_is_a_dialog() {
        for hint in
            "ESC to cancel|Enter to confirm|Press Enter|Paste code|tab to accept|Continuing automatically".split('|')
        {
            assert_eq!(dialog(hint), Some(Kind::Unknown), "{hint}");
        }
    }

    #[test]
    fn a_phrase_counts_where_it_last_appears_and_a_menu_where_it_first_does() {
        assert_eq!(
            dialog("Do you trust\nAllow this action\nDo you trust\nEsc to cancel"),
            Some(Kind::FolderTrust)
        );
        assert_eq!(
            dialog("Select\nAllow this action\nSelect\n❯ 1. Yes"),
            Some(Kind::Permission)
        );
    }

    #[test]
    fn each_login_marker_is_found() {
        let markers = "Not logged in|Please run /login|Run 'claude login'|run `claude login`|security unlock-keychain|\
                       Invalid API key|\"authentication_error\"";
        assert!(markers.split('|').all(has_login_marker));
        assert!(!has_login_marker("Logged in"));
    }

    #[test]
    fn the_footer_has_two_forms() {
        assert!(
            [
                "⏵⏵Bypass permissions on",
                "⏵⏵  bypass permissions on",
                "← for agents",
                "for agents."
            ]
            .into_iter()
            .all(has_idle_footer)
        );
        assert!(
            ![
                "bypass permissions on",
                "⏵⏵ accept edits on",
                "for agentsmith"
            ]
            .into_iter()
            .any(has_idle_footer)
        );
    }
}
