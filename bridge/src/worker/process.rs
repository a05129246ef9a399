//! Runs the command once.

use std::process::Stdio;
use std::time::Duration;

use gateway_bridge_core::disk::RESULT_LIMIT;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::plan::{self, Failure};
use crate::os::child::{Child, CutShort, Limits};

/// Gives the answer.
pub async fn run(
    mut command: Command,
    input: String,
    time: Duration,
    stop: &CancellationToken,
) -> Result<Vec<u8>, Failure> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = Child::start(command).map_err(|error| Failure::NotRun(error.to_string()))?;
    let limits = Limits {
        time,
        output_bytes: RESULT_LIMIT,
    };
    let (outcome, output) = child.run(input.as_bytes(), limits, stop.cancelled()).await;
    let status = outcome.map_err(|cut| match cut {
        CutShort::Stopped => Failure::Interrupted,
        CutShort::TimedOut => Failure::TimedOut(time),
        CutShort::TooMuchOutput => Failure::TooLong,
        CutShort::Lost(error) => Failure::NotRun(error.to_string()),
    })?;
    child.close().await;
    plan::answer(status, output)
}
