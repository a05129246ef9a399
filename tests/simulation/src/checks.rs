//! The promises. A broken one panics, with words that say which.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gateway_bridge_core::conditions::Code;
use gateway_bridge_core::tasks::{End, Phase, Reason};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::text::trust::Trust;
use gateway_bridge_core::wire::failure::Failure;
use gateway_bridge_core::wire::reply::{Reply, ResultReply};
use gateway_bridge_core::wire::request::Request;
use gateway_classifier::gateway::{Action, Record, Verdict, classify};
use gateway_status::{ALIVE_WINDOW_S, State};

use crate::disk::{Dir, Inode};
use crate::flood::is_of_flood;
use crate::rooms::is_dm;
use crate::store::staged_name;
use crate::worker::Kind;
use crate::world::World;

/// With a sound disk, a task's file is out of the queue for good this soon after its answer was accepted.
const PUT_AWAY_WITHIN: Duration = Duration::from_millis(100);
/// And an answer is safe this soon after it was written, even if only a scan finds it.
const PRESERVED_WITHIN: Duration = Duration::from_secs(7);
/// A task keeps its place in its room's order for this long, if its attachments take longer.
const WAITED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Checks {
    /// The tasks that must keep the order in which people sent them, and when they were sent.
    pub sent: Vec<(String, Duration)>,
    /// The file that the agent was given for each task, and the tier in it.
    pub published: BTreeMap<String, (Inode, Tier)>,
    /// Each task that it was given, in order, even if a power cut has undone that.
    publications: Vec<(String, Tier)>,
    /// Answers that the worker had not synced, and that a power cut took before the bridge could.
    pub lost_with_the_power: BTreeSet<String>,
    /// Each tag that has appeared in a room, in order.
    posts: Vec<(String, String)>,
    accepted_at: BTreeMap<String, Duration>,
    /// The last start, or fault of the disk. The bridge is held to a time only for what comes after.
    pub trouble_at: Duration,
    pub woke_at: Option<Duration>,
    /// By the wall clock.
    last_poll_at: Option<Duration>,
    is_rejected: bool,
}

/// What is checked as it happens.
impl World {
    pub fn note_trouble(&mut self) {
        self.checks.trouble_at = self.awake;
    }

    /// A restarted bridge may have to post an answer again before it can put the task away.
    pub fn note_start(&mut self) {
        self.note_trouble();
        self.checks.accepted_at.clear();
    }

    pub fn note_poll(&mut self, failure: Option<&Failure>) {
        match failure {
            None => {
                (self.checks.last_poll_at, self.checks.is_rejected) =
                    (Some(self.unix_time()), false)
            }
            Some(failure) => {
                self.checks.is_rejected |=
                    matches!(failure, Failure::Rejected(_)) && !self.has_just_woken()
            }
        }
    }

    pub fn note_reply(&mut self, request: &Request, reply: &Reply) {
        if let (
            Request::Result { id, .. },
            Reply::Result(Ok(ResultReply::Accepted {
                is_duplicate: false,
                is_readable: false,
            })),
        ) = (request, reply)
        {
            self.checks
                .accepted_at
                .entry(id.clone())
                .or_insert(self.awake);
        }
    }

    /// The bridge rightly ignores the end of a poll from before a sleep.
    fn has_just_woken(&self) -> bool {
        self.checks
            .woke_at
            .is_some_and(|at| self.awake - at < Duration::from_secs(4))
    }

    /// The status never lies: judged as a supervisor judges it, it is alive only while that is true.
    pub fn check_status(&mut self) {
        if !self.faults.is_disk_sound() {
            self.note_trouble();
        }
        let Some(status) = self
            .process
            .status
            .as_ref()
            .filter(|_| self.process.bridge.is_some())
        else {
            return;
        };
        let (read, now) = (
            classify(&Record::from(status), self.unix_time().as_secs_f64()),
            self.unix_time(),
        );
        if read.verdict == Verdict::Alive {
            assert!(
                !self.checks.is_rejected,
                "the status reads alive with a rejected token"
            );
            // The record's own age is allowed the same window by readers.
            let is_recent = |at: Duration| {
                status.ts.saturating_sub(at.as_secs()) <= ALIVE_WINDOW_S
                    && now - at <= Duration::from_secs(2 * ALIVE_WINDOW_S)
            };
            assert!(
                self.checks.last_poll_at.is_some_and(is_recent),
                "the status reads alive with no recent poll"
            );
        }
        if self.checks.is_rejected && !self.process.is_stopping {
            assert!(
                status.backoff_s == 0
                    || status.state == Some(State::BackingOff) && read.verdict != Verdict::Alive
            );
            assert!(
                read.action != Action::Restart,
                "the status asks for a restart, which cannot mend a token"
            );
        }
    }

