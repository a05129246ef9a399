//! Does what the core asks on a message's way, and gives back what happened. Dropping it ends all of that.

use std::pin::Pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::bridge::{Action, Event};
use gateway_bridge_core::disk::DISK_RETRY;
use gateway_bridge_core::disk::{Fault, Look};
use gateway_bridge_core::health::HookStart;
use gateway_bridge_core::retry::Streak;
use gateway_bridge_core::wire::ids::LocalId;
use gateway_bridge_core::wire::subject::Subject;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::disk::Disk;
use super::inspection::inspect;
use super::publisher::Desk;
use super::records::Records;
use super::requests;
use super::scanner::Scanner;
use super::soundness::Checks;
use crate::agent;
use crate::clock::Clock;
use crate::config::{Settings, Storage};
use crate::gateway::{Gateway, Watcher, interrupted};
use crate::hook::{Hooks, Running};
use crate::ledger::History;
use crate::os::threads::{Shared, apart, blocking, or_panic};
use crate::prune;
use crate::workspace::watch::WatchEvent;
use crate::workspace::{cards, host, results, room_checks, undelivered};

/// How many files of the history are imported between two lines in the log.
const PROGRESS_EVERY: u64 = 50_000;
/// Reports of progress that may wait. One that is dropped is soon followed by another.
const WAITING_REPORTS: usize = 256;

pub struct Work {
    settings: Arc<Settings>,
    clock: Arc<dyn Clock>,
    gateway: Arc<Gateway>,
    hooks: Option<Arc<Hooks>>,
    agent: Option<agent::Driver>,
    disk: Arc<Shared<Disk>>,
    scanner: Arc<Shared<Scanner>>,
    cards: Arc<Shared<cards::Store>>,
    cards_touched: mpsc::Receiver<()>,
    room_checks: Arc<Shared<room_checks::Store>>,
    room_checks_touched: mpsc::Receiver<()>,
    set_aside: Arc<Shared<undelivered::Tally>>,
    desk: Arc<Desk>,
    watched: UnboundedReceiver<WatchEvent>,
    jobs: JoinSet<Done>,
    progress: (mpsc::Sender<Subject>, mpsc::Receiver<Subject>),
    stop: CancellationToken,
    out_of_time: CancellationToken,
    /// The number of the ledger whose history was last begun.
    history_of: Option<u32>,
    /// `None` while a check of the ledger is under way.
    checks: Option<Checks>,
    has_written: bool,
}

enum Done {
    Event(Event),
    /// With the number of a ledger that lacks its history.
    Wrote(Event, Option<u32>),
    Woke(LocalId, HookStart, Option<Running>),
    History,
    /// With whether the ledger is in trouble.
    Checked(Checks, bool),
}

impl Work {
    pub fn new(
        settings: Arc<Settings>,
        clock: Arc<dyn Clock>,
        gateway: Arc<Gateway>,
        records: Records,
        desk: Arc<Desk>,
    ) -> Self {
        let (events, watched) = mpsc::unbounded_channel();
        let (bell, cards_touched) = mpsc::channel(1);
        let (checks_bell, room_checks_touched) = mpsc::channel(1);
        let room_checks = room_checks::Store::new(&settings.workspace, checks_bell);
        Self {
            cards: Arc::new(Shared::new(cards::Store::new(&settings.workspace, bell))),
            cards_touched,
            room_checks: Arc::new(Shared::new(room_checks)),
            room_checks_touched,
            hooks: Hooks::new(settings.clone(), gateway.clone()).map(Arc::new),
            agent: agent::Driver::new(settings.clone(), gateway.clone()),
            disk: Arc::new(Shared::new(Disk::new(
                settings.clone(),
                desk.clone(),
                records,
            ))),
            scanner: Arc::new(Shared::new(Scanner::new(events))),
            set_aside: Arc::default(),
            desk,
            watched,
            jobs: JoinSet::new(),
            progress: mpsc::channel(WAITING_REPORTS),
            stop: CancellationToken::new(),
            out_of_time: CancellationToken::new(),
            history_of: None,
            checks: Some(Checks::default()),
            has_written: false,
            settings,
            clock,
            gateway,
        }
    }

