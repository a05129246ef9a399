//! From a poll's reply to a stored, acknowledged task.
//!
//! `intake` stores tasks in rounds, in an order that survives a crash. `admit` decides what each one is, and `control`
//! takes out the messages that are for the bridge. `holds` keeps a task from the agent until it has its attachments.
//! `leases` tells the gateway.

mod admit;
mod arrivals;
mod control;
pub(crate) mod holds;
mod intake;
pub(crate) mod leases;

pub(crate) use self::arrivals::Arrivals;
pub(crate) use self::intake::Intake;