    pub fn check_abandoned_poll(&self) {
        let is_rejected = self
            .process
            .bridge
            .as_ref()
            .is_some_and(|bridge| bridge.link().is_in_auth_wait());
        assert!(
            is_rejected || self.process.is_stopping || self.checks.woke_at.is_some(),
            "a held poll was dropped while the gateway could still lease to it"
        );
    }

    pub fn check_request(&mut self, request: &Request, others: usize) {
        assert!(others < 31, "too many requests are out");
        if self.process.is_stopping {
            assert!(
                !matches!(request, Request::Upload { .. } | Request::Message(_)),
                "what is unsafe to repeat began during a stop"
            );
        }
        let Request::Ack { id, .. } = request else {
            return;
        };
        let id = id.as_str();
        let is_held = self
            .ledger
            .tasks
            .get(id)
            .is_some_and(|task| task.needs_text() || task.phase().has_ended());
        let is_safe = |(inode, _): &(Inode, _)| {
            !self.disk.may_return(Dir::Tasks, &staged_name(id))
                || self.disk.is_durable(*inode)
                    && self
                        .ledger
                        .tasks
                        .get(id)
                        .is_some_and(|task| *task.phase() != Phase::Publishing(None))
        };
        assert!(
            is_held
                || self.checks.published.get(id).is_some_and(is_safe)
                || self.faults.may_lose_ledger,
            "{id} was acknowledged before it was safely stored"
        );
    }

    pub fn check_publication(&mut self, id: &str) {
        let name = format!("{id}.txt");
        let (inode, file) = (
            self.disk.inode(Dir::Tasks, &name).expect("a file"),
            self.disk.file(Dir::Tasks, &name).expect("a file"),
        );
        let tier = Trust::read(&file.text).tier;
        assert!(
            self.disk.is_durable(inode) && file.text.ends_with('\n'),
            "{id} was published before it was whole and synced"
        );
        assert!(
            tier <= self.worker.tasks[id].tier,
            "{id} has more trust than it came with"
        );
        self.check_is_for_agent(id, tier);
        self.check_ask(id, tier);
        let is_first = self
            .checks
            .published
            .insert(id.to_owned(), (inode, tier))
            .is_none();
        assert!(
            is_first || self.faults.may_lose_ledger,
            "{id} was given to the agent twice"
        );
        self.checks.publications.push((id.to_owned(), tier));
        let may_be_passed = self.awake.saturating_sub(WAITED_FOR);
        (self.checks.sent).retain(|(other, at)| other != id || *at >= may_be_passed);
    }

    pub fn post_in_room(&mut self, room: String, text: &str) {
        self.trace(|| format!("== in {room}: {text:?}"));
        self.hear_parts(&room, text);
        if text.starts_with("<more ") {
            return;
        }
        // The answer may come after a line about a file that was not sent.
        let start = if text.starts_with('<') {
            Some(0)
        } else {
            text.find("\n<answer ").map(|at| at + 1)
        };
        let Some(tag) = start
            .and_then(|at| text[at..].split_inclusive('>').next())
            .map(str::to_owned)
        else {
            return;
        };
        assert!(
            tag.starts_with("<upload") || text.contains("end"),
            "half of {tag} was posted"
        );
        if let Some(id) = tag
            .strip_prefix("<answer ")
            .and_then(|rest| rest.strip_suffix('>'))
        {
            let is_private = match self.worker.tasks[id].kind {
                Kind::Mention => !is_dm(&room),
                Kind::Leaking => {
                    (self.checks.publications.iter().rev())
                        .find(|(given, _)| given == id)
                        .is_none_or(|(_, tier)| *tier < Tier::Owner)
                        && !self.faults.may_lose_ledger
                        || self.worker.tasks[id].tier < Tier::Owner
                }
                _ => false,
            };
            assert!(
                !is_private,
                "{tag} was posted where its task's trust does not allow"
            );
        }
        assert!(
            !self.was_posted(&tag) || self.faults.may_lose_ledger,
            "{tag} was posted twice"
        );
        self.checks.posts.push((room, tag));
    }

    pub fn was_posted(&self, tag: &str) -> bool {
        self.checks.posts.iter().any(|(_, posted)| posted == tag)
    }

