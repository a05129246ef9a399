use std::time::Duration;

use bridge_tests::site::Site;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::{ask, assert_doctor_blames, sandbox};

async fn answering(reply: ResponseTemplate) -> MockServer {
    let server = MockServer::builder().start().await;
    Mock::given(any()).respond_with(reply).mount(&server).await;
    server
}

#[tokio::test]
async fn it_lists_settings_and_passes_without_polling_writing_or_telling_the_secret() {
    let (sandbox, mut site) = sandbox().await;
    sandbox.send("waiting");
    site.set("REMOTE_TASK_POLL_WAIT", "7")
        .set("REMOTE_TASK_PROVIDER", sandbox.secret())
        .set("SPARROW_EVENTS", "1");
    ask(&site, &["doctor"])
        .await
        .is(0, &["pass  credential", "SPARROW_EVENTS has no effect"])
        .lacks(&sandbox.secret());

    let findings = ask(&site, &["doctor", "--json"])
        .await
        .lacks(&sandbox.secret())
        .json();
    for setting in [
        json!({"name": "REMOTE_TASK_POLL_WAIT", "value": "7", "origin": "environment"}),
        json!({"name": "REMOTE_TASK_TOKEN", "value": "(hidden)", "origin": sandbox.token_file()}),
        json!({"name": "REMOTE_BRIDGE_LISTEN", "value": "off", "origin": "default"}),
        json!({"name": "REMOTE_BRIDGE_LOG_FORMAT", "value": "text", "origin": "default"}),
    ] {
        assert!(
            findings["settings"].as_array().unwrap().contains(&setting),
            "{setting} in {findings}"
        );
    }
    assert_eq!(sandbox.counts().queued, 1);
    assert_eq!(std::fs::read_dir(site.root()).unwrap().count(), 0);
}

#[tokio::test]
async fn it_names_a_setting_or_directory_that_cannot_be_used() {
    assert_doctor_blames(
        &Site::default(),
        "settings",
        &["no token", "REMOTE_TASK_TOKEN_FILE"],
    )
    .await;
    let (sandbox, _) = sandbox().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (name, value, check) in [
        ("REMOTE_BRIDGE_LISTEN", "9464".to_owned(), "settings"),
        (
            "REMOTE_BRIDGE_LISTEN",
            taken.local_addr().unwrap().to_string(),
            "listener",
        ),
        ("REMOTE_BRIDGE_LOG_FORMAT", "xml".to_owned(), "settings"),
        (
            "REMOTE_TASK_TOKEN_FILE",
            format!("{}|{}", sandbox.url(), sandbox.secret()),
            "settings",
        ),
        (
            "AGENT_CONNECT_TASK_DIR",
            format!("{}/tasks", sandbox.token_file().display()),
            "directories",
        ),
    ] {
        let mut site = Site::on(&sandbox);
        assert_doctor_blames(site.set(name, value), check, &[name]).await;
        ask(&site, &["doctor"]).await.lacks(&sandbox.secret());
        ask(&site, &[])
            .await
            .is(1, &[name])
            .lacks(&sandbox.secret());
        ask(&site, &["status"])
            .await
            .is(1, &["misconfigured", name]);
    }
}

#[tokio::test]
async fn it_tells_the_token_from_what_stands_before_the_gateway_and_from_the_clock() {
    let page = |status| ResponseTemplate::new(status).set_body_raw("<html>", "text/html");
    let long_ago =
        ResponseTemplate::new(200).insert_header("date", "Sat, 01 Jan 2000 00:00:00 GMT");
    for (reply, check, phrase) in [
        (page(403), "gateway", "the token may be fine"),
        (page(200), "gateway", "portal"),
        (page(503), "gateway", "down or busy"),
        (ResponseTemplate::new(403), "credential", "new token"),
        (long_ago, "clock", "ahead of the gateway"),
    ] {
        let server = answering(reply).await;
        assert_doctor_blames(&Site::at(&server.uri()), check, &[phrase]).await;
    }
}

/// The proxy is given the gateway's name, so nothing looks that up.
#[tokio::test]
async fn it_goes_through_the_proxy_and_hides_its_password() {
    let with_password = |url: String| url.replace("://", "://me:proxy-password@");
    let (open, shut) = (
        answering(ResponseTemplate::new(200)).await,
        answering(ResponseTemplate::new(407)).await,
    );
    let mut site = Site::at("http://gateway.invalid/relay");
    site.set("HTTP_PROXY", with_password(open.uri()));
    let through = format!("{} lets the request through", open.address());
    ask(&site, &["doctor"])
        .await
        .is(0, &[&through])
        .lacks("proxy-password");
    assert_doctor_blames(
        site.set("HTTP_PROXY", shut.uri()),
        "proxy",
        &["407", "password in HTTPS_PROXY"],
    )
    .await;

    let no_tunnel = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut site = Site::at("https://gateway.invalid/relay");
    site.set(
        "HTTPS_PROXY",
        with_password(format!("http://{}", no_tunnel.local_addr().unwrap())),
    );
    let refuse = async {
        let (mut stream, _) = no_tunnel.accept().await.unwrap();
        assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
        stream
            .write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            .await
            .unwrap();
        stream
    };
    let refuse = tokio::time::timeout(Duration::from_secs(30), refuse);
    let (stream, ()) = tokio::join!(
        refuse,
        assert_doctor_blames(&site, "proxy", &["tunnel", "NO_PROXY"])
    );
    stream.unwrap();
}

/// Once a listener's backlog is full, Linux drops what is sent to it.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn its_request_outlasts_a_connection_that_is_never_answered() {
    use remote_gateway_bridge::clock::SystemClock;
    use remote_gateway_bridge::config::{Env, Settings};
    use remote_gateway_bridge::gateway::{Failure, Gateway};
    use tokio::net::{TcpSocket, TcpStream};

    let full = TcpSocket::new_v4().unwrap();
    full.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, mut backlog) = (full.local_addr().unwrap(), Vec::new());
    let _full = full.listen(0).unwrap();
    let no_answer = Duration::from_millis(600);
    while let Ok(filler) = tokio::time::timeout(no_answer, TcpStream::connect(address)).await {
        backlog.push(filler.unwrap());
    }
    tokio::time::pause();
    for lookup_s in ["", "30"] {
        let mut site = Site::at(&format!("http://{address}/relay"));
        site.set("REMOTE_GATEWAY_DNS_TIMEOUT", lookup_s);
        let settings = Settings::from_env(&mut Env::new(&site.env)).unwrap();
        let gateway = Gateway::new(
            &settings.credential,
            &settings.http,
            std::sync::Arc::new(SystemClock),
        );
        let outcome = gateway.unwrap().probe().await;
        assert!(matches!(outcome, Err(Failure::Connect(_))), "{outcome:?}");
    }
}
