//! Drives the machine by hand. Disk work ends at once and well, and requests wait for the test to answer them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

pub use super::says::Says;
use super::says::reply_to;
use crate::bridge::{Action, Bridge, Event};
use crate::conditions::Code;
use crate::context::Settings;
use crate::disk::{
    self, Activity, Fault, Findings, Known, Listing, Lookup, Presence, Sight, Stamp, Step, Survey,
};
use crate::health::HookStart;
use crate::health::Inspection;
use crate::host::RoomCheckReport;
use crate::link::{Call, Memory, Policy};
use crate::log_events::LogEvent;
use crate::owner::cards::CardReport;
use crate::tasks::{Conversation, Task};
use crate::text::tier::Tier;
use crate::text::tier_map::{Caps, Entries, Reading};
use crate::time::{Instant, Moment};
use crate::turns::driver::Order;
use crate::wire::failure::Failure;
use crate::wire::ids::{ConversationId, Instance, LocalId};
use crate::wire::reply::Batch;
use crate::wire::request::Request;
use crate::wire::served::Served;
use crate::wire::subject::Subject;
use crate::wire::token::BaseUrl;

pub const URL: &str = "https://gateway.example.org";
pub const AGENT: &str = "@agent:example.org";
pub const OWNER: &str = "@owner:example.org";
pub const DM: &str = "!dm:example.org";
pub const ROOM: &str = "!room:example.org";
/// The Unix time at which each test begins.
pub const EPOCH: f64 = 1_800_000_000.0;

pub struct Rig {
    pub bridge: Bridge,
    pub now: Moment,
    pub ledger: BTreeMap<LocalId, Task>,
    /// The ledger's texts.
    pub texts: BTreeMap<LocalId, String>,
    /// The results directory.
    pub results: BTreeMap<String, (Stamp, String)>,
    /// What a lookup finds in each task's file that it asks for.
    pub task_file: Option<String>,
    pub caps: Caps,
    pub allowed: BTreeSet<String>,
    pub conversations: BTreeMap<ConversationId, Conversation>,
    /// What the agent's driver has been told, until a test takes it.
    pub orders: Vec<Order>,
    pub inspection: Inspection,
    /// Which actions wait in `held`, for the test to end.
    pub holds: fn(&Action) -> bool,
    pub held: Vec<Action>,
    /// Which steps fail, and how.
    pub fails: fn(&Step) -> Option<Fault>,
    /// Each step that was done.
    pub steps: Vec<Step>,
    /// Each request that was made, but for heartbeats.
    pub requests: Vec<Request>,
    pub news: Vec<LogEvent>,
    inodes: u64,
}

pub fn id(text: &str) -> LocalId {
    LocalId::try_from(text.to_owned()).unwrap()
}

