//! The whole bridge, as one state machine.
//!
//! Its driver reports what happened with [`Bridge::handle`], starts whatever [`Bridge::next_action`] gives until that
//! is `None`, and sends [`Event::Tick`] at [`Bridge::next_deadline`].
//!
//! The parts that it is made of each own their facts: the link, the tasks, the sends and the conditions. Each file
//! here moves tasks and files through one stretch of their way.

mod activity;
mod again;
mod asks;
mod cards;
mod control;
mod deliver;
mod endings;
mod events;
mod files;
mod heartbeat;
mod holds;
mod hooks;
mod intake;
mod leases;
mod leaving;
mod news;
mod notices;
mod noticing;
mod owner;
mod plan;
mod read_back;
mod record;
mod recover;
mod review_turn;
mod reviews;
mod room_checks;
mod scans;
mod sharing;
mod strays;
#[cfg(test)]
mod tests;
mod upkeep;
mod voice_results;
mod watch;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use gateway_status::State;

use self::activity::Activity;
use self::asks::Asks;
use self::cards::Cards;
pub use self::events::{Action, Event};
use self::files::Files;
use self::heartbeat::Health;
use self::holds::Holds;
pub use self::hooks::HookStart;
use self::intake::Intake;
use self::leases::LeaseRequest;
use self::leaving::Leaving;
pub use self::news::{Level, News};
use self::owner::Owner;
use self::record::Backlog;
use self::reviews::Reviews;
use self::room_checks::RoomChecks;
use self::scans::Scans;
use self::sharing::Sharing;
use self::strays::Questions;
use self::upkeep::Upkeep;
use self::voice_results::VoiceResults;
pub use self::watch::Outlook;
use self::watch::Watch;
use crate::conditions::{Code, Conditions};
use crate::disk::Fault;
use crate::link::{self, Link, Memory, Policy};
use crate::retry::Ladder;
use crate::sends::{Lane, LinkState, OnAuthError, Sends, Subject};
use crate::tasks::Tasks;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::{Instance, LocalId};
use crate::wire::request::{Request, Response};
use crate::wire::token::BaseUrl;

/// A disk that is full now may not be in a moment, and trying costs the gateway nothing.
pub const DISK_RETRY: Duration = Duration::from_secs(1);
/// A lost ledger is replaced at once, so the work needs only to be done again.
const LEDGER_RETRY: Duration = Duration::from_millis(50);

/// What the machine is told at start.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The link's timing.
    pub link: Policy,
    /// The gateway.
    pub url: BaseUrl,
    /// Which of the workspace's bridges this is.
    pub instance: Instance,
    /// Where the agent is told to answer.
    pub results_dir: PathBuf,
    /// The source of a task that names none.
    pub provider: String,
    /// The tag of an attachment's marker.
    pub media_marker: String,
    /// The most requests at once, the poll included.
    pub max_requests: usize,
    /// How long acks pause when the gateway has no route for them.
    pub ack_cooldown: Duration,
    /// The time between scans of the results directory, if the user chose one.
    pub scan_every: Option<Duration>,
    /// Whether there is a wake hook.
    pub has_hook: bool,
    /// Whether a command answers the tasks.
    pub has_command: bool,
    /// Whether there is a notify command.
    pub has_notify: bool,
    /// Whether a command says how the agent is.
    pub has_health_command: bool,
    /// How long a task may go unanswered before that is a condition. `None` is for ever.
    pub overdue_after: Option<Duration>,
    /// The room on a disk below which that is a condition.
    pub least_free_bytes: u64,
    /// The age at which tasks are pruned, if they are.
    pub prune_after: Option<Duration>,
    /// Whose clicks on approval cards count, if not those of the owner whom the gateway names.
    pub approver: Option<String>,
    /// This process's id, for the names of the messages that it claims.
    pub pid: u32,
}

