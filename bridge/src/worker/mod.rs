//! `run --exec`: a worker that answers each task with a command's output.
//!
//! It shares the bridge's process and nothing of its state, and tells it only how each command ended. Like any worker,
//! it reads `tasks/`, claims by rename and writes `results/`. The claim is its only record: a claimed task is never
//! run again.

mod job;
mod plan;
mod process;
mod queue;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::wire::ids::LocalId;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use self::job::Context;
use self::plan::Failure;
use crate::config::Settings;
use crate::config::exec::Exec;
use crate::gateway::Gateway;
use crate::os::threads::{blocking, or_panic};
use crate::workspace::watch::{WatchEvent, Watcher};

const SCAN_WATCHED: Duration = Duration::from_secs(10);
const SCAN_UNWATCHED: Duration = Duration::from_secs(1);
/// A share of the two seconds that a stop may take. A notice that misses it is sent after the next start.
const LONGEST_STOP: Duration = Duration::from_millis(500);

/// A running worker.
pub struct Worker {
    stop: CancellationToken,
    work: JoinHandle<()>,
}

impl Worker {
    /// Call it once the bridge holds its locks.
    pub fn start(
        exec: Exec,
        settings: Arc<Settings>,
        gateway: Arc<Gateway>,
        report: mpsc::Sender<Event>,
    ) -> Self {
        let stop = CancellationToken::new();
        let (cue, events) = mpsc::unbounded_channel();
        let line = Line {
            context: Arc::new(Context {
                exec,
                settings,
                gateway,
                report,
                stop: stop.clone(),
            }),
            seen: HashSet::new(),
            waiting: VecDeque::new(),
            jobs: JoinSet::new(),
            watcher: None,
            cue,
            events,
        };
        let work = tokio::spawn(line.work());
        Self { stop, work }
    }

    /// Ends the commands that run, and gives the bridge a moment to tell their senders.
    pub async fn stop(mut self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(LONGEST_STOP, &mut self.work).await;
    }
}

/// The tasks that wait their turn. It holds an id for each file in the queue, and no text.
struct Line {
    context: Arc<Context>,
    /// Those that have been judged.
    seen: HashSet<LocalId>,
    waiting: VecDeque<LocalId>,
    jobs: JoinSet<LocalId>,
    watcher: Option<Watcher>,
    cue: UnboundedSender<WatchEvent>,
    events: UnboundedReceiver<WatchEvent>,
}

impl Line {
    async fn work(mut self) {
        self.close_abandoned().await;
        let (context, mut next_scan) = (self.context.clone(), Instant::now());
        loop {
            while self.jobs.len() < context.exec.jobs
                && let Some(id) = self.waiting.pop_front()
            {
                let job = context.clone().run(id.clone());
                self.jobs.spawn(async move {
                    job.await;
                    id
                });
            }
            tokio::select! {
                biased;
                () = context.stop.cancelled() => break,
                // If it could not be claimed, the next scan finds it again.
                Some(ended) = self.jobs.join_next() => {
                    self.seen.remove(&or_panic(ended).await);
                }
                Some(event) = self.events.recv() => {
                    if !self.hear(event).await {
                        next_scan = Instant::now();
                    }
                }
                () = tokio::time::sleep_until(next_scan) => {
                    self.scan().await;
                    next_scan = Instant::now() + self.watcher.as_ref().map_or(SCAN_UNWATCHED, |_| SCAN_WATCHED);
                }
            }
        }
        self.jobs.join_all().await;
    }

    async fn close_abandoned(&mut self) {
        let settings = self.context.settings.clone();
        let abandoned = blocking(move || queue::abandoned(&settings.workspace)).await;
        let warn = |error: &_| warn!("cannot look for tasks that were cut short: {error}");
        for task in abandoned.inspect_err(warn).unwrap_or_default() {
            let (context, id) = (self.context.clone(), task.id.clone());
            self.jobs.spawn(async move {
                context.finish(task.into(), Err(Failure::Interrupted)).await;
                id
            });
        }
    }

    /// False if the event calls for a scan.
    async fn hear(&mut self, event: WatchEvent) -> bool {
        let WatchEvent::File(name, _) = event else {
            return false;
        };
        let instance = &self.context.settings.workspace.instance;
        if let Some(id) = name
            .strip_suffix(".txt")
            .and_then(|id| instance.parse_possible(id))
        {
            self.consider(id).await;
        }
        true
    }

    async fn scan(&mut self) {
        let (settings, cue) = (self.context.settings.clone(), self.cue.clone());
        let watcher = self.watcher.take();
        let (watcher, listed) = blocking(move || {
            let directory = &settings.workspace.tasks;
            let watcher = watcher
                .filter(|watcher| watcher.is_watching(directory))
                .or_else(|| {
                    settings
                        .watch_results
                        .then(|| Watcher::start(directory, cue).ok())?
                });
            (watcher, queue::unclaimed(&settings.workspace))
        })
        .await;
        self.watcher = watcher;
        // Events have the true order, where the times of files may tie.
        while let Ok(event) = self.events.try_recv() {
            self.hear(event).await;
        }
        let Ok(listed) =
            listed.inspect_err(|error| tracing::debug!("cannot list the tasks: {error}"))
        else {
            return;
        };
        let current: HashSet<_> = listed.iter().chain(&self.waiting).collect();
        self.seen.retain(|id| current.contains(id));
        for id in listed {
            self.consider(id).await;
        }
    }

    async fn consider(&mut self, id: LocalId) {
        if self.seen.contains(&id) || self.context.stop.is_cancelled() {
            return;
        }
        let (context, wanted) = (self.context.clone(), id.clone());
        match blocking(move || context.admit(wanted)).await {
            Ok(is_to_run) => {
                self.waiting.extend(is_to_run.then(|| id.clone()));
                self.seen.insert(id);
            }
            Err(error) => warn!("cannot take up {id}, and will try again: {error}"),
        }
    }
}
