//! Runs the command that fetches a person.

use std::future::pending;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use gateway_bridge_core::health::episodes::Alert;
use gateway_bridge_core::wire::ids::Instance;

use crate::config::Hook;
use crate::gateway::Secrets;
use crate::os::child::{Child, CutShort, Limits};
use crate::os::process;
use crate::os::threads::block_on_apart;

/// Notices go one at a time, so a command that hangs would keep back every later one.
const LIMITS: Limits = Limits {
    time: Duration::from_secs(30),
    output_bytes: 0,
};

/// Gives the command one notice. The error holds neither its arguments nor its output, which may hold a secret.
///
/// It blocks, since a bridge that refuses to start may have no runtime.
pub fn notify(
    hook: &Hook,
    notice: &Alert,
    instance: &Instance,
    secrets: &Secrets,
    stderr: Stdio,
) -> Result<(), String> {
    let mut command = hook.bare_command(secrets);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(stderr);
    let (line, program) = (
        notice.line(instance.name(), &process::host()),
        &hook.program,
    );
    let run = async {
        // A bridge's last notice, that it is exiting, must still reach the person.
        let mut child = Child::start_independent(command)?;
        io::Result::Ok(child.run(line.as_bytes(), LIMITS, pending()).await.0)
    };
    match block_on_apart(run).flatten() {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("{program} failed with {status}")),
        Ok(Err(CutShort::Lost(error))) => Err(format!("{program}: {error}")),
        Ok(Err(_)) => Err(format!(
            "{program}: it was ended after {} s",
            LIMITS.time.as_secs()
        )),
        Err(error) => Err(format!("cannot start {program}: {error}")),
    }
}
