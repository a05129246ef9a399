//! The whole bridge, as one state machine. It routes each event to the parts, and passes on what they return.
//!
//! Its driver reports what happened with [`Bridge::handle`], starts whatever [`Bridge::next_action`] gives until that
//! is `None`, and sends [`Event::Tick`] at [`Bridge::next_deadline`].

mod events;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use gateway_status::State;

pub use self::events::{Action, Event};
use crate::conditions::{Code, Conditions};
use crate::context::{Context, Life, Settings, WorkspaceClock};
use crate::disk::{Fault, Findings, Shared, SharedFile, Step, StepResult, Survey, SyncTarget};
use crate::health::{Heartbeat, Hooks, Inspection, Outlook, Watch};
use crate::host::{OwnerActivity, RoomChecks};
use crate::inbound::holds::{self, Holds};
use crate::inbound::leases::{self, Consent, Leases};
use crate::inbound::{Arrivals, Intake};
use crate::journal::{DiskJob, Done, Journal, Need, Pruning, RecordOutcome};
use crate::link::{self, Link, Memory};
use crate::log_events::LogEvent;
use crate::monitor::{Monitor, Upset};
use crate::outbound::{self, Outbound, SCAN};
use crate::owner::cards::{self, Cards};
use crate::owner::reviews::{self, Reviews};
use crate::owner::{Checked, Members, Owner};
use crate::sends::{Fate, Lane, LinkState, OnAuthError, Sends};
use crate::tasks::{End, Notice, Phase, Task};
use crate::time::{Instant, Moment};
use crate::turns::{self, Turns};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::reply::{Batch, PostReply, Reply};
use crate::wire::subject::Subject;

/// How long a stop waits to tell the senders of the turns that it ends. A stop must fit in two seconds, and a notice
/// that misses this is sent after the next start.
const LAST_WORDS: Duration = Duration::from_millis(700);

/// The bridge.
#[derive(Debug)]
pub struct Bridge {
    context: Context,
    /// The time of the event or the step that is being handled.
    now: Moment,
    link: Link,
    /// A poll that the link wants, and that waits for the disk to catch up.
    waiting_poll: Option<link::Action>,
    sends: Sends,
    monitor: Monitor,
    journal: Journal,
    /// The journal's job that is under way, and the last that was.
    job: Option<DiskJob>,
    last_job: DiskJob,
    pruning: Pruning,
    arrivals: Arrivals,
    holds: holds::State,
    leases: leases::State,
    turns: turns::State,
    /// Once a stop is wanted, until when the senders of the turns that it ended may still be told.
    stops_by: Option<Instant>,
    outbound: outbound::State,
    owner: Owner,
    members: Members,
    reviews: reviews::State,
    cards: cards::State,
    activity: OwnerActivity,
    room_checks: RoomChecks,
    watch: Watch,
    heartbeat: Heartbeat,
    actions: VecDeque<Action>,
}

/// What the driver calls.
impl Bridge {
    /// A bridge that is about to poll.
    pub fn new(settings: Settings, memory: Memory, now: Moment) -> Self {
        let mut bridge = Self {
            now,
            link: Link::new(settings.link.clone(), memory, now),
            waiting_poll: None,
            // The link's own request never waits for a place.
            sends: Sends::new(settings.max_requests - 1, now.steady),
            monitor: Monitor::default(),
            journal: Journal::default(),
            job: None,
            last_job: DiskJob::Load,
            pruning: Pruning::default(),
            arrivals: Arrivals::default(),
            holds: holds::State::default(),
            leases: leases::State::default(),
            turns: turns::State::default(),
            stops_by: None,
            outbound: outbound::State::default(),
            owner: Owner::default(),
            members: Members::default(),
            reviews: reviews::State::default(),
            cards: cards::State::default(),
            activity: OwnerActivity::default(),
            room_checks: RoomChecks::default(),
            watch: Watch::default(),
            heartbeat: Heartbeat::new(&settings),
            actions: VecDeque::new(),
            context: Context {
                settings,
                life: Life::Loading {
                    not_before: now.steady,
                },
                agent_id: None,
                clock: WorkspaceClock::default(),
                is_restarting: false,
            },
        };
        bridge.follow_link();
        bridge
    }

    /// Goes on from what the last process recorded. Call it before the first action.
    pub fn inherit(&mut self, past: &Outlook, now: Moment) {
        self.context.clock.reading = (now.steady, past.watched);
        self.watch
            .inherit(past, &self.context.settings, &mut self.monitor, now);
    }

