//! Flags that several commands share.
//!
//! The structs carry plain comments, since clap would show a doc comment as the command's summary.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::heartbeat;
use crate::tmux::Tmux;

/// The core's session, unless `--session` names another.
pub const CORE_SESSION: &str = "sutando-core";

#[derive(clap::Args)]
pub struct Clock {
    /// Judge ages at this Unix time instead of the clock's
    #[arg(long, value_name = "SECONDS", value_parser = unix_time)]
    now: Option<f64>,
}

#[derive(clap::Args)]
pub struct Host {
    /// The name in state/cores/HOST.alive [default: this machine's]
    #[arg(long)]
    host: Option<String>,
}

// Which tmux server to ask, and how.
#[derive(clap::Args)]
pub struct Server {
    /// The tmux socket
    #[arg(long, value_name = "PATH", required_unless_present = "workspace")]
    socket: Option<PathBuf>,
    /// The workspace. Without --socket, its heartbeat file leads to the socket
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    #[command(flatten)]
    host: Host,
    /// The tmux program [default: from PATH, then the usual places]
    #[arg(long, value_name = "BINARY")]
    tmux: Option<PathBuf>,
    /// How long tmux may take to answer
    #[arg(long, value_name = "SECONDS", default_value_t = Seconds(Tmux::DEFAULT_TIMEOUT))]
    timeout: Seconds,
    #[command(flatten)]
    pub clock: Clock,
}

/// A length of time, with fractions.
#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

/// Lifts the demand for `--socket`, in a command that has a rule of its own.
pub fn optional(socket: clap::Arg) -> clap::Arg {
    socket.required_unless_present(clap::builder::Resettable::Reset)
}

impl Clock {
    pub fn now(&self) -> f64 {
        self.now.unwrap_or_else(crate::now)
    }
}

impl Host {
    pub fn heartbeat_file(&self, workspace: &Path) -> PathBuf {
        heartbeat::file(
            workspace,
            &self.host.clone().unwrap_or_else(heartbeat::host_label),
        )
    }
}

impl Server {
    pub fn is_named(&self) -> bool {
        self.socket.is_some() || self.workspace.is_some()
    }

    /// Resolves the socket afresh.
    pub fn tmux(&self) -> Tmux {
        let found = |workspace| {
            heartbeat::find_socket(&self.host.heartbeat_file(workspace), self.clock.now()).path
        };
        let socket = self
            .socket
            .clone()
            .or_else(|| self.workspace.as_deref().map(found));
        let tmux = Tmux::new(socket.unwrap_or_default()).with_timeout(self.timeout.0);
        match &self.tmux {
            Some(binary) => tmux.with_binary(binary),
            None => tmux,
        }
    }
}

impl std::str::FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = text
            .parse()
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        duration
            .map(Self)
            .ok_or("expected a number of seconds, zero or more")
    }
}

impl std::fmt::Display for Seconds {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.as_secs_f64().fmt(formatter)
    }
}

fn unix_time(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|time: &f64| time.is_finite())
        .ok_or("expected a number of seconds")
}
