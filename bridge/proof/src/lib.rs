//! Judges a bridge from outside: a gateway to run it against, and a witness of what its status file says.
//!
//! Nothing here knows how the bridge decides, so the Python bridge is judged in just the same way.

pub mod sandbox;
pub mod witness;

/// The sandbox's queue and leases without its server, for the simulation.
#[doc(hidden)]
pub mod leases {
    pub use crate::sandbox::leases::{AckReply, Leases};
}
