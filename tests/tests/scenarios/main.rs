//! The production daemon against wiremock on a paused clock, and what a consumer read meanwhile.
//!
//! These have a binary of their own because they run the daemon in this process: a child that another test was
//! just starting would hold its locks for a moment.

#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

mod auth;
mod clock;
mod conditions;
mod delivery;
mod gateway;
mod kill;
mod notify;
mod relink;
mod restart;
mod scenario;
mod storage;
mod transport;
