//! What the tests and the benchmark share.
pub mod agent;
#[cfg(target_os = "linux")]
pub mod faults;
pub mod hop;
mod liveness_manual;
pub mod site;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub mod tracer;
