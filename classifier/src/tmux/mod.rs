//! Is a tmux session or pane there?
//!
//! tmux exits 1 both for "no such session" and for "I could not ask", and taking the second for the
//! first restarts healthy agents. [`Probe::from_exit`] and [`Panes`] are the pure rules that tell
//! them apart. [`Tmux`] asks a server.

mod client;
mod core_pane;
mod name;
mod rule;

pub use client::Tmux;
pub(crate) use core_pane::{CorePane, Terminal};
pub use name::{BadSessionName, SessionName, is_pane_id};
pub use rule::{Panes, Presence, Probe, Reason};
