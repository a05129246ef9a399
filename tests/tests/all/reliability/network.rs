//! Networks that go silent, are not there yet, or answer in the gateway's place.

use bridge_tests::hop::{Act, Hop};
use bridge_tests::site::{ClosedPort, Site, until};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};
use serde_json::{Value, json};

use super::{Rig, until_landed};
use crate::BRIDGE;

#[tokio::test]
async fn a_silent_connection_times_out_and_the_next_try_takes_a_new_one() {
    async fn falls_silent(route: &'static str, after: &str) {
        let mut rig = Rig::new().await;
        rig.site.set("REMOTE_TASK_POLL_WAIT", "0");
        rig.hop.once(route, Act::Send(after.into()));
        let _bridge = rig.start().await;
        rig.serve("task-1").await;
        let (tries, heartbeats) = (rig.hop.requests(route), rig.hop.requests("heartbeat"));
        assert!(
            tries[1].connection > tries[0].connection.max(heartbeats[0].connection),
            "{route} after {after:?}"
        );
    }
    let half = "HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\r\n{\"tasks\"";
    tokio::join!(
        falls_silent("tasks", ""),
        falls_silent("tasks", half),
        falls_silent("ack", ""),
        falls_silent("ack", half)
    );
}

#[tokio::test]
async fn a_start_before_the_network_names_the_cause_and_heals() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let (closed, mut site) = (ClosedPort::new().await.unwrap(), Site::on(&sandbox));
    let _bridge = site
        .set(
            "REMOTE_TASK_URL",
            format!("http://{}/relay", closed.address),
        )
        .start(BRIDGE);
    let status = site.until_state("backing_off").await;
    assert_eq!(
        (&status["cause"], &status["last_ok_ts"]),
        (&json!("connect"), &Value::Null)
    );
    assert_eq!(
        site.verdict().action,
        gateway_classifier::gateway::Action::Wait
    );

    let _hop = Hop::on(closed.open().await.unwrap(), &sandbox);
    site.until_task(&sandbox.send("hello")).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_start_before_names_resolve_blames_dns() {
    let mut site = Site::at("http://gateway.test/relay");
    bridge_tests::faults::preload(&mut site);
    let mut bridge = site.start(BRIDGE);
    until("a second try", || {
        site.status()["backoff_s"].as_u64() > Some(1)
    })
    .await;
    assert_eq!(
        (site.status()["cause"].as_str(), bridge.is_running()),
        (Some("dns"), true)
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_dead_address_family_is_passed_over_and_ipv6_alone_works() {
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let Ok(six) = TcpListener::bind("[::1]:0").await else {
        return eprintln!("skipped: this machine has no ::1");
    };
    let four = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ports = [&four, &six].map(|listener| listener.local_addr().unwrap().port());
    let _hops = [four, six].map(|listener| Hop::on(listener, &sandbox));

    // Once a listener's backlog is full, packets to it vanish.
    let dead = TcpSocket::new_v6().unwrap();
    dead.bind(format!("[::1]:{}", ports[0]).parse().unwrap())
        .unwrap();
    let no_answer = std::time::Duration::from_millis(600);
    let (dead, mut backlog) = (dead.listen(0).unwrap(), Vec::new());
    while let Ok(filler) =
        tokio::time::timeout(no_answer, TcpStream::connect(dead.local_addr().unwrap())).await
    {
        backlog.push(filler.unwrap());
    }

    let mut site = Site::on(&sandbox);
    bridge_tests::faults::preload(&mut site);
    // With no limit on connecting, only a race between the families can succeed.
    site.set("REMOTE_GATEWAY_DNS_TIMEOUT", "0");
    for (name, port) in ["both.test", "six.test"].into_iter().zip(ports) {
        let url = format!("http://{name}:{port}/relay");
        let _bridge = site.set("REMOTE_TASK_URL", &url).start(BRIDGE);
        until(&url, || {
            site.status()["gateway"] == url && site.status()["connected"] == true
        })
        .await;
    }
}

#[tokio::test]
async fn only_the_gateways_acceptance_is_delivery() {
    let rig = Rig::new().await;
    let page = "<html>Sign in to this network</html>";
    let to_gateway = format!("location: {}/v1/results\r\n", rig.sandbox.url());
    let statuses = [
        200, 302, 307, 400, 404, 407, 408, 409, 425, 429, 451, 500, 503, 511,
    ];
    rig.hop
        .rule(move |request| match request.json["id"].as_str() {
            Some(status) if request.is("results") => {
                Act::reply(status.parse().unwrap(), &to_gateway, page)
            }
            _ => Act::Pass,
        });
    let _bridge = rig.start().await;
    let ids = statuses.map(|status| status.to_string());
    for id in &ids {
        rig.serve(id).await;
        rig.write_result(id, "answer");
    }
    until("a second try at each", || {
        rig.hop.requests("results").len() >= 2 * ids.len()
    })
    .await;
    assert_eq!(
        rig.site.list("results"),
        ids.clone().map(|id| format!("{id}.txt"))
    );
    assert_eq!(rig.sandbox.counts().answered, 0);

    rig.hop.mend();
    until_landed(&rig.site).await;
    assert!(ids.iter().all(|id| rig.posted(id) == ["answer"]));
}

#[tokio::test]
async fn a_portals_page_is_neither_a_poll_nor_an_ack() {
    let rig = Rig::new().await;
    rig.hop
        .rule(|_| Act::reply(200, "", "<html>Sign in to this network</html>"));
    let _bridge = rig.site.start(BRIDGE);
    let status = rig.site.until_state("backing_off").await;
    assert_eq!(
        (&status["cause"], &status["last_ok_ts"]),
        (&json!("bad_reply"), &Value::Null)
    );
    rig.hop.once(
        "ack",
        Act::reply(200, "", "<html>Sign in to this network</html>"),
    );
    rig.serve("task-1").await;
}

#[tokio::test]
async fn without_an_ack_route_tasks_flow_and_a_repeat_is_still_acknowledged() {
    let rig = Rig::new().await;
    rig.hop
        .once("ack", Act::reply(404, "", r#"{"error": "no such route"}"#));
    let bridge = rig.start().await;
    rig.sandbox.send("first");
    until("the pause", || bridge.log().contains("no ack route")).await;
    rig.sandbox.send_batch([sandbox::task("task-2", "second")]);
    rig.site.until_task("task-2").await;
    rig.catch_up().await;
    assert_eq!(rig.hop.requests("ack").len(), 1);

    rig.serve("task-2").await;
    rig.carry("task-3").await;
}

#[tokio::test]
async fn a_lost_lease_ends_the_acks_and_keeps_the_task() {
    let rig = Rig::new().await;
    rig.hop.once(
        "ack",
        Act::reply(404, "", r#"{"error": "Not Leased to you"}"#),
    );
    let _bridge = rig.start().await;
    let id = rig.sandbox.send("hello");
    until("the ack", || !rig.hop.requests("ack").is_empty()).await;
    // This one's ack is tried again, later than that of the first would be.
    rig.hop.once("ack", Act::reply(503, "", "{}"));
    rig.carry("task-2").await;
    rig.write_result(&id, "kept");
    assert_eq!((rig.answer(&id).await.as_str(), rig.acks(&id)), ("kept", 0));
}

#[tokio::test]
async fn an_owed_ack_is_sent_after_a_kill_under_its_lease() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| {
        if request.is("ack") {
            Act::reply(503, "", "")
        } else {
            Act::Pass
        }
    });
    let mut bridge = rig.start().await;
    let id = rig.sandbox.send("hello");
    until("the debt to be recorded", || {
        rig.site.json("state/remote-task-acks.json")[&id] == true
    })
    .await;
    bridge.kill();

    rig.hop.mend();
    let _bridge = rig.start().await;
    until("the debt to be paid", || {
        rig.site.json("state/remote-task-acks.json") == json!({})
    })
    .await;
    let task = rig.sandbox.record(&id).unwrap();
    assert_eq!(task.serves.len(), 1);
    assert_eq!(
        task.acks[0].json,
        json!({"id": id, "durable": true, "lease_id": task.serves[0].lease_id})
    );
}
