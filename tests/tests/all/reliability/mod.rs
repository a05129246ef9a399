//! The promise in `docs/run/reliability.md`, on the built binary.
#![expect(
    clippy::unwrap_used,
    reason = "in a helper, as in a test, a panic is the report"
)]

mod archives;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod crash;
mod crowds;
mod damage;
mod disk;
mod first_release;
mod large_replies;
mod ledger;
mod limits;
mod network;
mod notices;
mod order;
#[cfg(target_os = "linux")]
mod power_cut;
mod process;
mod readers;
mod remembering;
mod repeats;
mod restores;
mod results;
mod saved_files;
mod second_release;
#[cfg(target_os = "linux")]
mod soak;
mod storm;
mod tasks_command;

use std::fs;
use std::path::{Path, PathBuf};

use bridge_tests::hop::Hop;
use bridge_tests::site::{Process, Site, eventually, soon, until};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};
use serde_json::{Value, json};

use crate::BRIDGE;

const LEDGER: &str = "state/gateway-ledger.sqlite3";

/// Dates `task-answered` and the tasks with `fast` in their id as a clock would have that was nine days fast.
const NINE_DAYS_FAST: &str = "
    UPDATE tasks SET began = began + 777600, record = json_set(record, '$.story[0].at', began + 777600)
    WHERE id LIKE '%fast%' OR id = 'task-answered'";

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

    /// Takes a new task there and back, with a result that is written in place and so must settle. By then the bridge
    /// has sent every earlier result that it takes for finished, and every earlier ack.
    async fn catch_up(&self) {
        let id = self.sandbox.send("question");
        self.site.until_task(&id).await;
        fs::write(self.site.path(&format!("results/{id}.txt")), "answer").unwrap();
        assert_eq!(self.answer(&id).await, "answer");
    }

    /// Serves a task that has these fields changed, and waits for its ack.
    async fn serve_as(&self, id: &str, fields: Value) {
        let mut task = sandbox::task(id, "question");
        for (key, value) in fields.as_object().unwrap() {
            task[key] = value.clone();
        }
        self.sandbox.send_batch([task]);
        until(&format!("the ack of {id}"), || self.acks(id) > 0).await;
    }

    /// Serves a task again that has ended, and checks that it is closed without reaching the agent.
    async fn replay(&self, id: &str) {
        until("its first file to be put away", || {
            self.site.read(&format!("tasks/{id}.txt")).is_none()
        })
        .await;
        let before = self.posted(id).len();
        self.serve(id).await;
        assert_eq!(self.site.read(&format!("tasks/{id}.txt")), None);
        until("the close", || self.posted(id).len() > before).await;
        assert_eq!(self.posted(id)[before..], ["[no-send]"]);
    }

    /// The room and the text of each message that was posted outside a result.
    fn messages(&self) -> Vec<(String, String)> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let messages = self.sandbox.traffic().room_messages;
        messages
            .iter()
            .map(|message| (text(&message.json["room_id"]), text(&message.json["body"])))
            .collect()
    }

    /// Runs a command to its end, and gives its exit code and all that it printed.
    async fn run(&self, arguments: &[&str]) -> (Option<i32>, String) {
        let mut command = self.site.command(BRIDGE);
        command.args(arguments);
        let mut process = self.site.spawn(command);
        (process.exit_code().await, process.log())
    }

    /// What `tasks --json` lists with these arguments.
    async fn tasks(&self, arguments: &[&str]) -> Vec<Value> {
        let (code, output) = self.run(&[&["tasks", "--json"], arguments].concat()).await;
        assert_eq!(code, Some(0), "{output}");
        // A note may come first.
        let output: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
        output["tasks"].as_array().unwrap().clone()
    }

    /// Waits until the ledger has a task in this state, and gives its entry.
    async fn until_task_is(&self, id: &str, state: &str) -> Value {
        soon(async {
            loop {
                let tasks = self.tasks(&["--state", state]).await;
                if let Some(task) = tasks.into_iter().find(|task| task["id"] == id) {
                    return task;
                }
            }
        })
        .await
    }

    /// Runs SQL on the ledger, as a person can with `sqlite3`.
    fn sql(&self, sql: &str) {
        let ledger = rusqlite::Connection::open(self.site.path(LEDGER)).unwrap();
        ledger.execute_batch(sql).unwrap();
    }

    /// Each task that `tasks` lists, as `id state`.
    async fn states(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line = |task: &Value| text(&task["id"]) + " " + &text(&task["state"]);
        self.tasks(&[]).await.iter().map(line).collect()
    }

    fn has_condition(&self, code: &str) -> bool {
        let status = self.site.status();
        (status["conditions"].as_array().into_iter().flatten()).any(|held| held["code"] == code)
    }

    /// Takes many tasks there and back at once, until their files are put away.
    async fn carry_all(&self, ids: &[String]) {
        let tasks = ids.iter().map(|id| sandbox::task(id, "question"));
        self.sandbox.send_batch(tasks);
        for id in ids {
            self.site.until_task(id).await;
            self.write_result(id, "answer");
        }
        for id in ids {
            self.answer(id).await;
        }
        until("the results to go", || self.site.list("results").is_empty()).await;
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

fn numbered(start: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{start}-{n}")).collect()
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
