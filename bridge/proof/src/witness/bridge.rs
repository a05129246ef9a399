//! The bridge under test: its scratch workspace, its settings and its process.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Context;
use tempfile::{NamedTempFile, TempDir};

use super::process::Process;

/// How the names start that would lead a bridge to the user's own credentials, files or supervisor.
const INHERITED_SETTINGS: [&str; 10] = [
    "REMOTE_",
    "AG2",
    "AGENT_",
    "GATEWAY_",
    "SUTANDO_",
    "SPARROW_",
    "CLAUDE_CONFIG_DIR",
    "XDG_",
    "NOTIFY_",
    "WATCHDOG_",
];
const LOG_TAIL_BYTES: u64 = 8192;
const LOG_TAIL_LINES: usize = 12;

pub struct Bridge {
    /// Declared first, so that it has ended before its workspace is removed.
    process: Option<Process>,
    scratch: TempDir,
    program: OsString,
    arguments: Vec<OsString>,
    url: String,
    token: String,
    agent_id: Option<String>,
    pace: Duration,
}

impl Bridge {
    /// `pace` is its poll wait, and the length of a round of its auth wait.
    pub fn new(
        command: &[OsString],
        url: String,
        agent_id: Option<String>,
        pace: Duration,
    ) -> anyhow::Result<Self> {
        let (program, arguments) = command
            .split_first()
            .context("there is no bridge command")?;
        let scratch = tempfile::Builder::new()
            .prefix("witness-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let scratch = scratch.context("cannot make a scratch workspace")?;
        let (program, arguments) = (program.clone(), arguments.to_vec());
        let bridge = Self {
            process: None,
            scratch,
            program,
            arguments,
            url,
            token: String::new(),
            agent_id,
            pace,
        };
        for name in ["home", "tmp", "tasks", "results", "state"] {
            fs::create_dir(bridge.path(name)).context("cannot make a scratch workspace")?;
        }
        Ok(bridge)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The command as a report shows it, without the program's directory.
    pub fn label(&self) -> String {
        let program = Path::new(&self.program)
            .file_name()
            .unwrap_or(&self.program);
        let words = [program]
            .into_iter()
            .chain(self.arguments.iter().map(OsString::as_os_str));
        words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Replaces its token file, by rename and with mode 0600.
    pub fn give_secret(&mut self, secret: &str) -> io::Result<()> {
        self.token = format!("{}|{secret}", self.url);
        let mut file = NamedTempFile::new_in(self.scratch.path())?;
        writeln!(file, "REMOTE_TASK_TOKEN={}", self.token)?;
        file.persist(self.path("token"))?;
        Ok(())
    }

    /// The settings that are shortened, so that a run takes seconds.
    pub fn timers(&self) -> [(&'static str, u64); 3] {
        [
            ("REMOTE_TASK_POLL_WAIT", self.pace.as_secs()),
            ("REMOTE_AUTH_RECHECK_INTERVAL", self.pace.as_secs()),
            ("REMOTE_REENROLL_PROBE_EVERY", 1),
        ]
    }

    pub fn start(&mut self) -> io::Result<()> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))?;
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .stdout(log.try_clone()?)
            .stderr(log);
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| is_inherited(&name.to_string_lossy())));
        command.envs([
            ("HOME", self.path("home")),
            ("TMPDIR", self.path("tmp")),
            ("REMOTE_TASK_TOKEN_FILE", self.path("token")),
            ("REMOTE_BRIDGE_BINDING_KEY", self.path("keys/binding.key")),
            ("AGENT_CONNECT_TASK_DIR", self.path("tasks")),
            ("AGENT_CONNECT_RESULT_DIR", self.path("results")),
            ("AGENT_CONNECT_STATE_DIR", self.path("state")),
        ]);
        command.envs([
            // Release 0.3.1 of the Python bridge does not start from the file alone.
            ("REMOTE_TASK_TOKEN", self.token.as_str()),
            ("no_proxy", "127.0.0.1"),
        ]);
        command.envs(self.timers().map(|(name, value)| (name, value.to_string())));
        command.envs(self.agent_id.iter().map(|id| ("AGENT_MXID", id)));
        self.process = Some(Process::spawn(&mut command)?);
        Ok(())
    }

    /// Asks it to stop, and then kills whatever is left. `None` if it did not end within `limit`.
    pub async fn stop(&mut self, limit: Duration) -> Option<ExitStatus> {
        let mut process = self.process.take()?;
        process.terminate();
        process.wait(limit).await
    }

    pub fn knows_its_agent(&self) -> bool {
        self.agent_id.is_some()
    }

    /// How it ended, if it has and was not stopped.
    pub fn exit(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.exit()
    }

    /// The last whole lines that it printed. A cut line could hold part of a secret.
    pub fn log_tail(&self) -> io::Result<Vec<String>> {
        let mut log = File::open(self.path("log"))?;
        let start = log.seek(SeekFrom::Start(
            log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES),
        ))?;
        let mut tail = Vec::new();
        log.take(LOG_TAIL_BYTES).read_to_end(&mut tail)?;
        let tail = String::from_utf8_lossy(&tail);
        let lines: Vec<&str> = tail.lines().skip(usize::from(start > 0)).collect();
        Ok(lines[lines.len().saturating_sub(LOG_TAIL_LINES)..]
            .iter()
            .map(|&line| line.to_owned())
            .collect())
    }
}

fn is_inherited(name: &str) -> bool {
    !INHERITED_SETTINGS
        .iter()
        .any(|start| name.starts_with(start))
        && !name.to_ascii_lowercase().ends_with("_proxy")
}
