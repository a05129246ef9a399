//! The sandbox, as a library over HTTP and as a command.

pub mod command;
mod gateway;
