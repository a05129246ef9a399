//! `remote-gateway-bridge sandbox`, steered from other processes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use remote_gateway_bridge::sandbox::{Options, Sandbox};
use serde_json::{Value, json};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_remote-gateway-bridge-under-test");

/// A sandbox in a process of its own.
pub struct SandboxProcess {
    pub dir: TempDir,
    /// What it printed when it started.
    pub banner: Value,
    child: Child,
}

impl SandboxProcess {
    pub fn start() -> Self {
        let dir = TempDir::with_prefix("it's a sandbox ").expect("a directory");
        let mut child = command(dir.path(), &["--json"])
            .stdout(Stdio::piped())
            .spawn()
            .expect("it starts");
        let line = BufReader::new(child.stdout.take().expect("a pipe"))
            .lines()
            .next();
        let banner = serde_json::from_str(&line.expect("a line").expect("text")).expect("JSON");
        Self { dir, banner, child }
    }

    pub fn token_file(&self) -> &Path {
        Path::new(self.banner["token_file"].as_str().expect("a path"))
    }

    pub fn secret(&self) -> String {
        let token = fs::read_to_string(self.token_file()).expect("the token file");
        token
            .trim()
            .split_once('|')
            .expect("a URL and a secret")
            .1
            .to_owned()
    }

    pub fn steer(&self, args: &[&str]) -> (i32, Value) {
        let output = command(self.dir.path(), args)
            .arg("--json")
            .output()
            .expect("it runs");
        (
            output.status.code().expect("an exit code"),
            serde_json::from_slice(&output.stdout).expect("JSON"),
        )
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for SandboxProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

fn command(dir: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.arg("sandbox").arg("--dir").arg(dir).args(args);
    command
}

#[test]
fn the_start_line_survives_a_shell_and_holds_no_secret() {
    let sandbox = SandboxProcess::start();
    assert!(!sandbox.banner.to_string().contains(&sandbox.secret()));
    assert_eq!(
        fs::metadata(sandbox.token_file())
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    let line = sandbox.banner["start"].as_str().unwrap();
    let settings = &line[..line.find(PROGRAM).unwrap()];
    let script = format!(
        "{} printenv REMOTE_TASK_TOKEN_FILE",
        settings.trim_end_matches('\'')
    );
    let seen = Command::new("sh")
        .args(["-c", &script])
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        Path::new(String::from_utf8(seen).unwrap().trim_end()),
        sandbox.token_file()
    );
}

#[test]
fn another_process_steers_it() {
    let sandbox = SandboxProcess::start();
    assert_eq!(sandbox.steer(&["outage"]).1["outage"], 503);
    assert_eq!(sandbox.steer(&["outage", "--end"]).1["outage"], Value::Null);
    assert_eq!(
        sandbox.steer(&["revoke", "--status", "403"]).1["revoked"],
        403
    );
    let (code, refusal) = sandbox.steer(&["approve"]);
    assert!(
        code == 1
            && refusal["error"]
                .as_str()
                .unwrap()
                .contains("no re-link claim"),
        "{refusal}"
    );

    let old = sandbox.secret();
    assert_eq!(sandbox.steer(&["rotate"]).1["revoked"], Value::Null);
    assert_ne!(sandbox.secret(), old);
    assert_eq!(sandbox.steer(&["send", "hello", "--timeout", "0.1"]).0, 1);
    assert_eq!(sandbox.steer(&["status"]).1["tasks"]["queued"], 1);
}

#[test]
fn a_second_sandbox_is_refused_and_a_killed_one_is_not_found() {
    let mut sandbox = SandboxProcess::start();
    let secret = sandbox.secret();
    let (code, second) = sandbox.steer(&[]);
    assert!(
        code == 3
            && second["error"]
                .as_str()
                .unwrap()
                .contains("already running"),
        "{second}"
    );
    assert_eq!(sandbox.secret(), secret);

    sandbox.kill();
    let (code, status) = sandbox.steer(&["status"]);
    assert!(
        code == 3
            && status["error"]
                .as_str()
                .unwrap()
                .contains("no sandbox is running"),
        "{status}"
    );
}

#[test]
fn the_controls_need_the_key() {
    let sandbox = SandboxProcess::start();
    let note = sandbox.dir.path().join("sandbox-control.json");
    let mut address: Value = serde_json::from_slice(&fs::read(&note).unwrap()).unwrap();
    address["key"] = sandbox.secret().into();
    fs::write(&note, address.to_string()).unwrap();
    let (code, refusal) = sandbox.steer(&["revoke"]);
    assert!(
        code == 3 && refusal["error"].as_str().unwrap().contains("401"),
        "{refusal}"
    );
}

#[test]
fn an_ask_can_be_withdrawn_once_and_read_back_can_be_turned_on_and_off() {
    let sandbox = SandboxProcess::start();
    let (_, ask) = sandbox.steer(&["ask", "hello", "--no-wait"]);
    let id = ask["id"].as_str().unwrap();
    let (code, overview) = sandbox.steer(&["withdraw", id]);
    assert_eq!((code, &overview["tasks"]["queued"]), (0, &json!(0)));
    assert_eq!(sandbox.steer(&["withdraw", id]).0, 1);
    assert_eq!(
        sandbox.steer(&["delivery", "failed"]).1["delivery"],
        "failed"
    );
    assert_eq!(
        sandbox.steer(&["delivery", "off"]).1["delivery"],
        Value::Null
    );
}

#[tokio::test]
async fn send_shows_the_answer_without_obeying_it() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let send = tokio::process::Command::from(command(sandbox.dir(), &["send", "hello"])).output();
    let answer = async {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let poll = client
            .get(format!("{}/v1/tasks?wait=30", sandbox.url()))
            .bearer_auth(sandbox.secret());
        let batch: Value = poll.send().await.unwrap().json().await.unwrap();
        let result = client
            .post(format!("{}/v1/results", sandbox.url()))
            .bearer_auth(sandbox.secret());
        result
            .json(&json!({"id": batch["tasks"][0]["id"], "body": "hi\n\u{1b}[2J"}))
            .send()
            .await
            .unwrap();
    };
    let Output { status, stdout, .. } = tokio::join!(send, answer).0.unwrap();
    assert_eq!(
        (status.code(), String::from_utf8(stdout).unwrap().as_str()),
        (Some(0), "hi\n\\u{1b}[2J\n")
    );
}
