//! Liveness rules for an agent and its gateway bridge.
//!
//! Every rule is a pure function of observations and `now`. The probes that make the observations
//! are apart from them.

pub mod gateway;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
