//! What one look at the status file costs a script.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::ensure;
use bridge_tests::site::Site;

use super::start::{STATUS_FILE, launch_until_alive};
use crate::figures::{Metric, Samples};
use crate::plan::Plan;
use crate::rig::Program;

/// `input-watch gateway` on a living bridge, where it exits 0.
pub async fn input_watch(
    input_watch: &Program,
    bridge: &Program,
    plan: &Plan,
) -> anyhow::Result<Samples> {
    let (rig, _) = launch_until_alive(bridge).await?;
    time(
        &input_watch.clone().with(["gateway", STATUS_FILE]),
        &rig.site,
        plan,
    )
}

/// The `python3` beside the Python bridge, if there is one. Its link is followed out of the virtual environment,
/// whose packages would slow its start.
pub fn bare_interpreter(python_bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let Ok(interpreter) = fs::canonicalize(python_bridge.path.with_file_name("python3")) else {
        return Ok(Vec::new());
    };
    time(
        &Program::at(interpreter).with(["-c", "import json"]),
        &Site::default(),
        plan,
    )
}

fn time(program: &Program, site: &Site, plan: &Plan) -> anyhow::Result<Samples> {
    let mut command = program.command(site);
    command.stdout(Stdio::null());
    let run = |_| {
        let began = Instant::now();
        let status = command.status()?;
        ensure!(
            status.success(),
            "{} ended with {status}",
            program.path.display()
        );
        Ok((Metric::InputWatch, began.elapsed().as_secs_f64().into()))
    };
    (0..plan.command_runs).map(run).collect()
}
