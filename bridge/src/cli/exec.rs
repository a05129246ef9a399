//! The flags that choose the agent, which `run`, `setup`, `service` and `doctor` share.

use std::path::{self, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;

use crate::config::Env;
use crate::config::exec::{ACP, COMMAND, JOBS, MODE, MOST_JOBS, TIER, TIMEOUT};
use crate::config::work_dir::WORK_DIR;
use crate::operate::terminal::parse_span;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Answering with an agent")]
pub struct Flags {
    /// Hold conversations with this agent: claude, codex, gemini, or a command that speaks the Agent Client Protocol
    #[arg(long, value_name = "AGENT", conflicts_with = "exec", value_parser = NonEmptyStringValueParser::new())]
    acp: Option<String>,
    /// The agent's own name for the mode to run it in [default: the one in which it asks before it acts]
    #[arg(long, value_name = "MODE", conflicts_with = "exec", value_parser = NonEmptyStringValueParser::new())]
    acp_mode: Option<String>,
    /// Answer each task with this command's output. The sender's text is its standard input. No shell is involved
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    exec: Option<String>,
    /// Where the agent works [default: the current directory. For --acp in your home directory, `work` in the workspace]
    #[arg(long, value_name = "DIRECTORY")]
    work_dir: Option<PathBuf>,
    /// Run the tasks of senders from this tier up [default: owner]. The agent has all your powers, and is only asked
    /// to keep to the tier's instructions: confining it is up to you
    #[arg(long, value_name = "TIER", value_parser = ["owner", "team", "guest"])]
    exec_tier: Option<String>,
    /// How many jobs may run at once [default: 4 with --acp, and 1 with --exec]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_JOBS.into()))]
    exec_jobs: Option<u32>,
    /// How long a job may run before it is stopped, with all that it started, such as 90s or 2h [default: 30m]
    #[arg(long, value_name = "SPAN", value_parser = seconds)]
    exec_timeout: Option<u32>,
}

impl Flags {
    /// The settings that they stand for.
    pub fn settings(self) -> impl Iterator<Item = (&'static str, String)> {
        let absolute = |path: PathBuf| path::absolute(&path).unwrap_or(path).display().to_string();
        [
            (COMMAND, self.exec),
            (ACP, self.acp),
            (MODE, self.acp_mode),
            (WORK_DIR, self.work_dir.map(absolute)),
            (TIER, self.exec_tier),
            (JOBS, self.exec_jobs.map(|jobs| jobs.to_string())),
            (TIMEOUT, self.exec_timeout.map(|limit| limit.to_string())),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }

    /// A flag wins over a variable and the config file.
    pub fn apply(self, env: &mut Env) {
        if self.exec.is_some() || self.acp.is_some() {
            for name in [COMMAND, ACP] {
                env.set(name, String::new());
            }
        }
        self.settings()
            .for_each(|(name, value)| env.set(name, value));
    }
}

fn seconds(text: &str) -> Result<u32, String> {
    let seconds = match text.parse() {
        Ok(seconds) => seconds,
        Err(_) => parse_span(text)?.as_secs(),
    };
    u32::try_from(seconds)
        .ok()
        .filter(|seconds| *seconds > 0)
        .ok_or("give a time from one second up, such as 90s or 2h".to_owned())
}