    /// Takes in an event.
    pub fn handle(&mut self, event: Event, now: Moment) {
        self.now = now;
        if let Some(work) = event.disk_work() {
            self.watch.note_ended(work);
        }
        match event {
            Event::Link(event) => self.tell_link(event),
            Event::PollPart(batch) => self.handle_poll_part(batch),
            Event::Polled(outcome) => self.handle_poll(outcome),
            Event::Progress(subject) => self.sends.handle_progress(&subject, now.steady),
            Event::Replied(subject, reply) => self.handle_reply(subject, reply),
            Event::Loaded(outcome) => self.handle_survey(outcome),
            Event::LookedUp(outcome) => match self.job.take() {
                Some(DiskJob::Recognise) => self.handle_recognition(outcome),
                _ => self.handle_findings(outcome),
            },
            Event::Wrote(results) => match self.job.take() {
                Some(DiskJob::Store) => self.handle_stored(results),
                Some(DiskJob::SyncQueue) => self.handle_queue_synced(&results),
                _ => self.handle_recorded(results),
            },
            Event::LedgerDoubted => self.journal.backlog.hasten(now.steady),
            Event::FileSeen(name, activity) => self.outbound().file_seen(name, Some(activity)),
            Event::EventsLost => self.outbound.scans.hasten(now.steady),
            // Whoever removed the directory may be about to make it again.
            Event::WatchEnded => self.outbound.scans.hasten(now.steady + SCAN),
            Event::Scanned(mut outcome) => {
                for id in outcome
                    .as_mut()
                    .map(|listing| std::mem::take(&mut listing.stops))
                    .unwrap_or_default()
                {
                    self.journal.backlog.add(Step::ClearRequest(id.clone()));
                    self.with_turns(|turns| turns.handle_shell_stop(&id));
                }
                self.outbound().handle_listing(outcome);
            }
            Event::Turn(id, report) => self.with_turns(|turns| turns.handle_report(&id, report)),
            Event::Looked {
                sights,
                agent_id,
                host,
            } => {
                if let Some(host) = host {
                    self.outbound.other_channels.host = host;
                }
                self.context.agent_id = agent_id;
                self.outbound().handle_sights(sights);
            }
            Event::CardsTouched => self.cards.handle_touch(),
            Event::Cards(report) => {
                self.cards().handle_report(report);
                self.arrivals.unpark();
            }
            Event::RoomChecksTouched => self.room_checks.handle_touch(),
            Event::RoomChecks(report) => {
                for room in
                    self.room_checks
                        .handle_report(report, &self.context, &mut self.monitor, now)
                {
                    self.owner
                        .wait_for_name(&self.context, &mut self.sends, now);
                    Members::check(&room, &mut self.sends, now);
                }
            }
            Event::Pruned(outcome) => {
                self.pruning.handle_end(outcome.is_ok(), now);
                self.monitor
                    .log(outcome.map_or_else(LogEvent::PruneFailed, LogEvent::Pruned));
            }
            Event::Woke(id, start) => self.hooks().handle_start(id, start),
            Event::HookEnded(id, exit) => self.hooks().handle_end(id, exit),
            Event::HealthChecked(outcome) => {
                self.heartbeat.handle_check(outcome, &mut self.monitor, now)
            }
            Event::Inspected(found) => self.handle_inspection(found),
            Event::Notified(outcome) => {
                self.watch
                    .handle_notified(outcome, &self.context, &mut self.monitor, now.steady)
            }
            // Whatever is due is done before the next action, so no flood of other events can put it off.
            Event::Tick => {}
            Event::StopWanted => {
                self.with_turns(|turns| turns.close_down());
                self.stops_by.get_or_insert(now.steady + LAST_WORDS);
            }
            Event::Stop => self.stop(Life::Stopping),
            Event::Displaced => self.stop(Life::Leaving),
        }
        self.pass_on();
    }

    /// The next thing to do now.
    pub fn next_action(&mut self, now: Moment) -> Option<Action> {
        self.now = now;
        if self.actions.is_empty() {
            self.advance();
            self.pass_on();
        }
        let action = self.actions.pop_front()?;
        if let Some(work) = action.disk_work() {
            self.watch.note_begun(work, now.steady);
        }
        Some(action)
    }

    /// When to send [`Event::Tick`] if nothing else happens. `None` once it is stopping, when it waits for no timer.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let is_idle = self.job.is_none();
        let own = match self.context.life {
            Life::Loading { not_before } => is_idle.then_some(not_before),
            Life::Running => {
                let jobs = [
                    self.arrivals.next_deadline(),
                    self.journal.lookups.next_deadline(),
                    self.next_record_deadline(),
                ];
                let others = [
                    self.sends.next_deadline(now),
                    self.holds.next_deadline(),
                    self.turns.next_deadline(now),
                    self.stops_by,
                    self.outbound.next_deadline(),
                    self.owner.next_deadline(&self.sends, now),
                    self.cards.next_deadline(&self.context),
                    self.room_checks.next_deadline(),
                    self.heartbeat.next_deadline(),
                    self.pruning.next_deadline(),
                ];
                jobs.into_iter()
                    .filter(|_| is_idle)
                    .chain(others)
                    .flatten()
                    .min()
            }
            Life::Stopping | Life::Leaving => return None,
        };
        let watch = self.watch.next_deadline(&self.context, &self.monitor, now);
        own.into_iter()
            .chain(watch)
            .chain([self.link.next_deadline()])
            .min()
    }

    /// Whether it was told to stop and has nothing left to do. Call it once [`Self::next_action`] has given `None`.
    pub fn has_stopped(&self) -> bool {
        self.is_ending()
            && self.job.is_none()
            && !self.cards.is_busy()
            && !self.awaits_replies()
            && !self.watch.is_notifying()
    }

    /// Whether any request is out, apart from the link's own.
    pub fn awaits_replies(&self) -> bool {
        self.sends.awaits_replies()
    }

    /// Whether the disk has caught up with the tasks that have come.
    pub fn can_take_batch(&self) -> bool {
        self.arrivals.can_take_batch()
    }

    /// The connection.
    pub fn link(&self) -> &Link {
        &self.link
    }

    /// What is wrong.
    pub fn conditions(&self) -> &Conditions {
        &self.monitor.conditions
    }

    /// What the status file should say besides the link's report.
    pub fn outlook(&self, now: Instant) -> Outlook {
        let worker = self.context.settings.worker.as_ref();
        Outlook {
            agent: worker.map(|_| self.turns.agent(&self.monitor)),
            ..self.watch.outlook(&self.context, &self.monitor, now)
        }
    }

    /// How many tasks wait for an answer. `None` until that is known.
    pub fn in_flight(&self) -> Option<usize> {
        (!matches!(self.context.life, Life::Loading { .. })).then(|| self.journal.tasks.in_flight())
    }

    /// How many files lay set aside at the last inspection, if that is known.
    pub fn set_aside(&self) -> Option<usize> {
        self.watch.set_aside()
    }
}

