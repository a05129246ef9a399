//! Five ways to break a bridge that serves. Each time `status` or `doctor` must name the cause and the fix.

use std::fs;
use std::path::PathBuf;

use bridge_tests::site::{ClosedPort, Site, until};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::{Said, ask, assert_doctor_blames, sandbox, serving};
use crate::BRIDGE;

#[tokio::test]
async fn a_wrong_token() {
    let (sandbox, mut site) = sandbox().await;
    site.set("REMOTE_TASK_TOKEN_FILE", site.path("token"))
        .write("token", sandbox.secret());
    let _bridge = serving(&site).await;
    ask(&site, &["doctor"]).await.is(0, &[]);

    let old = sandbox.secret();
    sandbox.rotate().unwrap();
    site.until_state("auth_wait").await;
    ask(&site, &["status"])
        .await
        .is(1, &["down (auth_rejected)", "HTTP 401", "Get a new token"])
        .lacks(&old);
    assert_doctor_blames(&site, "credential", &["HTTP 401", "Get a new token"]).await;

    site.write("token", sandbox.secret());
    site.until_state("serving").await;
    ask(&site, &["status"])
        .await
        .is(0, &["alive (serving)"])
        .lacks("next step");
}

#[tokio::test]
async fn a_wrong_url() {
    let (sandbox, mut site) = sandbox().await;
    serving(&site).await.stop().await;
    let closed = ClosedPort::new().await.unwrap();

    for (url, check, cause, fix) in [
        (
            format!("http://{}/relay", closed.address),
            "connection",
            "cannot connect",
            "host and port",
        ),
        (
            sandbox.url().replace("/relay", "/rely"),
            "gateway",
            "HTTP 404",
            "scheme and path",
        ),
        (
            sandbox.url().replace("http:", "https:"),
            "tls",
            "TLS failed",
            "scheme and port",
        ),
    ] {
        let mut bridge = site.set("REMOTE_TASK_URL", &url).start(BRIDGE);
        site.until_state("backing_off").await;
        // The last good poll is recent, so the verdict is still alive.
        ask(&site, &["status"])
            .await
            .is(0, &["(reconnecting)", &url, cause, fix, "needs a restart"]);
        assert_doctor_blames(&site, check, &[cause, fix, "REMOTE_TASK_URL"]).await;
        site.set("REMOTE_TASK_URL", sandbox.url());
        ask(&site, &["doctor"]).await.is(
            1,
            &[
                "FAIL  bridge",
                &format!("running with {url}"),
                "Restart the bridge",
            ],
        );
        bridge.stop().await;
    }
}

#[tokio::test]
async fn an_untrusted_certificate() {
    let tls = || {
        Sandbox::start(Options {
            tls: true,
            ..Options::default()
        })
    };
    let (sandbox, stranger) = (tls().await.unwrap(), tls().await.unwrap());
    let mut site = Site::on(&sandbox);
    serving(&site).await.stop().await;
    ask(&site, &["doctor"])
        .await
        .is(0, &["the certificate is trusted"]);

    let _bridge = site
        .set("SSL_CERT_FILE", stranger.ca_file().unwrap())
        .start(BRIDGE);
    site.until_state("backing_off").await;
    ask(&site, &["status"]).await.is(
        0,
        &[
            "(reconnecting)",
            "TLS failed",
            "not trusted",
            "set SSL_CERT_FILE",
        ],
    );
    assert_doctor_blames(&site, "tls", &["not trusted", "set SSL_CERT_FILE"]).await;
    // From a shell with the right settings, doctor still sees that the running bridge has others.
    site.set("SSL_CERT_FILE", sandbox.ca_file().unwrap());
    ask(&site, &["doctor"])
        .await
        .is(1, &["pass  tls", "FAIL  bridge", "TLS failed"]);
}

