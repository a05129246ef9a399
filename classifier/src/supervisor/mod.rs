//! Is the core working, waiting for a person, or dead?
//!
//! A core with no terminal attached can sit at a dialog for ever while its process looks healthy.
//! [`observe`] makes an [`Observation`] from tmux, the agent's own records and its status file. A [`Supervisor`]
//! judges one on each tick, and says which rule decided.

mod activity;
mod blocked;
mod debounce;
mod decision;
pub(crate) mod escalation;
mod motion;
mod observation;
mod probe;
mod report;
mod rule;
mod status;
mod ticks;

pub use observation::Observation;
pub use probe::{observe, observe_session};
pub use report::{Explanation, Report, Rule, State};
pub use status::CoreStatus;
pub use ticks::{Finding, Supervisor};

pub use crate::screen::{Cause, Kind, Runtime};
pub use crate::signs::{Activity, Failure, LastTurn, Program, Signs};