/// The bridge.
#[derive(Debug)]
pub struct Bridge {
    settings: Settings,
    life: Life,
    link: Link,
    tasks: Tasks,
    sends: Sends,
    conditions: Conditions,
    intake: Intake,
    holds: Holds,
    asks: Asks,
    files: Files,
    scans: Scans,
    leaving: Leaving,
    voice_results: VoiceResults,
    room_checks: RoomChecks,
    questions: Questions,
    backlog: Backlog,
    health: Health,
    upkeep: Upkeep,
    owner: Owner,
    activity: Activity,
    reviews: Reviews,
    cards: Cards,
    sharing: Sharing,
    watch: Watch,
    /// The work on the ledger and the queue that is under way. One at a time, so each sees all that came before.
    job: Option<Job>,
    last_job: Job,
    /// A poll that the link has asked for, and that waits for the disk to catch up.
    held_poll: Option<link::Action>,
    lease_requests: BTreeMap<LocalId, LeaseRequest>,
    /// Until when the gateway is taken to have no ack route.
    acks_paused_until: Option<Instant>,
    requests_out: usize,
    agent_id: Option<String>,
    actions: VecDeque<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    /// What the last process left is not known yet. The link does not wait for that.
    Loading {
        not_before: Instant,
    },
    Running,
    /// What has been received is stored and acknowledged. Nothing else starts.
    Stopping,
    /// Nothing is to be written: it was never loaded, or the workspace is another process's now.
    Leaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Job {
    Load,
    /// Asks what is known of the tasks that have arrived.
    Recognise,
    /// Records and publishes them.
    Store,
    /// Makes that survive a power cut.
    SyncQueue,
    /// Asks what is known of tasks that results name.
    Ask,
    /// Records everything else, and moves files.
    Record,
}

impl Bridge {
    /// A bridge that is about to poll.
    pub fn new(settings: Settings, memory: Memory, now: Moment) -> Self {
        let mut bridge = Self {
            life: Life::Loading {
                not_before: now.steady,
            },
            link: Link::new(settings.link.clone(), memory, now),
            tasks: Tasks::default(),
            // The link's own request never waits for a place.
            sends: Sends::new(settings.max_requests - 1, now.steady),
            conditions: Conditions::default(),
            intake: Intake::default(),
            holds: Holds::default(),
            asks: Asks::default(),
            files: Files::default(),
            scans: Scans::default(),
            leaving: Leaving::default(),
            voice_results: VoiceResults::default(),
            room_checks: RoomChecks::default(),
            questions: Questions::default(),
            backlog: Backlog::default(),
            health: Health::default(),
            upkeep: Upkeep::default(),
            owner: Owner::default(),
            activity: Activity::default(),
            reviews: Reviews::default(),
            cards: Cards::default(),
            sharing: Sharing::default(),
            watch: Watch::default(),
            job: None,
            last_job: Job::Load,
            held_poll: None,
            lease_requests: BTreeMap::new(),
            acks_paused_until: None,
            requests_out: 0,
            agent_id: None,
            actions: VecDeque::new(),
            settings,
        };
        bridge.follow_link(now);
        bridge
    }

    /// Takes in an event.
    pub fn handle(&mut self, event: Event, now: Moment) {
        self.watch.note_event(&event);
        match event {
            Event::Link(event) => self.tell_link(event, now),
            Event::Polled(outcome) => {
                self.watch_poll(&outcome, now);
                self.sends.observe_poll(outcome.as_ref().err(), now.steady);
                let outcome = outcome.map(|batch| self.handle_batch(batch, now));
                self.tell_link(link::Event::Polled(outcome), now);
            }
            Event::Loaded(outcome) => self.handle_survey(outcome, now),
            Event::LookedUp(outcome) => match self.job.take() {
                Some(Job::Recognise) => self.handle_recognition(outcome, now),
                _ => self.handle_answers(outcome, now),
            },
            Event::Wrote(results) => match self.job.take() {
                Some(Job::Store) => self.handle_stored(results, now),
                Some(Job::SyncQueue) => self.handle_queue_synced(&results, now),
                _ => self.handle_recorded(results, now),
            },
            Event::Noticed(name, activity) => self.notice(name, Some(activity), now),
            Event::CardsTouched => self.cards.handle_touch(),
            Event::Cards(report) => self.handle_cards(report, now),
            Event::RoomChecksTouched => self.room_checks.handle_touch(),
            Event::RoomChecks(report) => self.handle_room_checks(report, now),
            Event::Pruned(outcome) => self.handle_pruned(outcome, now),
            Event::LedgerDoubted => self.backlog.hasten(now.steady),
            Event::EventsLost => self.scans.hasten(now.steady),
            // Whoever removed the directory may be about to make it again.
            Event::WatchEnded => self.scans.hasten(now.steady + scans::SCAN),
            Event::Scanned(outcome) => self.handle_listing(outcome, now),
            Event::Looked {
                sights,
                agent_id,
                host,
            } => {
                if let Some(host) = host {
                    self.leaving.host = host;
                }
                self.agent_id = agent_id;
                self.handle_sights(sights, now);
            }
            Event::Progress(subject) => self.sends.handle_progress(&subject, now.steady),
            Event::Replied(subject, outcome) => self.handle_reply(subject, outcome, now),
            Event::Woke(id, start) => self.handle_hook_start(id, start, now),
            Event::CommandEnded(id, outcome) => self.handle_command_end(id, outcome.err(), now),
            Event::CommandCutShort(id, how) => self.handle_command_failure(id, how, now),
            Event::HookEnded(id, exit) => self.handle_hook_end(id, exit, now),
            Event::HealthChecked(outcome) => self.handle_health(outcome, now),
            Event::Inspected(found) => self.handle_inspection(found, now),
            Event::Notified(outcome) => self.handle_notified(outcome, now),
            // Whatever is due is done before the next action, so no flood of other events can put it off.
            Event::Tick => {}
            Event::Stop => self.stop(Life::Stopping, now),
            Event::Displaced => self.stop(Life::Leaving, now),
        }
    }

