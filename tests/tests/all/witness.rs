//! `remote-gateway-bridge witness`, on good bridges, bad ones, and a gateway in another process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use regex::Regex;
use remote_gateway_bridge::sandbox::AGENT_ID;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::sandbox::command::SandboxProcess;

const PROGRAM: &str = env!("CARGO_BIN_EXE_remote-gateway-bridge-under-test");
const SECRET: &str = "sandbox-[0-9a-f]{40}";

/// A finished run with `--json` and `--out`.
struct Run {
    code: i32,
    report: Value,
    progress: String,
    out: TempDir,
}

impl Run {
    /// Also checks that no output holds a credential.
    fn of(arrange: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let out = TempDir::new().expect("a directory");
        let output = arrange(witness().arg("--out").arg(out.path()))
            .output()
            .expect("it runs");
        let (stdout, progress) = (
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        let files = fs::read_dir(out.path()).expect("a listing").flatten();
        let written: String = files
            .map(|file| fs::read_to_string(file.path()).expect("text"))
            .collect();
        let everything = format!("{stdout}{progress}{written}");
        assert!(
            !Regex::new(SECRET).expect("a pattern").is_match(&everything),
            "{everything}"
        );
        let report =
            serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("no report: {progress}"));
        Self {
            code: output.status.code().expect("an exit code"),
            report,
            progress: progress.into_owned(),
            out,
        }
    }

    fn each(&self, list: &str, key: &str) -> Vec<Value> {
        self.report[list]
            .as_array()
            .expect("a list")
            .iter()
            .map(|item| item[key].clone())
            .collect()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.out.path().join(name)).expect("a report")
    }

    #[track_caller]
    fn assert_passed(&self) {
        assert_eq!(
            (self.code, &self.report["passed"]),
            (0, &Value::Bool(true)),
            "{}",
            self.progress
        );
        assert_eq!(self.each("steps", "passed"), [true; 6]);
    }

    #[track_caller]
    fn assert_could_not_run(&self, why: &str) {
        assert_eq!(
            (self.code, &self.report["passed"]),
            (3, &Value::Bool(false)),
            "{}",
            self.progress
        );
        assert!(self.progress.contains(why), "{}", self.progress);
        assert!(
            self.each("steps", "outcome")
                .iter()
                .all(|outcome| outcome == "not_observed"),
            "{}",
            self.progress
        );
    }
}

fn witness() -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["witness", "--json"]).stdin(Stdio::null());
    command
}

fn live<'a>(command: &'a mut Command, gateway: &SandboxProcess) -> &'a mut Command {
    command
        .args([
            "--live",
            "--throwaway",
            "--agent-id",
            AGENT_ID,
            "--token-file",
        ])
        .arg(gateway.token_file())
}

