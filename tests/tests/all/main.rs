//! Every cross-package and process test, in one binary to save link time.

mod as_written;
mod benchmark;
mod certificates;
mod changeover;
mod credentials;
mod drivers;
mod end_to_end;
mod imports;
mod input_watch;
mod links;
mod manual;
mod messages;
mod operations;
mod parity;
mod reliability;
mod sandbox;
mod status_schema;

/// The product's binary.
const BRIDGE: &str = env!("CARGO_BIN_EXE_remote-gateway-bridge-under-test");
mod witness;
