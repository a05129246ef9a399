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
use std::time::Duration;

pub use self::lists::Lists;
pub use self::reads::{Findings, Known, Listing, Lookup, Presence, Scan, Survey};
pub(crate) use self::ready::SETTLE;
pub use self::ready::{Look, Sight};
pub use self::shared::{Shared, SharedFile, Upgrade};
pub use self::steps::{
    Changes, FileMove, MessageRecord, PutAway, Step, StepResult, SyncTarget, perform,
};

pub use crate::stamp::{Activity, RESULT_LIMIT, Stamp};

/// A disk that is full now may not be in a moment, and trying costs the gateway nothing.
pub const DISK_RETRY: Duration = Duration::from_secs(1);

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
