//! Every cross-package and process test, in one binary to save link time.

mod input_watch;
mod sandbox;
mod status_schema;
