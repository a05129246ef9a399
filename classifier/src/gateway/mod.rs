//! Is the bridge serving, and what should a supervisor do about it?
//!
//! [`check`] is the one call that most consumers need. [`classify`] and [`classify_with_writer`]
//! are the pure rules behind it.

mod probe;
mod record;
mod rule;

pub use probe::{check, probe_writer, read};
pub use record::Record;
pub use rule::{Action, Assessment, Reason, Verdict, Writer, classify, classify_with_writer};
