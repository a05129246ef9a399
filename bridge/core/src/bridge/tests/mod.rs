//! The machine's decisions, one case at a time. The simulation has the promises that span many of them.

mod asks;
mod cards;
mod deliver;
mod finding;
mod heartbeat;
mod holds;
mod intake;
mod leases;
mod machine;
mod owner;
mod parts;
mod proactive_files;
mod read_back;
mod readers;
mod reask;
mod record;
mod recover;
mod result_helpers;
mod reviews;
mod rig;
mod room_checks;
mod says;
mod scans;
mod shared_files;
mod unknown_results;
mod watch;
