//! The one way to start a child, limit it and end it.
//!
//! Build a command with [`command`], and give it its arguments, environment, directory and pipes. Then:
//!
//! | For | Call |
//! |---|---|
//! | One input and one output | [`Child::start`], then [`Child::run`] |
//! | A command's brief helper, such as `systemctl` | [`output`] |
//! | A conversation | [`Child::start`], take the pipes, and [`Child::close`] or [`Child::end`] it later |
//! | What is never ended, such as the wake hook | `spawn` on the command itself |

mod family;
mod sentry;
mod session;
mod table;

use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};

use self::family::{Family, Mark};
use self::sentry::Sentry;
pub use self::sentry::serve_sentry;
pub use self::session::command;
use super::threads::{apart, block_on_apart};

/// Once a child has exited, a process that it left behind may hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// Between SIGTERM and SIGKILL. It is short because the bridge's own stop must fit in two seconds.
const TO_TIDY_UP: Duration = Duration::from_millis(200);

/// For [`output`]. `systemctl restart` may take 90 s to stop a unit, and as long to start it.
const OF_A_HELPER: Limits = Limits {
    time: Duration::from_secs(200),
    output_bytes: 16 << 20,
};

/// A running command. Dropping it kills all that it started, unless it was seen to exit by itself or was closed.
pub struct Child {
    /// Each pipe is here if the command asked for it.
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    process: tokio::process::Child,
    /// Also the id of its session and its process group.
    id: Pid,
    mark: Mark,
    kills_on_drop: bool,
    /// What the child has detached, and no longer answers for.
    released: Vec<i32>,
    sentry: Option<Sentry>,
}

/// What [`Child::run`] allows.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub output_bytes: u64,
}

/// Why [`Child::run`] ended a child.
#[derive(Debug)]
pub enum CutShort {
    Stopped,
    TimedOut,
    TooMuchOutput,
    /// Its output or its exit could not be read.
    Lost(io::Error),
}

impl Child {
    /// Starts a [`command`]. If the bridge dies meanwhile, even by SIGKILL, all that the child started is killed.
    ///
    /// It blocks while the program is loaded, and needs a runtime. The error is that of the program's own start.
    pub fn start(command: Command) -> io::Result<Self> {
        let mark = Mark::random()?;
        let sentry = Sentry::start(mark).inspect_err(|error| {
            tracing::warn!("the command will outlive a bridge that is killed: /bin/sh: {error}")
        });
        Self::spawn(command, mark, sentry.ok())
    }

    /// Like [`Self::start`], for a command that should finish even if the bridge does not live to see it.
    pub fn start_independent(command: Command) -> io::Result<Self> {
        Self::spawn(command, Mark::random()?, None)
    }

    fn spawn(mut command: Command, mark: Mark, mut sentry: Option<Sentry>) -> io::Result<Self> {
        mark.put_on(&mut command);
        let mut process = command.spawn()?;
        let id = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let id = id.expect("a child has an id until it is waited for");
        if let Some(sentry) = &mut sentry {
            sentry.watch(id);
        }
        Ok(Self {
            stdin: process.stdin.take(),
            stdout: process.stdout.take(),
            stderr: process.stderr.take(),
            process,
            id,
            mark,
            kills_on_drop: true,
            released: Vec::new(),
            sentry,
        })
    }

