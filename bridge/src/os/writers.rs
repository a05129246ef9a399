//! Whether anyone has a file open for writing. `None` where the system cannot say, and the caller then waits.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use self::linux::{is_open_for_writing, reports_closes};
#[cfg(target_os = "macos")]
pub use self::macos::is_open_for_writing;

/// Elsewhere the answer takes a search through every process.
pub const IS_QUICK_TO_ASK: bool = cfg!(target_os = "linux");

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_open_for_writing(_: &std::fs::File, _: &std::path::Path) -> Option<bool> {
    None
}

/// Whether a watch that reports a write in this directory also reports the close.
#[cfg(not(target_os = "linux"))]
pub fn reports_closes(_: &std::path::Path) -> bool {
    false
}
