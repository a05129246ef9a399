//! Keeps the end of a hook's standard error.
//!
//! A hook outlives the bridge. A pipe to the bridge would then kill it, and a file would grow for as long as it talks.
//! So it writes to a `tail` of its own, which holds the last bytes, and writes them to the task's file when it ends.

use std::env;
use std::io::{self, PipeWriter};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};

use crate::os::child;
use crate::workspace::stderr::{self, Stderr};

/// `tail` ends with the last process that has the pipe, which may be one that the hook left in the background.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The process that keeps it.
pub struct Keeper(Child);

impl Keeper {
    /// Has a command's standard error kept in `file`. Running the command matters more, so a fault is only logged. It
    /// blocks.
    pub fn attach(file: &Path, command: &mut Command) -> Option<Self> {
        let (keeper, pipe) = Self::start(file)
            .inspect_err(|error| {
                tracing::warn!("cannot keep standard error in {}: {error}", file.display())
            })
            .ok()?;
        command.stderr(pipe);
        Some(keeper)
    }

    fn start(file: &Path) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let mut path = std::ffi::OsString::from("/usr/bin:/bin");
        if let Some(more) = env::var_os("PATH") {
            path.extend([":".as_ref(), more.as_os_str()]);
        }
        let mut command = child::command("tail");
        command
            .args(["-c", &Stderr::LIMIT.to_string()])
            .env_clear()
            .env("PATH", path)
            .stdin(reader)
            .stdout(stderr::create(file)?)
            .stderr(Stdio::null());
        Ok((Self(command.spawn()?), writer))
    }

    /// Once the hook has ended, waits for the file. False if more may yet come.
    pub async fn finish(mut self) -> bool {
        tokio::time::timeout(LONGEST_WAIT, self.0.wait())
            .await
            .is_ok()
    }
}
