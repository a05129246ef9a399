//! Names that are safe to ask tmux about.

use std::fmt;
use std::str::FromStr;

/// A session name that tmux stores and looks up as it is written.
///
/// tmux stores `a.b` as `a_b` and `a$b` as `a\$b`, and takes `$0` for a session id. Asking for such
/// a name would call a live session absent, or find another one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionName(String);

/// The name is empty, or has a character that tmux would change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadSessionName;

/// Whether `id` is a tmux pane id, `%` and digits, and not a stand-in such as `sdk`.
pub fn is_pane_id(id: &str) -> bool {
    id.strip_prefix('%').is_some_and(|digits| {
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    })
}

impl SessionName {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A `-t` argument. Without the `=`, `core` would match a session named `core-input`.
    pub(super) fn target(&self, window: &str) -> String {
        let target = format!("={}{window}", self.0);
        // To tmux, a `;` at the end of an argument ends the command.
        target
            .strip_suffix(';')
            .map(|rest| format!("{rest}\\;"))
            .unwrap_or(target)
    }
}

impl FromStr for SessionName {
    type Err = BadSessionName;

    fn from_str(name: &str) -> Result<Self, BadSessionName> {
        let changed = name.contains(['.', ':', '$', '\\']) || name.contains(char::is_control);
        if name.is_empty() || changed {
            Err(BadSessionName)
        } else {
            Ok(Self(name.to_owned()))
        }
    }
}

impl fmt::Display for BadSessionName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a session name cannot be empty or hold . : $ \\ or a control character: tmux changes them")
    }
}

impl std::error::Error for BadSessionName {}
