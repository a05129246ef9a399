//! `shim`: the Python scripts that take the place of sutando's own.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use crate::operate::shim::Shim;

const EXAMPLES: &str = "\
Examples, in sutando's repository:
  remote-gateway-bridge shim bridge > src/remote-gateway-bridge.py
  remote-gateway-bridge shim watch > src/core-input-watch.py
  git checkout src/remote-gateway-bridge.py src/core-input-watch.py    switch back";

/// Print a script that has sutando run this bridge, or input-watch, in place of its own
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Which script
    script: Shim,
    /// The program that it runs [default: this one, or the input-watch beside it]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn run(args: Args) -> ExitCode {
    super::conclude(script(args).map(|text| (text, 0)), 1)
}

fn script(args: Args) -> anyhow::Result<String> {
    let this = || std::env::current_exe().context("cannot find this program: give --binary");
    let binary = match (args.binary, args.script) {
        (Some(chosen), _) => std::path::absolute(chosen)?,
        (None, Shim::Bridge) => this()?,
        (None, Shim::Watch) => this()?.with_file_name("input-watch"),
    };
    ensure!(
        binary.is_file(),
        "there is no program at {}: install it, or give its path with --binary",
        binary.display()
    );
    Ok(args.script.text(&binary))
}
