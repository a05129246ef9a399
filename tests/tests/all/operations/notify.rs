//! The notify command as a process runs it, and the manual's recipes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use bridge_tests::site::{Site, until};
use serde_json::Value;
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::{ask, sandbox, serving};
use crate::BRIDGE;

/// The first block of code under a heading of a page.
pub fn block<'a>(page: &'a str, heading: &str) -> &'a str {
    let fenced = page
        .split_once(heading)
        .unwrap()
        .1
        .split("```")
        .nth(1)
        .unwrap();
    fenced.split_once('\n').unwrap().1
}

pub fn install(site: &Site, name: &str, script: &str) {
    site.write(name, script);
    fs::set_permissions(site.path(name), Permissions::from_mode(0o700)).unwrap();
}

/// Puts the site's `bin` first on its path.
pub fn use_own_programs(site: &mut Site) {
    site.set(
        "PATH",
        format!(
            "{}:{}",
            site.path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    );
}

fn use_recipe(site: &mut Site, heading: &str) {
    site.write(
        "recipe",
        block(include_str!("../../../../docs/run/notify.md"), heading),
    );
    site.set("REMOTE_BRIDGE_NOTIFY", "sh recipe");
}

#[tokio::test]
async fn a_refusal_is_told_once_however_often_it_is_started_and_then_its_end() {
    let (sandbox, mut site) = sandbox().await;
    site.set(
        "REMOTE_BRIDGE_NOTIFY",
        "sh -c 'env > environment; cat >> told'",
    );
    site.set("A_COPY", sandbox.secret())
        .set("REMOTE_TASK_POLL_WAIT", "soon");
    for _ in 0..3 {
        assert_eq!(site.start(BRIDGE).exit_code().await, Some(1));
    }
    let told = site.json("told");
    assert_eq!(
        (&told["event"], &told["reason"]),
        (&"needs_person".into(), &"misconfigured".into())
    );
    assert!(told["text"].to_string().contains("REMOTE_TASK_POLL_WAIT"));
    assert!(
        !site
            .read("environment")
            .unwrap()
            .contains(&sandbox.secret())
    );

    site.write("told", "");
    let _bridge = serving(site.set("REMOTE_TASK_POLL_WAIT", "1")).await;
    until("the good news", || {
        site.json("told")["event"] == "recovered"
    })
    .await;
    assert!(
        !site
            .read("environment")
            .unwrap()
            .contains(&sandbox.secret())
    );
}

#[tokio::test]
async fn a_refusal_of_the_credential_itself_still_keeps_its_secret_from_the_command() {
    let (sandbox, mut site) = sandbox().await;
    site.set("REMOTE_BRIDGE_NOTIFY", "sh -c 'env > environment'")
        .set("A_COPY", sandbox.secret())
        .set("REMOTE_TASK_URL", "no url");
    assert_eq!(site.start(BRIDGE).exit_code().await, Some(1));
    let environment = site.read("environment").unwrap();
    assert!(!environment.contains(&sandbox.secret()));
}

#[tokio::test]
async fn doctor_sends_a_test_only_when_asked_and_says_why_one_failed() {
    let (_sandbox, mut site) = sandbox().await;
    ask(&site, &["doctor", "--notify"])
        .await
        .is(1, &["FAIL  notify", "REMOTE_BRIDGE_NOTIFY"]);
    site.set(
        "REMOTE_BRIDGE_NOTIFY",
        "sh -c 'echo no route >&2; exit 7' hidden",
    );
    ask(&site, &["doctor", "--notify"])
        .await
        .is(1, &["no route", ": 7"])
        .lacks("exit 7'");
    site.set("REMOTE_BRIDGE_NOTIFY", "sh -c 'cat > told'")
        .set("GATEWAY_INSTANCE", "dev");
    ask(&site, &["doctor"]).await.is(0, &[]);
    assert_eq!(site.read("told"), None);
    ask(&site, &["doctor", "--notify"])
        .await
        .is(0, &["pass  notify"]);
    assert_eq!(
        (&site.json("told")["reason"], &site.json("told")["instance"]),
        (&"test".into(), &"dev".into())
    );
}

#[tokio::test]
async fn a_service_is_given_the_command_itself() {
    let (_sandbox, mut site) = sandbox().await;
    site.set("REMOTE_BRIDGE_NOTIFY", "tell me");
    ask(&site, &["service", "systemd"])
        .await
        .is(0, &["REMOTE_BRIDGE_NOTIFY=tell me", "PATH="]);
}

#[tokio::test]
#[ignore = "needs curl and jq"]
async fn the_recipes_for_ntfy_and_slack_post_the_text_and_fail_when_the_server_does() {
    for (heading, file) in [("### ntfy", "notify-ntfy"), ("### Slack", "notify-slack")] {
        let ((_sandbox, mut site), server) = (sandbox().await, MockServer::builder().start().await);
        site.write(
            &format!(".config/{file}"),
            format!("url = \"{}/topic\"\n", server.uri()),
        );
        use_recipe(&mut site, heading);
        ask(&site, &["doctor", "--notify"]).await.is(1, &["404"]);
        Mock::given(method("POST"))
            .respond_with(ResponseTemplate::new(200))
            .mount(&server)
            .await;
        ask(&site, &["doctor", "--notify"]).await.is(0, &[]);

        let request = server.received_requests().await.unwrap().pop().unwrap();
        let text = match request.body_json::<Value>() {
            Ok(body) if request.headers["content-type"] == "application/json" => {
                body["text"].as_str().unwrap().to_owned()
            }
            _ => String::from_utf8(request.body.clone()).unwrap(),
        };
        assert_eq!(request.body.starts_with(b"{"), file == "notify-slack");
        assert!(
            request.url.path() == "/topic" && text.starts_with("The gateway bridge on"),
            "{text}"
        );
    }
}

#[tokio::test]
#[ignore = "needs jq"]
async fn the_recipe_for_the_desktop_passes_the_text_as_one_argument() {
    let (_sandbox, mut site) = sandbox().await;
    use_own_programs(&mut site);
    use_recipe(&mut site, "### The desktop");
    for program in ["notify-send", "osascript"]
        .into_iter()
        .skip(usize::from(cfg!(target_os = "macos")))
    {
        install(
            &site,
            &format!("bin/{program}"),
            &format!("#!/bin/sh\nfor last; do :; done; echo \"$last\" > {program}\n"),
        );
        ask(&site, &["doctor", "--notify"]).await.is(0, &[]);
        assert!(
            site.read(program)
                .unwrap()
                .starts_with("The gateway bridge on")
        );
    }
}
