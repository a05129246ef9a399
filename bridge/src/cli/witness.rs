//! `witness`: proves the verdicts on a running bridge.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::env_file::EnvFile;
use gateway_bridge_core::wire::token::{self, BaseUrl};
use gateway_bridge_proof::witness::{self, Credential, Live, Outcome, Plan, Progress, Report};

const COULD_NOT_RUN: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge witness                      this bridge, against a sandbox
  remote-gateway-bridge witness --out report -- ag2-sparrow
  remote-gateway-bridge witness --live --throwaway --token-file ./token --agent-id @bot:example.org

Exit codes: 0 all held, 1 a step failed, 2 bad usage, 3 it could not run or could not observe a step.";

/// Show on a running bridge that a blip reads alive and a revoked token reads down
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the report as JSON; the steps then go to standard error
    #[arg(long)]
    json: bool,
    /// Write witness.json, witness.md and witness.svg there
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A name for this run in the report, such as a pull request's number
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// How long to wait for any one thing [default: 20, or 120 with --live]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    patience: Option<u64>,
    /// The bridge to start [default: this one]
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A live gateway")]
struct LiveArgs {
    /// Use the gateway that the token file names, instead of a sandbox
    #[arg(long, requires = "token_file")]
    live: bool,
    /// The file that holds the gateway's URL and the credential
    #[arg(long, value_name = "FILE", requires = "live")]
    token_file: Option<PathBuf>,
    /// State that the credential may be revoked, and that no other bridge uses it
    #[arg(long, requires = "live")]
    throwaway: bool,
    /// The agent's id, which a re-link claim needs
    #[arg(long, value_name = "ID", requires = "live")]
    agent_id: Option<String>,
    /// Instead of a prompt: send $WITNESS_TEXT to the agent
    #[arg(long, value_name = "SHELL", requires = "live")]
    send_command: Option<String>,
    /// Instead of a prompt: have the credential rejected with $WITNESS_STATUS
    #[arg(long, value_name = "SHELL", requires = "live")]
    revoke_command: Option<String>,
    /// Instead of a prompt: put a new credential in the token file
    #[arg(long, value_name = "SHELL", requires = "live")]
    rotate_command: Option<String>,
    /// Instead of a prompt: approve the re-link claim with $WITNESS_CODE
    #[arg(long, value_name = "SHELL", requires = "live")]
    approve_command: Option<String>,
}

pub fn run(args: Args) -> ExitCode {
    let json = args.json;
    let error = match witness(args) {
        Ok(Outcome::Passed) => return ExitCode::SUCCESS,
        Ok(Outcome::Failed) => return ExitCode::FAILURE,
        Ok(Outcome::NotObserved) => return ExitCode::from(COULD_NOT_RUN),
        Err(error) => format!("{error:#}"),
    };
    let _ = writeln!(io::stderr(), "witness: {error}");
    if json {
        let _ = writeln!(
            io::stdout(),
            "{}",
            json!({"passed": false, "steps": [], "error": error})
        );
    }
    ExitCode::from(COULD_NOT_RUN)
}

fn witness(args: Args) -> anyhow::Result<Outcome> {
    let Args {
        json,
        out,
        label,
        patience,
        mut command,
        live,
    } = args;
    // A reader that has gone away is no reason to leave the recipe half done.
    let say = |line: &dyn Display| {
        _ = if json {
            writeln!(io::stderr(), "{line}")
        } else {
            writeln!(io::stdout(), "{line}")
        }
    };

    let live = live.into_live()?;
    if command.is_empty() {
        command = vec![
            env::current_exe()
                .context("cannot find this program")?
                .into(),
            "run".into(),
        ];
    }
    if let Some(dir) = &out {
        let writable = fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
        writable.with_context(|| format!("cannot write in {}", dir.display()))?;
    }
    let patience = Duration::from_secs(patience.unwrap_or(if live.is_some() { 120 } else { 20 }));

    let mut report = run_until_signalled(
        Plan {
            command,
            live,
            patience,
        },
        &mut |progress| match progress {
            Progress::Began { bridge, gateway } => {
                say(&format_args!("Bridge:  {bridge}\nGateway: {gateway}"))
            }
            Progress::Step(number, title) => say(&format_args!("\n{number}. {title}")),
            Progress::Check(check) => say(check),
        },
    )?;
    report.label = label.map(|label| crate::operate::terminal::inert(&label));
    if !report.bridge_output.is_empty() {
        say(&format_args!(
            "\nThe bridge's last output:\n  {}",
            report.bridge_output.join("\n  ")
        ));
    }
    say(&format_args!("\n{}", report.particulars().join("\n")));
    say(&format_args!("\n{}", report.summary()));
    if let Some(dir) = &out {
        write_files(&report, dir)?;
        say(&format_args!(
            "Wrote witness.json, witness.md and witness.svg in {}",
            dir.display()
        ));
    }
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?;
    }
    Ok(report.outcome)
}

fn run_until_signalled(
    plan: Plan,
    progress: &mut dyn FnMut(Progress<'_>),
) -> anyhow::Result<Report> {
    let runtime = super::runtime()?;
    let report = runtime.block_on(async {
        let (mut interrupt, mut terminate) = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        );
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! {
            report = witness::run(plan, progress) => report,
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("interrupted"),
            _ = hangup.recv() => bail!("interrupted"),
        }
    });
    // A stuck name lookup would otherwise hold up the exit.
    runtime.shutdown_background();
    report
}

fn write_files(report: &Report, dir: &Path) -> anyhow::Result<()> {
    let json = serde_json::to_string_pretty(report)? + "\n";
    for (name, text) in [
        ("witness.json", json),
        ("witness.md", report.to_markdown()),
        ("witness.svg", report.to_svg()),
    ] {
        let path = dir.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

impl LiveArgs {
    fn into_live(self) -> anyhow::Result<Option<Live>> {
        let Some(file) = self.token_file else {
            return Ok(None);
        };
        ensure!(
            self.throwaway,
            "--live takes the agent's tasks and has its credential revoked twice; \
             pass --throwaway to state that this credential is one"
        );
        Ok(Some(Live {
            credential: Box::new(move || {
                credential(&file).with_context(|| format!("cannot use {}", file.display()))
            }),
            agent_id: self.agent_id,
            send: self.send_command,
            revoke: self.revoke_command,
            rotate: self.rotate_command,
            approve: self.approve_command,
        }))
    }
}

/// The file alone counts: a URL or token in the environment may be the user's real one.
fn credential(path: &Path) -> anyhow::Result<Credential> {
    let file = EnvFile::read(path)?.context("it does not exist")?;
    let (url, secret) = token::split(file.token().context("it has no token in it")?);
    let secret = token::secret(secret).map_err(|why| anyhow!("its token {why}"))?;
    let url = url
        .or(file.url())
        .context("it names no gateway: add a REMOTE_TASK_URL line")?;
    let url = BaseUrl::parse(url).map_err(|why| anyhow!("its URL {why}"))?;
    Ok(Credential {
        url: url.url().clone(),
        secret,
    })
}
