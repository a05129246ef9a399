//! From a result file to the gateway, and then to the archive or aside.

mod answer;
mod dedup;
mod deliver;
mod owner;
mod proactive;
mod ready;
mod strays;
mod uploads;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use deliver::{SECOND_RESULT, WITHHELD_RESULT};
pub use proactive::{is_message, set_aside_abandoned};
pub use ready::RESULT_LIMIT;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::Instant;

use self::owner::OwnerDm;
use crate::context::Context;
use crate::ids::LocalId;
use crate::retry::Streak;
use crate::sync::Shared;
use crate::workspace::files;
use crate::workspace::watch::{Activity, Cue, Watcher};

/// A watch misses what is written from another host or through some mounts, so the scan is quick while an answer is
/// expected. Otherwise an idle bridge can sleep.
const SCAN_WHILE_IDLE: Duration = Duration::from_secs(30);
const SCAN: Duration = Duration::from_secs(1);
/// How many answered tasks are remembered, so that a second result is set aside without waiting for the sweep.
const REMEMBERED: usize = 512;
/// Each upload is held in memory, twice over.
const UPLOADS_AT_ONCE: usize = 2;

/// What the jobs that send files share.
struct Outbound {
    context: Arc<Context>,
    /// Bounds how many results are in memory.
    reading: Semaphore,
    uploading: Semaphore,
    /// Messages go one at a time, so that a stop leaves the fate of at most one unknown.
    messaging: Semaphore,
    owner: OwnerDm,
    /// Tasks whose result the sweep found long after it was written.
    recovered: Shared<HashSet<LocalId>>,
}

/// How a file's job ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// The task is out of flight.
    Finished,
    /// The file is dealt with, gone, blank or not ours.
    Other,
}

/// Starts one job for each file to be sent, so that one that is stuck holds up no other.
pub async fn run(context: Arc<Context>, mut cues: mpsc::UnboundedReceiver<Cue>) {
    let (ended, mut endings) = mpsc::unbounded_channel();
    let outbound = Arc::new(Outbound {
        reading: Semaphore::new(context.settings.http.max_requests),
        uploading: Semaphore::new(UPLOADS_AT_ONCE),
        messaging: Semaphore::new(1),
        owner: OwnerDm::default(),
        recovered: Shared::default(),
        context: context.clone(),
    });
    let mut dispatcher = Dispatcher {
        outbound,
        active: HashMap::new(),
        answered: VecDeque::new(),
        ended,
    };
    let mut scanner = Scanner::default();
    context.on_disk(set_aside_abandoned).await;
    context
        .jobs
        .spawn_until_stop(strays::tend(dispatcher.outbound.clone()));

    let mut next_scan = Instant::now();
    loop {
        tokio::select! {
            Some(cue) = cues.recv() => match cue {
                Cue::File(name, activity) => dispatcher.notice(name, Some(activity)),
                Cue::Rescan => next_scan = Instant::now(),
                // Whoever removed the directory may be about to make it again.
                Cue::WatchEnded => next_scan = next_scan.min(Instant::now() + SCAN),
                Cue::Expect => next_scan = next_scan.min(Instant::now() + context.settings.scan_every.unwrap_or(SCAN)),
            },
            Some((name, ending, activity)) = endings.recv() => dispatcher.end(name, ending, &activity),
            () = tokio::time::sleep_until(next_scan) => {
                let names;
                (scanner, names) = context.on_disk(move |context| {
                    let names = scanner.scan(context);
                    (scanner, names)
                }).await;
                names.into_iter().for_each(|name| dispatcher.notice(name, None));
                let default = if scanner.watcher.is_some() && context.flight.count() == 0 { SCAN_WHILE_IDLE } else { SCAN };
                next_scan = Instant::now() + context.settings.scan_every.unwrap_or(default);
            }
        }
    }
}

struct Dispatcher {
    outbound: Arc<Outbound>,
    active: HashMap<String, watch::Sender<Activity>>,
    answered: VecDeque<String>,
    ended: mpsc::UnboundedSender<(String, Ending, watch::Receiver<Activity>)>,
}

enum Job {
    Deliver(LocalId),
    SetAsideSecond(LocalId),
    Proactive,
}

impl Dispatcher {
    /// `activity` is `None` for a file that a scan found.
    fn notice(&mut self, name: String, activity: Option<Activity>) {
        if let Some(job) = self.active.get(&name) {
            if let Some(new) = activity {
                job.send_if_modified(|old| old.advance(new));
            }
            return;
        }
        let Some(job) = self.job_for(&name) else {
            return;
        };
        let (sender, mut activity) = watch::channel(activity.unwrap_or(Activity::Present));
        self.active.insert(name.clone(), sender);
        let (outbound, ended) = (self.outbound.clone(), self.ended.clone());
        self.outbound.context.jobs.spawn(async move {
            let ending = match job {
                Job::Deliver(id) => deliver::deliver(&outbound, &id, &mut activity).await,
                Job::SetAsideSecond(id) => {
                    deliver::set_aside_second(&outbound, &id, &mut activity).await
                }
                Job::Proactive => Box::pin(proactive::send(&outbound, &name, &mut activity)).await,
            };
            let _ = ended.send((name, ending.unwrap_or(Ending::Other), activity));
        });
    }

    /// Other bridges and local jobs share the directory, so most names are nobody's business here.
    fn job_for(&self, name: &str) -> Option<Job> {
        let context = &self.outbound.context;
        match context
            .workspace()
            .instance
            .parse_local(name.strip_suffix(".txt")?)
        {
            Some(id) if context.flight.contains(&id) => Some(Job::Deliver(id)),
            Some(id) if self.answered.iter().any(|answered| answered == name) => {
                Some(Job::SetAsideSecond(id))
            }
            _ => proactive::is_message(name).then_some(Job::Proactive),
        }
    }

    fn end(&mut self, name: String, ending: Ending, activity: &watch::Receiver<Activity>) {
        let missed = activity
            .has_changed()
            .unwrap_or(false)
            .then(|| *activity.borrow());
        self.active.remove(&name);
        if ending == Ending::Finished {
            self.answered.truncate(REMEMBERED - 1);
            self.answered.push_front(name.clone());
        }
        if missed.is_some() {
            self.notice(name, missed);
        }
    }
}

#[derive(Default)]
struct Scanner {
    watcher: Option<Watcher>,
    watch_failures: Streak,
    scan_failures: Streak,
}

impl Scanner {
    /// Lists the directory, with the watch in place first so that nothing falls between the two.
    fn scan(&mut self, context: &Context) -> Vec<String> {
        let directory = &context.workspace().results;
        let listed = files::make_directory(directory).and_then(|()| {
            self.keep_watching(context);
            strays::take_back_resends(context)?;
            files::names_in(directory)
        });
        listed.unwrap_or_else(|error| {
            if let Some(count) = self.scan_failures.extend() {
                tracing::error!(
                    "cannot look for results in {}: {error} (time {count})",
                    directory.display()
                );
            }
            Vec::new()
        })
    }

    fn keep_watching(&mut self, context: &Context) {
        let directory = &context.workspace().results;
        if !context.settings.watch_results
            || self
                .watcher
                .as_ref()
                .is_some_and(|watcher| watcher.is_watching(directory))
        {
            return;
        }
        let started = Watcher::start(directory, context.cues.clone());
        if let Err(error) = &started
            && self.watch_failures.extend().is_some()
        {
            tracing::warn!(
                "cannot watch {}: {error}; scanning it instead",
                directory.display()
            );
        }
        self.watcher = started.ok();
    }
}