/// Starting what is due.
impl Bridge {
    fn advance(&mut self) {
        if self
            .stops_by
            .is_some_and(|by| by <= self.now.steady || !self.has_last_words())
        {
            self.stops_by = None;
            self.stop(Life::Stopping);
        }
        if !self.is_ending() {
            self.start_link_calls();
            self.keep_watch();
        }
        match self.context.life {
            Life::Loading { not_before } if self.job.is_none() && not_before <= self.now.steady => {
                self.start_job(DiskJob::Load, Action::Load);
            }
            Life::Loading { .. } | Life::Leaving => {}
            Life::Running | Life::Stopping => self.start_work(),
        }
    }

    /// Whether a turn is still ending, or its room has yet to hear of that.
    fn has_last_words(&self) -> bool {
        let is_untold = |task: &Task| {
            task.turn.is_some() && matches!(task.phase(), Phase::Running | Phase::Sending(_))
                || task.lease().owes_close && task.notice().is_some()
        };
        self.context.is_running()
            && self.turns.is_closing()
            && (self.turns.is_busy() || self.journal.tasks.iter().any(is_untold))
    }

    fn start_link_calls(&mut self) {
        if self.link.next_deadline() <= self.now.steady {
            self.tell_link(link::Event::Tick);
        }
        while let Some(action) = self.link.next_action(self.now.steady) {
            match action {
                link::Action::Poll { .. } => self.waiting_poll = Some(action),
                link::Action::ExitStalled => return self.act(Some(Action::Link(action))),
                _ => self.act(Some(Action::Link(action))),
            }
        }
        self.waiting_poll
            .take_if(|_| !self.link.awaits(link::Call::Poll));
        let poll = self
            .waiting_poll
            .take_if(|_| self.arrivals.can_take_batch());
        self.act(poll.map(Action::Link));
    }

    fn keep_watch(&mut self) {
        let (now, link) = (self.now, self.link.report().state);
        let inspection = self.watch.start_inspection(now.steady);
        self.act(inspection.then_some(Action::Inspect));
        if !self.watch.begin_round(
            link,
            &mut self.journal.tasks,
            &self.context,
            &mut self.monitor,
            now,
        ) {
            return;
        }
        if self.context.is_running() {
            let results = &self.context.settings.results_dir;
            self.outbound
                .suspects
                .check(&self.journal.tasks, results, &mut self.monitor, now);
        }
        self.pass_on();
        let alert = self.watch.end_round(
            &self.link.report(),
            &self.context,
            &self.monitor,
            now.steady,
        );
        self.act(alert.map(Action::Notify));
    }

    fn start_work(&mut self) {
        let (now, is_running) = (self.now, self.context.is_running());
        if is_running {
            let check = self.heartbeat.next_check(now.steady);
            self.act(check.map(Action::CheckHealth));
            self.with_turns(|turns| turns.advance());
            self.link.bar_exit(self.turns.is_busy());
            let presence = self
                .context
                .settings
                .worker
                .as_ref()
                .map(|_| self.turns.presence());
            self.heartbeat
                .follow_row(presence, &self.journal.tasks, &mut self.sends, now.steady);
            self.holds().advance();
            self.reviews().advance();
            self.owner.check_if_due(&mut self.sends, now);
        }
        let lanes: &[Lane] = if is_running { &Lane::ALL } else { &[Lane::Ack] };
        while let Some(subject) = self.sends.next_start(lanes, self.barrier(), now.steady) {
            self.start_send(subject);
        }
        self.outbound.files.unload();
        if is_running {
            let looks = self.outbound.next_looks(now.steady).map(Action::Look);
            let scan = self.outbound().next_scan().map(Action::Scan);
            let prune =
                (self.context.settings.prune_after).filter(|_| self.pruning.start_if_due(now));
            let room_checks = self
                .room_checks
                .next_job(now.steady)
                .map(Action::RoomChecks);
            [looks, scan, prune.map(Action::Prune), room_checks]
                .into_iter()
                .for_each(|action| self.act(action));
        } else {
            self.outbound().wind_down();
        }
        let cards = self.cards.next_job(&self.context, now.steady);
        self.act(cards.map(Action::Cards));
        self.journal.gather_changes(!is_running, now.steady);
        self.outbound.forget_gone_files();
        for job in self.last_job.followers() {
            let action = match job {
                _ if self.job.is_some() => break,
                DiskJob::Recognise => self.arrivals.begin_round(now.steady).map(Action::LookUp),
                DiskJob::LookUp if is_running => {
                    self.journal.lookups.begin(now.steady).map(Action::LookUp)
                }
                DiskJob::Record => self.next_record().map(Action::Write),
                _ => None,
            };
            action
                .into_iter()
                .for_each(|action| self.start_job(job, action));
        }
    }