    /// Waits for the child itself, and is safe to cancel. Close, end or drop it next, before its id can be reused.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await?;
        // A child that a signal killed had no chance to end its own work.
        self.kills_on_drop &= status.code().is_none();
        Ok(status)
    }

    /// Writes `input`, and collects standard output until the child exits. At a limit or at `stop`, it calls
    /// [`Self::end`]. The output is what had come by then.
    pub async fn run(
        &mut self,
        input: &[u8],
        limits: Limits,
        stop: impl Future<Output = ()>,
    ) -> (Result<ExitStatus, CutShort>, Vec<u8>) {
        let (stdin, mut output) = (self.stdin.take(), Vec::new());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command need not read its input.
                let _ = stdin.write_all(input).await;
            }
            std::future::pending().await
        };
        // The pipe stays open until the child has ended, so that SIGPIPE does not cut its tidying up short.
        let mut stdout = self.stdout.take();
        let outcome = tokio::select! {
            biased;
            outcome = self.collect(stdout.as_mut(), limits.output_bytes, &mut output) => outcome,
            () = stop => Err(CutShort::Stopped),
            () = sleep(limits.time) => Err(CutShort::TimedOut),
            never = feed => never,
        };
        if outcome.is_err() {
            self.end().await;
        }
        (outcome, output)
    }

    async fn collect(
        &mut self,
        stdout: Option<&mut ChildStdout>,
        most_bytes: u64,
        output: &mut Vec<u8>,
    ) -> Result<ExitStatus, CutShort> {
        let mut read = pin!(async {
            let Some(stdout) = stdout else { return Ok(()) };
            let mut stdout = stdout.take(most_bytes + 1);
            while stdout.read_buf(output).await.map_err(CutShort::Lost)? > 0 {}
            match stdout.limit() {
                0 => Err(CutShort::TooMuchOutput),
                _ => Ok(()),
            }
        });
        tokio::select! {
            read = &mut read => read?,
            _ = self.wait() => timeout(LAST_OUTPUT, read).await.unwrap_or(Ok(()))?,
        }
        self.wait().await.map_err(CutShort::Lost)
    }

    /// Ends the child and all that it started, in whichever process group or session: SIGTERM, and soon SIGKILL.
    pub async fn end(&mut self) {
        self.kills_on_drop = true;
        let mut family = self.family();
        // Listing processes can block, and a hung disk may hold all the shared threads.
        apart(move || {
            family.terminate(TO_TIDY_UP);
            family.kill();
        })
        .await;
        self.kills_on_drop = false;
    }

    /// As [`Self::end`], for a child that ends its own work in good order: first it alone gets SIGTERM, and this long.
    pub async fn stop(&mut self, patience: Duration) {
        if self.process.id().is_some() {
            let _ = kill_process(self.id, Signal::TERM);
            let _ = timeout(patience, self.process.wait()).await;
            self.end().await;
        }
    }

    /// For a child that lives on after a piece of work has ended normally. What it has detached so far is not ended
    /// with it.
    pub async fn release_detached(&mut self) {
        let family = self.family();
        let detached = apart(move || family.detached()).await;
        if detached != self.released {
            self.released = detached;
            if let Some(sentry) = &mut self.sentry {
                sentry.spare(&self.released);
            }
        }
    }

    /// The normal end. It ends the child's process group, and leaves what the child detached from that.
    pub async fn close(mut self) {
        if self.process.id().is_some() {
            self.kills_on_drop = false;
            let _ = kill_process_group(self.id, Signal::TERM);
            let _ = timeout(TO_TIDY_UP, self.process.wait()).await;
        }
        let _ = kill_process_group(self.id, Signal::KILL);
    }

    fn family(&self) -> Family {
        Family::new(self.mark, Some(self.id), &self.released)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.kills_on_drop {
            self.family().kill();
        }
    }
}

/// Runs a [`command`] with no input, and blocks until it has exited or passed a limit.
pub fn output(command: Command) -> io::Result<Output> {
    block_on_apart(output_within(command, OF_A_HELPER))?
}

async fn output_within(mut command: Command, limits: Limits) -> io::Result<Output> {
    (command.stdin(Stdio::null()).stdout(Stdio::piped())).stderr(Stdio::piped());
    let mut child = Child::start_independent(command)?;
    let mut pipe = child
        .stderr
        .take()
        .map(|pipe| pipe.take(limits.output_bytes));
    let mut stderr = Vec::new();
    let mut read_errors = async || {
        if let Some(pipe) = &mut pipe {
            while pipe
                .read_buf(&mut stderr)
                .await
                .is_ok_and(|count| count > 0)
            {}
        }
    };
    let meanwhile = async {
        read_errors().await;
        std::future::pending().await
    };
    let (outcome, stdout) = child.run(&[], limits, meanwhile).await;
    let _ = timeout(LAST_OUTPUT, read_errors()).await;
    match outcome {
        Ok(status) => Ok(Output {
            status,
            stdout,
            stderr,
        }),
        Err(CutShort::Lost(error)) => Err(error),
        Err(CutShort::TooMuchOutput) => Err(io::ErrorKind::FileTooLarge.into()),
        Err(CutShort::TimedOut | CutShort::Stopped) => Err(io::ErrorKind::TimedOut.into()),
    }
}

#[cfg(test)]
mod tests;
