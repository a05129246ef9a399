//! The sandbox, as a library over HTTP and as a command.

mod chat;
pub mod command;
mod gateway;
mod rooms;
