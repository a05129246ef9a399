//! The program behind the `remote-gateway-bridge` command.
//!
//! The command, its settings, its files and [`sandbox`] are the product's interface. The other modules are public only
//! for the project's own tests, and may change in any release. To judge a status file, link `gateway-classifier`.
//!
//! Every decision is made in `gateway-bridge-core`. This crate does what that asks, and holds the commands.

pub mod agent;
pub mod cli;
pub mod clock;
pub mod config;
pub mod daemon;
pub mod gateway;
mod health;
mod hook;
mod ledger;
mod logging;
mod operate;
mod os;
mod prune;
pub mod workspace;

pub use gateway_bridge_proof::sandbox;
