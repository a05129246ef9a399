//! The commands and endpoints by which a person watches and repairs a bridge.
#![cfg(test)]

mod acp_settings;
mod agent_variables;
mod breakages;
mod conditions;
mod config_file;
mod doctor;
mod exec;
mod health;
mod installing;
mod journeys;
mod logs;
mod mistakes;
mod notify;
mod outbox;
mod service;
mod setup;
mod status;
mod supervisors;
mod trial;
mod tutorial;

use std::process::Command;

use bridge_tests::site::{PATIENCE, Process, Site, eventually};
use remote_gateway_bridge::sandbox::{Options, Sandbox};
use serde_json::Value;

use crate::BRIDGE;

/// What a command that has ended said.
#[derive(Debug)]
struct Said {
    code: i32,
    out: String,
    err: String,
}

impl Said {
    /// Waits on another thread, since the sandbox runs on this one.
    async fn by(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let output = command.kill_on_drop(true).output();
        let output = tokio::time::timeout(2 * PATIENCE, output).await;
        let output = output.expect("the command never ended").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Asserts the exit code, and that each phrase is in the output.
    #[track_caller]
    fn is(&self, code: i32, phrases: &[&str]) -> &Self {
        let has = |phrase: &&str| self.out.contains(phrase) || self.err.contains(phrase);
        assert!(
            self.code == code && phrases.iter().all(has),
            "wanted {code} and {phrases:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    fn lacks(&self, phrase: &str) -> &Self {
        assert!(
            !self.out.contains(phrase) && !self.err.contains(phrase),
            "{phrase:?} in {self:#?}"
        );
        self
    }
}

fn command(site: &Site, args: &[&str]) -> Command {
    let mut command = site.command(BRIDGE);
    command.args(args);
    command
}

async fn ask(site: &Site, args: &[&str]) -> Said {
    Said::by(command(site, args)).await
}

/// The name of doctor's first failed check, and its detail and fix as one text.
async fn first_failure(site: &Site) -> (String, String) {
    let findings = ask(site, &["doctor", "--json"]).await.is(1, &[]).json();
    let check = findings["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["outcome"] == "fail")
        .unwrap();
    let text = |key: &str| check[key].as_str().unwrap().to_owned();
    (text("name"), format!("{} {}", text("detail"), text("fix")))
}

async fn assert_doctor_blames(site: &Site, check: &str, phrases: &[&str]) {
    let (name, text) = first_failure(site).await;
    assert!(
        name == check && phrases.iter().all(|phrase| text.contains(phrase)),
        "{name}: {text}"
    );
}

async fn sandbox() -> (Sandbox, Site) {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    (sandbox, site)
}

/// Starts a bridge, and waits until that one serves.
async fn serving(site: &Site) -> Process {
    let bridge = site.start(BRIDGE);
    let serves = || {
        Some(site.status())
            .filter(|status| status["state"] == "serving" && status["pid"] == bridge.pid())
    };
    eventually("the bridge to serve", serves).await;
    bridge
}

#[tokio::test]
async fn help_has_examples_and_completions_know_the_commands() {
    let site = Site::default();
    ask(&site, &["--version"]).await.is(
        0,
        &[concat!("remote-gateway-bridge ", env!("CARGO_PKG_VERSION"))],
    );
    ask(&site, &["--help"]).await.is(0, &["Examples:"]);
    for name in [
        "setup",
        "retire",
        "run",
        "status",
        "doctor",
        "outbox",
        "service",
        "completions",
    ] {
        ask(&site, &[name, "--help"]).await.is(0, &["Examples:"]);
    }
    for shell in ["bash", "zsh", "fish"] {
        ask(&site, &["completions", shell])
            .await
            .is(0, &["doctor", "resend", "history"]);
    }
}