    /// Call it once the disk has lost what it will, and before the bridge is taken to have ended.
    pub fn check_power_cut(&mut self) {
        let (disk, checks) = (&self.disk, &mut self.checks);
        checks
            .published
            .retain(|id, (inode, _)| disk.inode(Dir::Tasks, &staged_name(id)) != Some(*inode));
        let is_working = self.process.bridge.is_some()
            && !self.process.is_stopping
            && !self.faults.may_lose_ledger;
        let has_had = |time: Duration, since: Duration| {
            is_working
                && self.awake > since.max(self.checks.trouble_at + Duration::from_secs(2)) + time
        };
        for (id, at) in &self.checks.accepted_at {
            assert!(
                !has_had(PUT_AWAY_WITHIN, *at) || self.queued_name(id).is_none(),
                "{id} was answered, and is back in the queue"
            );
        }
        for (name, at) in &self.worker.written {
            let Some(job) = self.worker.tasks.get(name.trim_end_matches(".txt")) else {
                continue;
            };
            let id = name.trim_end_matches(".txt");
            let is_waiting = self
                .ledger
                .tasks
                .get(id)
                .is_some_and(|task| !task.phase().has_ended())
                && self.checks.published.contains_key(id);
            let is_kept = self
                .disk
                .file(Dir::Results, name)
                .is_some_and(|file| file.text == job.answer);
            assert!(
                !is_waiting || is_kept || !has_had(PRESERVED_WITHIN, *at),
                "the answer to {id} waited, and a power cut took it"
            );
        }
        self.worker.written.clear();
    }

    /// The Python bridge may be the next to run.
    pub fn check_clean_stop(&self) {
        if self.awake < self.checks.trouble_at + Duration::from_secs(2)
            || self.faults.may_lose_ledger
        {
            return;
        }
        for task in self.ledger.tasks.values() {
            assert!(
                !matches!(task.phase(), Phase::Fetching(_)) || self.is_handed_over(task),
                "a clean stop left {} where only the ledger has it",
                task.id
            );
        }
    }
}

/// What is checked once the faults have stopped.
impl World {
    /// What is still to happen, if anything is.
    pub fn unfinished(&self) -> Option<String> {
        let Some(bridge) = &self.process.bridge else {
            return Some("no bridge runs".to_owned());
        };
        let counts = self.gateway.leases.counts();
        // With the ledger gone, nothing says that a task whose files the agent took has ended. It waits for a week.
        let is_orphan = |phase: &Phase| {
            self.faults.may_lose_ledger
                && matches!(
                    phase,
                    Phase::Queued {
                        missing_since: Some(_)
                    }
                )
        };
        let has_orphan = (self.ledger.tasks.values()).any(|task| is_orphan(task.phase()));
        let unsettled = self
            .ledger
            .tasks
            .values()
            .find(|task| !task.is_settled() && !is_orphan(task.phase()));
        let is_lost = |name: &&str| self.faults.may_lose_ledger && !name.starts_with("proactive-");
        let waiting = self.disk.names(Dir::Results).find(|name| !is_lost(name));
        // The sync of a refused answer failed, and the power went next. There is nothing to send again.
        let is_emptied = |id: &&String| {
            self.ledger
                .tasks
                .get(id.as_str())
                .is_some_and(|task| matches!(task.phase(), Phase::SetAside(_)))
        };
        let emptied = self
            .checks
            .lost_with_the_power
            .iter()
            .filter(is_emptied)
            .count();
        let faults = [
            (self.worker.to_do > 0).then(|| "the agent is at work".to_owned()),
            (self
                .process
                .status
                .as_ref()
                .is_none_or(|status| !status.connected))
            .then(|| "the link never recovered".to_owned()),
            unsettled.map(|task| format!("{} never ended: {task:?}", task.id)),
            self.unheard_health(),
            self.unanswered_room_check(),
            self.unfinished_cards(),
            self.stale_file(),
            waiting.map(|name| format!("{name} was never sent")),
            (!self.ledger.messages.is_empty()).then(|| "a claim was left".to_owned()),
            self.refused_answers()
                .pop()
                .map(|(id, _)| format!("the answer to {id} stayed set aside")),
            (bridge.in_flight() != Some(0)).then(|| "a task stayed in flight".to_owned()),
            (counts.queued + counts.leased > emptied && !self.faults.may_lose_ledger)
                .then(|| format!("leases stayed open: {counts:?}")),
            bridge
                .conditions()
                .iter()
                .find(|(code, _)| !(has_orphan && *code == Code::TaskFileMissing))
                .map(|(code, _)| format!("the condition {code:?} stayed")),
        ];
        faults.into_iter().flatten().next()
    }

