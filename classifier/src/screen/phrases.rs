//! Each runtime's wording. When a runtime changes its words, this is the file to change.
//!
//! Every entry is a list of regular expressions, any of which may match. They are tried on one row
//! at a time, with no escapes or indentation and with `’` as `'`. Case is ignored.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::kind::{Cause, Kind};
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
    /// The same, for a shell command. It is never indented.
    pub shell_prompt: Regex,
    /// A prompt that the runtime may answer by itself.
    pub command: Regex,
    /// The chosen row of a numbered menu.
    pub caret: Regex,
    /// Starts a turn that nobody typed.
    pub event: Regex,
    /// The agent speaks, or calls a tool.
    pub agent: Regex,
    /// A tool's output, or the runtime's own answer to a turn.
    pub result: Regex,
    /// An agent row whose first result is a tool's output.
    pub tool_call: Regex,
    /// The runtime speaks for itself. It is never indented.
    pub notice: Regex,
    /// An agent row is a notice if it is all in colour and starts like this.
    pub notice_if_coloured: Regex,
    pub tip: Regex,
    pub spinner: Regex,
    /// A spinner that waits for the model's server.
    pub retrying: Regex,
    pub done: Regex,
    /// A done row under which helpers still work.
    pub background: Regex,
    /// A done row of a turn that was too short to have reached the model.
    pub short_done: Regex,
    /// The part of a done row that never changes afterwards.
    pub done_label: Regex,
    pub rule: Regex,
    /// The top of a panel that lies over the conversation.
    pub panel: Regex,
    /// The status at the foot of a viewer that takes the whole screen.
    pub viewer: Regex,
    /// In that row, shows what the viewer hides.
    pub hidden_dialog: Regex,
    pub hidden_turn: Regex,
    pub footer: Regex,
    /// A footer only below a prompt row.
    pub footer_under_prompt: Regex,
    /// In a footer, shows that a turn is in flight.
    pub busy: Regex,
    /// In a footer, shows that no answer is streaming.
    pub at_rest: Regex,
    /// Whether the composer has a rule above it. If not, any prompt row but a caret row may be it.
    pub composer_has_rule: bool,

    /// Signs that input is awaited. A caret row is one too.
    pub hint: Regex,
    /// A row of keys to press, which is a hint where there is no composer.
    pub keys: Regex,
    /// What names a dialog. Of two that start at the same place, the earlier entry wins.
    pub dialogs: Vec<(Kind, Regex)>,
    /// What names a menu. A caret row does too.
    pub menu: Regex,
    /// The runtime waits out a usage limit.
    pub banner: Regex,

    /// What names a failed turn's cause. The first entry that matches wins, and none needs to.
    pub causes: Vec<(Cause, Regex)>,
    /// A turn ended early, and nothing is wrong.
    pub harmless: Regex,
    /// In the composer: what the runtime says of its failed turn.
    pub needs_person: Regex,
    pub try_again: Regex,
    /// A person has dealt with a failed turn.
    pub mended: Regex,
    /// Weak signs of a lost login, which any program might print.
    pub login_marker: Regex,
    pub signed_in: Regex,
}

const SESSION_LIMIT: &str = "hit your (\\S+ ){1,2}limit";
const BACKGROUND: &str = "^✻ Waiting for [0-9]+ background";

