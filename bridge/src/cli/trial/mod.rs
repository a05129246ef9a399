//! `try`: a sandbox, a real bridge and a chat prompt, in one terminal.

mod chat;
mod intent;
mod keyboard;
mod view;

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use gateway_bridge_proof::sandbox::{Options, Sandbox};
use gateway_status::State;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use self::chat::Chat;
use self::intent::Intent;
use self::keyboard::{Keyboard, Typed};
use self::view::View;
use super::exec;
use crate::clock::{Clock, SystemClock};
use crate::config::adapters::Adapter;
use crate::config::agent_variables::AgentVariables;
use crate::config::exec::{ACP, COMMAND};
use crate::config::{self, Env};
use crate::operate::standing::Standing;
use crate::os::child::{self, Child};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// The bridge's own stop fits in two seconds.
const TO_STOP: Duration = Duration::from_secs(3);
/// The harmless agent: it answers each message with the message.
const ECHO: &str = "cat";

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge try                       choose among the agents that are installed
  remote-gateway-bridge try --acp claude          talk to Claude Code, in this directory
  echo hello | remote-gateway-bridge try --exec 'tr a-z A-Z'

It needs no account. Type /help at its prompt.";

/// Chat with your agent in this terminal, through a real bridge and a local gateway
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    exec: exec::Flags,
}

pub fn run(args: Args, env: &Env) -> ExitCode {
    let outcome = super::runtime().map_err(Into::into).and_then(|runtime| {
        let mut settings = Vec::from_iter(args.exec.settings());
        if !settings
            .iter()
            .any(|(name, _)| [ACP, COMMAND].contains(name))
        {
            settings.push(choose_agent()?);
        }
        runtime.block_on(host(settings, env))
    });
    super::stream(|_| outcome.map(|()| 0), 1)
}

/// From a pipe nobody can choose, and a real agent is not run unless it is chosen.
fn choose_agent() -> anyhow::Result<(&'static str, String)> {
    let found = Vec::from_iter(Adapter::installed().filter(|_| io::stdin().is_terminal()));
    if found.is_empty() {
        super::remark(
            "The agent is an echo. For a real one, add --acp claude, --acp codex or --exec COMMAND.",
        );
        return Ok((COMMAND, ECHO.to_owned()));
    }
    let choices = [&found[..], &["echo"]].concat();
    loop {
        super::remark(&format!("Which agent? {}", view::numbered(&choices)));
        let line = io::stdin()
            .lines()
            .next()
            .context("no agent was chosen")??;
        let start = line.trim().to_lowercase();
        let is_chosen =
            |(name, number): &(&&str, u8)| name.starts_with(&start) || number.to_string() == start;
        match choices.iter().zip(1..).find(is_chosen) {
            Some((&"echo", _)) => return Ok((COMMAND, ECHO.to_owned())),
            Some((name, _)) => return Ok((ACP, (*name).to_owned())),
            None => {}
        }
    }
}

/// Runs the sandbox and the bridge for as long as the chat lasts. Their directory goes with the sandbox.
async fn host(settings: Vec<(&'static str, String)>, env: &Env) -> anyhow::Result<()> {
    let [mut interrupt, mut terminate, mut hangup] = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
    let sandbox = Sandbox::start(Options::default()).await?;
    let mut bridge = start_bridge(&sandbox, settings, env)?;
    let outcome = tokio::select! {
        outcome = converse(&sandbox, &mut bridge) => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    };
    bridge.stop(TO_STOP).await;
    keep_work(&sandbox.workspace().join("work")).and(outcome)
}

/// An agent that is started in the home directory works in the scratch one, which is about to be deleted.
fn keep_work(work: &Path) -> anyhow::Result<()> {
    if fs::read_dir(work).is_ok_and(|mut entries| entries.next().is_some()) {
        let kept = tempfile::TempDir::with_prefix("kept-")?.keep().join("work");
        fs::rename(work, &kept)?;
        super::remark(&format!(
            "What the agent wrote is now in {}.",
            kept.display()
        ));
    }
    Ok(())
}

fn log_file(sandbox: &Sandbox) -> PathBuf {
    sandbox.dir().join("bridge.log")
}

fn start_bridge(
    sandbox: &Sandbox,
    settings: Vec<(&'static str, String)>,
    env: &Env,
) -> anyhow::Result<Child> {
    let mut command = child::command(std::env::current_exe()?);
    // A real agent's setting could name its workspace, its port or its notify command.
    for name in env
        .names()
        .filter(|name| AgentVariables::is_bridges_own(name))
    {
        command.env_remove(name);
    }
    command
        .arg("run")
        .envs(sandbox.bridge_env(&sandbox.workspace()))
        .envs(settings)
        .env("RUST_LOG", "warn")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(log_file(sandbox))?);
    Child::start(command).context("cannot start the bridge")
}

async fn converse(sandbox: &Sandbox, bridge: &mut Child) -> anyhow::Result<()> {
    let workspace = config::workspace(&mut Env::new(sandbox.bridge_env(&sandbox.workspace())))?;
    let look = || Standing::read(&workspace, SystemClock.unix_now());
    while look().state != Some(State::Serving) {
        tokio::select! {
            _ = bridge.wait() => bail!("the bridge did not start. {}", last_line(&log_file(sandbox))),
            () = sleep(LOOK_EVERY) => {}
        }
    }
    let (mut chat, mut view) = (Chat::new(sandbox, &workspace), View::default());
    let mut keyboard = Keyboard::open()?;
    keyboard.show(&view::greeting(&look()))?;
    loop {
        let standing = look();
        for news in view.news(&chat, &standing) {
            keyboard.show(&news)?;
        }
        if keyboard.is_person() || chat.is_settled(&standing) {
            keyboard.invite(chat.prompt());
        }
        let typed = tokio::select! {
            typed = keyboard.next() => typed?,
            () = sleep(LOOK_EVERY) => continue,
        };
        let intent = match typed {
            Typed::Line(line) => Intent::parse(&line),
            Typed::Interrupt => Intent::Interrupt,
            Typed::End => Intent::Leave,
        };
        if intent == Intent::Leave {
            return leave(&chat, &keyboard);
        }
        if let Some(reply) = chat
            .carry_out(intent)
            .unwrap_or_else(|error| Some(format!("{error:#}")))
        {
            keyboard.show(&view::aside(&reply))?;
        }
    }
}

/// A script must not take a message that was never answered for a success.
fn leave(chat: &Chat, keyboard: &Keyboard) -> anyhow::Result<()> {
    let words = match chat.unanswered() {
        0 => return Ok(()),
        1 => "1 message had no answer yet".to_owned(),
        count => format!("{count} messages had no answer yet"),
    };
    ensure!(keyboard.is_person(), "the input ended, and {words}");
    Ok(keyboard.show(&view::aside(&format!("Stopping the agent: {words}.")))?)
}

/// Why a bridge refused to start, without the time and the level that its log puts first.
fn last_line(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let line = text.lines().last().unwrap_or_default();
    (line.split_once("ERROR ").map_or(line, |(_, why)| why)).to_owned()
}
