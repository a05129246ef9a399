//! Runs the command that says how the agent is.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use gateway_bridge_core::wire::heartbeat::ROW_LIMIT;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use crate::config::Hook;
use crate::gateway::Secrets;
use crate::os::threads::blocking;

/// A process that the command left in the background may keep its output open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

/// What the command printed. The error completes "the command", and holds neither its arguments nor its output.
pub async fn check_health(
    hook: &Hook,
    secrets: &Secrets,
    patience: Duration,
) -> Result<String, String> {
    let mut command = hook.bare_command(secrets);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let run = async {
        let mut group = blocking(move || command.spawn().map(Group))
            .await
            .map_err(|error| format!("cannot be started: {error}"))?;
        let lost = |error| format!("cannot be followed: {error}");
        let output = read_output(&mut group.0).await.map_err(lost)?;
        if output.len() > ROW_LIMIT {
            return Err(format!("printed over {ROW_LIMIT} bytes"));
        }
        match group.0.wait().await.map_err(lost)? {
            status if status.success() => Ok(encoding_rs::UTF_8.decode(&output).0.into_owned()),
            status => Err(format!("failed with {status}")),
        }
    };
    let late = |_| Err(format!("was ended after {} s", patience.as_secs()));
    timeout(patience, run).await.unwrap_or_else(late)
}

/// Up to one byte more than is allowed.
async fn read_output(child: &mut Child) -> io::Result<Vec<u8>> {
    let pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut pipe, mut output) = (pipe.take(ROW_LIMIT as u64 + 1), Vec::new());
    let has_ended = async {
        let _ = child.wait().await;
        sleep(LAST_OUTPUT).await;
    };
    tokio::select! {
        biased;
        read = pipe.read_to_end(&mut output) => read.map(drop)?,
        () = has_ended => {}
    }
    Ok(output)
}

/// A command that leads its own session. If it is given up, whatever it started ends with it.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // It has no id once it has been waited for, when that number may be another's.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