    /// The next thing to do now.
    pub fn next_action(&mut self, now: Moment) -> Option<Action> {
        if self.actions.is_empty() {
            self.start_link_calls(now);
            if matches!(self.life, Life::Loading { .. } | Life::Running) {
                self.keep_watch(now);
            }
            match self.life {
                Life::Loading { not_before } if self.job.is_none() && not_before <= now.steady => {
                    self.start_job(Job::Load, Action::Load);
                }
                Life::Loading { .. } | Life::Leaving => {}
                Life::Running | Life::Stopping => self.start_work(now),
            }
        }
        self.actions
            .pop_front()
            .inspect(|action| self.watch.note_action(action, now.steady))
    }

    /// When to send [`Event::Tick`] if nothing else happens. `None` once it is stopping, when it waits for no timer.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let is_idle = self.job.is_none();
        let own = match self.life {
            Life::Loading { not_before } => is_idle.then_some(not_before),
            Life::Running => {
                let jobs = [
                    self.intake.next_deadline(),
                    self.questions.next_deadline(),
                    self.next_record_deadline(),
                ];
                let others = [
                    self.sends.next_deadline(now),
                    self.next_look(),
                    self.scans.next_deadline(),
                    self.next_health_check(),
                    self.upkeep.next_deadline(),
                    self.holds.next_deadline(),
                    self.asks.next_deadline(),
                    self.owner.next_deadline(self.sends.is_serving(), now),
                    self.next_cards_deadline(),
                    self.room_checks.next_deadline(),
                ];
                jobs.into_iter()
                    .filter(|_| is_idle)
                    .chain(others)
                    .flatten()
                    .min()
            }
            Life::Stopping | Life::Leaving => return None,
        };
        own.into_iter()
            .chain(self.next_watch_deadline(now))
            .chain([self.link.next_deadline()])
            .min()
    }

    /// Whether it was told to stop and has nothing left to do. Ask once [`Self::next_action`] has given `None`.
    pub fn has_stopped(&self) -> bool {
        matches!(self.life, Life::Stopping | Life::Leaving)
            && self.job.is_none()
            && !self.cards.is_busy()
            && self.requests_out == 0
            && !self.watch.episodes.is_notifying()
    }

    /// Whether any request is out, apart from the link's own.
    pub fn awaits_replies(&self) -> bool {
        self.requests_out > 0
    }

    /// The connection.
    pub fn link(&self) -> &Link {
        &self.link
    }

    /// What is wrong.
    pub fn conditions(&self) -> &Conditions {
        &self.conditions
    }

    /// How many tasks wait for an answer. `None` until that is known.
    pub fn in_flight(&self) -> Option<usize> {
        let count = || self.tasks.iter().filter(|task| task.is_in_flight()).count();
        (!matches!(self.life, Life::Loading { .. })).then(count)
    }

    fn start_link_calls(&mut self, now: Moment) {
        if matches!(self.life, Life::Stopping | Life::Leaving) {
            return;
        }
        if self.link.next_deadline() <= now.steady {
            self.tell_link(link::Event::Tick, now);
        }
        while let Some(action) = self.link.next_action(now.steady) {
            match action {
                link::Action::Poll { .. } => self.held_poll = Some(action),
                link::Action::ExitStalled => return self.actions.push_back(Action::Link(action)),
                _ => self.actions.push_back(Action::Link(action)),
            }
        }
        self.held_poll
            .take_if(|_| !self.link.awaits(link::Call::Poll));
        // There is no point in leasing tasks that have nowhere to go.
        self.actions.extend(
            self.held_poll
                .take_if(|_| self.intake.has_room())
                .map(Action::Link),
        );
    }

