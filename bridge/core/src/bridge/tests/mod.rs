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
mod again;
mod deliver;
mod noticing;
mod proactive_files;
mod read_back;
mod result_helpers;
mod strays;

// group 3
mod cards;
mod owner;
mod reviews;
mod room_checks;

// group 4
mod record;
mod recover;
mod watch;

// group 5
