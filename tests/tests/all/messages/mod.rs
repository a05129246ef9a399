//! What becomes of tasks and results on their way through the real binary.

mod downloads;
mod floods;
pub mod gateway;
mod heartbeat;
mod hook;
mod hook_stderr;
mod instances;
mod proactive;
mod prune;
mod result_vectors;
pub mod rig;
mod sutando;
mod sutando_switch;
mod task_vectors;
mod transfers;
mod trust;
mod vectors;