#[test]
fn ours_passes_whatever_the_users_shell_holds() {
    let home = TempDir::new().unwrap();
    let settings = [
        ("GATEWAY_INSTANCE", "mine"),
        ("REMOTE_TASK_URL", "not a URL"),
        ("REMOTE_REENROLL", "off"),
    ];
    let run = Run::of(|command| {
        command
            .envs(settings)
            .env("HOME", home.path())
            .env("TMPDIR", home.path())
    });
    run.assert_passed();
    assert_eq!(
        run.each("steps", "name"),
        [
            "restart",
            "blip",
            "revocation",
            "rotation",
            "relink",
            "accounting"
        ]
    );
    assert_eq!(
        run.each("interruptions", "name"),
        ["restart", "blip", "401", "403"]
    );
    assert_eq!(run.each("tasks", "runs"), [1; 6]);
    assert_eq!(run.report["subject"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(run.report["subject"]["version_from"], "heartbeat");
    assert!(run.each("timeline", "cause").contains(&"auth_403".into()));

    assert_eq!(
        serde_json::from_str::<Value>(&run.file("witness.json")).unwrap(),
        run.report
    );
    assert!(
        run.file("witness.md")
            .contains("| 3 | a revoked token reads down | passed |")
    );
    assert!(run.file("witness.svg").contains(">down</text>"));
    assert_eq!(
        fs::read_dir(home.path()).unwrap().count(),
        0,
        "it left files behind"
    );
}

#[test]
fn a_bridge_that_backs_off_in_an_auth_wait_and_repeats_a_task_is_caught() {
    // Our bridge, behind a loop that falsifies its status and publishes a finished task again.
    let script = r#"
        told="$AGENT_CONNECT_STATE_DIR"; real="$told.real"; tasks="$AGENT_CONNECT_TASK_DIR"
        while sleep 0.05; do
            status=$(tr -d ' \n' < "$real/gateway-status.json") || continue
            echo "$status" | sed '/"auth_wait"/s/"backoff_s":0/"backoff_s":30/' > "$told/.new"
            mv "$told/.new" "$told/gateway-status.json"
            for task in "$tasks"/archive/*.txt; do
                [ -f "$task" ] && mkdir "$told/repeated" && cp "$task" "$told/.task" && mv "$told/.task" "$tasks/${task##*/}"
            done
        done 2>/dev/null &
        AGENT_CONNECT_STATE_DIR="$real" exec "$0" run"#;
    let run = Run::of(|command| command.args(["--", "sh", "-c", script, PROGRAM]));
    assert_eq!(run.code, 1, "{}", run.progress);
    assert_eq!(
        run.each("steps", "passed")[1..],
        [true, false, true, false, false],
        "{}",
        run.progress
    );
    assert_eq!(run.each("tasks", "fate")[0], "doubled");
    assert!(run.progress.contains("backoff_s=30"), "{}", run.progress);
}

#[test]
fn a_bridge_that_dies_fails_and_its_last_words_are_shown_as_text_without_the_token() {
    let script = r#"printf '<b>\033[2J%s\n' "$REMOTE_TASK_TOKEN"; exit 7"#;
    let run = Run::of(|command| command.args(["--", "sh", "-c", script]));
    assert_eq!(run.code, 1, "{}", run.progress);
    assert_eq!(
        run.each("steps", "outcome")[..2],
        ["failed", "not_observed"]
    );
    assert!(
        run.progress.contains("exit status: 7") && run.progress.contains("/relay|[hidden]"),
        "{}",
        run.progress
    );
    assert!(!run.progress.contains('\u{1b}') && !run.file("witness.svg").contains("<b>"));
}

#[test]
fn it_leaves_nothing_running_however_it_is_stopped() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        // The pipe reads empty only when the bridge and its child have both ended.
        let dir = TempDir::new().unwrap();
        let pipe = dir.path().join("pipe");
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let mut command = witness();
        command.args([
            "--patience",
            "300",
            "--",
            "sh",
            "-c",
            r#"exec >"$0"; trap '' TERM; sleep 300 & echo up; wait"#,
        ]);
        command
            .arg(&pipe)
            .env("TMPDIR", dir.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut pipe = File::open(pipe).unwrap();
        pipe.read_exact(&mut [0; 3]).unwrap();

        kill_process(Pid::from_child(&child), signal).unwrap();
        let (closed, all_ended) = mpsc::channel();
        std::thread::spawn(move || closed.send(pipe.read(&mut [0]).unwrap()));
        assert_eq!(
            all_ended.recv_timeout(Duration::from_secs(60)),
            Ok(0),
            "after {signal:?}"
        );
        let code = child.wait().unwrap().code();
        if signal != Signal::KILL {
            assert_eq!(
                (code, fs::read_dir(dir.path()).unwrap().count()),
                (Some(3), 1)
            );
        }
    }
}

