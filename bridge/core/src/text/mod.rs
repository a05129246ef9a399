//! The steps that turn a served task into a task file, and a result file into a reply.
//!
//! Each takes time linear in its input.

pub(crate) mod answer;
pub mod display;
pub mod escapes;
pub mod flatten;
pub mod guard;
pub mod markers;
pub mod media;
pub mod names;
pub mod proactive;
pub(crate) mod prompt;
pub mod prose;
pub mod readers;
pub mod redact;
pub(crate) mod said;
pub mod task_file;
pub mod tier;
pub mod tier_map;
pub mod trust;

pub use answer::not_sent_line;
