//! What is still to be done for a task on this machine.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::stamp::Stamp;
use crate::text::proactive::Note;

/// What is still to be done for a task on this machine. A restart takes each up again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chores {
    /// The wake hook has not been started.
    pub wake: bool,
    /// A message for the owner has not been left in the results directory.
    pub note: Option<Box<Note>>,
    /// Its files have not been put away.
    pub leftovers: Option<Leftovers>,
    /// The file that other programs read about it is not up to date.
    #[serde(skip_serializing_if = "is_default")]
    pub share: bool,
    /// The question to the owner does not show how its review stands.
    #[serde(skip_serializing_if = "is_default")]
    pub edit: bool,
}

/// The files of a task that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftovers {
    /// The result that ended it. Any other file of that name is a second one.
    pub result: Option<Stamp>,
}
