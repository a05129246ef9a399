//! The shims, the stamp and the host label, in a stand-in for sutando's layout.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use bridge_tests::site::{PYTHON, Process, Site, eventually, until};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use serde_json::json;

use super::gateway::{Route, task};
use super::rig::Rig;
use crate::BRIDGE;

const SHIM: &str = "sutando/src/remote-gateway-bridge.py";
const WORKSPACE: &str = "work: space";
const KEY_FILE: &str = "state/auth/task-hmac.key";
const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
/// Checks a task file's stamp with Python's own HMAC.
const VERIFY: &str = "import hmac, sys
first, stamp, rest = open(sys.argv[1], 'rb').read().split(b'\\n', 2)
tag = hmac.new(bytes.fromhex(sys.argv[2]), first + b'\\n' + rest, 'sha256').hexdigest()
assert stamp.decode() == 'envelope_hmac: v1:' + tag";

/// Writes a shim that runs `binary` by a path which would break out of a careless string.
fn install(site: &Site, which: &str, binary: &str, at: &str) {
    let link = site.path("a \"b' \\n\n{é} $(c) @BINARY@");
    symlink(binary, &link).unwrap();
    let mut shim = site.command(BRIDGE);
    let printed = shim.args(["shim", which, "--binary"]).arg(link).output();
    site.write(at, printed.unwrap().stdout);
}

pub(super) fn python(site: &Site, args: &[impl AsRef<OsStr>]) -> Command {
    // A version manager's launcher needs the real home, so ask for the interpreter itself.
    let asked = Command::new("python3")
        .args(["-c", "import sys; print(sys.executable, end='')"])
        .output();
    let mut command = site.command(String::from_utf8(asked.unwrap().stdout).unwrap());
    command.args(args);
    command
}

