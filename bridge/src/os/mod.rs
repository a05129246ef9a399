//! The operating system: files, syncs, processes and threads. It knows nothing of tasks.

pub mod child;
mod darwin;
pub mod files;
pub mod lock;
pub(crate) mod memory;
pub mod modes;
pub(crate) mod private;
pub mod process;
pub mod sockets;
pub mod spans;
pub mod syncs;
pub mod threads;
pub mod writers;