    /// Nothing goes to a room if it is this new or newer, since something earlier may be on its way there.
    fn barrier(&self) -> Option<u64> {
        let of_owner = self.owner.barrier(&self.sends, self.now.steady);
        self.outbound
            .files
            .barrier()
            .into_iter()
            .chain(of_owner)
            .min()
    }

    /// Has the part whose send has been given a place make its request.
    fn start_send(&mut self, subject: Subject) {
        let now = self.now;
        match subject {
            Subject::Lease(id) => self.leases().start(&id),
            Subject::AskState(id) => self.leases().start_ask_state(&id),
            Subject::Unusable(id) => self.leases().start_rejection(&id),
            Subject::Attachment(id, index) => self.holds().start_download(&id, index),
            Subject::File(id) => self.outbound().start_try(id),
            Subject::Delivery(id) => self.outbound().start_reading(id),
            Subject::Review(id) => self.journal.lookups.add(id, Need::WithheldText),
            Subject::Question(id) => self.reviews().start_edit(&id),
            Subject::Card(id) => self.cards().start_card(&id),
            Subject::CardFollowUp => self.cards().start_follow_up(),
            Subject::Post(id) => self.with_turns(|turns| turns.start_post(id)),
            Subject::Owner => self.sends.start(Subject::Owner, self.owner.next_request()),
            Subject::Members(room) => {
                self.members.start_check(
                    &room,
                    &self.owner,
                    &mut self.room_checks,
                    &mut self.sends,
                    now,
                );
            }
            Subject::Heartbeat => {
                self.heartbeat
                    .start(&self.journal.tasks, &mut self.sends, now.steady)
            }
        }
    }

    fn next_record_deadline(&self) -> Option<Instant> {
        self.journal
            .next_record_deadline(self.outbound.next_record_deadline())
    }

    /// The steps of the job that records what has happened, if that is due.
    fn next_record(&mut self) -> Option<Vec<Step>> {
        let now = self.now.steady;
        self.next_record_deadline().filter(|due| *due <= now)?;
        let has_gathered = self.journal.end_gathering(now);
        if has_gathered && self.activity.is_unwritten() && self.owner.has_been_looked_up() {
            self.journal.shared.mark(SharedFile::Activity);
        }
        let mut shared = Vec::new();
        for file in self.journal.shared.take_due(now) {
            let content = match &file {
                SharedFile::Activity => self
                    .activity
                    .take(|sender| self.owner.is_agent(sender))
                    .map(Shared::Activity),
                SharedFile::Routing => self.owner.routing(),
                SharedFile::Upgrade => Some(Shared::Upgrade(self.owner.upgrade.clone())),
                SharedFile::Task(id) => self.journal.shared_content(id),
            };
            match content {
                Some(content) => shared.push(Step::Share(file, content)),
                None => self.handle_shared(file, StepResult::Done),
            }
        }
        let files = self.outbound.begin_record(now);
        Some(self.journal.record_steps(shared, files, has_gathered, now))
    }

    fn start_job(&mut self, job: DiskJob, action: Action) {
        (self.job, self.last_job) = (Some(job), job);
        self.act(Some(action));
    }

    /// Adds an action, after whatever the parts have put out so far.
    fn act(&mut self, action: Option<Action>) {
        self.pass_on();
        self.actions.extend(action);
    }

    /// Takes what the parts have put out to whoever must know of it.
    fn pass_on(&mut self) {
        while let Some(id) = self.outbound.next_reask() {
            self.holds().add_reask(&id);
        }
        while let Some(id) = self.holds.next_released() {
            self.arrivals.release(id);
        }
        while let Some(upset) = self.monitor.next_upset() {
            match upset {
                Upset::Storage(fault) => self.tell_link(link::Event::Storage(fault)),
                Upset::LedgerLost { keeps_happening } => {
                    self.journal.tasks.mark_all_unsaved();
                    (self.outbound.files.records())
                        .for_each(|record| self.journal.backlog.save_message(record));
                    if !keeps_happening {
                        self.watch.inspect_by(self.now.steady);
                    }
                }
            }
        }
        self.actions
            .extend(std::iter::from_fn(|| self.turns.next_order()).map(Action::Turn));
        let requests = std::iter::from_fn(|| self.sends.next_request());
        self.actions
            .extend(requests.map(|(subject, request)| Action::Send(subject, request)));
        self.actions
            .extend(std::iter::from_fn(|| self.monitor.next_log_event()).map(Action::Log));
    }
}

