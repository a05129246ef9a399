//! Where the token and URL come from, and what is said of a setting that cannot be used.

use std::fs;

use bridge_tests::site::{PATIENCE, Site};
use gateway_classifier::gateway::{Action, Reason};
use serde_json::{Value, json};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::BRIDGE;

#[tokio::test]
async fn every_credential_vector_holds() {
    let vectors: Value =
        serde_json::from_str(include_str!("../../vectors/credentials.json")).unwrap();
    let cases = vectors["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 30);
    for case in cases {
        let server = MockServer::builder().start().await;
        Mock::given(any())
            .respond_with(ResponseTemplate::new(200).set_body_json(json!({"tasks": []})))
            .mount(&server)
            .await;
        let mut site = Site::default();
        let filled = case
            .to_string()
            .replace("{{ORIGIN}}", &server.uri())
            .replace("{{HOME}}", site.root().to_str().unwrap());
        let case: Value = serde_json::from_str(&filled).unwrap();
        let (name, expected) = (&case["name"], case.get("better").unwrap_or(&case["expect"]));
        for (variable, value) in case["env"].as_object().unwrap() {
            site.set(variable, value.as_str().unwrap());
        }
        for (path, content) in case["files"].as_object().into_iter().flatten() {
            match (content.as_str(), content["hex"].as_str()) {
                (Some(text), _) => site.write(path, text),
                (_, Some(bytes)) => site.write(path, hex::decode(bytes).unwrap()),
                _ => fs::create_dir(path).unwrap(),
            }
        }

        let mut bridge = site.start(BRIDGE);
        if let Some(code) = expected["exit"].as_i64() {
            assert_eq!(bridge.exit_code().await, Some(code as i32), "{name}");
            assert!(
                server.received_requests().await.unwrap().is_empty(),
                "{name}"
            );
            assert_eq!(
                (site.verdict().reason, site.verdict().action),
                (Reason::Misconfigured, Action::Human),
                "{name}"
            );
        } else {
            let first_poll = async {
                loop {
                    let requests = server.received_requests().await.unwrap();
                    match requests
                        .into_iter()
                        .find(|request| request.url.path().ends_with("/v1/tasks"))
                    {
                        Some(poll) => break poll,
                        None => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
                    }
                }
            };
            let poll = tokio::time::timeout(PATIENCE, first_poll)
                .await
                .unwrap_or_else(|_| panic!("{name}: no poll"));
            let base = poll.url.path().strip_suffix("/v1/tasks").unwrap();
            assert_eq!(format!("{}{base}", server.uri()), expected["url"], "{name}");
            assert_eq!(
                poll.headers["authorization"],
                format!("Bearer {}", expected["bearer"].as_str().unwrap()),
                "{name}"
            );
            assert_eq!(bridge.stop().await, Some(0), "{name}");
        }
        assert!(
            !format!("{}{}", bridge.log(), site.status()).contains("secret-"),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_bad_setting_exits_1_and_is_named() {
    let server = MockServer::builder().start().await;
    for (name, value) in [
        ("REMOTE_TASK_POLL_WAIT", "soon"),
        ("REMOTE_TASK_POLL_WAIT", "-1"),
        ("REMOTE_AUTH_RECHECK_INTERVAL", "NaN"),
        ("REMOTE_BRIDGE_MAX_REQUESTS", "1"),
        ("GATEWAY_INSTANCE", "a/b"),
        ("REMOTE_TASK_ON_TASK", "wake 'unclosed"),
        ("REMOTE_TASK_URL", "gateway.invalid/relay"),
        ("REMOTE_TASK_URL", "http://127.0.0.1:1/relay%7Cmade-up"),
        ("REMOTE_TASK_TOKEN_FILE", "http://127.0.0.1:1/relay|made-up"),
        ("AGENT_CONNECT_TASK_DIR", "token/tasks"),
        ("AGENT_CONNECT_TASK_DIR", "results"),
    ] {
        let mut site = Site::at(&server.uri());
        let mut bridge = site.set(name, value).start(BRIDGE);
        assert_eq!(bridge.exit_code().await, Some(1), "{name}={value}");
        assert!(bridge.log().contains(name), "{name}={value}");
        assert!(
            !format!("{}{}", bridge.log(), site.status()).contains("made-up"),
            "{name}={value}"
        );
    }
    assert!(server.received_requests().await.unwrap().is_empty());
}
