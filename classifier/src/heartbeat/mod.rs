//! Is the core's heartbeat fresh, and which tmux socket is the core on?
//!
//! A process beside the core rewrites `state/cores/<host>.alive` about every 30 s. [`classify`] and
//! [`resolve_socket`] are the pure rules, and [`find_socket`] feeds them from the system.

mod probe;
mod rule;

pub use probe::{file, find_socket, host_label};
pub use rule::{Reading, Socket, Source, classify, resolve_socket};