fn command_line(process: &Process) -> String {
    if let Ok(line) = fs::read_to_string(format!("/proc/{}/cmdline", process.pid())) {
        return line.replace('\0', " ").trim().to_owned();
    }
    let pid = process.pid().to_string();
    let listed = Command::new("ps")
        .args(["-wwo", "args=", "-p", &pid])
        .output();
    String::from_utf8_lossy(&listed.unwrap().stdout)
        .trim()
        .to_owned()
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_bridge_shim_serves_the_hosts_workspace_under_the_hosts_name() {
    let rig = Rig::new().await;
    let inside = |path: &str| format!("{WORKSPACE}/{path}");
    rig.write(
        "sutando/scripts/sutando-config.sh",
        format!("[ \"$1\" = workspace ] && echo \"$HOME/{WORKSPACE}\""),
    );
    for file in ["notes/a.md", "docs/b.md", "private/c.md"] {
        rig.write(&inside(file), "text");
    }
    install(&rig, "bridge", BRIDGE, SHIM);
    let mut bridge = rig.spawn(python(&rig, &[SHIM]));

    let text = format!(
        "[remote-media: {}/v1/media/ok name=a.txt]",
        rig.gateway.url()
    );
    rig.queue(&task("task-1", &text)).await;
    let file = eventually("the task", || rig.read(&inside("tasks/task-1.txt"))).await;
    assert!(file.contains(&inside("data/remote-media/")), "{file}");
    let key = rig.read(&inside(KEY_FILE)).unwrap();
    let mut verify = python(&rig, &["-c", VERIFY, &inside("tasks/task-1.txt"), &key]);
    assert!(key.len() == 64 && verify.status().unwrap().success());
    let mode = rig.path(&inside(KEY_FILE)).metadata().unwrap().mode();
    assert_eq!(mode & 0o777, 0o600);

    let script = rig.path(SHIM).canonicalize().unwrap();
    assert_eq!(Path::new(&command_line(&bridge)), script);
    let status = || rig.json(&inside("state/gateway-status.json"));
    until("the status", || status()["state"] == "serving").await;
    assert_eq!(status()["runtime"]["entrypoint"], json!(script));

    let markers = ["notes/a.md", "docs/b.md", "private/c.md"]
        .map(|file| format!("[file: ~/{}]", inside(file)));
    rig.write(&inside("results/task-1.txt"), markers.join("\n") + "\nhere");
    let answer = rig.request(Route::Result, "task-1").await.to_string();
    assert!(answer.contains("c.md (path not allowlisted)"), "{answer}");
    assert_eq!(rig.gateway.seen(&[Route::Upload]).len(), 2);
    assert_eq!(bridge.stop().await, Some(0));
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_bridge_shim_allows_the_hosts_other_directories_unless_they_hold_a_secret() {
    const PLAIN: [&str; 3] = [
        "memory/notes/a.md",
        "Desktop/iclr-backups/b.md",
        "Documents/sutando-launch-assets/c.md",
    ];
    const GUARDED: [&str; 4] = [
        "ws/state/d.md",
        "ws/state/auth/e.md",
        "memory/notes/key",
        "f.md",
    ];
    for (variable, memory, is_guarded, files) in [
        ("SUTANDO_MEMORY_DIR", "~/memory", false, &PLAIN[..]),
        ("SUTANDO_PRIVATE_DIR", "memory", false, &PLAIN),
        ("SUTANDO_MEMORY_DIR", "~/memory", true, &GUARDED),
        // Split at its colon, this would allow the home directory.
        ("SUTANDO_MEMORY_DIR", "~/:memory", true, &GUARDED),
    ] {
        let mut rig = Rig::new().await;
        rig.set(variable, memory);
        rig.write("sutando/scripts/sutando-config.sh", "echo \"$HOME/ws\"");
        for file in files.iter().chain(&["memory/beside.md"]) {
            rig.write(file, "text");
        }
        if is_guarded {
            symlink(".", rig.path("ws/notes")).unwrap();
            symlink("state/auth", rig.path("ws/docs")).unwrap();
            let key = rig.path("memory/notes/key");
            rig.set("REMOTE_BRIDGE_BINDING_KEY", key);
        }
        install(&rig, "bridge", BRIDGE, SHIM);
        let bridge = rig.spawn(python(&rig, &[SHIM]));
        rig.queue(&task("task-1", "hello")).await;
        eventually("the task", || rig.read("ws/tasks/task-1.txt")).await;

        let markers = Vec::from_iter(files.iter().map(|file| format!("[file: ~/{file}]")));
        let answer = markers.join("\n") + "\n[file: ~/memory/beside.md]\nhere";
        rig.write("ws/results/task-1.txt", answer);
        let answer = rig.request(Route::Result, "task-1").await.to_string();
        let sent = if is_guarded { 0 } else { files.len() };
        let refused = answer.matches("not allowlisted").count();
        assert_eq!(refused, files.len() + 1 - sent, "{answer}");
        assert_eq!(rig.gateway.seen(&[Route::Upload]).len(), sent);
        assert_eq!(bridge.log().contains("may not attach"), is_guarded);
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_bridge_shim_guesses_no_workspace() {
    let rig = Rig::new().await;
    install(&rig, "bridge", BRIDGE, SHIM);
    for script in ["echo \"$HOME\"; exit 1", "true"] {
        rig.write("sutando/scripts/sutando-config.sh", script);
        let mut bridge = rig.spawn(python(&rig, &[SHIM]));
        assert_eq!(bridge.exit_code().await, Some(1));
        assert!(bridge.log().contains("named no workspace"));
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_watch_shim_keeps_the_command_line_that_the_launcher_looks_for() {
    let site = Site::default();
    let line =
        "src/core-input-watch.py --socket none.sock --tmux false --no-gateway --out out.json";
    let args: Vec<_> = line.split(' ').collect();
    let watcher = env!("CARGO_BIN_EXE_input-watch-under-test");
    install(&site, "watch", watcher, args[0]);
    let watcher = site.spawn(python(&site, &args));
    until("the watcher's file", || site.path("out.json").exists()).await;
    assert_eq!(command_line(&watcher), line);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_task_is_stamped_while_the_key_is_good_and_the_key_never_leaves() {
    let mut rig = Rig::new().await;
    rig.write(KEY_FILE, &KEY[1..]);
    rig.set("REMOTE_BRIDGE_ATTACH_ROOTS", "state");
    rig.start();
    rig.queue(&task("task-1", "hello")).await;
    assert!(!rig.until_task("task-1").await.contains("envelope_hmac"));
    until("a warning", || rig.log().contains("not 64 hex digits")).await;

    rig.write(KEY_FILE, format!("{KEY}\n"));
    rig.queue(&task("task-2", "héllo\nagain")).await;
    rig.until_task("task-2").await;
    let mut verify = python(&rig, &["-c", VERIFY, "tasks/task-2.txt", KEY]);
    assert!(verify.status().unwrap().success());

    fs::hard_link(rig.path(KEY_FILE), rig.path("results/linked")).unwrap();
    let answer = format!("here [file: ~/{KEY_FILE}] [file: ~/results/linked]");
    rig.write("results/task-2.txt", answer);
    let answer = rig.request(Route::Result, "task-2").await.to_string();
    assert_eq!(answer.matches("not allowlisted").count(), 2, "{answer}");
    assert!(rig.gateway.seen(&[Route::Upload]).is_empty() && !rig.log().contains(&KEY[1..]));
}

#[tokio::test]
async fn a_stamped_task_is_read_back_with_no_ledger_and_by_exec() {
    let mut rig = Rig::new().await;
    rig.write(KEY_FILE, KEY);
    rig.start();
    rig.queue(&task("task-1", "hello")).await;
    assert!(rig.until_task("task-1").await.contains("envelope_hmac"));
    rig.kill();
    let mut ledger = rig.list("state");
    ledger.retain(|name| name.contains("ledger"));
    assert!(!ledger.is_empty());
    for name in ledger {
        fs::remove_file(rig.path("state").join(name)).unwrap();
    }

    // Only the owner's task reaches the command bare.
    let mut run = rig.command(BRIDGE);
    run.args(["run", "--exec", "cat"]);
    let _bridge = rig.spawn(run);
    assert_eq!(rig.request(Route::Result, "task-1").await["body"], "hello");
}

#[tokio::test]
async fn a_dead_bridges_lock_under_the_host_label_is_taken_at_once() {
    const LOCK: &str = "state/locks/gateway-bridge.lock";
    let mut rig = Rig::new().await;
    let dead = json!({"pid": i32::MAX, "host": "the-label", "heartbeat_at": SystemClock.unix_now() as u64});
    rig.write(LOCK, dead.to_string());
    assert_eq!(rig.spawn(rig.command(BRIDGE)).exit_code().await, Some(75));

    rig.set("SUTANDO_HOST_LABEL", "the-label");
    rig.start();
    rig.until_state("serving").await;
    assert_eq!(rig.json(LOCK)["host"], "the-label");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn run_by_another_script_the_shim_serves_that_scripts_lane_and_ignores_its_arguments() {
    const CALLER: &str =
        "import runpy; runpy.run_path('sutando/src/remote-gateway-bridge.py', run_name='__main__')";
    // Directories that come with another state directory are left over from some other bridge.
    for (state, tasks) in [("state", "ws/tasks"), ("ws/state", "tasks")] {
        let mut rig = Rig::new().await;
        let state = rig.path(state);
        rig.set("AGENT_CONNECT_STATE_DIR", state);
        rig.write("sutando/scripts/sutando-config.sh", "echo \"$HOME/ws\"");
        install(&rig, "bridge", BRIDGE, SHIM);
        rig.write("caller.py", CALLER);
        let bridge = rig.spawn(python(&rig, &["caller.py", "agents/a.bridge/worker.json"]));
        rig.queue(&task("task-1", "hello")).await;
        assert_eq!(rig.list(tasks), ["task-1.txt"]);
        assert!(command_line(&bridge).ends_with(SHIM));
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_heartbeat_has_the_hosts_row_and_calls_a_stopped_core_offline() {
    const SNAPSHOT: &str = "def snapshot(workspace):
    reason = (workspace / 'reason').read_text()
    core = dict(role='core', id='core', alive=False, motion='unknown', condition='abnormal', reason=reason, since=5)
    return {'agents': [{'role': 'worker'}, core]}";
    let mut rig = Rig::new().await;
    rig.set("SUTANDO_HOST_LABEL", "this-mac");
    rig.write("sutando/scripts/sutando-config.sh", "echo \"$HOME/it's\"");
    rig.write("sutando/src/health_snapshot.py", SNAPSHOT);
    rig.write("it's/reason", "Needs login!");
    let status = "it's/state/core-status.json";
    rig.write(status, r#"{"status": "running", "step": "a build"}"#);
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(5);
    let status = fs::File::open(rig.path(status)).unwrap();
    status.set_modified(earlier).unwrap();
    rig.write("it's/state/cores/this-mac.stopped", "");
    rig.write("it's/state/cores/another-mac.alive", "");
    install(&rig, "bridge", BRIDGE, SHIM);
    let _bridge = rig.spawn(python(&rig, &[SHIM]));

    let beats = || rig.gateway.bodies(Route::Heartbeat);
    let row = || beats().iter().find_map(|beat| beat.get("health").cloned());
    assert_eq!(
        eventually("a row", row).await,
        json!({"alive": false, "motion": "unknown", "condition": "abnormal", "reason": "needs-login", "since": 5})
    );
    for beat in beats() {
        assert_eq!(
            json!([beat["status"], beat["step"]]),
            json!(["offline", null])
        );
    }
}

#[tokio::test]
#[ignore = "needs .ci/peers"]
async fn the_python_bridges_lock_module_proves_who_holds_a_lane() {
    const PROVE: &str = "import sys
from ag2_sparrow import workspace_lock as lock
print(lock.lease_process(lock.read_lease('gateway-bridge.dev', sys.argv[1])), end='')";
    let mut rig = Rig::new().await;
    rig.set("GATEWAY_INSTANCE", "dev");
    let bridge = rig.spawn(rig.command(BRIDGE));
    rig.queue(&task("task-1", "hello")).await;
    let mut prove = rig.command(Path::new(PYTHON).with_file_name("python"));
    let said = prove.args(["-c", PROVE]).arg(rig.root()).output().unwrap();
    assert_eq!(said.stdout, bridge.pid().to_string().as_bytes(), "{said:?}");
}

/// A shell that is process 1 of a namespace stands in for launchd.
#[tokio::test]
#[ignore = "needs root or user namespaces"]
async fn a_signal_has_launchds_own_child_restarted_and_a_second_bridge_does_not() {
    const LAUNCHD: &str = r#""$0" & until grep -qs serving state/gateway-status.json; do sleep 0.1; done
        "$0"; held=$?; kill $!; wait $!; echo "$held $?" >codes"#;
    for (name, value, codes) in [
        ("SUTANDO_BRIDGE_RESTART_OWNER", "launchd", "0 143\n"),
        ("XPC_SERVICE_NAME", "com.sutando.gateway-bridge", "0 143\n"),
        ("XPC_SERVICE_NAME", "0", "75 0\n"),
    ] {
        let mut rig = Rig::new().await;
        rig.set(name, value).set("REMOTE_BRIDGE_ENTRYPOINT", SHIM);
        let mut unshare = rig.command("unshare");
        unshare
            .args([
                "--map-current-user",
                "--pid",
                "--kill-child",
                "--mount-proc",
            ])
            .args(["sh", "-c", LAUNCHD, BRIDGE]);
        rig.spawn(unshare).exit_code().await;
        assert_eq!(rig.read("codes").unwrap(), codes, "{name}");
    }
}
