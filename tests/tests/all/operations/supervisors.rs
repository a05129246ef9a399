//! The manual's supervisors, each over a real bridge.

use std::fs;
use std::os::unix::fs::symlink;

use bridge_tests::site::{Process, eventually, until};
use remote_gateway_bridge::sandbox::Rejection;
use rustix::process::{Pid, Signal, kill_process};

use super::notify::{block, use_own_programs};
use super::sandbox;
use crate::BRIDGE;

/// Asks the supervisor to stop even if the test fails, so that it takes its bridge along.
struct Supervisor(Process);

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.0.signal(Signal::TERM);
        if std::thread::panicking() {
            std::thread::sleep(std::time::Duration::from_secs(3));
        }
    }
}

/// Whether every thread of it is. Where there is no `/proc`, it is taken to be.
fn is_stopped(pid: Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()));
    threads.into_iter().flatten().flatten().all(|thread| {
        fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| stat.contains(") T "))
    })
}

async fn supervise(heading: &str, interpreter: &str) {
    let (sandbox, mut site) = sandbox().await;
    site.write(
        "bin/supervisor",
        block(
            include_str!("../../../../docs/integrate/supervisors.md"),
            heading,
        ),
    );
    symlink(BRIDGE, site.path("bin/remote-gateway-bridge")).unwrap();
    symlink(
        env!("CARGO_BIN_EXE_input-watch-under-test"),
        site.path("bin/input-watch"),
    )
    .unwrap();
    use_own_programs(&mut site);
    site.set("REMOTE_BRIDGE_OVERDUE_S", "1")
        .set("REMOTE_REENROLL", "off");
    let mut command = site.command(interpreter);
    command.args(["bin/supervisor", "state/gateway-status.json", "1"]);
    command.envs(std::env::var_os("PYTHONPATH").map(|path| ("PYTHONPATH", path)));
    let mut supervisor = Supervisor(site.spawn(command));
    let said = |start: &str, word: &str| {
        let log = supervisor.0.log();
        log.lines()
            .filter(|line| line.starts_with(start) && line.contains(word))
            .count()
    };
    let serving_after = async |old: Option<Pid>| {
        let serving = || {
            let status = Some(site.status()).filter(|status| status["state"] == "serving")?;
            Pid::from_raw(status["pid"].as_i64()? as i32).filter(|pid| Some(*pid) != old)
        };
        eventually("a new bridge to serve", serving).await
    };

    let first = serving_after(None).await;
    kill_process(first, Signal::KILL).unwrap();
    let second = serving_after(Some(first)).await;
    kill_process(second, Signal::STOP).unwrap();
    // A record that is still being written would replace the aged one.
    until("the bridge to stand still", || is_stopped(second)).await;
    site.age_while_awake(180.0);
    let third = serving_after(Some(second)).await;
    assert!(said("restarting", "writer_dead") > 0 && said("restarting", "frozen") == 1);

    sandbox.revoke(Rejection::Unauthorized);
    until("a call for a person", || {
        said("needs a person", "auth_rejected") > 0
    })
    .await;
    sandbox.rotate().unwrap();
    sandbox.send("question");
    until("another", || said("needs a person", "task_overdue") > 0).await;
    assert_eq!(site.status()["pid"], third.as_raw_nonzero().get());
    assert_eq!(said("needs a person", "auth_rejected"), 1);
    assert_eq!(supervisor.0.stop().await, Some(0));
    assert_eq!(site.status()["state"], "stopped");
}

#[tokio::test]
async fn the_supervisor_in_shell() {
    supervise("## In shell", "sh").await;
}

#[tokio::test]
#[ignore = "needs the Python module"]
async fn the_supervisor_in_python() {
    supervise("## In Python", "python3").await;
}
