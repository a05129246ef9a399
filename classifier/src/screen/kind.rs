//! The kinds of dialog, and of failed turn.

use serde::{Deserialize, Serialize};

use crate::json::display_as_serialized;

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
    /// A sign-in step, or a turn that was refused for want of one.
    Login,
    /// A notice to dismiss.
    PressEnter,
    /// Any menu.
    Selection,
    /// A request to approve an action.
    Permission,
    /// None that is known.
    Unknown,
    /// The runtime waits for a usage limit to reset.
    UsageLimit,
    /// The Fable model's allowance is spent, and the caret is on the switch to another model.
    FableLimit,
    /// The same, with the caret elsewhere.
    FableLimitUnfocused,
    /// No dialog: the last turn was refused, and the next will be too.
    TurnRejected,
}

display_as_serialized!(Kind);

impl Kind {
    pub(crate) fn is_routine(self) -> bool {
        matches!(
            self,
            Self::FolderTrust | Self::BypassPermissions | Self::PressEnter | Self::FableLimit
        )
    }

    pub(crate) fn is_usage_limit(self) -> bool {
        matches!(self, Self::SessionLimit | Self::UsageLimit)
    }
}

/// Why a turn failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// Someone must sign in.
    Login,
    /// The usage or the credit is spent.
    Limit,
    /// An overload or a lost connection. The next turn may work.
    Passing,
    /// Anything else. A person must look.
    Refused,
}