/// The owner's task in [`ROOM`], with these fields besides or instead.
pub fn task(id: &str, more: Value) -> Value {
    let mut task = json!({
        "id": id, "task": "question", "channel_id": ROOM, "user_id": OWNER, "access_tier": "owner",
    });
    for (key, value) in more.as_object().unwrap() {
        task[key] = value.clone();
    }
    task
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// What a rig holds unless it is told otherwise.
pub fn is_work_request(action: &Action) -> bool {
    matches!(action, Action::Send(subject, _) if !matches!(subject, Subject::Owner | Subject::Heartbeat))
}

impl Rig {
    /// A bridge that serves, in a new workspace.
    pub fn running() -> Self {
        Self::with(|_| {}).start(Survey::default())
    }

    /// A bridge that has done nothing yet, with these changes to its settings.
    pub fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings {
            link: Policy {
                poll_wait: seconds(25),
                stall_limit: None,
                exit_when_stalled: false,
                probe_every: None,
                relink_retry: None,
                has_token_file: false,
            },
            url: BaseUrl::parse(URL).unwrap(),
            instance: Instance::default(),
            results_dir: "/results".into(),
            provider: "remote".to_owned(),
            media_marker: "remote-media".to_owned(),
            max_requests: 32,
            ack_cooldown: seconds(300),
            scan_every: None,
            has_hook: false,
            worker: None,
            has_notify: false,
            has_health_command: false,
            overdue_after: None,
            least_free_bytes: 0,
            prune_after: None,
            approver: None,
            pid: 1,
        };
        change(&mut settings);
        let now = Moment {
            steady: Instant::ORIGIN,
            wall: EPOCH,
        };
        Self {
            bridge: Bridge::new(settings, Memory::default(), now),
            now,
            ledger: BTreeMap::new(),
            texts: BTreeMap::new(),
            results: BTreeMap::new(),
            task_file: None,
            caps: Caps {
                reading: Reading::NoMap,
                last_good: Entries::new(),
                default: Tier::Owner,
                owner: None,
            },
            allowed: BTreeSet::new(),
            conversations: BTreeMap::new(),
            orders: Vec::new(),
            inspection: Inspection::default(),
            holds: is_work_request,
            held: Vec::new(),
            fails: |_| None,
            steps: Vec::new(),
            requests: Vec::new(),
            news: Vec::new(),
            inodes: 0,
        }
    }

    /// Has it load this, and complete its first poll.
    pub fn start(mut self, survey: Survey) -> Self {
        self.tell(Event::Tick);
        self.tell(Event::Loaded(Ok(survey)));
        self.serve([]);
        self
    }

    /// Kills the bridge, and starts another on the same ledger and results.
    pub fn restart(mut self) -> Self {
        self.bridge = Bridge::new(
            self.bridge.context.settings.clone(),
            Memory::default(),
            self.now,
        );
        self.held.clear();
        let open = self.ledger.values().filter(|task| !task.is_settled());
        let tasks = open.cloned().collect();
        self.start(Survey {
            tasks,
            agent_id: Some(AGENT.to_owned()),
            ..Survey::default()
        })
    }

    /// Tells it of an event, and does all that follows at once.
    pub fn tell(&mut self, event: Event) {
        self.bridge.handle(event, self.now);
        for _ in 0..100_000 {
            let Some(action) = self.bridge.next_action(self.now) else {
                return;
            };
            if let Action::Send(subject, request) = &action
                && *subject != Subject::Heartbeat
            {
                self.requests.push(request.clone());
            }
            if (self.holds)(&action) {
                self.held.push(action);
            } else if let Some(event) = self.perform(action) {
                self.bridge.handle(event, self.now);
            }
        }
        panic!("the bridge spins");
    }

    /// Lets time pass, with a tick at each deadline. Polls come back empty meanwhile, unless the test holds them.
    pub fn pass(&mut self, span: Duration) {
        let end = self.now.steady + span;
        for _ in 0..1_000_000 {
            let due = self.bridge.next_deadline(self.now.steady);
            let next = due.unwrap_or(end).clamp(self.now.steady, end);
            let ends_poll = (next - Instant::ORIGIN).as_secs() / 25
                > (self.now.steady - Instant::ORIGIN).as_secs() / 25;
            self.now.wall += (next - self.now.steady).as_secs_f64();
            self.now.steady = next;
            if due.is_none_or(|due| due > end) {
                return;
            }
            let is_held = |action: &Action| matches!(action, Action::Link(_));
            if ends_poll && self.bridge.link().awaits(Call::Poll) && !self.held.iter().any(is_held)
            {
                self.serve([]);
            }
            self.tell(Event::Tick);
        }
        panic!("the bridge's deadline does not move on");
    }

    /// Ends the poll with these tasks.
    pub fn serve(&mut self, tasks: impl IntoIterator<Item = Value>) {
        let parse = |task: Value| Served::parse(&task.to_string()).unwrap();
        self.tell(Event::Polled(Ok(Batch {
            tasks: tasks.into_iter().map(parse).collect(),
            unusable: Vec::new(),
            skipped: 0,
        })));
    }

    /// Serves a task, and accepts its ack.
    pub fn queue(&mut self, task: Value) {
        self.serve([task]);
        self.reply(
            |request| matches!(request, Request::Ack { .. }),
            Ok(Says::Accepted),
        );
    }

    /// Renames a file into the results directory.
    pub fn write(&mut self, name: &str, text: &str) {
        self.put(name, text);
        self.tell(Event::FileSeen(name.to_owned(), Activity::Renamed));
    }

    /// Puts a file there, and tells the bridge nothing.
    pub fn put(&mut self, name: &str, text: &str) {
        self.inodes += 1;
        let stamp = Stamp {
            inode: self.inodes,
            size: text.len() as u64,
            modified: self.now.nanoseconds(),
        };
        self.results
            .insert(name.to_owned(), (stamp, text.to_owned()));
    }

    /// Takes the first such action out of `held`. There must be one.
    #[track_caller]
    pub fn take(&mut self, is_wanted: impl Fn(&Action) -> bool) -> Action {
        match self.held.iter().position(is_wanted) {
            Some(at) => self.held.remove(at),
            None => panic!("no such action is held: {:#?}", self.held),
        }
    }

    /// Ends the first such held action as it would have ended unheld.
    #[track_caller]
    pub fn release(&mut self, is_wanted: impl Fn(&Action) -> bool) {
        let action = self.take(is_wanted);
        let event = self.perform(action);
        self.tell(event.unwrap_or(Event::Tick));
    }

    /// Answers the first such request that is out, and gives it.
    #[track_caller]
    pub fn reply(
        &mut self,
        is_wanted: impl Fn(&Request) -> bool,
        outcome: Result<Says, Failure>,
    ) -> Request {
        let is_it = |action: &Action| matches!(action, Action::Send(_, it) if is_wanted(it));
        let Action::Send(subject, request) = self.take(is_it) else {
            unreachable!()
        };
        self.tell(Event::Replied(subject, reply_to(&request, outcome)));
        request
    }

    /// The requests that wait for a reply.
    pub fn out(&self) -> Vec<&Request> {
        let sends = self.held.iter().filter_map(|action| match action {
            Action::Send(_, request) => Some(request),
            _ => None,
        });
        sends.collect()
    }

    /// A task as it now stands, in memory or else in the ledger.
    #[track_caller]
    pub fn task(&self, id: &str) -> &Task {
        let open = self.bridge.journal.tasks.get(id);
        open.or(self.ledger.get(id)).expect("a task")
    }

    /// A condition's detail, if it holds.
    pub fn condition(&self, code: Code) -> Option<String> {
        Some(self.bridge.conditions().get(code)?.detail.to_string())
    }

    /// Does an action, and gives the event that ends it. The test itself ends a load and the link's calls.
    pub fn perform(&mut self, action: Action) -> Option<Event> {
        let agent_id = Some(AGENT.to_owned());
        Some(match action {
            Action::Link(_) | Action::Load => return None,
            Action::Log(news) => {
                self.news.push(news);
                return None;
            }
            Action::Turn(order) => {
                self.orders.push(order);
                return None;
            }
            Action::LookUp(lookup) => Event::LookedUp(Ok(self.look_up(&lookup))),
            Action::Write(steps) => Event::Wrote(disk::perform(steps, |step| self.change(step))),
            Action::Scan(scan) => Event::Scanned(Ok(Listing {
                names: (self.results.keys())
                    .filter(|name| scan.only.as_ref().is_none_or(|only| only.contains(name)))
                    .cloned()
                    .collect(),
                is_partial: scan.only.is_some(),
                is_watched: true,
                presence: (scan.roll_call.into_iter())
                    .map(|id| (id, Presence::Queued))
                    .collect(),
                ..Listing::default()
            })),
            Action::Look(looks) => Event::Looked {
                sights: (looks.iter())
                    .map(|look| match self.results.get(&look.name) {
                        Some((stamp, text)) => Sight::Text(*stamp, text.clone()),
                        None => Sight::Absent,
                    })
                    .collect(),
                agent_id,
                host: Some(self.inspection.host.clone()),
            },
            Action::Cards(changes) => Event::Cards(CardReport {
                outcomes: changes.iter().map(|_| Ok(None)).collect(),
                cards: Ok(Vec::new()),
                unread: 0,
                is_watched: true,
            }),
            Action::RoomChecks(_) => Event::RoomChecks(RoomCheckReport::default()),
            Action::Prune(_) => Event::Pruned(Ok(0)),
            Action::Send(subject, request) => {
                Event::Replied(subject, reply_to(&request, Ok(usual_reply(&request))))
            }
            Action::Wake(id, _) => Event::Woke(id, HookStart::Started),
            Action::CheckHealth(_) => Event::HealthChecked(Ok(String::new())),
            Action::Inspect => Event::Inspected(self.inspection.clone()),
            Action::Notify(_) => Event::Notified(Ok(())),
        })
    }

    /// What a lookup finds.
    pub fn look_up(
        &self,
        Lookup {
            tasks: ids,
            reviews,
            task_files,
            ..
        }: &Lookup,
    ) -> Findings {
        let known = |id: &LocalId| {
            let mut known = Known {
                task: self.ledger.get(id).cloned(),
                text: self.texts.get(id).cloned(),
                source: self.task_file.clone().filter(|_| task_files.contains(id)),
                ..Known::default()
            };
            known.files.result = self.results.get(&id.file_name()).map(|(stamp, _)| {
                let age = self.now.nanoseconds().saturating_sub(stamp.modified);
                (*stamp, Duration::from_nanos(age))
            });
            known
        };
        let is_named = |task: &&Task| {
            let mut names = task.review.iter().flat_map(|review| review.names());
            names.any(|name| reviews.iter().any(|wanted| wanted == name))
        };
        Findings {
            known: ids.iter().map(known).collect(),
            reviewed: self.ledger.values().filter(is_named).cloned().collect(),
            agent_id: Some(AGENT.to_owned()),
            local_time: "now".to_owned(),
            caps: self.caps.clone(),
            allowed: self.allowed.clone(),
            conversations: self.conversations.clone(),
        }
    }

    fn change(&mut self, step: &Step) -> Result<(), Fault> {
        if let Some(fault) = (self.fails)(step) {
            return Err(fault);
        }
        match step {
            Step::Commit(changes) => {
                for id in &changes.withdrawn {
                    self.ledger.remove(id);
                }
                for (id, record) in changes.conversations.clone() {
                    match record {
                        Some(record) => self.conversations.insert(id, record),
                        None => self.conversations.remove(&id),
                    };
                }
                let tasks = changes.tasks.iter().cloned();
                self.ledger
                    .extend(tasks.map(|task| (task.id.clone(), task)));
                self.texts
                    .extend(changes.texts.iter().chain(&changes.kept_texts).cloned());
            }
            Step::LeaveResult(id, text) => self.put(&id.file_name(), text),
            Step::LeaveNote(_, note) => self.put(&note.name, &note.text),
            Step::Claim {
                name: from,
                claimed: to,
                ..
            }
            | Step::HandBack {
                claimed: from,
                name: to,
            } => {
                let file = self.results.remove(from).ok_or(Fault::Changed)?;
                self.results.insert(to.clone(), file);
            }
            Step::PutAway(away) => {
                let is_as_read = |file: &&disk::FileMove| {
                    let found = self.results.get(&file.name).map(|(stamp, _)| *stamp);
                    file.stamp.is_none() || file.stamp == found
                };
                if let Some(file) = away.file.as_ref().filter(is_as_read) {
                    self.results.remove(&file.name);
                }
            }
            _ => {}
        }
        self.steps.push(step.clone());
        Ok(())
    }
}

/// What a sound gateway says.
fn usual_reply(request: &Request) -> Says {
    match request {
        Request::Agents => {
            Says::Agents(json!({"agents": [{"id": AGENT, "owner": OWNER, "owner_dm_room": DM}]}))
        }
        Request::Members(_) => Says::Members(vec![AGENT.to_owned(), OWNER.to_owned()]),
        Request::Message(message) => Says::Posted(format!("${}", message.dedupe_key)),
        _ => Says::Accepted,
    }
}

#[test]
fn a_task_is_acknowledged_answered_and_put_away() {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    rig.write("task-1.txt", "answer");
    rig.reply(|_| true, Ok(Says::Accepted));
    rig.pass(seconds(3600));
    assert_eq!(rig.ledger["task-1"].phase().state(), "answered");
    assert!(rig.results.is_empty() && rig.out().is_empty());
    assert_eq!(rig.bridge.conditions().iter().count(), 0);
}
