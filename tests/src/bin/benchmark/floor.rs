//! The floor: a bridge's requests and syncs, with no checks, guards, retries, locks or status file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use crate::arrivals;

/// With the poll, 32 requests at once.
const POSTS_AT_ONCE: usize = 31;
const SYNC_THREADS: usize = 8;

/// Serves until it is killed or anything fails.
pub async fn run() -> anyhow::Result<()> {
    let floor = Arc::new(Floor::from_env()?);
    let (cue, mut results) = mpsc::unbounded_channel();
    let _watch = arrivals::watch(&floor.results, move |name| _ = cue.send(name.to_owned()))?;
    let mut in_flight: HashMap<String, oneshot::Sender<()>> = HashMap::new();
    let mut jobs = JoinSet::new();
    let mut poll = Box::pin(floor.poll());
    loop {
        tokio::select! {
            tasks = &mut poll => {
                let tasks = tasks?;
                floor.publish(&tasks, in_flight.keys())?;
                for task in tasks {
                    let (answered, answer) = oneshot::channel();
                    in_flight.insert(task.file_name(), answered);
                    jobs.spawn(floor.clone().see_through(task, answer));
                }
                poll = Box::pin(floor.poll());
            }
            Some(name) = results.recv() => {
                if let Some(answered) = in_flight.remove(&name) {
                    let _ = answered.send(());
                }
            }
            Some(ended) = jobs.join_next() => ended??,
        }
    }
}

#[derive(Deserialize)]
struct Batch {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    id: String,
    lease_id: String,
    task: String,
}

impl Task {
    fn file_name(&self) -> String {
        format!("{}.txt", self.id)
    }
}

struct Floor {
    client: reqwest::Client,
    url: String,
    secret: String,
    posting: Semaphore,
    tasks: PathBuf,
    results: PathBuf,
    state: PathBuf,
}

impl Floor {
    fn from_env() -> anyhow::Result<Self> {
        let setting = |name| std::env::var(name).context(name);
        let token = fs::read_to_string(setting("REMOTE_TASK_TOKEN_FILE")?)?;
        let floor = Self {
            client: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()?,
            url: setting("REMOTE_TASK_URL")?,
            secret: token
                .trim()
                .split_once('|')
                .context("the token has no secret")?
                .1
                .to_owned(),
            posting: Semaphore::new(POSTS_AT_ONCE),
            tasks: setting("AGENT_CONNECT_TASK_DIR")?.into(),
            results: setting("AGENT_CONNECT_RESULT_DIR")?.into(),
            state: setting("AGENT_CONNECT_STATE_DIR")?.into(),
        };
        for directory in [
            &floor.tasks.join("archive"),
            &floor.results.join("archive"),
            &floor.state,
        ] {
            fs::create_dir_all(directory)?;
        }
        Ok(floor)
    }

    async fn poll(&self) -> anyhow::Result<Vec<Task>> {
        let request = self
            .client
            .get(format!("{}/v1/tasks?wait=25", self.url))
            .bearer_auth(&self.secret);
        Ok(request
            .send()
            .await?
            .error_for_status()?
            .json::<Batch>()
            .await?
            .tasks)
    }

    /// Makes the tasks and the in-flight record durable.
    fn publish<'a>(
        &self,
        tasks: &[Task],
        in_flight: impl Iterator<Item = &'a String>,
    ) -> io::Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let mut moves = Vec::new();
        let mut stage = |directory: &Path, name: &str, content: String| {
            let staged = directory.join(format!(".{name}.tmp"));
            fs::write(&staged, content).map(|()| moves.push((staged, directory.join(name))))
        };
        let record: Vec<_> = in_flight
            .cloned()
            .chain(tasks.iter().map(Task::file_name))
            .collect();
        stage(&self.state, "in-flight", record.join("\n"))?;
        for task in tasks {
            stage(
                &self.tasks,
                &task.file_name(),
                format!("id: {}\ntask: {}\n", task.id, task.task),
            )?;
        }
        sync_all(&moves.iter().map(|(staged, _)| staged).collect::<Vec<_>>())?;
        moves
            .iter()
            .try_for_each(|(staged, path)| fs::rename(staged, path))?;
        sync_all(&[&self.tasks, &self.state])
    }

    async fn see_through(
        self: Arc<Self>,
        task: Task,
        answer: oneshot::Receiver<()>,
    ) -> anyhow::Result<()> {
        self.post(
            &format!("tasks/{}/ack", task.id),
            json!({"lease_id": task.lease_id, "durable": true}),
        )
        .await?;
        answer.await?;
        let name = task.file_name();
        self.post(
            "results",
            json!({"id": task.id, "body": fs::read_to_string(self.results.join(&name))?}),
        )
        .await?;
        for directory in [&self.results, &self.tasks] {
            fs::rename(directory.join(&name), directory.join("archive").join(&name))?;
        }
        Ok(())
    }

    async fn post(&self, route: &str, body: Value) -> anyhow::Result<()> {
        let _turn = self.posting.acquire().await?;
        let request = self
            .client
            .post(format!("{}/v1/{route}", self.url))
            .bearer_auth(&self.secret)
            .json(&body);
        request.send().await?.error_for_status()?.bytes().await?;
        Ok(())
    }
}

/// Side by side, so that the file system can commit them together.
fn sync_all(paths: &[&PathBuf]) -> io::Result<()> {
    let sync = |share: &[&PathBuf]| {
        share
            .iter()
            .try_for_each(|path| File::open(path)?.sync_all())
    };
    std::thread::scope(|scope| {
        let mut shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS));
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares
            .map(|share| scope.spawn(move || sync(share)))
            .collect();
        sync(own)?;
        others
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a sync does not panic"))
    })
}
