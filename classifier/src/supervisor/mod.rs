//! Is the core working, waiting for a person, or dead?
//!
//! A core with no terminal attached can sit at a dialog for ever while its process looks healthy.
//! [`classify`] is the pure rule for one tick, and [`Debounce`] holds back a dialog until it has
//! settled. [`observe`] makes an [`Observation`] from tmux and the core's status file.

mod debounce;
mod probe;
mod rule;
mod screen;

pub use debounce::Debounce;
pub use probe::observe;
pub use rule::{CoreStatus, Observation, Report, State, classify};
pub use screen::Kind;
