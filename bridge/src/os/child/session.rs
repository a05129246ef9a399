//! The session that every child starts.

use std::ffi::OsStr;

use tokio::process::Command;

/// A command that starts a session of its own, so that no signal to the bridge's group or terminal reaches it.
#[expect(unsafe_code, reason = "std has no stable `setsid`")]
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // SAFETY: the closure makes one async-signal-safe system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command
}
