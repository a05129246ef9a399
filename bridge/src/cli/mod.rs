//! The command line: one file a command, each with its `Args` and a `run` that gives the exit code.

mod allow;
mod boot;
mod bugreport;
mod completions;
mod doctor;
mod exec;
mod launchd;
mod outbox;
mod pause;
mod prune;
mod retire;
mod run;
mod sandbox;
mod service;
mod setup;
mod shim;
mod status;
mod stop;
mod tasks;
mod trial;
mod witness;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};

use crate::config::Env;
use crate::config::agent::Agent;
use crate::operate::terminal;

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge try                               chat with your agent here, with no account
  remote-gateway-bridge setup                             keep a token, and check it
  remote-gateway-bridge run --acp claude                  answer messages with an agent
  REMOTE_TASK_TOKEN_FILE=~/token remote-gateway-bridge    only file tasks, for a worker of your own
  remote-gateway-bridge status                            is it serving, and if not, why?
  remote-gateway-bridge tasks                             what became of each message?
  remote-gateway-bridge doctor                            check the settings and the way to the gateway

Settings come from the environment and from the file that `setup` writes, and `doctor` lists them.
Give every command the bridge's own.";

/// Connects an agent behind NAT to its gateway.
#[derive(Parser)]
#[command(name = "remote-gateway-bridge", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Which of this host's agents. Each has its own config file and workspace
    #[arg(long, global = true, value_name = "NAME")]
    agent: Option<Agent>,
}

#[derive(Subcommand)]
enum Command {
    Try(trial::Args),
    Setup(setup::Args),
    Run(run::Args),
    Status(status::Args),
    Doctor(doctor::Args),
    Tasks(tasks::Args),
    Stop(stop::Args),
    Allow(allow::Args),
    Outbox(outbox::Args),
    Prune(prune::Args),
    Bugreport(bugreport::Args),
    Service(service::Args),
    Retire(retire::Args),
    Shim(shim::Args),
    Sandbox(sandbox::Args),
    Witness(witness::Args),
    Completions(completions::Args),
}

/// The commands and their flags, from which the packages' man pages and completions are made.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if crate::os::child::serve_sentry() {
        return ExitCode::SUCCESS;
    }
    // A write past the file size limit should fail as on a full disk, not end the process. Unlike ignoring the
    // signal, a handler is not passed on to the hook.
    let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::default());
    let Cli { command, agent } = Cli::parse();
    #[allow(clippy::disallowed_methods)]
    let env = Env::of_process().for_agent(agent.as_ref());
    match command.unwrap_or(Command::Run(run::Args::default())) {
        Command::Try(args) => trial::run(args, &env),
        Command::Setup(args) => setup::run(args, env),
        Command::Run(args) => run::run(args, env),
        Command::Status(args) => status::run(args, env),
        Command::Doctor(args) => doctor::run(args, env),
        Command::Tasks(args) => tasks::run(args, env),
        Command::Stop(args) => stop::run(args, env),
        Command::Allow(args) => allow::run(args, env),
        Command::Prune(args) => prune::run(args, env),
        Command::Bugreport(args) => bugreport::run(args, env),
        Command::Outbox(args) => outbox::run(args, env),
        Command::Service(args) => service::run(args, env),
        Command::Retire(args) => retire::run(args, env),
        Command::Shim(args) => shim::run(args),
        Command::Sandbox(args) => sandbox::run(args),
        Command::Witness(args) => witness::run(args),
        Command::Completions(args) => completions::run(args),
    }
}

/// Prints a command's output and gives its exit code, or says what went wrong and gives `on_error`.
fn conclude(outcome: anyhow::Result<(impl AsRef<[u8]>, u8)>, on_error: u8) -> ExitCode {
    let printed = outcome.and_then(|(output, code)| match terminal::print(output) {
        // A reader such as `head` has seen all that it wanted.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    });
    ExitCode::from(printed.unwrap_or_else(|error| {
        remark(&format!("error: {error:#}"));
        on_error
    }))
}

/// As [`conclude`], for a command whose output is too long to hold.
fn stream(act: impl FnOnce(&mut dyn Write) -> anyhow::Result<u8>, on_error: u8) -> ExitCode {
    let mut output = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let outcome = act(&mut output).or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
        _ => Err(error),
    });
    let rest = output.into_parts().1.unwrap_or_default();
    conclude(outcome.map(|code| (rest, code)), on_error)
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// A line on standard error.
fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", terminal::inert(text));
}
