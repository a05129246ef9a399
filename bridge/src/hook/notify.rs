//! Runs the command that fetches a person. All of it blocks.

use std::io::{self, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gateway_bridge_core::episodes::Notice;
use gateway_bridge_core::wire::ids::Instance;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::config::Hook;
use crate::gateway::Secrets;
use crate::os::process;

/// Notices go one at a time, so a command that hangs would keep back every later one.
const PATIENCE: Duration = Duration::from_secs(30);
const CHECK_EVERY: Duration = Duration::from_millis(10);

/// Gives the command one notice. The error holds neither its arguments nor its output, which may hold a secret.
pub fn notify(
    hook: &Hook,
    notice: &Notice,
    instance: &Instance,
    secrets: &Secrets,
    stderr: Stdio,
) -> Result<(), String> {
    let mut command = hook.bare_command(secrets).into_std();
    let started = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(stderr)
        .spawn();
    let mut child = started.map_err(|error| format!("cannot start {}: {error}", hook.program))?;
    if let Some(mut input) = child.stdin.take() {
        // The line fits in the pipe, and a command need not read it.
        let _ = input.write_all(notice.line(instance.name(), &process::host()).as_bytes());
    }
    match wait(&mut child) {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{} failed with {status}", hook.program)),
        Err(error) => Err(format!("{}: {error}", hook.program)),
    }
}

fn wait(child: &mut Child) -> io::Result<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(CHECK_EVERY);
    }
    // It leads a session of its own, so this ends what it started too.
    kill_process_group(Pid::from_child(child), Signal::KILL)?;
    child.wait()?;
    Err(io::Error::other(format!(
        "it was ended after {} s",
        PATIENCE.as_secs()
    )))
}