/// What the gateway says.
impl Bridge {
    fn handle_poll(&mut self, outcome: Result<Batch, Failure>) {
        let was_connected = self.link.report().connected();
        self.watch
            .handle_poll(&outcome, was_connected, &mut self.monitor, self.now);
        self.sends
            .observe_poll(outcome.as_ref().err(), self.now.steady);
        let outcome = outcome.map(|batch| self.take_batch(batch));
        self.tell_link(link::Event::Polled(outcome));
    }

    /// A backlog can take minutes to read and store, and a restart would only make that longer.
    fn handle_poll_part(&mut self, batch: Batch) {
        let has_tasks = !batch.tasks.is_empty();
        let brought = self.take_batch(batch);
        if has_tasks {
            self.tell_link(link::Event::PollAdvanced(brought));
        }
    }

    fn take_batch(&mut self, batch: Batch) -> link::PollYield {
        self.leases().reject(batch.unusable);
        let instance = &self.context.settings.instance;
        self.arrivals
            .handle_batch(batch.tasks, batch.skipped, instance, &mut self.monitor)
    }

    fn handle_reply(&mut self, subject: Subject, reply: Reply) {
        let now = self.now;
        let on_auth_error = self.sends.handle_reply(&subject, &reply, now.steady);
        if let (Some(Failure::Rejected(status)), OnAuthError::EnterAuthWait) =
            (reply.failure(), on_auth_error)
        {
            self.tell_link(link::Event::Rejected(*status));
        }
        match (&subject, reply) {
            (Subject::Lease(id), Reply::Ack(outcome)) => {
                let consent = self.leases().handle_ack(id, outcome);
                self.handle_consent(id, consent);
            }
            (Subject::AskState(id), Reply::AskState(outcome)) => {
                let consent = self.leases().handle_ask_state(id, outcome);
                self.handle_consent(id, consent);
            }
            (Subject::Lease(id), Reply::Result(outcome)) => self.leases().handle_close(id, outcome),
            (Subject::Unusable(id), Reply::Result(outcome)) => {
                self.leases().handle_rejection(id, outcome)
            }
            (Subject::Attachment(id, index), Reply::Download(outcome)) => {
                self.holds().handle_download(id, *index, outcome)
            }
            (Subject::File(id), Reply::Result(outcome)) => {
                self.outbound().handle_result(*id, outcome)
            }
            (Subject::File(id), Reply::Message(outcome)) => {
                let fate = self.fate_of(&subject, outcome);
                self.outbound().handle_message(*id, fate);
            }
            (Subject::File(id), Reply::Upload(outcome)) => {
                let fate = self.fate_of(&subject, outcome);
                self.outbound().handle_upload(*id, fate, on_auth_error);
            }
            (Subject::Delivery(id), Reply::Delivery(outcome)) => {
                self.outbound().handle_reading(*id, outcome)
            }
            (Subject::Review(id), Reply::Message(outcome)) => {
                let fate = self.fate_of(&subject, outcome);
                self.reviews().handle_posted(id, fate);
                self.arrivals.unpark();
            }
            (Subject::Question(id), Reply::Edit(outcome)) => {
                self.reviews().handle_edited(id, outcome)
            }
            (Subject::Card(id), Reply::Message(outcome)) => {
                let fate = self.fate_of(&subject, outcome);
                self.cards().handle_posted(id, fate);
            }
            (Subject::Card(id), Reply::Edit(outcome)) => self.cards().handle_edited(id, outcome),
            (Subject::CardFollowUp, Reply::Message(outcome)) => {
                let fate = self.fate_of(&subject, outcome);
                self.cards().handle_follow_up(fate);
            }
            (Subject::Post(id), Reply::Message(outcome)) => {
                let fate = self.fate_of(&subject, outcome);
                self.with_turns(|turns| turns.handle_posted(*id, fate));
                self.arrivals.unpark();
            }
            (Subject::Post(id), Reply::Edit(outcome)) => {
                self.with_turns(|turns| turns.handle_edited(*id, outcome))
            }
            (Subject::Owner, Reply::Agents(outcome)) => {
                let checked = (self.owner).handle_agents(
                    outcome,
                    self.context.agent(),
                    &mut self.journal,
                    &mut self.sends,
                    now,
                );
                self.arrivals.hasten(now.steady);
                self.arrivals.unpark();
                self.handle_owner_checked(checked);
            }
            (Subject::Owner, Reply::Members(outcome)) => {
                let checked =
                    self.owner
                        .handle_members(outcome, self.context.agent(), &mut self.sends);
                self.handle_owner_checked(checked);
            }
            (Subject::Members(room), Reply::Members(outcome)) => {
                let ids = [self.context.agent(), self.owner.id()];
                self.members.handle_reply(
                    room,
                    outcome,
                    ids,
                    &mut self.room_checks,
                    &mut self.sends,
                    now,
                );
                self.outbound().report_voice_results();
            }
            (Subject::Heartbeat, Reply::Heartbeat(outcome)) => {
                self.heartbeat.handle_reply(
                    outcome,
                    &mut self.sends,
                    &mut self.monitor,
                    now.steady,
                );
            }
            (subject, _) => {
                unreachable!("the driver gave {subject:?} the reply to another kind of request")
            }
        }
        if !self.sends.is_failing() {
            self.monitor.clear(Code::SendsFailing);
        }
    }