    pub fn start(&mut self, action: Action) {
        let (settings, disk, now) = (self.settings.clone(), self.disk.clone(), self.clock.now());
        match action {
            Action::Load => self.on_disk(move || Event::Loaded(disk.lock().load())),
            Action::LookUp(lookup) => {
                self.on_disk(move || Event::LookedUp(disk.lock().look_up(&lookup, now.wall)))
            }
            Action::Write(steps) => {
                self.spawn_blocking(move || {
                    let mut disk = disk.lock();
                    Done::Wrote(
                        Event::Wrote(disk.write(steps, now.seconds())),
                        disk.records.wants_history(),
                    )
                });
            }
            Action::Scan(scan) => {
                let scanner = self.scanner.clone();
                self.on_disk(move || Event::Scanned(scanner.lock().scan(&settings, scan)));
            }
            Action::Cards(changes) => {
                let cards = self.cards.clone();
                self.on_disk(move || {
                    Event::Cards(cards.lock().change_and_read(&changes, now.wall))
                });
            }
            Action::RoomChecks(verdicts) => {
                let store = self.room_checks.clone();
                self.on_disk(move || Event::RoomChecks(store.lock().answer_and_read(&verdicts)));
            }
            Action::Prune(age) => {
                self.on_disk(move || Event::Pruned(prune_now(&settings, age, now.wall)))
            }
            Action::Look(looks) => self.on_disk(move || Event::Looked {
                sights: results::look_at(&settings.workspace.results, &looks),
                agent_id: settings.identity.agent_id(),
                host: (looks.iter().any(Look::is_at_message))
                    .then(|| host::read(&settings.workspace, settings.channels.as_deref())),
            }),
            Action::Send(subject, request) => {
                let (gateway, out_of_time) = (self.gateway.clone(), self.out_of_time.clone());
                let (progress, same) = (self.progress.0.clone(), subject.clone());
                let watcher = Watcher {
                    on_progress: Box::new(move || _ = progress.try_send(same.clone())),
                    stop: self.stop.clone(),
                };
                self.spawn(async move {
                    let failed = request.failed();
                    let made = watcher.watch(requests::make(&subject, request, &gateway, settings));
                    let outcome = out_of_time.run_until_cancelled(made).await;
                    Done::Event(Event::Replied(
                        subject,
                        outcome.unwrap_or_else(|| failed(interrupted())),
                    ))
                });
            }
            Action::Wake(id, party) => {
                let Some(hooks) = self.hooks.clone() else {
                    return;
                };
                self.spawn(async move {
                    let (start, running) = hooks.start(&id, &party).await;
                    Done::Woke(id, start, running)
                });
            }
            Action::CheckHealth(patience) => {
                let (secrets, hold) = (self.gateway.secrets_used(), self.clock.hold("health"));
                self.spawn(async move {
                    let _hold = hold;
                    Done::Event(Event::HealthChecked(match &settings.health_command {
                        Some(hook) => crate::hook::check_health(hook, &secrets, patience).await,
                        None => Ok(String::new()),
                    }))
                });
            }
            Action::Inspect => {
                let (desk, tally) = (self.desk.clone(), self.set_aside.clone());
                self.on_disk(move || {
                    Event::Inspected(inspect(&settings, &desk, &mut tally.lock()))
                });
                self.check_ledger();
            }
            Action::Notify(notice) => {
                let (secrets, out_of_time) =
                    (self.gateway.secrets_used(), self.out_of_time.clone());
                let hold = self.clock.hold("notify");
                let run = apart(move || {
                    let command = settings.notify.as_ref().ok_or("it is not set")?;
                    crate::hook::notify(
                        command,
                        &notice,
                        &settings.workspace.instance,
                        &secrets,
                        Stdio::null(),
                    )
                });
                self.spawn(async move {
                    let (outcome, _hold) = (out_of_time.run_until_cancelled(run).await, hold);
                    Done::Event(Event::Notified(
                        outcome.unwrap_or_else(|| Err("interrupted by a stop".to_owned())),
                    ))
                });
            }
            Action::Turn(order) => {
                if let Some(agent) = &mut self.agent {
                    agent.obey(order);
                }
            }
            Action::Link(_) | Action::Log(_) => {}
        }
    }

    pub async fn next_event(&mut self) -> Event {
        loop {
            let report = async { Some(self.agent.as_mut()?.next_report().await) };
            let done = tokio::select! {
                biased;
                Some(done) = self.jobs.join_next() => or_panic(done).await,
                Some(subject) = self.progress.1.recv() => return Event::Progress(subject),
                Some(event) = self.watched.recv() => return event.into(),
                Some(()) = self.cards_touched.recv() => return Event::CardsTouched,
                Some(()) = self.room_checks_touched.recv() => return Event::RoomChecksTouched,
                Some((id, report)) = report => return Event::Turn(id, report),
                else => std::future::pending().await,
            };
            if let Some(event) = self.take_in(done) {
                return event;
            }
        }
    }

    /// An event that is there already.
    pub fn ready_event(&mut self) -> Option<Event> {
        let done = self.jobs.try_join_next()?.ok()?;
        self.take_in(done)
    }

    /// Ends the requests that the next process can make again. Each still ends in its event.
    pub fn interrupt_requests(&self) {
        self.stop.cancel();
    }

    /// Ends the others too.
    pub fn give_up_requests(&self) {
        self.out_of_time.cancel();
    }

    pub async fn finish(mut self) {
        self.jobs.abort_all();
        if let Some(agent) = self.agent.take() {
            agent.finish().await;
        }
        let disk = self.disk.clone();
        blocking(move || disk.lock().records.close()).await;
    }

