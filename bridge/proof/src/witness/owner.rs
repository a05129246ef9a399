//! What only the gateway's owner can do, done by the sandbox, by a command or by a person.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use secrecy::SecretString;
use tokio::sync::oneshot;
use url::Url;

use super::process::Process;
use super::secrets::Secrets;
use crate::sandbox::{self, Options, Rejection, Sandbox};

/// A real gateway, and how its owner acts. A deed without a command is asked for on the terminal.
pub struct Live {
    /// Reads the token file. It is read again after the rotation.
    pub credential: Box<dyn Fn() -> anyhow::Result<Credential>>,
    /// The agent's id, without which a bridge makes no re-link claim.
    pub agent_id: Option<String>,
    /// A shell command that sends `$WITNESS_TEXT` to the agent.
    pub send: Option<String>,
    /// A shell command that has the credential rejected with `$WITNESS_STATUS`.
    pub revoke: Option<String>,
    /// A shell command that puts a new credential in the token file.
    pub rotate: Option<String>,
    /// A shell command that approves the claim with `$WITNESS_CODE`.
    pub approve: Option<String>,
}

/// A gateway's base URL and a secret for it.
pub struct Credential {
    /// The base URL.
    pub url: Url,
    /// The bearer.
    pub secret: SecretString,
}

#[derive(Clone, Copy)]
pub(super) enum Deed<'a> {
    Send(&'a str),
    Revoke(Rejection),
    Rotate,
    Approve(&'a str),
}

pub(super) enum Owner {
    Sandbox(Sandbox),
    Live(Live),
}

impl Owner {
    pub async fn of(live: Option<Live>) -> anyhow::Result<Self> {
        // Short, so that a task whose poll reply went astray is served again within the witness's patience.
        let options = Options {
            lease_window: Duration::from_secs(5),
            ..Options::default()
        };
        Ok(match live {
            Some(live) => Self::Live(live),
            None => Self::Sandbox(Sandbox::start(options).await?),
        })
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }

    pub fn credential(&self) -> anyhow::Result<Credential> {
        match self {
            Self::Sandbox(sandbox) => Ok(Credential {
                url: sandbox.url().parse()?,
                secret: sandbox.secret().into(),
            }),
            Self::Live(live) => (live.credential)(),
        }
    }

    pub fn agent_id(&self) -> Option<String> {
        match self {
            Self::Sandbox(_) => Some(sandbox::AGENT_ID.to_owned()),
            Self::Live(live) => live.agent_id.clone(),
        }
    }

    /// An error says why the deed was not done. A command gets `patience`; a person takes their time.
    pub async fn perform(
        &self,
        deed: Deed<'_>,
        patience: Duration,
        secrets: &Secrets,
    ) -> anyhow::Result<()> {
        match (self, deed) {
            (Self::Sandbox(sandbox), Deed::Send(text)) => _ = sandbox.send(text),
            (Self::Sandbox(sandbox), Deed::Revoke(rejection)) => sandbox.revoke(rejection),
            (Self::Sandbox(sandbox), Deed::Rotate) => sandbox.rotate()?,
            (Self::Sandbox(sandbox), Deed::Approve(code)) => sandbox.approve(code)?,
            (Self::Live(live), _) => match live.command(deed) {
                (flag, Some(script)) => run(script, deed, patience).await.context(flag)?,
                (flag, None) => ask(&secrets.clean(&request(deed)), flag).await?,
            },
        }
        Ok(())
    }
}

impl Live {
    fn command(&self, deed: Deed<'_>) -> (&'static str, Option<&str>) {
        match deed {
            Deed::Send(_) => ("--send-command", self.send.as_deref()),
            Deed::Revoke(_) => ("--revoke-command", self.revoke.as_deref()),
            Deed::Rotate => ("--rotate-command", self.rotate.as_deref()),
            Deed::Approve(_) => ("--approve-command", self.approve.as_deref()),
        }
    }
}

fn request(deed: Deed<'_>) -> String {
    match deed {
        Deed::Send(text) => format!("As the agent's owner, send it this message, once: {text}"),
        Deed::Revoke(rejection) => {
            format!(
                "Revoke the credential, so that the gateway answers {}.",
                rejection.status()
            )
        }
        Deed::Rotate => {
            "Issue a new throwaway credential, and save it in the same token file.".to_owned()
        }
        Deed::Approve(code) => {
            format!("Send this to the gateway's concierge: relink approve {code}")
        }
    }
}

async fn run(script: &str, deed: Deed<'_>, patience: Duration) -> anyhow::Result<()> {
    let mut command = Command::new("/bin/sh");
    // Its output may hold a credential that the witness has not been told, and so could not hide.
    command
        .args(["-c", script])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.envs(match deed {
        Deed::Send(text) => Some(("WITNESS_TEXT", text.to_owned())),
        Deed::Revoke(rejection) => Some(("WITNESS_STATUS", rejection.status().to_string())),
        Deed::Rotate => None,
        Deed::Approve(code) => Some(("WITNESS_CODE", code.to_owned())),
    });
    let status = Process::spawn(&mut command)?
        .wait(patience)
        .await
        .context("it did not end in time")?;
    ensure!(status.success(), "it failed ({status})");
    Ok(())
}

async fn ask(request: &str, flag: &str) -> anyhow::Result<()> {
    write!(
        io::stderr(),
        "\n{request}\nPress Enter when that is done, or type skip: "
    )?;
    let (answered, answer) = oneshot::channel();
    // A thread that nobody joins, because a read of the terminal cannot be cancelled.
    std::thread::spawn(move || answered.send(io::stdin().lines().next()));
    match answer.await?.transpose()? {
        Some(line) if line.trim().eq_ignore_ascii_case("skip") => {
            bail!("it was skipped at the prompt")
        }
        Some(_) => Ok(()),
        None => {
            writeln!(io::stderr())?;
            bail!("nobody answered the prompt; give {flag} to run unattended")
        }
    }
}