    fn fate_of<T>(&mut self, subject: &Subject, outcome: Result<PostReply<T>, Failure>) -> Fate<T> {
        self.owner.fate_of(
            outcome,
            self.sends.outgoing(subject),
            &mut self.journal,
            self.now,
        )
    }

    fn handle_consent(&mut self, id: &LocalId, consent: Option<Consent>) {
        if let Some(is_given) = consent {
            self.holds().handle_consent(id, is_given);
        }
    }

    fn handle_owner_checked(&mut self, checked: Option<Checked>) {
        // The owner's activity file waited to learn which senders are agents.
        if self.activity.is_unwritten() {
            self.journal.backlog.hasten(self.now.steady);
        }
        let Some(checked) = checked else { return };
        let (agent, now) = (self.context.agent(), self.now);
        let end = self.owner.end_check(
            checked,
            agent,
            &mut self.journal,
            &mut self.sends,
            &mut self.monitor,
            now,
        );
        // An open card may now be in the wrong room.
        if end.has_moved {
            self.cards.handle_touch();
        }
        for subject in end.stuck {
            if let Subject::Review(id) = subject {
                self.reviews().close_lease(&id);
            }
        }
    }

    fn tell_link(&mut self, event: link::Event) {
        self.link.handle(event, self.now);
        self.follow_link();
    }

    fn follow_link(&mut self) {
        let now = self.now.steady;
        let state = match self.link.report().state {
            State::Serving => LinkState::Serving,
            State::AuthWait => LinkState::Rejected,
            State::Stopped => return,
            _ => LinkState::Unproven,
        };
        let was_open = self.sends.is_open(Lane::Other, now);
        if self.sends.handle_link(state, now) {
            self.owner.handle_recovery();
        }
        if !was_open && self.sends.is_open(Lane::Other, now) {
            self.owner.restart_patience(now);
        }
    }
}

/// What the disk says.
impl Bridge {
    fn handle_survey(&mut self, outcome: Result<Survey, Fault>) {
        let now = self.now;
        self.job = None;
        let survey = match outcome {
            _ if self.context.life == Life::Leaving => return,
            Ok(survey) => survey,
            Err(fault) => {
                let what = "take over the workspace's tasks";
                let not_before = self
                    .monitor
                    .retry_disk_work(Code::Storage, what, &fault, now);
                self.context.life = Life::Loading { not_before };
                return;
            }
        };
        (self.context.life, self.context.agent_id) = (Life::Running, survey.agent_id);
        self.owner.upgrade = survey.upgrade;
        self.monitor.clear(Code::Storage);
        let found = (survey.tasks, survey.import);
        let served = self
            .journal
            .load(found, survey.staged, &self.context, &mut self.monitor, now);
        self.arrivals.handle_batch(
            served,
            0,
            &self.context.settings.instance,
            &mut self.monitor,
        );
        self.journal
            .oldest_first()
            .iter()
            .for_each(|id| self.resume_task(id));
        self.holds().resume();
        self.outbound()
            .resume_messages(survey.abandoned, survey.messages);
        Heartbeat::begin(&mut self.sends, now);
    }

    fn resume_task(&mut self, id: &LocalId) {
        let task = self.journal.resume_task(id, self.context.settings.has_hook);
        match task.map(|task| (task.phase(), task.chores.wake)) {
            Some((Phase::Queued { .. }, wake)) => {
                self.wake_if(wake, id);
                self.with_turns(|turns| turns.handle_published(id));
            }
            Some((Phase::Running, _)) if self.context.settings.worker.is_none() => {
                self.journal.close_task(
                    id,
                    End::Failed,
                    Some(Notice::Interrupted),
                    &mut self.monitor,
                    self.now,
                );
            }
            Some((Phase::Running, _)) => self.with_turns(|turns| turns.resume_running(id)),
            Some((Phase::Sending(_), _)) => self.outbound().file_seen(id.file_name(), None),
            _ => {}
        }
        self.leases().pursue(id);
        self.reviews().pursue(id);
    }

    fn wake_if(&mut self, is_wanted: bool, id: &LocalId) {
        let task = self.journal.tasks.get(id.as_str()).filter(|_| is_wanted);
        self.act(task.map(|task| Action::Wake(id.clone(), task.party())));
    }

