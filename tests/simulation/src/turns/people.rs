//! Those who write to the agent, stop it, and answer its requests for permission, rightly or not.

use std::time::Duration;

use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::request::RoomMessage;
use serde_json::json;

use crate::control::MeantFor;
use crate::gateway::{AGENT, DM, OWNER};
use crate::rooms::STRANGER;
use crate::worker::{Job, Kind};
use crate::world::World;

/// A guest whom the owner has allowed by name.
pub const TEAMMATE: &str = "@sam:example.org";
const SENDERS: [(&str, Tier); 7] = [
    (OWNER, Tier::Owner),
    (OWNER, Tier::Owner),
    (TEAMMATE, Tier::Guest),
    (TEAMMATE, Tier::Guest),
    ("@trusted:example.org", Tier::Owner),
    ("@kim:example.org", Tier::Team),
    (STRANGER, Tier::Guest),
];
const ROOMS: [&str; 4] = [
    "!one:example.org",
    "!one:example.org",
    "!two:example.org",
    DM,
];

#[derive(Clone)]
pub struct Message {
    pub purpose: Purpose,
    pub sender: &'static str,
    pub tier: Tier,
    pub room: String,
    pub thread: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Question,
    New,
    Stop,
    Status,
    Click,
}

impl Message {
    fn of_owner(purpose: Purpose, room: &str) -> Self {
        Self {
            purpose,
            sender: OWNER,
            tier: Tier::Owner,
            room: room.to_owned(),
            thread: None,
        }
    }
}

impl World {
    pub(super) fn plan_messages(&mut self, span: Duration) {
        let bursts = [(); 3].map(|()| self.between(0, span.as_millis() as u64 - 1000));
        for _ in 0..self.random.usize(2..24) {
            let at = bursts[self.random.usize(..3)] + self.between(0, 900) * self.random.u32(..2);
            self.worker.to_do += 1;
            self.after(at, |world| {
                world.worker.to_do -= 1;
                world.write_to_agent();
            });
        }
    }

    fn write_to_agent(&mut self) {
        let (sender, tier) = SENDERS[self.random.usize(..SENDERS.len())];
        let (purpose, text) = match self.random.u8(..16) {
            0 | 1 => (Purpose::New, "!new"),
            2 => (Purpose::Status, "/status"),
            3 => (Purpose::Question, "yes"),
            _ => (Purpose::Question, ""),
        };
        let message = Message {
            purpose,
            sender,
            tier,
            room: ROOMS[self.random.usize(..3 + usize::from(sender == OWNER))].to_owned(),
            thread: self.one_in(4).then_some("$thread"),
        };
        self.send_to_agent(message.clone(), text, None);
        if self.one_in(5) {
            let (sender, tier) = match self.random.bool() {
                true => (sender, tier),
                false => SENDERS[self.random.usize(..SENDERS.len())],
            };
            let stop = Message {
                purpose: Purpose::Stop,
                sender,
                tier,
                ..message
            };
            self.soon_or_late(|world| world.send_to_agent(stop, "/stop", None));
        }
    }

    pub(super) fn ask_as_owner(&mut self) {
        self.send_to_agent(Message::of_owner(Purpose::Question, ROOMS[0]), "", None);
    }

    /// With no text, it is a question that has its own id as a tag.
    fn send_to_agent(&mut self, message: Message, text: &str, reply_to: Option<&str>) {
        // A gateway's ids need not sort in the order of its messages.
        let id = format!(
            "task-{}-{}",
            self.random.u8(..10),
            self.turns.messages.len()
        );
        let text = match text {
            "" => format!("<question {id}>"),
            text => text.to_owned(),
        };
        let task = json!({
            "id": id, "task": text, "channel_id": message.room, "user_id": message.sender,
            "access_tier": message.tier.as_str(), "thread_root": message.thread, "reply_to_event": reply_to,
        });
        self.trace(|| format!("== {task} is sent"));
        let meant = match message.purpose {
            Purpose::Question | Purpose::New => MeantFor::Agent,
            // A sender whom the worker does not admit has these refused as tasks.
            Purpose::Stop | Purpose::Status | Purpose::Click => MeantFor::Either,
        };
        let job = Job::new(message.room.clone(), message.tier, Kind::Silent, text);
        self.worker.tasks.insert(id.clone(), job);
        self.said.insert(id.clone(), meant);
        self.turns.messages.insert(id, message);
        self.queue_task(task);
    }

    /// People answer a request for permission, or either of the two messages that show one.
    pub fn see_request(&mut self, event: &str, message: &RoomMessage) {
        let Some(wish) = super::promises::tags(&message.body, "wish").next() else {
            return;
        };
        let (task, number) = wish.split_once(' ').expect("a task and a number");
        let mut words = message.body.split(['`', ' ']);
        let name = words.find(|word| word.starts_with("ap_")).expect("a name");
        self.crash_soon();
        for _ in 0..self.random.u8(..3) {
            let [task, name, event, dm] = [task, name, event, &message.room].map(str::to_owned);
            let number = number.parse().expect("a number");
            self.soon_or_late(move |world| {
                world.answer_request((task, number), &name, &event, &dm)
            });
        }
    }

    fn answer_request(&mut self, (task, number): (String, u32), name: &str, event: &str, dm: &str) {
        let mut click = Message::of_owner(Purpose::Click, dm);
        let word = ["Allow", "Allow", "Allow all", "Deny"][self.random.usize(..4)];
        match (self.random.u8(..12), word) {
            (0, _) => click.sender = "@trusted:example.org",
            (1, _) => click.sender = AGENT,
            (2, _) => click.tier = Tier::Guest,
            (3, _) => click.room = ROOMS[0].to_owned(),
            (4, _) => return self.send_to_agent(click, word, None),
            (_, "Allow") => _ = self.turns.promises.allowed.insert((task, Some(number))),
            (_, "Allow all") => _ = self.turns.promises.allowed.insert((task, None)),
            _ => {}
        }
        if (click.sender, click.tier, &*click.room) != (OWNER, Tier::Owner, dm) {
            self.count("impostors' clicks");
        }
        match self.random.bool() {
            true => self.send_to_agent(click, &format!("{word} {name}"), None),
            false => self.send_to_agent(click, word, Some(event)),
        }
    }
}
