//! The program behind the `remote-gateway-bridge` command.
//!
//! The command, its settings and its files are the product's interface. These modules are public
//! for the project's own tests. To judge a status file, link `gateway-classifier`.

pub mod cli;
pub mod ids;
pub mod message;
pub mod sandbox;