    pub fn check_the_end(&mut self) {
        if self.faults.may_lose_ledger {
            return;
        } else if self.turns.are_on() {
            return self.check_results_of_turns();
        }
        self.check_clicks();
        self.check_parts();
        for (id, job) in &self.worker.tasks {
            if self.was_never_to_run(id) || self.could_not_be_made_again(id, job) {
                continue;
            }
            // It was answered in the moment between its rename and the sync, and then a power cut undid the rename.
            if !self.ledger.tasks.contains_key(id.as_str())
                && self
                    .gateway
                    .leases
                    .record(id)
                    .is_some_and(|record| record.acks.is_empty())
            {
                continue;
            }
            let (task, tag) = (&self.ledger.tasks[id.as_str()], format!("<answer {id}>"));
            assert!(self.queued_name(id).is_none(), "{id} was left in the queue");
            if self.consumed(id).is_some() {
                continue;
            }
            // A power cut undid its publication, and took the first task's file, from which it is made.
            if job.first.is_some()
                && *task.phase() == Phase::Closed(End::Failed)
                && !self.checks.published.contains_key(id)
            {
                continue;
            }
            let (_, tier) = self
                .checks
                .published
                .get(id)
                .unwrap_or_else(|| panic!("{id} never reached the agent"));
            if self.check_delivery(id) {
                continue;
            }
            if job.kind == Kind::Deduped {
                self.check_claim(id, job);
            }
            if *tier < Tier::Owner && matches!(job.kind, Kind::Leaking | Kind::WithFile) {
                self.check_review(task);
                continue;
            }
            let is_kept = self.file_with(Dir::Undelivered, &tag).is_some()
                || self.checks.lost_with_the_power.contains(id);
            let is_in_doubt = matches!(task.phase(), Phase::SetAside(Reason::PerhapsPosted(_)))
                || job.kind == Kind::Mention
                    && !self.faults.is_calm
                    && self
                        .disk
                        .names(Dir::Undelivered)
                        .any(|name| name.contains(&format!("{id}.")));
            let is_right = match job.kind {
                Kind::Silent | Kind::Deduped => matches!(task.phase(), Phase::Closed(_)),
                Kind::Mention => self.was_posted(&tag) || is_in_doubt,
                _ => {
                    self.was_posted(&tag)
                        || is_kept && (is_in_doubt || self.checks.lost_with_the_power.contains(id))
                }
            };
            assert!(
                is_right,
                "the answer to {id} never reached its room: {task:?}"
            );
        }
        for name in self.worker.messages.keys() {
            let tag = format!("<message {name}>");
            let is_in_doubt =
                !self.faults.is_calm && self.file_with(Dir::Undelivered, &tag).is_some();
            assert!(self.was_posted(&tag) || is_in_doubt, "{name} was lost");
        }
        if self.faults.is_calm {
            self.check_consumed_leases();
            self.check_order();
        }
    }

    fn check_order(&self) {
        // The owner may pass a guest, so each keeps an order of their own.
        let is_guests = |id: &str| {
            self.worker
                .tasks
                .get(id)
                .is_some_and(|job| job.tier < Tier::Owner)
        };
        let room_of = |id: &String| (&self.worker.tasks[id].room, is_guests(id));
        let given = Vec::from_iter(self.checks.publications.iter().map(|(id, _)| id.clone()));
        let sent = Vec::from_iter(self.checks.sent.iter().map(|(id, _)| id.clone()));
        for room in sent.iter().map(room_of) {
            let in_room = |ids: &[String]| {
                ids.iter()
                    .filter(|id| {
                        room_of(id) == room && sent.contains(id) && !self.was_never_to_run(id)
                    })
                    .cloned()
                    .collect::<Vec<_>>()
            };
            assert_eq!(
                in_room(&given),
                in_room(&sent),
                "tasks reached the agent out of order"
            );
        }
        // A summary and a resend are written by the bridge and the owner, later than the agent's file was.
        let file_of = |tag: &str| match tag.trim_matches(['<', '>']).split_once(' ')? {
            ("message", name) => Some(name.to_owned()),
            ("answer", id)
                if !matches!(self.worker.tasks[id].kind, Kind::Mention | Kind::Refused) =>
            {
                Some(format!("{id}.txt"))
            }
            _ => None,
        };
        // Without a watch, a file that is already being followed can be seen to end before a scan finds an earlier one.
        let written_at = |tag: &str| {
            let name = file_of(tag)?;
            let is_early = !self.process.can_watch && self.worker.written_in_place.contains(&name);
            // Only its age can show that such a file is whole, and nothing is made to wait that long.
            let is_doubted = !self.process.sees_writers && self.process.unwatched.contains(&name);
            (self.worker.written.get(&name)).filter(|_| !is_early && !is_doubted)
        };
        let mut latest = BTreeMap::new();
        for (room, tag) in &self.checks.posts {
            if let Some(at) = written_at(tag) {
                let id = tag.trim_matches(['<', '>']).trim_start_matches("answer ");
                let guest = is_guests(id).then(|| is_of_flood(id));
                // Nothing passes the owner's, and nothing of a guest's own passes theirs.
                let has_passed = |((same, whose), before): (&(_, _), &_)| {
                    *same == room && (guest.is_none() || guest == *whose) && *before > at
                };
                assert!(
                    !latest.iter().any(has_passed),
                    "{tag} was overtaken in {room}"
                );
                latest.insert((room, guest), at);
            }
        }
    }
}
