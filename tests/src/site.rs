//! A scratch home and workspace, and the bridge processes that run in it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gateway_classifier::gateway::{self, Assessment};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use remote_gateway_bridge::sandbox::Sandbox;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, test_kill_process, waitid,
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// How long a test waits for what should take a moment, on a machine that may be very busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Whether a process that is not the test's own child runs. Linux may keep a dead one until init reaps it.
pub fn is_running(pid: u32) -> bool {
    let is_zombie =
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    Pid::from_raw(pid.cast_signed()).is_some_and(|pid| test_kill_process(pid).is_ok()) && !is_zombie
}

/// The Python bridge, where `.ci/peers` installs it.
pub const PYTHON: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../target/peers/0.6.1/bin/ag2-sparrow"
);

/// A `PYTHONPATH` that keeps the Python bridge out of the account's real home. Every [`Site`] has it.
pub const SCRATCH_ACCOUNT_HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/account-home");

/// A directory that is both `HOME` and the workspace, with the whole environment for a bridge in it.
pub struct Site {
    directory: TempDir,
    /// The environment. Nothing else is inherited but `PATH`.
    pub env: BTreeMap<String, OsString>,
}

impl Default for Site {
    /// A site with its directories set, and no credential.
    fn default() -> Self {
        let directory = tempfile::tempdir().expect("a scratch directory");
        let mut site = Self {
            env: BTreeMap::new(),
            directory,
        };
        site.set("HOME", site.path(""));
        site.set(
            "REMOTE_BRIDGE_BINDING_KEY",
            site.path(".config/ag2-sparrow/binding.key"),
        );
        for (name, directory) in [("TASK", "tasks"), ("RESULT", "results"), ("STATE", "state")] {
            site.set(&format!("AGENT_CONNECT_{name}_DIR"), site.path(directory));
        }
        site.set("PYTHONPATH", SCRATCH_ACCOUNT_HOME);
        site
    }
}

impl Site {
    /// A site for a sandbox.
    pub fn on(sandbox: &Sandbox) -> Self {
        let mut site = Self::default();
        for (name, value) in sandbox.bridge_env(&site.path("")) {
            site.set(name, value);
        }
        site
    }

    /// A site for any gateway, with a made-up secret of its own in the file `token`.
    pub fn at(url: &str) -> Self {
        let mut site = Self::default();
        site.write(
            "token",
            format!(
                "REMOTE_TASK_TOKEN={url}|made-up-{:016x}\n",
                fastrand::u64(..)
            ),
        );
        site.set("REMOTE_TASK_TOKEN_FILE", site.path("token"));
        site
    }

    /// Sets a variable for the processes started from now on.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    /// The directory.
    pub fn root(&self) -> &Path {
        self.directory.path()
    }

    /// A path in it.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    /// Publishes a file by rename, making its directory.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let (path, staged) = (
            self.path(relative),
            self.path(&format!(".{}.tmp", fastrand::u64(..))),
        );
        fs::create_dir_all(path.parent().expect("a parent")).expect("a directory");
        let content = content.as_ref();
        uninherited(|| fs::write(&staged, content))
            .and_then(|()| fs::rename(&staged, path))
            .expect("a file");
    }

    /// A file's text, if it exists.
    pub fn read(&self, relative: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(self.path(relative)).ok()?).into_owned())
    }

    /// A file as JSON, or null.
    pub fn json(&self, relative: &str) -> Value {
        self.read(relative)
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default()
    }

    /// The names of the files in a directory, sorted, without hidden ones.
    pub fn list(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative))
            .into_iter()
            .flatten()
            .flatten();
        let files = entries
            .filter(|entry| !entry.path().is_dir())
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = files.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    /// The default instance's status record, or null.
    pub fn status(&self) -> Value {
        self.json("state/gateway-status.json")
    }

    /// What a consumer makes of it now.
    pub fn verdict(&self) -> Assessment {
        gateway::check(
            &self.path("state/gateway-status.json"),
            SystemClock.unix_now(),
        )
    }

    /// Makes the status record and the lock's stamp older by this much time awake, as no test can wait that long.
    pub fn age_while_awake(&self, seconds: f64) {
        let (mut status, mut stamp) = (self.status(), self.json("state/gateway-status.lock"));
        for reading in [&mut status["awake"]["seconds"], &mut stamp["seconds"]] {
            *reading = (reading.as_f64().expect("a reading") - seconds).into();
        }
        // In place, since a new file would be another lock.
        fs::write(self.path("state/gateway-status.lock"), stamp.to_string()).expect("a stamp");
        self.write("state/gateway-status.json", status.to_string());
    }

    /// Waits until the status has this `state`, and gives that record.
    pub async fn until_state(&self, state: &str) -> Value {
        eventually(&format!("the state {state}"), || {
            Some(self.status()).filter(|status| status["state"] == state)
        })
        .await
    }

    /// Waits until a task is queued, and gives its file's text.
    pub async fn until_task(&self, id: &str) -> String {
        eventually(&format!("the task file of {id}"), || {
            self.read(&format!("tasks/{id}.txt"))
        })
        .await
    }

    /// A command with this site's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs(&self.env);
        command.current_dir(self.root()).stdin(Stdio::null());
        command
    }

    /// Starts a bridge.
    pub fn start(&self, program: impl AsRef<OsStr>) -> Process {
        self.spawn(self.command(program))
    }

    /// Starts the Python bridge, which takes this site for the account's home.
    pub fn start_python(&self) -> Process {
        assert!(Path::new(PYTHON).exists(), "run .ci/peers first");
        self.start(PYTHON)
    }

    /// Starts a command, with its output going to a log of its own.
    pub fn spawn(&self, mut command: Command) -> Process {
        let log = self.path(&format!(".output-{}", fastrand::u64(..)));
        let file = File::create(&log).expect("a log");
        command
            .stdout(file.try_clone().expect("a second handle"))
            .stderr(file);
        Process {
            child: command.spawn().expect("a process"),
            log,
        }
    }
}

