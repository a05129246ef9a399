use std::io::Write;
use std::process::Child;

use bridge_tests::site::{Site, eventually, soon, until};
use remote_gateway_bridge::sandbox::{Rejection, Sandbox};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{ask, command, sandbox, serving};

const FILE: &str = "logs/gateway-bridge.log";

async fn round_trip(sandbox: &Sandbox, site: &Site) {
    let id = sandbox.send("hello");
    site.until_task(&id).await;
    site.write(&format!("results/{id}.txt"), "hi");
    soon(sandbox.answer(&id)).await.unwrap();
}

#[tokio::test]
async fn each_change_of_state_is_one_json_line_and_no_level_shows_the_secret() {
    let (sandbox, mut site) = sandbox().await;
    site.set("REMOTE_BRIDGE_LOG_FORMAT", "json")
        .set("RUST_LOG", "trace")
        .set("REMOTE_REENROLL", "off");
    let mut bridge = serving(&site).await;
    round_trip(&sandbox, &site).await;
    sandbox.revoke(Rejection::Unauthorized);
    site.until_state("auth_wait").await;
    bridge.stop().await;

    let log = bridge.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let states: Vec<_> = lines
        .iter()
        .filter_map(|line| line["state"].as_str())
        .collect();
    assert_eq!(states, ["starting", "serving", "auth_wait", "stopped"]);
    assert!(lines.iter().any(|line| line["level"] == "DEBUG"));
    assert!(!log.contains(&sandbox.secret()) && !log.contains("connecting to"));
    assert_eq!(site.read(FILE).unwrap(), log);
}

#[tokio::test]
async fn a_level_meant_for_another_program_does_not_silence_the_log() {
    let (_sandbox, mut site) = sandbox().await;
    site.set("SUTANDO_SUPERVISED", "1")
        .set("AGENT_CONNECT_TASK_DIR", "two\nlines");
    for (level, speaks) in [
        ("warn", false),
        ("info, other=off", true),
        ("other=debug", true),
        ("a=b=c", true),
    ] {
        let mut bridge = serving(site.set("RUST_LOG", level)).await;
        bridge.stop().await;
        assert_eq!(bridge.log().contains("two lines"), speaks, "{level}");
        assert!(!bridge.log().contains('\x1b'));
    }
    assert_eq!(site.read(FILE), None);
}

#[tokio::test]
async fn the_file_is_moved_at_its_cap_by_the_holder_alone() {
    let (sandbox, site) = sandbox().await;
    let mut bridge = serving(&site).await;
    until("the log", || {
        site.read(FILE)
            .is_some_and(|log| log.contains("is serving"))
    })
    .await;
    // Any line of the holder's own would move the file.
    bridge.halt(Signal::STOP);
    let full = "x".repeat(5 << 20);
    site.write(FILE, &full);
    ask(&site, &[]).await.is(75, &[]);
    assert_eq!(site.list("logs"), ["gateway-bridge.log"]);

    bridge.signal(Signal::CONT);
    sandbox.begin_outage(503);
    until("a new log", || {
        site.read(FILE).is_some_and(|log| log.contains("HTTP 503"))
    })
    .await;
    assert!(site.read("logs/gateway-bridge.log.1").unwrap() == full);
}

struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[tokio::test]
async fn a_full_or_closed_pipe_on_standard_error_stops_nothing() {
    for is_closed in [false, true] {
        let (sandbox, site) = sandbox().await;
        let (reader, mut writer) = std::io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&writer, true).unwrap();
        while writer.write(b"x").is_ok() {}
        rustix::io::ioctl_fionbio(&writer, false).unwrap();
        let _reader = (!is_closed).then_some(reader);

        let mut bridge = Owned(command(&site, &[]).stderr(writer).spawn().unwrap());
        round_trip(&sandbox, &site).await;
        kill_process(Pid::from_child(&bridge.0), Signal::TERM).unwrap();
        assert_eq!(
            eventually("the exit", || bridge.0.try_wait().unwrap())
                .await
                .code(),
            Some(0)
        );
        assert!(site.read(FILE).unwrap().contains("the link is stopped"));
    }
}