    fn start_work(&mut self, now: Moment) {
        let is_running = self.life == Life::Running;
        if is_running {
            self.follow_health(now);
            self.release_overdue_holds(now);
            self.recheck_asks(now);
            self.pass_review_turn(now);
            self.check_owner_if_due(now);
        }
        let lanes: &[Lane] = if is_running { &Lane::ALL } else { &[Lane::Ack] };
        loop {
            let hold_from = [self.files.hold_from(), self.owner.hold_from(now.steady)]
                .into_iter()
                .flatten()
                .min();
            let Some(subject) = self.sends.next_start(lanes, hold_from, now.steady) else {
                break;
            };
            self.start_send(subject, now);
        }
        self.files.unload();
        if is_running {
            self.start_looks(now);
            self.start_scan(now);
            self.start_prune(now);
            self.start_room_checks(now);
        }
        self.start_cards(now);
        self.gather_changes(now);
        // They take turns, so that a flood of either kind starves no other.
        let order = match self.last_job {
            Job::Recognise | Job::Store | Job::SyncQueue => [Job::Record, Job::Ask, Job::Recognise],
            Job::Record => [Job::Ask, Job::Recognise, Job::Record],
            Job::Ask | Job::Load => [Job::Recognise, Job::Record, Job::Ask],
        };
        for job in order {
            match job {
                _ if self.job.is_some() => break,
                Job::Recognise => self.start_recognition(now),
                Job::Ask if is_running => self.start_asking(now),
                Job::Record => self.start_record(now),
                _ => {}
            }
        }
    }

    fn start_job(&mut self, job: Job, action: Action) {
        (self.job, self.last_job) = (Some(job), job);
        self.actions.push_back(action);
    }

    fn start_send(&mut self, subject: Subject, now: Moment) {
        match &subject {
            Subject::Lease(id) => self.start_lease_request(id, now),
            Subject::AskState(id) => self.start_ask_state(id),
            Subject::Unusable(id) => self.start_rejection(id),
            Subject::Attachment(id, index) => self.start_download(id, *index),
            Subject::File(id) => self.start_try(*id, now),
            Subject::Delivery(id) => self.start_reading(*id, now),
            Subject::Review(id) => self.questions.ask_for_withheld_text(id.clone()),
            Subject::Question(id) => self.start_edit(id),
            Subject::Card(id) => self.start_card(id, now),
            Subject::CardNotice => self.start_card_notice(now),
            Subject::Owner => self.request(subject, self.owner.next_request()),
            Subject::Members(room) => self.start_members_check(room, now),
            Subject::Heartbeat => self.start_heartbeat(now),
        }
    }

    fn request(&mut self, subject: Subject, request: Request) {
        self.requests_out += 1;
        self.actions.push_back(Action::Send(subject, request));
    }

    fn handle_reply(&mut self, subject: Subject, outcome: Result<Response, Failure>, now: Moment) {
        self.requests_out -= 1;
        let outcome = outcome.map(|response| match response {
            Response::Upgraded(refusal, room) => self.handle_upgrade(&subject, refusal, room, now),
            response => response,
        });
        self.sends.observe(outcome.as_ref().err(), now.steady);
        let on_auth_error = self.sends.on_auth_error(&subject);
        match &outcome {
            Err(Failure::Rejected(status)) if on_auth_error == OnAuthError::EnterAuthWait => {
                self.tell_link(link::Event::Rejected(*status), now);
            }
            Err(_) | Ok(Response::Unsent(_) | Response::DiskFull | Response::BadFile(_)) => {}
            // An ask is acknowledged again after these.
            Ok(Response::NotLeased | Response::NoRoute) => {}
            // These start again from their first message after any failure, so only their end is progress.
            Ok(_)
                if matches!(
                    subject,
                    Subject::Review(_) | Subject::Card(_) | Subject::CardNotice
                ) => {}
            Ok(_) => self.sends.forgive(&subject),
        }
        match &subject {
            Subject::Lease(id) => self.handle_lease_reply(id, outcome, now),
            Subject::AskState(id) => self.handle_ask_state(id, outcome, now),
            Subject::Unusable(id) => self.handle_rejection_reply(id, outcome, now),
            Subject::Attachment(id, index) => self.handle_download(id, *index, outcome, now),
            Subject::File(id) => self.handle_try(*id, outcome, on_auth_error, now),
            Subject::Delivery(id) => self.handle_reading(*id, outcome, now),
            Subject::Review(id) => self.handle_review_reply(id, outcome, now),
            Subject::Question(id) => self.handle_edit_reply(id, outcome, now),
            Subject::Card(id) => self.handle_card_reply(id, outcome, now),
            Subject::CardNotice => self.handle_card_notice_reply(outcome, now),
            Subject::Owner => self.handle_owner_reply(outcome, now),
            Subject::Members(room) => self.handle_members(room, outcome, now),
            Subject::Heartbeat => self.handle_heartbeat(outcome, now),
        }
        if !self.sends.is_failing() {
            self.clear(Code::SendsFailing, now);
        }
    }

