//! What is known of a file in the results directory without reading it.

use serde::{Deserialize, Serialize};

/// The largest result, in bytes.
pub const RESULT_LIMIT: u64 = 8 << 20;

/// What was last seen to happen to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The file was renamed into place.
    Renamed,
    /// The file was written to, and the system will report when it is closed.
    Writing,
    /// Its writer closed it.
    Closed,
    /// The file is there, and that is all that is known.
    Present,
}

impl Activity {
    /// Takes in the next sign of a file. False if it tells nothing new, and so is no reason to look.
    pub fn advance(&mut self, next: Self) -> bool {
        // Seeing that a file is there does not show that its writer has finished.
        let is_news = *self != Self::Writing || !matches!(next, Self::Writing | Self::Present);
        // macOS reports a file's earlier events again after its rename.
        let undoes_rename = *self == Self::Renamed && matches!(next, Self::Closed | Self::Present);
        if is_news && !undoes_rename {
            *self = next;
        }
        is_news
    }
}

/// What changes when a file is written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Its inode.
    pub inode: u64,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written, in Unix nanoseconds.
    pub modified: u64,
}

impl Stamp {
    /// Stands for a result that is sent from memory, since the disk would not take it.
    pub(crate) fn of_unwritten(text: &str, now_ns: u64) -> Self {
        Self {
            inode: 0,
            size: text.len() as u64,
            modified: now_ns,
        }
    }

    /// Whether `found` is the file that had this stamp. A power cut may have emptied it, and a result that was sent
    /// from memory may have been written since.
    pub fn describes(self, found: Self) -> bool {
        found == self
            || (found.inode == self.inode && found.size == 0)
            || (self.inode == 0 && found.size == self.size)
    }
}
