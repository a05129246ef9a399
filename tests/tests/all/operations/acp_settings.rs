//! Choosing the agent, its mode and its directory.

use bridge_tests::site::{Site, soon};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::config_file::{bare_site, configure, token_line};
use super::installing::with_stand_ins;
use super::setup::set_up;
use super::{ask, command, sandbox};

const AGENT: &str = env!("CARGO_BIN_EXE_scripted-agent");
const FILE: &str = ".config/remote-gateway-bridge/default.env";

async fn configured(more: &str) -> (Sandbox, Site) {
    let (sandbox, site) = (
        Sandbox::start(Options::default()).await.unwrap(),
        bare_site(),
    );
    configure(&site, "default", &format!("{}{more}", token_line(&sandbox)));
    (sandbox, site)
}

async fn answer(sandbox: &Sandbox, text: &str) -> String {
    let answer = soon(sandbox.answer(&sandbox.send(text))).await;
    answer.unwrap().body().to_owned()
}

#[tokio::test]
async fn a_missing_adapter_stops_each_command_with_its_install_line() {
    let (sandbox, mut site) = configured("").await;
    with_stand_ins(&mut site);
    configure(&site, "default.agent", "PATH=/no/such/place\n");
    for (name, package) in [
        ("claude", "@agentclientprotocol/claude-agent-acp"),
        ("Codex", "@agentclientprotocol/codex-acp"),
        ("gemini", "@google/gemini-cli"),
    ] {
        let wanted = [&format!("npm install -g {package}"), "/no/such/place"];
        for words in [&["run"][..], &["doctor"], &["service", "install"]] {
            ask(&site, &[words, &["--acp", name]].concat())
                .await
                .is(1, &wanted);
        }
        set_up(&site, &["--acp", name], &token_line(&sandbox))
            .await
            .is(1, &wanted);
    }
    ask(&site, &["run", "--acp", AGENT, "--work-dir", "nowhere"])
        .await
        .is(1, &["/nowhere", "--work-dir"]);
}

#[tokio::test]
async fn setup_replaces_one_agent_with_another_and_drops_what_was_for_the_old_one() {
    let (sandbox, site) =
        configured("REMOTE_BRIDGE_EXEC=cat\nREMOTE_BRIDGE_EXEC_TIER=guest\n").await;
    site.write("project/notes.txt", "the notes");
    let flags = [
        "--acp",
        AGENT,
        "--acp-mode",
        "careful",
        "--work-dir",
        "project",
    ];
    set_up(&site, &flags, &token_line(&sandbox))
        .await
        .is(0, &[]);
    assert!(!site.read(FILE).unwrap().contains("EXEC"));
    let _bridge = site.spawn(command(&site, &[]));
    assert_eq!(
        answer(&sandbox, "{{run cat notes.txt}}{{mode}}").await,
        "the notescareful"
    );

    set_up(&site, &["--exec", "cat"], &token_line(&sandbox))
        .await
        .is(0, &[]);
    assert!(!site.read(FILE).unwrap().contains("ACP"));
}

#[tokio::test]
async fn a_flag_wins_over_the_other_kind_of_agent_and_takes_no_mode_from_the_file() {
    let (sandbox, mut site) =
        configured("REMOTE_BRIDGE_ACP=codex\nREMOTE_BRIDGE_ACP_MODE=auto\n").await;
    site.set("REMOTE_BRIDGE_EXEC", "cat");
    let _bridge = site.spawn(command(&site, &["run", "--acp", AGENT]));
    assert_eq!(answer(&sandbox, "{{mode}}").await, "default");

    site.set("REMOTE_BRIDGE_ACP", AGENT);
    ask(&site, &["doctor"]).await.is(1, &["both set"]);
    ask(&site, &["run", "--acp", AGENT, "--exec", "cat"])
        .await
        .is(2, &[]);
}

#[tokio::test]
async fn a_service_keeps_the_agent_its_mode_and_its_directory() {
    let (_sandbox, site) = configured("").await;
    site.write("project/notes.txt", "");
    let flags = [
        "service",
        "systemd",
        "--acp",
        AGENT,
        "--acp-mode",
        "auto",
        "--work-dir",
        "project",
    ];
    ask(&site, &flags).await.is(
        0,
        &[
            &format!("REMOTE_BRIDGE_ACP={AGENT}"),
            "ACP_MODE=auto",
            "/project",
            "PATH=",
        ],
    );
}

#[tokio::test]
async fn neither_a_home_directory_nor_a_token_can_be_attached() {
    for (directory, path) in [
        (".", "project/notes.txt"),
        ("..", "~/project/notes.txt"),
        ("project", "token"),
    ] {
        let (sandbox, mut site) = sandbox().await;
        site.write("project/notes.txt", "the notes");
        site.write("project/token", token_line(&sandbox));
        site.set("REMOTE_TASK_TOKEN_FILE", site.path("project/token"));
        let _bridge = site.spawn(command(
            &site,
            &["run", "--exec", "cat", "--work-dir", directory],
        ));
        let said = answer(&sandbox, &format!("here\n[file: {path}]")).await;
        assert!(
            said.contains("not allowlisted") && sandbox.traffic().uploads.is_empty(),
            "{said}"
        );
    }
}
