//! Runs the command that says how the agent is.

use std::future::pending;
use std::process::Stdio;
use std::time::Duration;

use gateway_bridge_core::wire::heartbeat::ROW_LIMIT;

use crate::config::Hook;
use crate::gateway::Secrets;
use crate::os::child::{Child, CutShort, Limits};
use crate::os::threads::blocking;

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
    let late = || format!("was ended after {} s", patience.as_secs());
    let start = blocking(move || Child::start(command));
    let mut child = (tokio::time::timeout(patience, start).await)
        .map_err(|_| late())?
        .map_err(|error| format!("cannot be started: {error}"))?;
    let limits = Limits {
        time: patience,
        output_bytes: ROW_LIMIT as u64,
    };
    let (outcome, output) = child.run(&[], limits, pending()).await;
    match outcome {
        Ok(status) if status.success() => Ok(encoding_rs::UTF_8.decode(&output).0.into_owned()),
        Ok(status) => Err(format!("failed with {status}")),
        Err(CutShort::TimedOut | CutShort::Stopped) => Err(late()),
        Err(CutShort::TooMuchOutput) => Err(format!("printed over {ROW_LIMIT} bytes")),
        Err(CutShort::Lost(error)) => Err(format!("cannot be followed: {error}")),
    }
}
