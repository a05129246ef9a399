//! The machine's decisions, one case at a time. The simulation has the promises that span many of them.

mod again;
mod asks;
mod cards;
mod deliver;
mod heartbeat;
mod holds;
mod intake;
mod leases;
mod machine;
mod noticing;
mod owner;
mod parts;
mod proactive_files;
mod read_back;
mod readers;
mod record;
mod recover;
mod result_helpers;
mod reviews;
mod rig;
mod room_checks;
mod scans;
mod sharing;
mod strays;
mod watch;
