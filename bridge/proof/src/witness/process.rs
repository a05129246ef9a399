//! A child process that cannot outlive the witness, and whose own children cannot either.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// Kills its process group when its input closes, which happens even if the witness gets SIGKILL.
const KEEPER: &str = "trap '' TERM; read -r _; kill -s KILL 0";

/// A process in a group of its own. Dropping it kills the group.
pub struct Process {
    child: Child,
    /// Leads the group, so that its id cannot pass to a stranger while we may still signal it.
    keeper: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut keeper = Command::new("/bin/sh");
        keeper
            .args(["-c", KEEPER])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut keeper = keeper.process_group(0).spawn()?;
        // Under qemu, `spawn` can return before the group exists. If this fails, the keeper has made it already.
        let group = Some(Pid::from_child(&keeper));
        let _ = rustix::process::setpgid(group, group);
        match command
            .stdin(Stdio::null())
            .process_group(keeper.id().cast_signed())
            .spawn()
        {
            Ok(child) => Ok(Self { child, keeper }),
            Err(error) => {
                // Waiting closes its input first.
                let _ = keeper.wait();
                Err(error)
            }
        }
    }

    /// How it ended, if it has.
    pub fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits for it to end, for up to `limit`.
    pub async fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let began = Instant::now();
        while self.exit().is_none() && began.elapsed() < limit {
            tokio::time::sleep(super::GLANCE).await;
        }
        self.exit()
    }

    /// Sends SIGTERM to the whole group, so that a wrapper script need not pass it on.
    pub fn terminate(&self) {
        let _ = kill_process_group(Pid::from_child(&self.keeper), Signal::TERM);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.keeper), Signal::KILL);
        // It may have left the group.
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.keeper.wait();
    }
}
