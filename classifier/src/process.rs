//! Runs a helper program under a deadline.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// Far more than the largest screen or pane list.
pub const MAX_OUTPUT_BYTES: usize = 8 << 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// When to give up on a program.
#[derive(Clone, Debug)]
pub struct Patience {
    pub timeout: Duration,
    /// Set when this process is itself told to stop.
    pub stop: Arc<AtomicBool>,
}

impl Patience {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            stop: Arc::default(),
        }
    }
}

/// Runs `command` to its end. The error is [`ErrorKind::TimedOut`] if patience ran out first.
///
/// A tmux client hands its stdout to the server, and a frozen server never closes it. So this
/// waits for the exit and not for the end of the output, as [`Command::output`] would.
pub fn run(command: &mut Command, patience: &Patience) -> io::Result<Output> {
    let ((stdout, their_stdout), (stderr, their_stderr)) = (channel()?, channel()?);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(their_stdout)
        .stderr(their_stderr)
        .spawn()?;
    collect(&mut child, &stdout, &stderr, patience).inspect_err(|_| {
        // SIGKILL, since a tmux client answers SIGTERM by exiting 0.
        let _ = child.kill().and_then(|()| child.wait());
    })
}

fn channel() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((ours, theirs.into()))
}

fn collect(
    child: &mut Child,
    out: &UnixStream,
    err: &UnixStream,
    patience: &Patience,
) -> io::Result<Output> {
    let started = Instant::now();
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    loop {
        if started.elapsed() >= patience.timeout || patience.stop.load(Ordering::Relaxed) {
            return Err(ErrorKind::TimedOut.into());
        }
        let status = child.try_wait()?;
        drain(out, &mut stdout)?;
        drain(err, &mut stderr)?;
        if let Some(status) = status {
            return Ok(Output {
                status,
                stdout,
                stderr,
            });
        }
        // Pauses grow with the wait: a quick answer is seen at once, and a frozen server costs little.
        thread::sleep((started.elapsed() / 8).min(LONGEST_PAUSE));
    }
}

fn drain(stream: &UnixStream, into: &mut Vec<u8>) -> io::Result<()> {
    match stream.take(MAX_OUTPUT_BYTES as u64).read_to_end(into) {
        _ if into.len() >= MAX_OUTPUT_BYTES => Err(io::Error::other("more than 8 MiB of output")),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}
