//! `shim`: the Python scripts that take the place of sutando's own.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::json;

use crate::operate::shim::{self, Shim};
use crate::operate::terminal::{inert, json_line};

const EXAMPLES: &str = "\
Examples, in sutando's repository:
  remote-gateway-bridge shim install           switch, and again after an update of sutando
  remote-gateway-bridge shim install bridge    keep sutando's own watcher
  remote-gateway-bridge shim uninstall         switch back

Exit codes: 0 done, 1 refused or failed, 2 bad usage.";

/// Have sutando run this bridge and input-watch in place of its own, or switch back
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The program that the one shim runs [default: this one, or the input-watch beside it]
    #[arg(long, global = true, value_name = "PATH")]
    binary: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Replace sutando's scripts with shims, keep the originals, and try the shims
    Install(Scripts),
    /// Put sutando's scripts back
    Uninstall(Scripts),
    /// Only print the shim for src/remote-gateway-bridge.py
    Bridge,
    /// Only print the shim for src/core-input-watch.py
    Watch,
}

#[derive(clap::Args)]
struct Scripts {
    /// Which script [default: both]
    script: Option<Shim>,
    /// sutando's repository
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    repository: PathBuf,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { action, binary }: Args) -> ExitCode {
    let print = |shim: Shim, binary| Ok(shim.text(&program(shim, binary)?));
    let output = match action {
        Action::Install(scripts) => install(&scripts, binary),
        Action::Uninstall(scripts) => uninstall(&scripts),
        Action::Bridge => print(Shim::Bridge, binary),
        Action::Watch => print(Shim::Watch, binary),
    };
    super::conclude(output.map(|text| (text, 0)), 1)
}

fn install(scripts: &Scripts, binary: Option<PathBuf>) -> anyhow::Result<String> {
    ensure!(
        binary.is_none() || scripts.script.is_some(),
        "--binary is for one shim: say which, as in `shim install bridge --binary PATH`"
    );
    let shims: Vec<_> = (scripts.shims().into_iter())
        .map(|shim| Ok((shim, program(shim, binary.clone())?)))
        .collect::<anyhow::Result<_>>()?;
    let paths = shim::install(&std::path::absolute(&scripts.repository)?, &shims)?;
    let next = "An update of sutando may put its own scripts back: run this again after one.\n";
    Ok(scripts.report("installed", "Installed and tried", &paths, next))
}

fn uninstall(scripts: &Scripts) -> anyhow::Result<String> {
    let paths = shim::uninstall(&std::path::absolute(&scripts.repository)?, &scripts.shims())?;
    Ok(scripts.report("restored", "Restored", &paths, ""))
}

impl Scripts {
    fn shims(&self) -> Vec<Shim> {
        self.script.map_or(Shim::ALL.to_vec(), |one| vec![one])
    }

    fn report(&self, key: &str, done: &str, paths: &[PathBuf], next: &str) -> String {
        let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
        if self.json {
            return json_line(&json!({key: paths}));
        } else if paths.is_empty() {
            return "Nothing to do: sutando has its own scripts.\n".to_owned();
        }
        let lines = paths
            .iter()
            .map(|path| format!("{done} {}.\n", inert(path)));
        String::from_iter(lines) + "Now stop sutando's watcher, and restart sutando.\n" + next
    }
}

fn program(shim: Shim, chosen: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let this = || std::env::current_exe().context("cannot find this program: give --binary");
    let binary = match (chosen, shim) {
        (Some(chosen), _) => std::path::absolute(chosen)?,
        (None, Shim::Bridge) => this()?,
        (None, Shim::Watch) => this()?.with_file_name(shim.program()),
    };
    ensure!(
        binary.is_file(),
        "there is no program at {}: install it, or give its path with --binary",
        binary.display()
    );
    Ok(binary)
}
