//! What the core asks of the disk, and what it is told.
//!
//! The order of writes and syncs is a decision, so it is made here, as a list of [`Step`]s. A driver only performs
//! them, on a real disk or a model of one.

mod lists;
mod reads;
mod ready;
mod shared;
mod steps;

use std::fmt;

pub use self::lists::Lists;
pub use self::reads::{Findings, Inspection, Known, Listing, Lookup, Presence, Scan, Survey};
pub(crate) use self::ready::SETTLE;
pub use self::ready::{Activity, Look, RESULT_LIMIT, Sight, Stamp};
pub use self::shared::{Shared, SharedFile, Upgrade};
pub use self::steps::{
    Changes, FileMove, MessageRecord, Place, PutAway, Step, StepResult, perform,
};

/// Why some disk work failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The ledger was deleted, replaced or damaged, and the one in its place may lack anything.
    LedgerLost,
    /// The file is gone, or is no longer what was read.
    Changed,
    /// Anything else, in words that name the path.
    Io(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::LedgerLost => "the ledger keeps being removed, replaced or damaged",
            Self::Changed => "the file has changed",
            Self::Io(words) => words,
        })
    }
}