#[test]
fn live_passes_unattended_against_a_sandbox_in_another_process() {
    let gateway = SandboxProcess::start();
    let steer = |control: &str| format!(r#""$PROGRAM" sandbox --dir "$DIR" {control}"#);
    let run = Run::of(|command| {
        (live(command, &gateway)
            .env("PROGRAM", PROGRAM)
            .env("DIR", gateway.dir.path()))
        .args([
            "--send-command",
            &steer(r#"send --no-wait "$WITNESS_TEXT""#),
        ])
        .args([
            "--revoke-command",
            &steer(r#"revoke --status "$WITNESS_STATUS""#),
        ])
        .args([
            "--rotate-command",
            &steer(r#"rotate && cat "$DIR/sandbox-token" >&2"#),
        ])
        .args(["--approve-command", &steer(r#"approve "$WITNESS_CODE""#)])
    });
    run.assert_passed();
    assert_eq!(run.report["gateway"], gateway.banner["url"]);
    assert_eq!(gateway.steer(&["status"]).1["tasks"]["answered"], 6);
}

#[test]
fn live_asks_a_person_leaves_other_tasks_alone_and_never_passes_what_was_skipped() {
    let gateway = SandboxProcess::start();
    gateway.steer(&["send", "--no-wait", "not for the witness"]);
    let mut command = witness();
    live(&mut command, &gateway)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    let mut asked = Vec::new();
    for line in BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
    {
        if let Some((_, text)) = line.split_once("send it this message, once: ") {
            gateway.steer(&["send", "--no-wait", text]);
            writeln!(keyboard).unwrap();
            asked.push("send");
        } else if line.starts_with("Revoke the credential") {
            writeln!(keyboard, "skip").unwrap();
            asked.push("revoke");
        }
    }
    let output = child.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), asked),
        (Some(3), vec!["send", "send", "revoke"]),
        "{report}"
    );
    assert_eq!(
        (
            &report["steps"][1]["passed"],
            &report["steps"][2]["outcome"]
        ),
        (&true.into(), &"not_observed".into())
    );
    assert_eq!(gateway.steer(&["status"]).1["tasks"]["answered"], 2);
}

#[test]
fn what_it_cannot_run_exits_3() {
    let gateway = SandboxProcess::start();
    let missing = gateway.dir.path().join("missing");
    Run::of(|command| command.arg("--").arg(&missing))
        .assert_could_not_run("cannot start `missing`");
    Run::of(|command| {
        command
            .args(["--live", "--token-file"])
            .arg(gateway.token_file())
    })
    .assert_could_not_run("--throwaway");
    Run::of(|command| {
        command
            .args(["--live", "--throwaway", "--token-file"])
            .arg(&missing)
    })
    .assert_could_not_run("does not exist");
    let unwritable = witness()
        .arg("--out")
        .arg(gateway.token_file())
        .output()
        .unwrap();
    assert_eq!(unwritable.status.code(), Some(3));
    assert_eq!(gateway.steer(&["status"]).1["polls"], 0);
}

#[test]
fn a_live_gateway_that_does_not_play_its_part_is_not_held_against_the_bridge() {
    let gateway = SandboxProcess::start();
    Run::of(|command| live(command, &gateway)).assert_could_not_run("give --send-command");
    Run::of(|command| live(command, &gateway).args(["--send-command", "exit 9"]))
        .assert_could_not_run("status: 9");
    gateway.steer(&["revoke"]);
    Run::of(|command| live(command, &gateway))
        .assert_could_not_run("rejected the credential with 401");
    gateway.steer(&["outage"]);
    Run::of(|command| live(command, &gateway)).assert_could_not_run("HTTP 503");
}

#[test]
fn a_report_names_the_build_even_of_a_bridge_that_says_nothing() {
    let root = TempDir::new().unwrap();
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let git = |words: &str| {
        let mut git = Command::new("git");
        git.env_clear().current_dir(root.path()).args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
        ]);
        String::from_utf8(git.args(words.split(' ')).output().unwrap().stdout).unwrap()
    };
    let witness = |script: &str| {
        Run::of(|command| {
            command
                .args(["--label", "PR <7>", "--", "sh"])
                .arg(root.path().join(script))
        })
    };
    let package = "venv/lib/python3.9/site-packages/some_bridge-1.2.3.dist-info";
    write("bridge.sh", "exit 1\n");
    write("venv/bin/some-bridge", "exit 1\n");
    write(
        &format!("{package}/METADATA"),
        "Name: some-bridge\nVersion: 1.2.3\n",
    );
    write(
        &format!("{package}/entry_points.txt"),
        "[console_scripts]\nsome-bridge = some_bridge:main\n",
    );
    for words in ["init", "add .", "commit -m first"] {
        git(words);
    }
    let commit = git("rev-parse HEAD").trim().to_owned();

    let run = witness("bridge.sh");
    let digest = "0c6868c2c44f053619cef1cc383e1d530743b574ca192ace9168a9ccf46a86e3";
    let subject = serde_json::json!({
        "version": null, "version_from": null, "executable": "bridge.sh", "sha256": digest, "commit": commit, "dirty": false,
    });
    assert_eq!(run.report["subject"], subject);
    assert_eq!(
        [
            &run.report["label"],
            &run.report["mode"],
            &run.report["witness_version"]
        ],
        ["PR <7>", "sandbox", env!("CARGO_PKG_VERSION")]
    );
    for fact in ["PR <7>", digest, &commit, "REMOTE_TASK_POLL_WAIT=1"] {
        assert!(run.file("witness.md").contains(fact), "{fact}");
    }
    assert!(
        run.file("witness.svg").contains(&commit[..8]) && !run.file("witness.svg").contains("<7>")
    );

    // The checkout that an environment lies in says nothing of its packages, unless one was installed from it.
    let subject = &witness("venv/bin/some-bridge").report["subject"];
    assert_eq!(
        (&subject["version"], &subject["commit"]),
        (&"1.2.3".into(), &Value::Null)
    );
    let origin = serde_json::json!({"url": format!("file://{}", root.path().display()), "dir_info": {"editable": true}});
    write(&format!("{package}/direct_url.json"), &origin.to_string());
    let subject = &witness("venv/bin/some-bridge").report["subject"];
    assert_eq!(
        (&subject["commit"], &subject["dirty"]),
        (&commit.into(), &true.into())
    );
}

/// The controls: one release with the fault, one without, and ours.
mod controls {
    use super::*;

    fn within_45_seconds(release: Option<&str>) -> Run {
        let peers = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers");
        let bridge = release.map(|release| peers.join(release).join("bin/ag2-sparrow"));
        let began = Instant::now();
        let run = Run::of(|command| {
            command
                .env("PYTHONPATH", bridge_tests::site::SCRATCH_ACCOUNT_HOME)
                .arg("--")
                .args(bridge)
        });
        assert!(
            began.elapsed() < Duration::from_secs(45),
            "{}",
            run.progress
        );
        assert_eq!(
            run.report["subject"]["version"],
            release.unwrap_or(env!("CARGO_PKG_VERSION"))
        );
        run
    }

    #[test]
    #[ignore = "needs the Python bridges: run .ci/witness"]
    fn python_0_3_1_fails_at_step_3() {
        let run = within_45_seconds(Some("0.3.1"));
        assert_eq!(run.code, 1, "{}", run.progress);
        assert_eq!(
            run.each("steps", "outcome")[..3],
            ["passed", "passed", "failed"],
            "{}",
            run.progress
        );
        let lies = |reading: &Value| reading["verdict"] == "alive" && reading["action"] == "human";
        assert!(
            run.report["timeline"].as_array().unwrap().iter().any(lies),
            "{}",
            run.progress
        );
    }

    #[test]
    #[ignore = "needs the Python bridges: run .ci/witness"]
    fn python_0_6_1_passes() {
        within_45_seconds(Some("0.6.1")).assert_passed();
    }

    #[test]
    #[ignore = "runs beside the Python bridges: run .ci/witness"]
    fn ours_passes() {
        within_45_seconds(None).assert_passed();
    }
}
