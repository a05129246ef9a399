//! Each runtime's wording. When a runtime changes its words, this is the file to change.
//!
//! Every entry is a list of regular expressions, any of which may match. They are tried on one row
//! at a time, with no escapes or indentation and with `’` as `'`. Case is ignored.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::kind::Kind;
use crate::json::display_as_serialized;

/// The program that draws the core's screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Runtime {
    /// Claude Code.
    #[default]
    Claude,
    /// Codex.
    Codex,
}

display_as_serialized!(Runtime);

#[derive(Clone)]
pub struct Phrases {
    /// What a person typed, or the place to type it.
    pub prompt: Regex,
    /// The chosen row of a numbered menu.
    pub caret: Regex,
    /// Starts a turn that nobody typed.
    pub event: Regex,
    /// The agent speaks, or calls a tool.
    pub agent: Regex,
    /// A tool's output, or the runtime's own answer to a turn.
    pub result: Regex,
    /// Ends a failed turn, in a runtime that draws no done row.
    pub error: Regex,
    pub tip: Regex,
    pub spinner: Regex,
    pub done: Regex,
    /// A done row of a turn that was too short to have reached the model.
    pub short_done: Regex,
    /// The part of a done row that never changes afterwards.
    pub done_label: Regex,
    pub rule: Regex,
    pub footer: Regex,
    /// A footer only below a prompt row.
    pub footer_under_prompt: Regex,
    /// In a footer, shows that a turn is in flight.
    pub busy: Regex,
    /// Whether the composer has a rule above it. If not, any prompt row but a caret row may be it.
    pub composer_has_rule: bool,

    /// Signs that input is awaited. A caret row is one too.
    pub hint: Regex,
    /// What names a dialog. Of two that start at the same place, the earlier entry wins.
    pub dialogs: Vec<(Kind, Regex)>,
    /// What names a menu. A caret row does too.
    pub menu: Regex,
    /// The runtime waits out a usage limit.
    pub banner: Regex,

    pub login_refusal: Regex,
    /// Weaker signs of the same, which any program might print.
    pub login_marker: Regex,
    pub signed_in: Regex,
    /// A turn was refused for want of quota.
    pub limit_refusal: Regex,
    /// A turn was refused for another reason.
    pub other_refusal: Regex,
}

const SESSION_LIMIT: &str = "hit your (session|usage|weekly) limit";

static CLAUDE: LazyLock<Phrases> = LazyLock::new(|| Phrases {
    prompt: any(&["^❯"]),
    caret: any(&[r"^(│\s*)?❯\s*[0-9]+\."]),
    event: any(&[r"^[●⏺]\s*Monitor event"]),
    agent: any(&["^[●⏺]"]),
    result: any(&["^[⎿✗]"]),
    error: any(&[]),
    tip: any(&[r"^([⎿※]\s*)?Tip:"]),
    spinner: any(&[r"^[·✢✳✶✻✽*]\s*[^\s…(][^…(]*…($|[\s(])"]),
    done: any(&[r"^✻\s*[^\s·…]+(\s+for(\s*[0-9]+[dhms])+)?\s*(·|$)"]),
    short_done: any(&[r"^✻\s*[^\s·…]+(\s+for\s+[01]s)?\s*(·|$)"]),
    done_label: any(&[r"^[^·]*(·\s*done[^·]*)?"]),
    rule: any(&["^─"]),
    footer: any(&["← for agents", r"\? for shortcuts", "^⏵⏵", "^⏸"]),
    footer_under_prompt: any(&[]),
    busy: any(&["esc to interrupt"]),
    composer_has_rule: true,

    hint: any(&[
        "Esc to cancel",
        "Enter to confirm",
        "Enter to select",
        "Press Enter",
        "Paste code",
        "to accept",
        "to navigate",
        "Continuing automatically",
    ]),
    dialogs: vec![
        (Kind::SessionLimit, any(&[SESSION_LIMIT])),
        (
            Kind::UsageLimit,
            any(&["(session|usage|weekly) limit reached"]),
        ),
        (
            Kind::FableLimitUnfocused,
            any(&[
                "reached your Fable limit",
                "included Fable usage for this week",
            ]),
        ),
        (
            Kind::FableLimit,
            any(&[r"^(│\s*)?❯\s*Switch to .+ and continue"]),
        ),
        (
            Kind::FolderTrust,
            any(&[
                "trust the files in this folder",
                "Do you trust",
                r"Trust this folder\?",
                "I trust this folder",
            ]),
        ),
        (
            Kind::BypassPermissions,
            any(&["Bypass Permissions mode", "Yes, I accept"]),
        ),
        (
            Kind::Login,
            any(&[
                "Select login method",
                "Paste code here",
                "Browser didn'?t open",
            ]),
        ),
        (Kind::PressEnter, any(&["Press Enter to continue"])),
        (
            Kind::Permission,
            any(&[
                "Do you want to (proceed|allow)",
                "Allow this action",
                "permission to",
            ]),
        ),
    ],
    menu: any(&[r"(?-i)\bSelect\b"]),
    banner: any(&[
        "Continuing automatically.*esc to cancel",
        "esc to cancel.*Continuing automatically",
    ]),

    login_refusal: any(&[
        "run /login",
        "^Login expired",
        "^Invalid API key",
        "^API Error: 401",
        "^401 OAuth",
        "^OAuth.*expired",
    ]),
    login_marker: any(&[
        "not logged in",
        "please run /login",
        "run ['`]claude login['`]",
        "unlock-keychain",
        "invalid api key",
        "authentication_error",
    ]),
    signed_in: any(&["Login successful"]),
    limit_refusal: any(&["out of usage credits", "/usage-credits", SESSION_LIMIT]),
    other_refusal: any(&["^not logged in"]),
});

static CODEX: LazyLock<Phrases> = LazyLock::new(|| Phrases {
    prompt: any(&["^[›»]"]),
    caret: any(&[r"^(│\s*)?[›»❯]\s*[0-9]+\."]),
    event: any(&[]),
    agent: any(&["^•"]),
    error: any(&["^■"]),
    spinner: any(&["esc to interrupt"]),
    footer_under_prompt: any(&["^(gpt-|codex|o[0-9]).*·"]),
    composer_has_rule: false,
    banner: any(&[]),
    ..CLAUDE.clone()
});

impl Phrases {
    /// Whether `text` has the words of `kind`.
    pub fn names(&self, text: &str, kind: Kind) -> bool {
        let mut dialogs = self.dialogs.iter();
        dialogs.any(|(named, words)| *named == kind && words.is_match(text))
    }
}

impl Runtime {
    pub(super) fn phrases(self) -> &'static Phrases {
        match self {
            Self::Claude => &CLAUDE,
            Self::Codex => &CODEX,
        }
    }
}

/// Matches where any of `patterns` does, and so nowhere if there are none.
pub fn any(patterns: &[&str]) -> Regex {
    const NOTHING: &str = "[a&&b]";
    let choices: Vec<_> = patterns.iter().map(|one| format!("(?:{one})")).collect();
    let source = choices.join("|");
    RegexBuilder::new(if source.is_empty() { NOTHING } else { &source })
        .case_insensitive(true)
        .build()
        .expect("the patterns are constants, and the tests use them all")
}
