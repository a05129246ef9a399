//! One bridge process, with a sandbox and a workspace of its own.

use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use bridge_tests::site::{Process, Site, until_hung_up};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use crate::usage::Usage;

/// Longer than the Python bridge's slowest recovery.
pub const PATIENCE: Duration = Duration::from_secs(90);
/// How often a wait checks that the bridge still runs. No figure depends on it.
const PULSE: Duration = Duration::from_secs(1);

/// A program and its arguments.
#[derive(Clone, Debug)]
pub struct Program {
    /// Absolute, since it runs in its workspace.
    pub path: PathBuf,
    arguments: Vec<OsString>,
}

impl Program {
    pub fn at(path: PathBuf) -> Self {
        Self {
            path,
            arguments: Vec::new(),
        }
    }

    pub fn with(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// As a shell would take it.
    pub fn line(&self) -> String {
        let arguments = self.arguments.iter().map(|word| word.to_string_lossy());
        shell_words::join([self.path.to_string_lossy()].into_iter().chain(arguments))
    }

    pub fn command(&self, site: &Site) -> Command {
        let mut command = site.command(&self.path);
        command.args(&self.arguments);
        command
    }
}

impl FromStr for Program {
    type Err = anyhow::Error;

    /// Takes a file's path as it is, and splits anything else as a shell would.
    fn from_str(line: &str) -> anyhow::Result<Self> {
        let words = if Path::new(line).is_file() {
            vec![line.to_owned()]
        } else {
            shell_words::split(line)?
        };
        let (name, arguments) = words.split_first().context("the command is empty")?;
        let path = if name.contains('/') {
            std::path::absolute(name)?
        } else {
            let search = std::env::var_os("PATH").unwrap_or_default();
            let found = std::env::split_paths(&search)
                .map(|place| place.join(name))
                .find(|path| path.is_file());
            found.with_context(|| format!("{name} is not in PATH"))?
        };
        Ok(Self::at(path).with(arguments))
    }
}

/// A sandbox and a workspace, before the bridge starts.
pub struct Stage {
    /// It goes with the run's scratch directory. Files deleted any sooner would slow the next trial: ext4 without a
    /// journal searches past each recently freed inode.
    pub site: ManuallyDrop<Site>,
    pub sandbox: Sandbox,
}

impl Stage {
    pub async fn new() -> anyhow::Result<Self> {
        Self::with(Options::default()).await
    }

    pub async fn over_tls() -> anyhow::Result<Self> {
        Self::with(Options {
            tls: true,
            ..Options::default()
        })
        .await
    }

    async fn with(options: Options) -> anyhow::Result<Self> {
        let sandbox = Sandbox::start(options).await?;
        Ok(Self {
            site: ManuallyDrop::new(Site::on(&sandbox)),
            sandbox,
        })
    }

    pub fn launch(self, bridge: &Program) -> Rig {
        let command = bridge.command(&self.site);
        let launched = Instant::now();
        Rig {
            process: self.site.spawn(command),
            launched,
            sandbox: self.sandbox,
            site: self.site,
        }
    }
}

/// A running bridge. It ends before its gateway does.
pub struct Rig {
    process: Process,
    pub launched: Instant,
    pub sandbox: Sandbox,
    pub site: ManuallyDrop<Site>,
}

impl Rig {
    /// A bridge in an empty workspace, with a poll held.
    pub async fn polling(bridge: &Program) -> anyhow::Result<Self> {
        let mut rig = Stage::new().await?.launch(bridge);
        rig.until_polling().await?;
        Ok(rig)
    }

    /// Ends the bridge with SIGTERM.
    pub async fn stop(mut self) -> Stage {
        self.process.stop().await;
        until_hung_up(&self.sandbox).await;
        Stage {
            site: self.site,
            sandbox: self.sandbox,
        }
    }

    /// Waits until the gateway holds a long poll.
    pub async fn until_polling(&mut self) -> anyhow::Result<()> {
        self.until("a long poll", |sandbox| {
            sandbox
                .traffic()
                .polls
                .iter()
                .any(|poll| poll.ended.is_none() && !poll.wait.is_zero())
        })
        .await
    }

    /// Waits until `holds`, which is asked after each change in the sandbox.
    pub async fn until(
        &mut self,
        what: &str,
        holds: impl FnMut(&Sandbox) -> bool,
    ) -> anyhow::Result<()> {
        ensure!(
            self.within(PATIENCE, holds).await?,
            "gave up waiting for {what}:\n{}",
            last_lines(&self.process)
        );
        Ok(())
    }

    /// Whether `holds` came true in time.
    pub async fn within(
        &mut self,
        limit: Duration,
        holds: impl FnMut(&Sandbox) -> bool,
    ) -> anyhow::Result<bool> {
        Ok(
            while_running(&mut self.process, limit, self.sandbox.until(holds))
                .await?
                .is_some(),
        )
    }

    /// Waits for something outside the sandbox.
    pub async fn wait_for<T>(
        &mut self,
        what: &str,
        event: impl Future<Output = T>,
    ) -> anyhow::Result<T> {
        let found = while_running(&mut self.process, PATIENCE, event).await?;
        found.with_context(|| format!("gave up waiting for {what}:\n{}", last_lines(&self.process)))
    }

    pub fn usage(&self) -> anyhow::Result<Option<Usage>> {
        Usage::of(self.process.pid())
    }
}

async fn while_running<T>(
    process: &mut Process,
    limit: Duration,
    event: impl Future<Output = T>,
) -> anyhow::Result<Option<T>> {
    let exit = async {
        while process.is_running() {
            tokio::time::sleep(PULSE).await;
        }
    };
    tokio::select! {
        biased;
        found = tokio::time::timeout(limit, event) => Ok(found.ok()),
        () = exit => bail!("the bridge exited:\n{}", last_lines(process)),
    }
}

fn last_lines(process: &Process) -> String {
    let log = process.log();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}
