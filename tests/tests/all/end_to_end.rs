//! The built binary against the sandbox.

use bridge_tests::site::{Site, as_posted, soon, until};
use gateway_classifier::gateway::{Action, Reason, Verdict};
use remote_gateway_bridge::sandbox::{AGENT_ID, Options, Rejection, Sandbox};
use rustix::process::Signal;
use serde_json::json;

use crate::BRIDGE;

async fn carry_a_task(sandbox: &Sandbox, site: &Site) {
    let id = sandbox.send("hello");
    assert!(site.until_task(&id).await.contains("\ntask: hello\n"));
    soon(sandbox.until(|sandbox| {
        sandbox
            .record(&id)
            .is_some_and(|task| !task.acks.is_empty())
    }))
    .await;
    assert_eq!(site.json("state/remote-task-inflight.json"), json!([id]));

    site.write(&format!("results/{id}.txt"), "hi\n");
    assert_eq!(
        soon(sandbox.answer(&id)).await.expect("an answer").json,
        as_posted(json!({"id": id, "body": "hi"}))
    );
    until("the task to leave flight", || {
        site.json("state/remote-task-inflight.json") == json!([])
    })
    .await;
    assert!(site.list("tasks").is_empty() && site.list("results").is_empty());
    assert!(site.list("tasks/archive").contains(&format!("{id}.txt")));
    assert!(
        site.list("results/archive")
            .iter()
            .any(|name| name.starts_with(&id))
    );
}

#[tokio::test]
async fn a_task_goes_through_and_the_status_says_so() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    let bridge = site.start(BRIDGE);
    let status = site.until_state("serving").await;
    assert_eq!(
        (site.verdict().verdict, site.verdict().action),
        (Verdict::Alive, Action::None)
    );
    assert_eq!(sandbox.traffic().polls[0].wait.as_secs(), 0);
    assert_eq!(
        (&status["pid"], &status["agent_id"]),
        (&json!(bridge.pid()), &json!(AGENT_ID))
    );
    assert_eq!(
        (&status["gateway"], &status["schema_version"]),
        (&json!(sandbox.url()), &json!(1))
    );
    carry_a_task(&sandbox, &site).await;
}

#[tokio::test]
async fn tls_works_with_the_ca_in_ssl_cert_file_and_not_without() {
    let sandbox = Sandbox::start(Options {
        tls: true,
        ..Options::default()
    })
    .await
    .unwrap();
    let stranger = Sandbox::start(Options {
        tls: true,
        ..Options::default()
    })
    .await
    .unwrap();
    let mut site = Site::on(&sandbox);
    let mut distrustful = site
        .set("SSL_CERT_FILE", stranger.ca_file().unwrap())
        .start(BRIDGE);
    assert_eq!(site.until_state("backing_off").await["cause"], "tls");
    assert_eq!(
        (distrustful.stop().await, sandbox.traffic().requests),
        (Some(0), 0)
    );

    let _bridge = site
        .set("SSL_CERT_FILE", sandbox.ca_file().unwrap())
        .start(BRIDGE);
    carry_a_task(&sandbox, &site).await;
}

#[tokio::test]
async fn a_revoked_token_reads_down_until_it_is_rotated_and_leaks_nowhere() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    let (bridge, first_secret) = (site.start(BRIDGE), sandbox.secret());
    let serving = site.until_state("serving").await;

    sandbox.revoke(Rejection::Unauthorized);
    let waiting = site.until_state("auth_wait").await;
    assert_eq!(
        (&waiting["backoff_s"], &waiting["last_ok_ts"]),
        (&json!(0), &serving["last_ok_ts"])
    );
    assert_eq!(
        (site.verdict().verdict, site.verdict().action),
        (Verdict::Down, Action::Human)
    );
    let code = bridge_tests::site::eventually("a claim", || sandbox.pending_code()).await;
    until("the code in the log", || {
        bridge.log().contains(&format!("relink approve {code}"))
    })
    .await;

    sandbox.rotate().unwrap();
    assert_eq!(site.until_state("serving").await.get("reenroll"), None);
    carry_a_task(&sandbox, &site).await;
    let written = format!("{}{waiting}{}", bridge.log(), site.status());
    assert!(!written.contains(&first_secret) && !written.contains(&sandbox.secret()));
}

#[tokio::test]
async fn a_signal_writes_stopped_and_a_kill_reads_down_at_once() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    for (signal, code, reason) in [
        (Signal::TERM, Some(0), Reason::Stopped),
        (Signal::INT, Some(0), Reason::Stopped),
        (Signal::KILL, None, Reason::WriterDead),
    ] {
        let mut bridge = site.start(BRIDGE);
        site.until_state("serving").await;
        bridge.signal(signal);
        assert_eq!(bridge.exit_code().await, code);
        let read = site.verdict();
        assert_eq!(
            (read.verdict, read.reason, read.action),
            (Verdict::Down, reason, Action::Restart)
        );
        assert!(site.status()["last_ok_ts"].is_u64());
        assert_eq!(
            site.path("state/locks/gateway-bridge.lock").exists(),
            signal == Signal::KILL
        );
    }
}
