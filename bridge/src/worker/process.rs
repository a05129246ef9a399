//! Runs the command once, so that none of its processes outlives the run or the bridge.

use std::io::{self, PipeWriter, Write};
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use gateway_bridge_core::disk::RESULT_LIMIT;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::plan::{self, Failure};
use crate::hook::start_own_session;

/// Once the command has exited, a process that it left behind may hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// Between SIGTERM and SIGKILL. It is short because the bridge's own stop must fit in two seconds.
const TO_TIDY_UP: Duration = Duration::from_millis(200);
/// Reads a group's id, and kills that group when its input ends, as it does however the bridge dies.
const GUARD: &str = r#"read -r group && { read -r _; kill -s KILL -- "-$group"; }"#;

/// Gives the answer. `command` must start a session of its own.
pub async fn run(
    mut command: Command,
    input: String,
    limit: Duration,
    stop: &CancellationToken,
) -> Result<Vec<u8>, Failure> {
    let not_run = |error: io::Error| Failure::NotRun(error.to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut group = Group::start(command).map_err(not_run)?;
    let pipes = group.leader.stdin.take().zip(group.leader.stdout.take());
    let (mut stdin, stdout) = pipes.expect("both were asked for");

    let mut output = Vec::new();
    let outcome = {
        let feed = async move {
            // A command need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
            drop(stdin);
            std::future::pending::<()>().await;
        };
        let collect = async {
            let mut stdout = stdout.take(RESULT_LIMIT + 1);
            while stdout.read_buf(&mut output).await.map_err(not_run)? > 0 {}
            match stdout.limit() {
                0 => Err(Failure::TooLong),
                _ => Ok(()),
            }
        };
        let finish = async {
            let mut collect = pin!(collect);
            tokio::select! {
                collected = &mut collect => {
                    collected?;
                    group.leader.wait().await.map_err(not_run)
                }
                status = group.leader.wait() => {
                    timeout(LAST_OUTPUT, collect).await.unwrap_or(Ok(()))?;
                    status.map_err(not_run)
                }
            }
        };
        tokio::select! {
            biased;
            outcome = finish => outcome,
            () = stop.cancelled() => Err(Failure::Interrupted),
            () = sleep(limit) => Err(Failure::TimedOut(limit)),
            () = feed => unreachable!("it never ends"),
        }
    };
    if outcome.is_err() {
        group.signal(Signal::TERM);
        let _ = timeout(TO_TIDY_UP, group.leader.wait()).await;
    }
    drop(group);
    plan::answer(outcome?, output)
}

/// The command's processes. Dropping it kills them.
struct Group {
    leader: Child,
    id: Option<Pid>,
    /// In this order, so that the guard is killed before its input ends.
    _guard: Option<(Child, PipeWriter)>,
}

impl Group {
    fn start(mut command: Command) -> io::Result<Self> {
        let mut guard = start_guard()
            .inspect_err(|error| {
                tracing::warn!("the command will outlive a bridge that is killed: /bin/sh: {error}")
            })
            .ok();
        let leader = command.spawn()?;
        if let (Some((_, pipe)), Some(id)) = (&mut guard, leader.id()) {
            let _ = pipe.write_all(format!("{id}\n").as_bytes());
        }
        Ok(Self {
            id: leader
                .id()
                .and_then(|id| Pid::from_raw(id.try_into().ok()?)),
            leader,
            _guard: guard,
        })
    }

    fn signal(&self, signal: Signal) {
        if let Some(id) = self.id {
            let _ = kill_process_group(id, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

fn start_guard() -> io::Result<(Child, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", GUARD])
        .env_clear()
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    start_own_session(&mut command);
    Ok((command.spawn()?, writer))
}
