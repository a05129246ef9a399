use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use bridge_tests::site::{Site, soon, until};
use remote_gateway_bridge::sandbox::{OWNER_ID, Options, Sandbox};

use super::{ask, command};

/// A home, and no other variable than the one that keeps the key in it.
pub fn bare_site() -> Site {
    let mut site = Site::default();
    site.env
        .retain(|name, _| name == "HOME" || name == "REMOTE_BRIDGE_BINDING_KEY");
    site
}

pub fn configure(site: &Site, agent: &str, text: &str) {
    let path = format!(".config/remote-gateway-bridge/{agent}.env");
    site.write(&path, text);
    std::fs::set_permissions(site.path(&path), Permissions::from_mode(0o600)).unwrap();
}

pub fn token_line(sandbox: &Sandbox) -> String {
    format!("REMOTE_TASK_TOKEN={}|{}\n", sandbox.url(), sandbox.secret())
}

/// A setting's value and origin, as `doctor` has them.
async fn reading(site: &Site, args: &[&str], name: &str) -> (String, String) {
    let findings = ask(site, &[&["doctor", "--json"], args].concat())
        .await
        .json();
    let mut settings = findings["settings"].as_array().unwrap().iter();
    let found = settings.find(|reading| reading["name"] == name);
    let text = |key| found.and_then(|found| found[key].as_str()).unwrap_or("");
    (text("value").to_owned(), text("origin").to_owned())
}

#[tokio::test]
async fn the_file_is_read_only_when_nothing_else_gives_a_token() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let token = token_line(&sandbox);
    for (name, value, is_read) in [
        ("UNRELATED", "1", true),
        ("REMOTE_TASK_TOKEN", "", true),
        ("AG2_DEVICE_ENV", "no-token", true),
        ("REMOTE_TASK_TOKEN", &token[18..], false),
        ("AG2_REMOTE_TOKEN", &token[18..], false),
        ("REMOTE_TASK_TOKEN_FILE", "token", false),
        ("REMOTE_TASK_TOKEN_FILE", "missing", false),
        ("AG2_DEVICE_ENV", "token", false),
        ("GATEWAY_CREDENTIALS_INJECTED", "1", false),
    ] {
        let mut site = bare_site();
        configure(
            &site,
            "default",
            &format!("{token}AGENT_CONNECT_STATE_DIR=chosen\n"),
        );
        site.write("token", &token);
        site.write("no-token", "A=b\n");
        let (path, origin) = reading(site.set(name, value), &[], "AGENT_CONNECT_STATE_DIR").await;
        assert_eq!(
            (
                path.ends_with(".config/remote-gateway-bridge/chosen"),
                origin.ends_with("default.env")
            ),
            (is_read, is_read),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_variable_beats_the_file_but_raises_no_tier() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let mut site = bare_site();
    let lines = "REMOTE_TASK_POLL_WAIT=5\nREMOTE_TASK_TIER=team\n";
    configure(&site, "default", &(token_line(&sandbox) + lines));
    site.set("REMOTE_TASK_POLL_WAIT", "7")
        .set("REMOTE_TASK_TIER", "owner");
    assert_eq!(reading(&site, &[], "REMOTE_TASK_POLL_WAIT").await.0, "7");
    assert_eq!(reading(&site, &[], "REMOTE_TASK_TIER").await.0, "team");
}

#[tokio::test]
async fn a_named_agent_has_its_own_token_and_workspace_whatever_the_shell_has() {
    let (other, mut site) = super::sandbox().await;
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let hook = "REMOTE_TASK_ON_TASK=sh -c 'echo woken > ~/woken'\n";
    configure(&site, "work", &(token_line(&sandbox) + hook));
    site.set("REMOTE_TASK_TOKEN", other.secret());
    let _bridge = site.spawn(command(&site, &["--agent", "work"]));
    let id = sandbox.send("hello");
    until("the hook", || site.read("woken").is_some()).await;
    let task = format!(".ag2-sparrow/agents/work/task_dir/{id}.txt");
    assert!(site.read(&task).is_some());
    ask(&site, &["tasks", "--agent", "work"])
        .await
        .is(0, &[&id]);
    assert_eq!(other.traffic().polls.len(), 0);
}

#[tokio::test]
async fn an_unknown_agent_or_an_unsafe_file_is_refused_by_every_command() {
    let site = bare_site();
    configure(&site, "open", "");
    let path = site.path(".config/remote-gateway-bridge/open.env");
    std::fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
    for (agent, cause) in [("wrok", "no agent called wrok"), ("open", "chmod 600")] {
        for (name, code) in [("run", 1), ("status", 3), ("doctor", 1), ("outbox", 1)] {
            ask(&site, &[name, "--agent", agent])
                .await
                .is(code, &[cause]);
        }
    }
    ask(&site, &["status", "--agent", "../x"]).await.is(2, &[]);
    assert!(!site.path(".ag2-sparrow").exists());
}

#[tokio::test]
async fn a_command_that_is_continued_runs_with_its_later_flags() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = bare_site();
    let lines = "REMOTE_BRIDGE_EXEC=/bin/echo ran \\\n    --read-only\n";
    configure(&site, "default", &(token_line(&sandbox) + lines));
    let _bridge = site.spawn(command(&site, &[]));
    let answer = soon(sandbox.answer(&sandbox.send("hello"))).await.unwrap();
    assert_eq!(answer.body(), "ran --read-only");
}

#[tokio::test]
async fn a_line_that_is_not_understood_stops_the_start_and_the_status_file_names_it() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = bare_site();
    let lines = "AGENT_CONNECT_STATE_DIR=~/chosen\nREMOTE_BRIDGE_EXEC_TIER: owner\n";
    configure(&site, "default", &(token_line(&sandbox) + lines));
    site.write("chosen/gateway-status.json", "{}");
    for name in ["run", "doctor"] {
        ask(&site, &[name])
            .await
            .is(1, &["default.env: line 3 is not NAME=value"]);
    }
    let status = site.read("chosen/gateway-status.json").unwrap();
    assert!(
        status.contains(r#""cause":"config""#) && status.contains("line 3"),
        "{status}"
    );
    assert_eq!(sandbox.traffic().polls.len(), 0);
}

#[tokio::test]
async fn a_name_in_the_file_that_nothing_reads_is_named_without_its_value() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let mut site = bare_site();
    let lines = "MODEL=made-up-value\nRUST_LOG=info\nHTTPS_PROXY=proxy.invalid\nNO_PROXY=a\n";
    configure(&site, "default", &(token_line(&sandbox) + lines));
    site.set("EDITOR", "vi");
    let findings = ask(&site, &["doctor", "--json"]).await.json();
    let warnings = findings["warnings"].as_array().unwrap().iter();
    let unused = warnings.filter_map(|warning| warning.as_str()?.split_once(" (from "));
    assert_eq!(Vec::from_iter(unused.map(|(name, _)| name)), ["MODEL"]);
    assert!(!findings.to_string().contains("made-up-value"));
}

#[tokio::test]
async fn the_tier_map_beside_the_file_caps_a_sender() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = bare_site();
    configure(&site, "default", &token_line(&sandbox));
    let map = serde_json::json!({"tierMap": {OWNER_ID: "team"}});
    site.write(".config/remote-gateway-bridge/access.json", map.to_string());
    let _bridge = site.spawn(command(&site, &["run", "--exec", "cat"]));
    let answer = soon(sandbox.answer(&sandbox.send("hello"))).await.unwrap();
    assert!(answer.body().starts_with("Sorry"), "{}", answer.body());
}
