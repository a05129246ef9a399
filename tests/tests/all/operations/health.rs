use std::fs::File;

use bridge_tests::site::{PATIENCE, Process, Site, eventually, soon, until};
use remote_gateway_bridge::sandbox::{Rejection, Sandbox};
use serde_json::{Value, json};

use super::{Said, ask, sandbox, serving};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/run/alerts.yml");

/// A serving bridge, and the address that it listens on.
pub async fn listening() -> (Sandbox, Site, Process, String) {
    let (sandbox, mut site) = sandbox().await;
    let (bridge, address) = listen(&mut site).await;
    (sandbox, site, bridge, address)
}

pub async fn listen(site: &mut Site) -> (Process, String) {
    let bridge = serving(site.set("REMOTE_BRIDGE_LISTEN", "localhost:0")).await;
    let address = address_of(&bridge).await;
    (bridge, address)
}

pub async fn address_of(bridge: &Process) -> String {
    let logged = || {
        Some(
            bridge
                .log()
                .split_once("metrics at http://")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    };
    eventually("the listener's address", logged).await
}

async fn try_get(address: &str, path: &str) -> reqwest::Result<(u16, String)> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(PATIENCE)
        .build()?;
    let response = client.get(format!("http://{address}{path}")).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

pub async fn get(address: &str, path: &str) -> (u16, String) {
    try_get(address, path).await.unwrap()
}

#[track_caller]
pub fn assert_samples(page: &str, samples: &[&str]) {
    for sample in samples {
        assert!(
            page.lines()
                .any(|line| line.strip_prefix("gateway_bridge_") == Some(sample)),
            "{sample} in {page}"
        );
    }
}

#[tokio::test]
async fn a_blip_stays_ready_and_an_auth_wait_is_healthy_but_not_ready() {
    let (sandbox, site, _bridge, address) = listening().await;
    let _silent_client = std::net::TcpStream::connect(&address).unwrap();
    site.until_task(&sandbox.send("private words")).await;
    assert_eq!(get(&address, "/").await.0, 404);
    // The bridge counts a task after it has published it, and the outbox on a thread of its own.
    for sample in ["alive 1", "tasks_in_flight 1", "outbox_files 0"] {
        let line = format!("\ngateway_bridge_{sample}\n");
        soon(async { while !get(&address, "/metrics").await.1.contains(&line) {} }).await;
    }

    sandbox.begin_outage(503);
    site.until_state("backing_off").await;
    assert_eq!(get(&address, "/readyz").await.0, 200);
    let retrying = [
        r#"action{action="wait"} 1"#,
        r#"condition{reason="reconnecting",cause="http_503"} 1"#,
    ];
    assert_samples(&get(&address, "/metrics").await.1, &retrying);

    sandbox.revoke(Rejection::Unauthorized);
    sandbox.end_outage();
    let code = eventually("a claim", || {
        site.status()["reenroll"]["approval_code"]
            .as_str()
            .map(str::to_owned)
    })
    .await;
    let (health, ready, metrics) = (
        get(&address, "/healthz").await,
        get(&address, "/readyz").await,
        get(&address, "/metrics").await,
    );
    assert_eq!((health.0, ready.0), (200, 503));
    assert_eq!(
        serde_json::from_str::<Value>(&ready.1).unwrap(),
        json!({"verdict": "down", "reason": "relink_pending", "action": "human", "cause": "auth_401", "conditions": []})
    );
    assert_samples(
        &metrics.1,
        &[
            "alive 0",
            r#"action{action="human"} 1"#,
            "tasks_published_total 1",
        ],
    );
    for private in [&code, &sandbox.secret(), "private words"] {
        assert!(
            ![&health.1, &ready.1, &metrics.1]
                .iter()
                .any(|body| body.contains(private)),
            "{private}"
        );
    }
}

#[tokio::test]
async fn a_second_instance_loses_at_the_lock_and_not_at_the_port() {
    let (_sandbox, mut site, _bridge, address) = listening().await;
    ask(site.set("REMOTE_BRIDGE_LISTEN", &address), &[])
        .await
        .is(75, &["another bridge is running"]);
    ask(&site, &["doctor"]).await.is(0, &["pass  listener"]);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_finds_no_fault_in_the_metrics() {
    let (_sandbox, site, _bridge, address) = listening().await;
    // These two are left out until they are known.
    let page = soon(async {
        loop {
            let page = get(&address, "/metrics").await.1;
            if page.contains("_tasks_in_flight 0") && page.contains("_outbox_files 0") {
                break page;
            }
        }
    })
    .await;
    site.write("metrics", &page);
    let mut promtool = site.command("promtool");
    promtool
        .args(["check", "metrics"])
        .stdin(File::open(site.path("metrics")).unwrap());
    Said::by(promtool).await.is(0, &[]);

    let rules = std::fs::read_to_string(ALERTS).unwrap();
    for name in regex::Regex::new("gateway_bridge_[a-z_]+")
        .unwrap()
        .find_iter(&rules)
    {
        assert!(
            page.contains(&format!("# TYPE {} ", name.as_str())),
            "the rules use {name:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn prometheus_scrapes_the_bridge_and_sees_that_it_needs_a_person() {
    let (sandbox, site, _bridge, address) = listening().await;
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [ALERTS],
        "scrape_configs": [{"job_name": "remote-gateway-bridge", "static_configs": [{"targets": [address]}]}],
    });
    site.write("prometheus.yml", config.to_string());
    let mut command = site.command("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let prometheus = site.spawn(command);
    until("Prometheus to start", || {
        prometheus.log().contains("ready to receive web requests")
    })
    .await;

    let listening = regex::Regex::new(r#"msg="Listening on".* address=(\S+)\s"#).unwrap();
    let own = eventually("its address", || {
        Some(listening.captures(&prometheus.log())?[1].to_owned())
    })
    .await;

    sandbox.revoke(Rejection::Forbidden);
    let alerts = soon(async {
        loop {
            match try_get(&own, "/api/v1/alerts").await {
                Ok((200, alerts)) if alerts.contains("BridgeNeedsAPerson") => break alerts,
                _ => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
            }
        }
    });
    let alerts = alerts.await;
    assert!(
        alerts.contains("auth_403") && !alerts.contains("BridgeIsRetrying"),
        "{alerts}"
    );
}
