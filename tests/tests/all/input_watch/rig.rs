//! A scratch workspace, a scripted or real tmux, and a running `input-watch watch`.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::input_watch;

pub const SCRIPTED_TMUX: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/all/input_watch/scripted-tmux"
);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    // It may have exited already.
    let _ = kill_process(Pid::from_raw(pid as i32).expect("a process id"), signal);
}

pub fn stdin(text: &str) -> File {
    let mut file = tempfile::tempfile().expect("a scratch file");
    file.write_all(text.as_bytes())
        .and_then(|()| file.rewind())
        .expect("a writable file");
    file
}

/// A scratch directory that is both a workspace and the "socket" of the scripted tmux.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().expect("a scratch directory"))
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().expect("a UTF-8 path")
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    /// Replaces a file in one step, since `watch` may be reading it.
    pub fn write(&self, name: &str, text: &str) {
        let (path, draft) = (PathBuf::from(self.path(name)), self.path("draft"));
        fs::create_dir_all(path.parent().expect("a parent")).expect("a directory");
        fs::write(&draft, text)
            .and_then(|()| fs::rename(&draft, path))
            .expect("a writable file");
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The names in a directory, sorted. None if it is not there.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory))
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<_> = entries
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    pub fn set_mtime(&self, name: &str, mtime: f64) {
        let time = UNIX_EPOCH + Duration::from_secs_f64(mtime);
        File::open(self.path(name))
            .and_then(|file| file.set_modified(time))
            .expect("a settable mtime");
    }

    /// Makes the scripted tmux answer `has-session` with `present`, `absent` or `unknown`.
    pub fn script_session(&self, presence: &str) {
        let script = match presence {
            "present" => "exit 0",
            "absent" => "echo \"can't find session: core\" >&2; exit 1",
            _ => "echo 'server exited unexpectedly' >&2; exit 1",
        };
        self.write("has-session.sh", script);
    }

    pub fn script_screen(&self, screen: Option<&str>) {
        self.write("list-panes.sh", "echo '%0 0 0 '");
        self.write("show-environment.sh", "echo 'unknown variable' >&2; exit 1");
        self.write("screen", screen.unwrap_or_default());
        self.write(
            "capture-pane.sh",
            if screen.is_some() {
                "cat \"$3/screen\""
            } else {
                "exit 1"
            },
        );
    }

    /// An `input-watch` command that asks the scripted tmux.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = input_watch(args);
        command.args(["--tmux", SCRIPTED_TMUX, "--socket", self.root()]);
        command
    }
}

/// A real tmux server on a socket of its own, with its panes numbered in the order they start.
pub struct Server {
    pub socket: String,
    pid: u32,
    _directory: Scratch,
}

impl Server {
    /// Starts with one session, whose command is `script`.
    pub fn start(session: &str, script: &str) -> Self {
        let directory = Scratch::new();
        let socket = directory.path("my socket");
        directory.write(
            "tmux.conf",
            "set -g base-index 1\nset -g default-shell /bin/sh\n",
        );
        let config = directory.path("tmux.conf");
        let pid = tmux(
            &socket,
            &[
                "-f",
                &config,
                "new-session",
                "-dP",
                "-F",
                "#{pid}",
                "-s",
                session,
                script,
            ],
        );
        Self {
            socket,
            pid: pid.trim().parse().expect("the server's process id"),
            _directory: directory,
        }
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        tmux(&self.socket, args)
    }

    pub fn freeze(&self) -> Frozen<'_> {
        signal(self.pid, Signal::STOP);
        Frozen(self)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = input_watch(args);
        command.args(["--socket", &self.socket]);
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Command::new("tmux")
            .args(["-S", &self.socket, "kill-server"])
            .output();
    }
}

/// Thaws the server when dropped.
pub struct Frozen<'a>(&'a Server);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        signal(self.0.pid, Signal::CONT);
    }
}

#[track_caller]
fn tmux(socket: &str, args: &[&str]) -> String {
    let output = Command::new("tmux")
        .env_remove("TMUX")
        .args(["-u", "-S", socket])
        .args(args)
        .output()
        .expect("tmux");
    assert!(output.status.success(), "tmux {args:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A running `input-watch watch`.
pub struct Watch {
    child: Child,
    out: PathBuf,
    printed: File,
}

impl Watch {
    pub fn start(command: &mut Command, out: impl AsRef<Path>) -> Self {
        let (out, printed) = (out.as_ref().to_owned(), stdin(""));
        let stream = || printed.try_clone().expect("a second handle");
        command
            .arg("--out")
            .arg(&out)
            .stdin(Stdio::null())
            .stdout(stream())
            .stderr(stream());
        Self {
            child: command.spawn().expect("input-watch starts"),
            out,
            printed,
        }
    }

    /// Null until the first tick. A file that is there must parse.
    pub fn record(&self) -> Value {
        fs::read(&self.out).map_or(Value::Null, |json| {
            serde_json::from_slice(&json).expect("a whole file")
        })
    }

    #[track_caller]
    pub fn wait_for(&self, state: &str) {
        wait_until(state, || self.record()["state"] == state);
    }

    /// Differs whenever `core-supervisor.json` has been replaced, even by the same text.
    pub fn version(&self) -> Option<(u64, i64, i64)> {
        version(&self.out)
    }

    /// Waits until a tick has both begun and ended after this call.
    pub fn wait_a_whole_tick(&self) {
        let heartbeat = PathBuf::from(self.out.to_string_lossy().replace(".json", "-heartbeat"));
        for _ in ["the tick in progress", "the next"] {
            let before = version(&heartbeat);
            wait_until("a tick ends", || version(&heartbeat) != before);
        }
    }

    /// Sends SIGTERM, and expects exit 0 from a process that never printed.
    #[track_caller]
    pub fn stop(&mut self) {
        signal(self.child.id(), Signal::TERM);
        assert_eq!(self.wait_for_exit(), Some(0));
        assert_eq!(self.printed.metadata().expect("a file").len(), 0);
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        wait_until("watch exits", || {
            self.child.try_wait().expect("a child").is_some()
        });
        self.child.wait().expect("a child").code()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn version(path: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(path)
        .ok()
        .map(|found| (found.ino(), found.mtime(), found.mtime_nsec()))
}