static CLAUDE: LazyLock<Phrases> = LazyLock::new(|| Phrases {
    prompt: any(&["^❯"]),
    shell_prompt: any(&["^!( |$)"]),
    command: any(&["^!", r"^.\s*/[a-z0-9:_-]+( |$)"]),
    caret: any(&[r"^(│\s*)?❯\s*[0-9]+\."]),
    event: any(&[r"^[●⏺]\s*Monitor event"]),
    agent: any(&["^[●⏺]"]),
    result: any(&["^[⎿✗]"]),
    tool_call: any(&[r"^[●⏺][^(]{1,60}\("]),
    notice: any(&[
        "^∷",
        r"^[●⏺]\s*(API Error: |Please run /login ·|There's an issue with the selected)",
    ]),
    notice_if_coloured: any(&["^[●⏺]"]),
    tip: any(&[r"^([⎿※]\s*)?Tip:"]),
    spinner: any(&[
        r"^[·✢✳✶✻✽*]\s*[^\s…(][^…(]*…($|[\s(])",
        "^[·✢✳✶✻✽*] .* · retrying",
    ]),
    retrying: any(&["retrying", "reconnecting"]),
    background: any(&[BACKGROUND]),
    done: any(&[
        BACKGROUND,
        r"^✻\s*[^\s·…]+(\s+for(\s*[0-9]+[dhms])+)?\s*(·|$)",
    ]),
    short_done: any(&[r"^✻\s*[^\s·…]+(\s+for\s+[01]s)?\s*(·|$)"]),
    done_label: any(&[r"^[^·]*(·\s*done[^·]*)?"]),
    rule: any(&["^[─▔]"]),
    panel: any(&["^▔"]),
    viewer: any(&[
        "^((dialog waiting|working) · )?Showing( det|$)",
        "^(dialog waiting|working) ·",
    ]),
    hidden_dialog: any(&["^dialog waiting"]),
    hidden_turn: any(&["^working"]),
    footer: any(&["← for agents", r"\? for shortcuts", "^⏵⏵", "^⏸"]),
    footer_under_prompt: any(&[]),
    busy: any(&["esc to i(nterrupt|[a-z]*…)"]),
    at_rest: any(&[r"\? for shortcuts"]),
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
    keys: any(&[
        r"(^|[·|] )(esc|enter) (to )?(close|back|go back|exit|quit|clear|reject|continue|submit|select|save|view)",
        // A narrow window leaves out what the keys do.
        "^(←/?→|↑/?↓) ",
    ]),
    dialogs: vec![
        (
            Kind::SessionLimit,
            any(&[SESSION_LIMIT, "wait for limit to reset"]),
        ),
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
                "Trust and continue",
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
                "OAuth error",
                "Sign in with (ChatGPT|Device Code)",
                "Finish signing in",
                "Use an OpenAI API key",
            ]),
        ),
        (Kind::PressEnter, any(&["Press Enter to continue"])),
        (
            Kind::Permission,
            any(&[
                "Do you want to (proceed|allow)",
                "Allow this action",
                "permission to",
                // A menu outranks the question above it, so an approval is also known by its choices.
                r"[0-9]\. (Yes, (and|allow|proceed)|No, and tell|Allow\b|Always allow)",
                "tab to amend",
                "ctrl.e to explain",
            ]),
        ),
    ],
    menu: any(&[r"(?-i)\bSelect\b"]),
    banner: any(&[
        "Continuing automatically.*esc to cancel",
        "esc to cancel.*Continuing automatically",
    ]),

    causes: vec![
        (
            Cause::Login,
            any(&[
                "run /login",
                "^Login expired",
                "^Invalid API key",
                "^API Error: 401",
                "^401 OAuth",
                "^OAuth.*expired",
                "status:? 401",
                "(sign|log) in again",
            ]),
        ),
        (
            Cause::Limit,
            any(&[
                SESSION_LIMIT,
                "(session|usage|weekly|hour) limit reached",
                "usage.credits",
                "credit balance",
                "quota exceeded",
            ]),
        ),
        (
            Cause::Refused,
            any(&[
                "disabled organi[sz]ation",
                "organi[sz]ation has been disabled",
            ]),
        ),
        (
            Cause::Passing,
            any(&[
                r"(status|error):? \(?(408|429|5[0-9][0-9])\b",
                "overloaded|at capacity|high demand|server is busy|server-side",
                "temporarily (limiting|unavailable)",
                "too many requests|rate limit (reached|exceeded)",
                "connection (error|refused|reset|failed|closed|lost)|unable to connect|error sending request",
                "timed out",
                "stream (closed|disconnected|idle|ended)",
            ]),
        ),
    ],
    harmless: any(&[
        "^((Conversation|Turn) )?(interrupted|aborted)",
        "^(User|You) (declined|rejected|denied|cancell?ed)",
        r"^\S+ (hook|says)",
    ]),
    needs_person: any(&["^Once fixed"]),
    try_again: any(&["^Send a message to try"]),
    mended: any(&["Login successful", "Set model to", "Model changed to"]),
    login_marker: any(&[
        "not logged in",
        "please run /login",
        "run ['`]claude login['`]",
        "unlock-keychain",
        "invalid api key",
        "authentication_error",
    ]),
    signed_in: any(&["Login successful"]),
});

static CODEX: LazyLock<Phrases> = LazyLock::new(|| Phrases {
    prompt: any(&["^[›»]"]),
    caret: any(&[r"^(│\s*)?[›»❯>]\s*[0-9]+\."]),
    event: any(&[]),
    agent: any(&["^•"]),
    tool_call: any(&[]),
    notice: any(&["^■"]),
    notice_if_coloured: any(&[]),
    done: any(&[r"^([▸─] )?Worked for [0-9]"]),
    short_done: any(&[]),
    viewer: any(&[]),
    spinner: any(&["esc to interrupt", r"^[◦•] .*\([0-9][0-9hms ]* •"]),
    footer_under_prompt: any(&["^(gpt-|codex|o[0-9]).*·"]),
    composer_has_rule: false,
    banner: any(&[]),
    ..CLAUDE.clone()
});

impl Phrases {
    /// The cause that a failed turn's words name.
    pub fn cause(&self, text: &str) -> Option<Cause> {
        let mut causes = self.causes.iter();
        causes.find_map(|(cause, words)| words.is_match(text).then_some(*cause))
    }

    /// Whether `text` has the words of `kind`.
    pub fn names(&self, text: &str, kind: Kind) -> bool {
        let mut dialogs = self.dialogs.iter();
        dialogs.any(|(named, words)| *named == kind && words.is_match(text))
    }
}

impl Runtime {
    /// Whether a command's output says that a person has dealt with a failed turn.
    pub(crate) fn tells_of_mending(self, output: &str) -> bool {
        self.phrases().mended.is_match(output)
    }

    /// The cause that the words of one of its errors name.
    pub(crate) fn cause_in(self, error: &str) -> Option<Cause> {
        self.phrases().cause(&error.replace('’', "'"))
    }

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
