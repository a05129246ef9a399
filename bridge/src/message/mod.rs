//! The steps that turn a served task into a task file, and a result file into a reply.
//!
//! Each takes time linear in its input. Only [`tier_map`], [`hook`] and [`attachment`] do I/O.

pub mod attachment;
pub mod facts;
pub mod flatten;
pub mod guard;
pub mod hook;
mod json;
pub mod markers;
pub mod media;
mod prose;
pub mod redact;
pub mod served;
pub mod task_file;
pub mod tier;
pub mod tier_map;
