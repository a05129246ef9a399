//! Liveness rules for an agent and its gateway bridge.
//!
//! Every rule is a pure function of observations and `now`, in Unix seconds. The probes that make
//! the observations are apart from them. "Cannot tell" is always an answer of its own, and never
//! a reason to restart, kill or re-arm anything.
//!
//! | Question | Module |
//! |---|---|
//! | Is the bridge serving? | [`gateway`] |
//! | Is the core's heartbeat fresh, and where is its tmux socket? | [`heartbeat`] |
//! | Is this tmux session or pane there? | [`tmux`] |
//! | Did the command that was just spawned survive? | [`spawn`] |
//! | Which agents are alive, in tmux or outside it? | [`agents`] |
//! | Should a worker's inbox watcher be re-armed? | [`watcher`] |
//! | Is the core working, waiting for a person, or dead? | [`supervisor`] |
//! | How does its owner hear that it waits? | [`cards`] |
//!
//! The default feature `cli` builds the `input-watch` binary. A library consumer can turn it off.

pub mod agents;
pub mod cards;
pub mod gateway;
pub mod heartbeat;
pub mod spawn;
pub mod supervisor;
pub mod tmux;
pub mod watcher;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

mod atomic;
mod file;
mod json;
mod lock;
mod process;
mod screen;
mod signs;

pub use file::Mtime;

/// The system clock in Unix seconds: the `now` that the rules take.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}