    fn check_ledger(&mut self) {
        if let Some(mut checks) = self.checks.take_if(|_| self.has_written) {
            let (settings, disk) = (self.settings.clone(), self.disk.clone());
            self.spawn_blocking(move || {
                let is_in_trouble = checks.find_trouble(&settings.workspace, &disk);
                Done::Checked(checks, is_in_trouble)
            });
        }
    }

    fn on_disk(&mut self, job: impl FnOnce() -> Event + Send + 'static) {
        self.spawn_blocking(move || Done::Event(job()));
    }

    // Jobs are boxed, because tokio's task code is compiled again for each type that it is given.
    fn spawn_blocking(&mut self, job: impl FnOnce() -> Done + Send + 'static) {
        let job: Box<dyn FnOnce() -> Done + Send> = Box::new(job);
        self.jobs.spawn_blocking(job);
    }

    fn spawn(&mut self, job: impl Future<Output = Done> + Send + 'static) {
        let job: Pin<Box<dyn Future<Output = Done> + Send>> = Box::pin(job);
        self.jobs.spawn(job);
    }

    fn take_in(&mut self, done: Done) -> Option<Event> {
        if matches!(done, Done::Wrote(..)) && !std::mem::replace(&mut self.has_written, true) {
            self.check_ledger();
        }
        match done {
            Done::Wrote(event, Some(number)) if self.history_of.replace(number) != Some(number) => {
                self.spawn(import_history(
                    number,
                    self.disk.clone(),
                    self.settings.clone(),
                    self.clock.clone(),
                ));
                Some(event)
            }
            Done::Event(event) | Done::Wrote(event, _) => Some(event),
            Done::Woke(id, start, running) => {
                if let Some(running) = running {
                    let id = id.clone();
                    self.spawn(async move {
                        let exit = or_panic(running.await).await;
                        Done::Event(Event::HookEnded(id, exit))
                    });
                }
                Some(Event::Woke(id, start))
            }
            Done::History => None,
            Done::Checked(checks, is_in_trouble) => {
                self.checks = Some(checks);
                is_in_trouble.then_some(Event::LedgerDoubted)
            }
        }
    }
}

fn prune_now(settings: &Settings, age: Duration, now: f64) -> Result<usize, Fault> {
    let summary = prune::run(
        &Storage::of(settings),
        age,
        prune::Mode::Remove,
        now,
        &mut |_, _| {},
    )
    .map_err(|error| Fault::Io(format!("{error:#}")))?;
    match summary.failures.len() {
        0 => Ok(summary.tasks.len()),
        // Their names may be a sender's words.
        count => Err(Fault::Io(format!(
            "{count} files cannot be removed, which the `prune` command lists"
        ))),
    }
}

/// Reads the archives into the ledger of this number. After a fault or a restart it goes on from its last commit.
async fn import_history(
    number: u32,
    disk: Arc<Shared<Disk>>,
    settings: Arc<Settings>,
    clock: Arc<dyn Clock>,
) -> Done {
    let resume = || {
        let disk = disk.clone();
        blocking(move || History::from(disk.lock().records.progress()))
    };
    let (mut history, mut failures) = (resume().await, Streak::default());
    loop {
        let (disk, shared, now, before) = (
            disk.clone(),
            settings.clone(),
            clock.unix_now(),
            history.progress.files,
        );
        let has_more;
        (history, has_more) = blocking(move || {
            let piece = history
                .next_piece(&shared.workspace)
                .map_err(|error| Fault::Io(error.to_string()));
            let added = piece.and_then(|piece| {
                disk.lock()
                    .records
                    .add_history(number, piece.as_ref(), &history.progress, now)
                    .map(|()| piece.is_some())
            });
            (history, added)
        })
        .await;
        match has_more {
            Ok(true) if history.progress.files / PROGRESS_EVERY > before / PROGRESS_EVERY => {
                tracing::info!(
                    "importing the archives into the ledger: {} files so far",
                    history.progress.files
                );
            }
            Ok(true) => {}
            Ok(false) if history.progress.files > 0 => {
                break tracing::info!(
                    "the ledger has the {} files in the workspace",
                    history.progress.files
                );
            }
            Ok(false) | Err(Fault::LedgerLost) => break,
            Err(fault) => {
                if let Some(count) = failures.extend() {
                    tracing::warn!(
                        "cannot import the archives: {fault} (try {count}); new tasks are checked against them meanwhile"
                    );
                }
                tokio::time::sleep(DISK_RETRY * failures.count().min(600)).await;
                history = resume().await;
            }
        }
    }
    Done::History
}

impl From<WatchEvent> for Event {
    fn from(event: WatchEvent) -> Self {
        match event {
            WatchEvent::File(name, activity) => Self::FileSeen(name, activity),
            WatchEvent::Rescan => Self::EventsLost,
            WatchEvent::WatchEnded => Self::WatchEnded,
        }
    }
}