    /// The one way in which a request that failed is tried again. `what` completes "cannot".
    fn retry(
        &mut self,
        subject: &Subject,
        ladder: Ladder,
        what: &str,
        failure: &Failure,
        now: Moment,
    ) {
        self.sends.retry(subject, ladder, failure, now.steady);
        self.tell(News::Retrying);
        self.raise(Code::SendsFailing, format!("cannot {what}: {failure}"), now);
    }

    /// The one way in which disk work that failed is tried again. Gives the time for that.
    fn retry_disk_work(&mut self, code: Code, what: &str, fault: &Fault, now: Moment) -> Instant {
        if *fault == Fault::LedgerLost {
            self.tasks.mark_all_unsaved();
            self.files
                .records()
                .for_each(|record| self.backlog.save_message(record));
            if !self.backlog.note_ledger_loss(now.steady) {
                self.watch.inspect_by(now.steady);
                return now.steady + LEDGER_RETRY;
            }
        }
        self.raise(code, format!("cannot {what}: {fault}"), now);
        now.steady + DISK_RETRY
    }

    fn raise(&mut self, code: Code, detail: String, now: Moment) {
        if let Some(count) = self.conditions.raise(code, detail.clone(), now) {
            self.tell(News::Raised {
                code,
                detail,
                count,
            });
        }
        self.follow_storage(code, now);
    }

    /// Raises or clears a condition that is found by looking, and that no retry can end.
    fn find(&mut self, code: Code, detail: Option<String>, now: Moment) {
        let Some(detail) = detail else {
            return self.clear(code, now);
        };
        if self.conditions.raise(code, detail.clone(), now) == Some(1) {
            self.tell(News::Found(code, detail));
        }
        self.follow_storage(code, now);
    }

    fn clear(&mut self, code: Code, now: Moment) {
        if self.conditions.clear(code) {
            self.tell(News::Cleared(code));
            self.follow_storage(code, now);
        }
    }

    fn follow_storage(&mut self, changed: Code, now: Moment) {
        if changed.stalls_link() {
            let first = self.conditions.iter().find(|(code, _)| code.stalls_link());
            // The link's own words say what cannot be done.
            let fault = first.map(|(_, held)| {
                let why = held
                    .detail
                    .strip_prefix("cannot ")
                    .and_then(|rest| rest.split_once(": "));
                why.map_or(&*held.detail, |(_, why)| why).to_owned()
            });
            self.tell_link(link::Event::Storage(fault), now);
        }
    }

    fn tell(&mut self, news: News) {
        self.actions.push_back(Action::Tell(news));
    }

    fn tell_link(&mut self, event: link::Event, now: Moment) {
        self.link.handle(event, now);
        self.follow_link(now);
    }

    fn follow_link(&mut self, now: Moment) {
        let state = match self.link.report().state {
            State::Serving => LinkState::Serving,
            State::AuthWait => LinkState::Rejected,
            State::Stopped => return,
            _ => LinkState::Unproven,
        };
        let could_ask = self.sends.is_open(Lane::Other, now.steady);
        if self.sends.handle_link(state, now.steady) {
            self.owner.handle_recovery();
        }
        if !could_ask && self.sends.is_open(Lane::Other, now.steady) {
            self.owner.restart_patience(now.steady);
        }
    }

    fn stop(&mut self, life: Life, now: Moment) {
        self.tell_link(link::Event::Stop, now);
        self.life = match (self.life, life) {
            // Tasks that came with the first poll are not acknowledged, so they are served again.
            (Life::Loading { .. } | Life::Leaving, _) => Life::Leaving,
            _ => life,
        };
        if self.life == Life::Stopping {
            self.release_all_holds(now);
            self.backlog.hasten(now.steady);
            self.intake.hasten(now.steady);
        }
    }
}
