//! What the commands for a person know and say. Every verdict here is the classifier's.

mod advice;
pub mod bugreport;
pub mod doctor;
pub mod outbox;
mod privacy;
pub mod roster;
pub mod service;
pub(crate) mod shim;
pub mod standing;
pub mod tasks;
pub mod terminal;
pub mod timeline;
