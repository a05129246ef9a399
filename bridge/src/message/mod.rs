//! The steps that turn a served task into a task file, and a result file into a reply.
//!
//! Each takes time linear in its input. Only [`attachment`] does I/O.

pub mod attachment;
pub mod facts;
pub mod flatten;
pub mod guard;
mod json;
pub mod markers;
pub mod media;
mod prose;
pub mod redact;
pub mod served;
pub mod task_file;
pub mod tier;
pub(crate) mod tier_map;
