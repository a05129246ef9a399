//! The whole chain: a sandbox, the daemon, and `input-watch watch` beside a tmux session.

use bridge_tests::site::Site;
use remote_gateway_bridge::sandbox::{Options, Rejection, Sandbox};

use super::rig::{Server, Watch};

// The sandbox runs on the worker thread, so this one is free to block while it waits for ticks.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs tmux"]
async fn a_blip_changes_nothing_a_revocation_shows_in_one_tick_and_a_rotation_clears_it() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    let mut bridge = site.start(env!("CARGO_BIN_EXE_remote-gateway-bridge-under-test"));
    site.until_state("serving").await;

    let core = Server::start("sutando-core", "exec cat");
    site.write("state/core-status.json", r#"{"status": "idle"}"#);
    let mut watch = Watch::start(
        &mut core.command(&["--interval", "0.1"]),
        site.path("state/core-supervisor.json"),
    );
    watch.wait_for("idle-ready");
    let untouched = watch.version();

    sandbox.begin_outage(503);
    site.until_state("backing_off").await;
    watch.wait_a_whole_tick();
    assert_eq!(site.status()["connected"], false);
    sandbox.end_outage();
    site.until_state("serving").await;
    watch.wait_a_whole_tick();
    assert_eq!(watch.version(), untouched);

    sandbox.revoke(Rejection::Unauthorized);
    site.until_state("auth_wait").await;
    watch.wait_a_whole_tick();
    assert_eq!(watch.record()["state"], "gateway-down");

    sandbox.rotate().unwrap();
    site.until_state("serving").await;
    watch.wait_a_whole_tick();
    assert_eq!(watch.record()["state"], "idle-ready");

    // Its last record is fresh and says connected. Only its lock tells that it has gone.
    bridge.kill();
    watch.wait_a_whole_tick();
    assert_eq!(watch.record()["state"], "gateway-down");
    watch.stop();
}
