//! Asks a tmux server questions. Nothing here starts, ends or types into anything.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use super::{CorePane, Panes, Probe, Reason, SessionName};
use crate::process::{self, Patience};

/// A service's `PATH` is often too short to find tmux.
const USUAL_BINARIES: [&str; 4] = [
    "tmux",
    "/opt/homebrew/bin/tmux",
    "/usr/local/bin/tmux",
    "/usr/bin/tmux",
];

/// The tmux server on one socket.
#[derive(Clone, Debug)]
pub struct Tmux {
    socket: PathBuf,
    binary: Option<PathBuf>,
    pub(crate) patience: Patience,
}

impl Tmux {
    /// How long one question may take, unless [`Tmux::with_timeout`] says otherwise.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(8);

    /// Names a socket. Nothing is run yet.
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self {
            socket: socket.into(),
            binary: None,
            patience: Patience::new(Self::DEFAULT_TIMEOUT),
        }
    }

    /// Runs this program, and looks for no other.
    pub fn with_binary(self, binary: impl Into<PathBuf>) -> Self {
        Self {
            binary: Some(binary.into()),
            ..self
        }
    }

    /// Sets how long one question may take.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            patience: Patience {
                timeout,
                ..self.patience
            },
            ..self
        }
    }

    /// The socket that is asked.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Whether the session with exactly this name exists.
    pub fn session(&self, name: &SessionName) -> Probe {
        self.ask(&["has-session", "-t", &name.target("")])
            .map_or_else(|failure| failure, |_| Probe::silent(Reason::Found))
    }

    /// Every pane on the server.
    pub fn panes(&self) -> Panes {
        self.list_panes(&["-a"])
    }

    /// Every pane of one session.
    pub(crate) fn panes_of(&self, name: &SessionName) -> Panes {
        self.list_panes(&["-s", "-t", &name.target(":")])
    }

    /// The text in the active pane of the session's first window, if it can be read.
    ///
    /// That may be its owner's shell. [`observe`](crate::supervisor::observe) finds the core's pane.
    pub fn capture(&self, name: &SessionName) -> Option<String> {
        // `^` is the first window under any `base-index`.
        self.read(&["capture-pane", "-p", "-t", &name.target(":^")])
    }

    /// The pane that the session's agent runs in, if the panes can be listed.
    pub(crate) fn core_pane(&self, name: &SessionName) -> Option<CorePane> {
        let session = name.target(":");
        let listing = self.read(&["list-panes", "-s", "-t", &session, "-F", CorePane::FORMAT])?;
        CorePane::choose(&listing, name)
    }

    /// A pane's screen with its colours and attributes, if it can be read.
    pub(crate) fn capture_styled(&self, pane_id: &str) -> Option<String> {
        self.read(&["capture-pane", "-e", "-p", "-t", pane_id])
    }

    /// A variable of the session, if tmux can be asked. One that is not set is empty.
    pub(crate) fn variable(&self, name: &SessionName, variable: &str) -> Option<String> {
        match self.ask(&["show-environment", "-t", &name.target(""), variable]) {
            // A removed variable is shown as `-NAME`.
            Ok(line) if line.starts_with('-') => Some(String::new()),
            Ok(line) => Some(line.split_once('=')?.1.trim().to_owned()),
            Err(probe) => probe.stderr.contains("unknown variable").then(String::new),
        }
    }

    /// Even a blank screen has line ends, so no output at all is a client that got SIGTERM.
    fn read(&self, args: &[&str]) -> Option<String> {
        self.ask(args).ok().filter(|output| !output.is_empty())
    }

    fn list_panes(&self, scope: &[&str]) -> Panes {
        let args = [&["list-panes"], scope, &["-F", Panes::FORMAT]].concat();
        self.ask(&args)
            .map_or_else(Panes::failed, |listing| Panes::parse(&listing))
    }

    fn ask(&self, args: &[&str]) -> Result<String, Probe> {
        let output = self.run(args).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => Probe::silent(Reason::Timeout),
            _ => Probe {
                reason: Reason::CannotRun,
                stderr: format!("cannot run tmux: {error}"),
            },
        })?;
        let probe = Probe::from_exit(
            output.status.code(),
            &String::from_utf8_lossy(&output.stderr),
        );
        if probe.reason == Reason::Found {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(probe)
        }
    }

    fn run(&self, args: &[&str]) -> io::Result<Output> {
        // tmux would call it a missing socket, and an unset variable would read as a dead core.
        if self.socket.as_os_str().is_empty() {
            return Err(io::Error::other("the socket path is empty"));
        }
        let run = |binary: &Path| {
            process::run(
                Command::new(binary)
                    .args(["-u", "-S"])
                    .arg(&self.socket)
                    .args(args),
                &self.patience,
            )
        };
        if let Some(binary) = &self.binary {
            return run(binary);
        }
        USUAL_BINARIES
            .iter()
            .map(|binary| run(Path::new(binary)))
            .find(|outcome| {
                !outcome
                    .as_ref()
                    .is_err_and(|error| error.kind() == ErrorKind::NotFound)
            })
            .unwrap_or_else(|| Err(io::Error::other("it is not on PATH or in the usual places")))
    }
}