    fn handle_recognition(&mut self, outcome: Result<Findings, Fault>) {
        let findings = match outcome {
            _ if self.context.life == Life::Leaving => return,
            Ok(findings) => findings,
            Err(fault) => return self.intake().fail_round(&fault),
        };
        self.context.agent_id = findings.agent_id.clone();
        let Some(round) = self.intake().admit_round(findings) else {
            return;
        };
        round
            .repeated
            .iter()
            .for_each(|id| self.outbound().handle_repeat(id));
        let preserve = self.outbound.take_unpreserved(self.now.steady);
        let steps = self.intake().store_steps(round, preserve);
        self.start_job(DiskJob::Store, Action::Write(steps));
    }

    fn handle_stored(&mut self, results: Vec<(Step, StepResult)>) {
        let mut first_fault = None;
        for (step, result) in results {
            let is_done = result == StepResult::Done;
            match step {
                Step::Commit(changes) => {
                    let saved = self.journal.handle_commit(&changes, is_done);
                    if is_done {
                        self.handle_saved(&saved);
                    }
                    self.intake().handle_texts(&changes.texts, is_done);
                }
                Step::Preserve(names) if !is_done => {
                    self.outbound.handle_unpreserved(&names, self.now.steady)
                }
                Step::Publish(id) if is_done => {
                    let wake = self.intake().handle_published(&id);
                    self.outbound().expect_result(&id);
                    self.with_turns(|turns| turns.handle_published(&id));
                    self.wake_if(wake, &id);
                }
                Step::Publish(id) => self.journal.unpublish(&id),
                _ => {}
            }
            first_fault = first_fault.or(result.into_fault());
        }
        self.outbound().take_up_early_results();
        match first_fault {
            Some(fault) => self.intake().fail_round(&fault),
            None => {
                let sync = Step::Sync(vec![SyncTarget::Tasks, SyncTarget::State]);
                self.start_job(DiskJob::SyncQueue, Action::Write(vec![sync]));
            }
        }
    }

    fn handle_queue_synced(&mut self, results: &[(Step, StepResult)]) {
        if let [(_, StepResult::Failed(fault))] = results {
            return self.intake().fail_round(fault);
        }
        for id in self.intake().end_round() {
            self.leases().pursue(&id);
            self.holds().pursue(&id);
        }
    }

    fn handle_findings(&mut self, outcome: Result<Findings, Fault>) {
        let now = self.now;
        let mut findings = match outcome {
            _ if !self.context.is_running() => return,
            Ok(findings) => findings,
            Err(fault) => {
                let retry_at =
                    self.monitor
                        .retry_disk_work(Code::Record, "read the records", &fault, now);
                self.journal.lookups.fail(retry_at);
                return self.journal.backlog.hasten(retry_at);
            }
        };
        self.context.agent_id = findings.agent_id.clone();
        findings.caps.owner = self.owner.id().map(str::to_owned);
        for (((id, need), activity), known) in self
            .journal
            .lookups
            .end()
            .into_iter()
            .zip(std::mem::take(&mut findings.known))
        {
            let task = self.journal.tasks.get(id.as_str()).cloned();
            let task = task.or_else(|| self.journal.known_task(&id, &known, &self.context, now));
            match need {
                Need::UnknownResult => self
                    .outbound()
                    .handle_unknown_result(id, task, &known, activity),
                Need::Referral(file) => self.outbound().handle_referred(file, id, task.as_ref()),
                Need::Turn { .. } => {
                    self.with_turns(|turns| turns.handle_found(&id, &known, &findings))
                }
                Need::Unanswered => self.with_turns(|turns| turns.handle_unanswered(&id, &known)),
                Need::LateStep => self.journal.add_late_steps(&id, known.task),
                Need::WithheldText | Need::ShellDecision => {
                    // `outbox rm` deletes the text as it decides, and such a text is not to be reported as lost.
                    let is_decided = need == Need::ShellDecision
                        || known.text.is_none() && known.decision.is_some();
                    if is_decided
                        && !self
                            .reviews()
                            .handle_shell_request(&id, task, known.decision)
                    {
                        self.outbound.scans.hasten(now.steady + SCAN);
                    }
                    if need == Need::WithheldText {
                        self.reviews().handle_text(&id, known.text);
                    }
                }
            }
        }
    }

    fn handle_recorded(&mut self, results: Vec<(Step, StepResult)>) {
        let (mut outcome, now) = (RecordOutcome::of(&results), self.now);
        for (step, result) in results {
            match self.journal.handle_step(step, result, &mut outcome) {
                Some(Done::Saved(tasks)) => self.handle_saved(&tasks),
                Some(Done::Unpreserved(names)) => {
                    self.outbound.handle_unpreserved(&names, now.steady)
                }
                Some(Done::Shared(file, result)) => self.handle_shared(file, result),
                Some(Done::Claimed(name, claimed, result)) => {
                    outcome.errand_fault = self
                        .outbound()
                        .handle_claim(&name, claimed, result)
                        .or(outcome.errand_fault);
                }
                Some(Done::FileSeen(name, activity)) => self.outbound().file_seen(name, activity),
                Some(Done::ResultLeft(id)) => self.outbound().handle_answer(&id, None),
                Some(Done::ResultUnwritten(id, text)) => {
                    self.outbound().handle_answer(&id, Some(text))
                }
                Some(Done::SetAside(successor)) => {
                    self.watch.inspect_by(now.steady);
                    successor
                        .into_iter()
                        .for_each(|name| self.outbound().file_seen(name, None));
                }
                None => {}
            }
        }
        let is_synced = outcome.is_synced;
        let retry_at = self.journal.end_record(outcome, &mut self.monitor, now);
        self.outbound().start_recorded(is_synced, retry_at);
    }

