//! Runs the Rust example in the manual.
#![cfg(doctest)]
#![doc = include_str!("../../docs/integrate/liveness.md")]
