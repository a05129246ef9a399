//! The production daemon against wiremock on a paused clock, and what a consumer read meanwhile.
//!
//! These have a binary of their own because they run the daemon in this process: a child that another test was
//! just starting would hold its locks for a moment.

mod auth;
mod clock;
mod gateway;
mod relink;
mod restart;
mod scenario;
mod transport;
