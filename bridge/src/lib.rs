//! The program behind the `remote-gateway-bridge` command.
//!
//! The command, its settings and its files are the product's interface. These modules are public
//! for the project's own tests. To judge a status file, link `gateway-classifier`.
//!
//! Every decision is made in `gateway-bridge-core`. This crate does what that asks, and holds the commands.

pub mod cli;
pub mod clock;
pub mod config;
pub mod daemon;
pub mod gateway;
mod health;
mod hook;
mod ledger;
mod logging;
mod moved;
mod operate;
mod os;
mod prune;
mod worker;
pub mod workspace;

pub use moved::{context, ids, link, message, outbound, sandbox, witness};