    /// Goes on with whatever waited for the ledger to have these tasks.
    fn handle_saved(&mut self, tasks: &[LocalId]) {
        if self.context.settings.prune_after.is_some() {
            self.pruning.begin(self.now.steady);
        }
        for id in tasks {
            self.leases().pursue(id);
            self.reviews().pursue(id);
            self.holds().handle_saved(id);
        }
    }

    fn handle_shared(&mut self, file: SharedFile, result: StepResult) {
        let task = self
            .journal
            .handle_shared(file, result, &mut self.monitor, self.now);
        // A ledger that was lost must be known before a review takes its record for saved.
        self.pass_on();
        if let Some(id) = task {
            self.watch.inspect_by(self.now.steady);
            self.reviews().pursue(&id);
        }
    }

    fn handle_inspection(&mut self, found: Inspection) {
        if self.is_ending() {
            return;
        }
        self.outbound().take_up_left_messages(&found.host);
        if found.has_room_checks {
            self.room_checks.handle_touch();
        }
        self.with_turns(|turns| turns.handle_inspection(found.agent_fault.as_deref()));
        self.watch
            .handle_inspection(found, &self.context.settings, &mut self.monitor, self.now);
    }

    fn stop(&mut self, life: Life) {
        self.context.is_restarting |= self.link.wants_restart();
        self.with_turns(|turns| turns.close_down());
        self.tell_link(link::Event::Stop);
        self.context.life = match self.context.life {
            // Tasks that came with the first poll are not acknowledged, so they are served again.
            Life::Loading { .. } | Life::Leaving => Life::Leaving,
            Life::Running | Life::Stopping => life,
        };
        if self.context.life == Life::Stopping {
            self.holds().release_all();
            self.journal.backlog.hasten(self.now.steady);
            self.arrivals.hasten(self.now.steady);
        }
    }

    fn is_ending(&self) -> bool {
        matches!(self.context.life, Life::Stopping | Life::Leaving)
    }
}

/// Each part, with exactly what it may touch.
impl Bridge {
    fn intake(&mut self) -> Intake<'_> {
        Intake {
            arrivals: &mut self.arrivals,
            holds: &mut self.holds,
            owner: &mut self.owner,
            cards: &mut self.cards,
            reviews: &mut self.reviews,
            turns: &mut self.turns,
            activity: &mut self.activity,
            journal: &mut self.journal,
            sends: &mut self.sends,
            monitor: &mut self.monitor,
            context: &self.context,
            now: self.now,
        }
    }

    fn holds(&mut self) -> Holds<'_> {
        Holds {
            state: &mut self.holds,
            journal: &mut self.journal,
            sends: &mut self.sends,
            monitor: &mut self.monitor,
            context: &self.context,
            now: self.now,
        }
    }

    fn leases(&mut self) -> Leases<'_> {
        Leases {
            state: &mut self.leases,
            journal: &mut self.journal,
            sends: &mut self.sends,
            monitor: &mut self.monitor,
            context: &self.context,
            now: self.now,
        }
    }

    /// Does nothing if the bridge runs no agent.
    fn with_turns(&mut self, act: impl FnOnce(&mut Turns)) {
        if let Some(worker) = &self.context.settings.worker {
            act(&mut Turns {
                state: &mut self.turns,
                worker,
                owner: &self.owner,
                journal: &mut self.journal,
                sends: &mut self.sends,
                monitor: &mut self.monitor,
                context: &self.context,
                now: self.now,
            });
        }
    }

    fn outbound(&mut self) -> Outbound<'_> {
        Outbound {
            state: &mut self.outbound,
            owner: &self.owner,
            members: &mut self.members,
            journal: &mut self.journal,
            sends: &mut self.sends,
            monitor: &mut self.monitor,
            context: &self.context,
            now: self.now,
        }
    }

    fn reviews(&mut self) -> Reviews<'_> {
        Reviews {
            state: &mut self.reviews,
            owner: &self.owner,
            journal: &mut self.journal,
            sends: &mut self.sends,
            monitor: &mut self.monitor,
            context: &self.context,
            now: self.now,
        }
    }

    fn cards(&mut self) -> Cards<'_> {
        Cards {
            state: &mut self.cards,
            owner: &self.owner,
            sends: &mut self.sends,
            monitor: &mut self.monitor,
            now: self.now,
        }
    }

    fn hooks(&mut self) -> Hooks<'_> {
        Hooks {
            journal: &mut self.journal,
            monitor: &mut self.monitor,
            now: self.now,
        }
    }
}
