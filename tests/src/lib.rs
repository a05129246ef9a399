//! What the tests and the benchmark share.
mod liveness_manual;
pub mod site;
