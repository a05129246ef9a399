//! The promise in `docs/reliability.md`, on the built binary.
#![expect(
    clippy::unwrap_used,
    reason = "in a helper, as in a test, a panic is the report"
)]

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod crash;
mod disk;
mod limits;
mod network;
mod notices;
mod order;
mod process;
mod repeats;
mod results;
mod saved_files;
#[cfg(target_os = "linux")]
mod soak;
mod storm;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bridge_tests::hop::Hop;
use bridge_tests::site::{Process, Site, eventually, soon, until};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};
use serde_json::{Value, json};

use crate::BRIDGE;

/// Long enough for the bridge to have done what a test says that it does not do.
const A_WHILE: Duration = Duration::from_millis(600);

/// A sandbox, a hop in front of it, and a site for a bridge.
struct Rig {
    sandbox: Sandbox,
    hop: Hop,
    site: Site,
}

impl Rig {
    async fn new() -> Self {
        let sandbox = Sandbox::start(Options::default()).await.unwrap();
        let hop = Hop::before(&sandbox).await;
        Self {
            site: hop.site(&sandbox),
            sandbox,
            hop,
        }
    }

    /// Starts a bridge, and waits until it has polled.
    async fn start(&self) -> Process {
        let bridge = self.site.start(BRIDGE);
        let is_serving =
            |status: Value| status["pid"] == bridge.pid() && status["connected"] == true;
        until("the bridge to serve", || is_serving(self.site.status())).await;
        bridge
    }

    /// Serves a task, for the first time or again, and waits for its ack.
    async fn serve(&self, id: &str) {
        let before = self.acks(id);
        self.sandbox.send_batch([sandbox::task(id, "question")]);
        until(&format!("the ack of {id}"), || self.acks(id) > before).await;
    }

    fn acks(&self, id: &str) -> usize {
        self.sandbox.record(id).map_or(0, |task| {
            task.acks.iter().filter(|ack| ack.accepted).count()
        })
    }

    /// The body of each result that the sandbox got for a task.
    fn posted(&self, id: &str) -> Vec<String> {
        self.sandbox
            .record(id)
            .unwrap()
            .results
            .iter()
            .map(|result| result.body().to_owned())
            .collect()
    }

    fn write_result(&self, id: &str, text: impl AsRef<[u8]>) {
        self.site.write(&format!("results/{id}.txt"), text);
    }

    async fn answer(&self, id: &str) -> String {
        soon(self.sandbox.answer(id))
            .await
            .expect("an answer")
            .body()
            .to_owned()
    }

    /// Takes a task there and back.
    async fn carry(&self, id: &str) {
        self.serve(id).await;
        self.write_result(id, "answer");
        assert_eq!(self.answer(id).await, "answer");
    }

    /// Waits for a task's result to be set aside, and gives its text.
    async fn set_aside(&self, id: &str) -> String {
        let find = || {
            self.site
                .list("results/undelivered")
                .into_iter()
                .find(|name| name.starts_with(&format!("{id}-")))
        };
        let name = eventually(&format!("{id} to be set aside"), find).await;
        self.site
            .read(&format!("results/undelivered/{name}"))
            .unwrap()
    }
}

fn in_flight(site: &Site) -> Value {
    site.json("state/remote-task-inflight.json")
}

async fn until_landed(site: &Site) {
    until("every task to leave flight", || {
        in_flight(site) == json!([])
    })
    .await;
}

/// The temporary files at or below a path.
fn temporary_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .flat_map(|entry| temporary_files(&entry.path()))
            .collect(),
        Err(_) => Vec::from_iter(
            path.extension()
                .is_some_and(|ending| ending == "tmp")
                .then(|| path.to_owned()),
        ),
    }
}

/// A number from a process's `/proc` status. Sizes are in KiB.
#[cfg(target_os = "linux")]
fn vital(process: &Process, key: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    status
        .lines()
        .find_map(|line| {
            line.strip_prefix(key)?
                .split_whitespace()
                .nth(1)?
                .parse()
                .ok()
        })
        .unwrap()
}
