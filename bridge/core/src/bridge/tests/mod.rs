//! The machine's decisions, one case at a time. The simulation has the promises that span many of them.

mod rig;

// group 1
mod asks;
mod heartbeat;
mod holds;
mod intake;
mod leases;
mod machine;
mod sharing;

// group 2

// group 3

// group 4

// group 5
