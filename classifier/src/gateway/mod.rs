//! Is the bridge serving, and what should a supervisor do about it?
//!
//! [`check`] is the one call that most consumers need. [`classify`] and [`classify_with_evidence`]
//! are the pure rules behind it. Where several bridges run, [`status_file`] picks the file to check.

mod awake;
mod conditions;
mod lane;
mod mount;
mod probe;
mod record;
mod rule;

pub use awake::awake;
pub use conditions::Conditions;
pub use lane::status_file;
pub use probe::{check, probe, probe_writer, read};
pub use record::Record;
pub use rule::{
    Action, Assessment, Directory, Evidence, Reason, Verdict, Writer, classify,
    classify_with_evidence, classify_with_writer,
};
