//! The flags that make a command the agent, which `run`, `setup` and `service` share.

use clap::value_parser;

use crate::config::Env;
use crate::config::exec::{COMMAND, JOBS, MOST_JOBS, TIER, TIMEOUT};
use crate::operate::terminal::parse_span;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Answering with a command")]
pub struct Flags {
    /// Answer each task with this command's output. The sender's text is its standard input. No shell is involved
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    exec: Option<String>,
    /// Run the tasks of senders from this tier up [default: owner]. The command has all your powers, and is only asked
    /// to keep to the tier's instructions: confining it is up to you
    #[arg(long, value_name = "TIER", value_parser = ["owner", "team", "guest"])]
    exec_tier: Option<String>,
    /// How many commands may run at once [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_JOBS.into()))]
    exec_jobs: Option<u32>,
    /// How long a command may run before it is killed with all that it started, such as 90s or 2h [default: 30m]
    #[arg(long, value_name = "SPAN", value_parser = seconds)]
    exec_timeout: Option<u32>,
}

impl Flags {
    /// The settings that they stand for.
    pub fn settings(self) -> impl Iterator<Item = (&'static str, String)> {
        [
            (COMMAND, self.exec),
            (TIER, self.exec_tier),
            (JOBS, self.exec_jobs.map(|jobs| jobs.to_string())),
            (TIMEOUT, self.exec_timeout.map(|limit| limit.to_string())),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }

    /// A flag wins over a variable and the config file.
    pub fn apply(self, env: &mut Env) {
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