/// A child process. Dropping it ends it, and shows its output if the test is failing.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Its id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits until it has printed this, and gives all that it has. A bridge's log has a thread of its own, so a line
    /// can come after any other sign of its event. Lines keep their order.
    pub async fn until_logged(&self, text: &str) -> String {
        eventually(&format!("{text:?} in the log"), || {
            Some(self.log()).filter(|log| log.contains(text))
        })
        .await
    }

    /// Sends it SIGSTOP or SIGKILL, and waits until that has reached every thread. It is not reaped.
    pub fn halt(&mut self, signal: Signal) {
        self.signal(signal);
        let halted = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), halted).expect("a child");
    }

    /// Sends it a signal, if it still runs.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).expect("a signal");
        }
    }

    /// Whether it still runs.
    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    /// Waits for it to exit, and gives its code. `None` if a signal ended it.
    pub async fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to exit", || self.exit_status())
            .await
            .code()
    }

    /// Sends SIGTERM, and gives the exit code.
    pub async fn stop(&mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.exit_code().await
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().expect("an exit");
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.pid(), self.log());
        }
    }
}

/// Runs `write` where no child can inherit the files that it opens.
///
/// A child that another test is just starting has this process's files open for a moment. A script cannot be run
/// meanwhile, and a bridge takes a result for unfinished.
pub fn uninherited<T: Send>(write: impl FnOnce() -> T + Send) -> T {
    let alone = || {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "no safe wrapper has close_range")]
        // SAFETY: this new thread gets a table of descriptors of its own, and uses none from the one that it leaves.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_UNSHARE,
            );
        }
        write()
    };
    std::thread::scope(|scope| scope.spawn(alone).join()).expect("no panic")
}

/// Waits until the sandbox has seen an ended bridge hang up. Until then, it would lease a new task to that one's poll.
pub async fn until_hung_up(sandbox: &Sandbox) {
    until("the last poll to end", || sandbox.traffic().concurrent == 0).await;
}

/// Looks until `look` finds something. Panics, naming `what`, after [`PATIENCE`].
pub async fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Waits until `holds`. Panics, naming `what`, after [`PATIENCE`].
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(())).await;
}

/// Awaits `future`. Panics after [`PATIENCE`].
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .expect("it should have happened by now")
}

/// A result as the gateway gets it: with the keys that every one has.
pub fn as_posted(mut result: Value) -> Value {
    result["capabilities"] = serde_json::json!(["voice-outcome-v1"]);
    result["dm_only"] = false.into();
    result
}

/// A loopback port that refuses connections, and that no other test can take meanwhile.
///
/// It is the near end of a connection. A port that is only bound would do on Linux, but macOS drops what is sent to one.
pub struct ClosedPort {
    /// Where it is.
    pub address: SocketAddr,
    ends: [TcpStream; 2],
}

impl ClosedPort {
    /// Takes a free port.
    pub async fn new() -> io::Result<Self> {
        let (listener, near) = (
            TcpListener::bind("127.0.0.1:0").await?,
            TcpSocket::new_v4()?,
        );
        near.set_reuseaddr(true)?;
        near.bind(([127, 0, 0, 1], 0).into())?;
        let near = near.connect(listener.local_addr()?).await?;
        Ok(Self {
            address: near.local_addr()?,
            ends: [near, listener.accept().await?.0],
        })
    }

    /// Starts to listen on it.
    pub async fn open(self) -> io::Result<TcpListener> {
        let listener = TcpListener::bind(self.address).await;
        drop(self.ends);
        listener
    }
}