#[tokio::test]
async fn a_worker_that_has_stopped_and_a_bridge_that_has_died() {
    let (sandbox, site) = sandbox().await;
    let mut bridge = serving(&site).await;
    let id = sandbox.send("hello");
    site.until_task(&id).await;
    ask(&site, &["status"])
        .await
        .is(0, &["tasks in flight  1"])
        .lacks("worker");
    let task = fs::File::open(site.path(&format!("tasks/{id}.txt"))).unwrap();
    task.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(600))
        .unwrap();
    ask(&site, &["status"])
        .await
        .is(0, &["the oldest queued 10", "see that the worker runs"]);

    bridge.kill();
    ask(&site, &["doctor"])
        .await
        .is(1, &["FAIL  bridge", "Start it again"]);
}

/// A limit on the size of files stands in for the disk, since it needs no privilege.
#[tokio::test]
async fn a_disk_that_takes_no_more() {
    let (sandbox, site) = sandbox().await;
    let limited = |argument| {
        let mut command = site.command("sh");
        command.args(["-c", r#"ulimit -f 8 && exec "$@""#, "sh", BRIDGE, argument]);
        command
    };
    let mut bridge = site.spawn(limited("run"));
    site.until_state("serving").await;

    sandbox.send(&"long ".repeat(10_000));
    site.until_state("stalled").await;
    ask(&site, &["status"])
        .await
        .is(1, &["down (storage)", "File too large", "Free some space"]);
    Said::by(limited("doctor")).await.is(
        1,
        &["FAIL  directories", "File too large", "Free some space"],
    );
    assert_eq!(bridge.stop().await, Some(0));
}

#[tokio::test]
#[ignore = "needs SMALL_DISK, a small file system to fill"]
async fn a_full_disk() {
    let disk = PathBuf::from(std::env::var_os("SMALL_DISK").unwrap());
    let (sandbox, mut site) = sandbox().await;
    let workspace = tempfile::tempdir_in(&disk).unwrap();
    for (name, directory) in [("TASK", "tasks"), ("RESULT", "results"), ("STATE", "state")] {
        let real = workspace.path().join(directory);
        std::os::unix::fs::symlink(&real, site.path(directory)).unwrap();
        site.set(&format!("AGENT_CONNECT_{name}_DIR"), real);
    }
    let _bridge = serving(&site).await;

    let filler = workspace.path().join("filler");
    assert_eq!(
        fs::write(&filler, vec![1; 16 << 20]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    let id = sandbox.send(&"long ".repeat(10_000));
    site.until_state("stalled").await;
    ask(&site, &["status"])
        .await
        .is(1, &["down (storage)", "No space left", "Free some space"]);
    assert_doctor_blames(&site, "directories", &["No space left", "Free some space"]).await;

    fs::remove_file(filler).unwrap();
    site.until_task(&id).await;
    site.until_state("serving").await;
    let is_recorded = || {
        site.read("state/gateway-history.jsonl")
            .unwrap()
            .contains("storage")
    };
    until("the history to show the stall", is_recorded).await;
    ask(&site, &["status", "--history"])
        .await
        .is(0, &["stalled  storage"]);
}

#[tokio::test]
async fn a_second_instance() {
    let (sandbox, site) = sandbox().await;
    let first = serving(&site).await;
    let holder = format!("process {}", first.pid());

    ask(&site, &[]).await.is(75, &[&holder, "Stop it first"]);
    ask(&site, &["doctor"]).await.is(
        0,
        &[
            &holder,
            "a second one exits with code 75 until that is stopped",
        ],
    );

    let elsewhere = Site::on(&sandbox);
    ask(&elsewhere, &[]).await.is(75, &[&holder]);
    ask(&elsewhere, &["status"]).await.is(
        3,
        &["If it exits at once, run `remote-gateway-bridge doctor`"],
    );
    assert_doctor_blames(
        &elsewhere,
        "lock",
        &[&holder, site.root().to_str().unwrap(), "Stop that bridge"],
    )
    .await;
    ask(&site, &["status"]).await.is(0, &["alive (serving)"]);
}
