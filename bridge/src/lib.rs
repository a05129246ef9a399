//! The program behind the `remote-gateway-bridge` command.
//!
//! The command, its settings and its files are the product's interface. These modules are public
//! for the project's own tests. To judge a status file, link `gateway-classifier`.

pub mod cli;
pub mod clock;
pub mod config;
pub mod context;
pub mod daemon;
pub mod gateway;
mod health;
mod hook;
pub mod ids;
mod inbound;
pub mod link;
mod logging;
pub mod message;
mod operate;
pub mod outbound;
mod retry;
pub mod sandbox;
mod sync;
mod trust;
pub mod witness;
pub mod workspace;
