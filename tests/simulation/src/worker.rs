//! The people who send tasks, the agent that answers them, and the owner who looks after the outbox.
//!
//! Each text has a tag such as `<answer task-3>`, by which it is known wherever it turns up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gateway_bridge_core::disk::Activity;
use gateway_bridge_core::tasks::{Phase, Reason};
use gateway_bridge_core::text::tier::Tier;
use serde_json::json;

use crate::disk::Dir;
use crate::gateway::{DM, OWNER, URL};
use crate::rooms::SECRET;
use crate::world::World;

const ROOMS: [&str; 3] = ["!one:example.org", "!two:example.org", DM];

#[derive(Default)]
pub struct Worker {
    pub tasks: BTreeMap<String, Job>,
    /// Each message's name, and its text while it is expected to arrive.
    pub messages: BTreeMap<String, String>,
    /// When each file was whole, by the machine's clock.
    pub written: BTreeMap<String, Duration>,
    /// The files that could be seen before they were whole.
    pub written_in_place: BTreeSet<String>,
    resent: BTreeSet<String>,
    /// How much is still to be sent, written or answered.
    pub to_do: usize,
    power_cuts: u32,
}

pub struct Job {
    pub room: String,
    pub tier: Tier,
    pub kind: Kind,
    /// The gateway may take it back until its ack is accepted.
    pub is_ack_first: bool,
    pub answer: String,
    /// The task that it asks again.
    pub first: Option<String>,
    /// Whether the agent has begun on it, and not lost that to a power cut.
    is_taken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    WithFile,
    /// The gateway refuses its answer until a person has sent it again.
    Refused,
    Silent,
    Deduped,
    /// Its answer shows a private path, which only the owner may read.
    Leaking,
    /// Its answer is for the owner alone.
    Mention,
}

impl Job {
    pub fn new(room: String, tier: Tier, kind: Kind, answer: String) -> Self {
        Self {
            room,
            tier,
            kind,
            is_ack_first: false,
            answer,
            first: None,
            is_taken: false,
        }
    }
}

impl Worker {
    pub fn room_of(&self, id: &str) -> String {
        self.tasks[id].room.clone()
    }

    pub fn is_refused(&self, id: &str, body: &str) -> bool {
        self.tasks[id].kind == Kind::Refused
            && body.contains("<answer ")
            && !self.resent.contains(id)
    }
}

impl World {
    pub fn plan_work(&mut self, span: Duration) {
        // Most things come in bursts, where the races are.
        let bursts: Vec<_> = (0..3)
            .map(|_| self.between(0, span.as_millis() as u64 - 1000))
            .collect();
        for number in 0..self.random.usize(1..14) {
            let at = bursts[self.random.usize(..bursts.len())]
                + if self.random.bool() {
                    Duration::ZERO
                } else {
                    self.between(0, 900)
                };
            self.worker.to_do += 1;
            if self.one_in(4) {
                self.after(at, move |world| world.write_message(number));
            } else {
                self.after(at, move |world| world.send_task(number));
            }
        }
    }

    fn send_task(&mut self, number: usize) {
        use Kind::*;
        let id = format!("task-{number}");
        let kinds = [
            Plain, Plain, Plain, WithFile, Refused, Silent, Deduped, Leaking, Mention,
        ];
        let kind = kinds[self.random.usize(..kinds.len())];
        let tier = if kind == WithFile || self.random.bool() {
            Tier::Owner
        } else {
            Tier::Guest
        };
        let answer = match kind {
            Plain | Refused | Mention => format!("<answer {id}> end"),
            WithFile => format!("<answer {id}> [file: /out/{id}.png] end"),
            Silent => "[no-send]".to_owned(),
            Deduped => format!("[deduped: task-{}]", self.random.usize(..14)),
            Leaking => format!("<answer {id}> is in /home/owner {SECRET} end"),
        };
        let attachment = match self.random.u8(..12) {
            0 | 1 => format!("[remote-media: {URL}/v1/media/found]"),
            2 => format!("[remote-media: {URL}/v1/media/lost]"),
            _ => String::new(),
        };
        let room = ROOMS[self.random.usize(
            ..if kind == Mention || tier == Tier::Guest {
                2
            } else {
                3
            },
        )]
        .to_owned();
        let is_ack_first = self.faults.are_on && self.one_in(6);
        if is_ack_first {
            self.plan_withdrawal(&id);
        }
        let task = json!({
            "id": id, "task": format!("question {attachment}"), "channel_id": room, "user_id": OWNER,
            "access_tier": tier.as_str(), "owner_mentioned": (kind == Mention).to_string(), "ack_first": is_ack_first,
            "source_room_id": room, "asked_by": OWNER,
        });
        self.trace(|| format!("== {id} is sent: {kind:?}, {tier:?}"));
        self.count("tasks");
        self.checks.sent.push((id.clone(), self.awake));
        self.worker.tasks.insert(
            id,
            Job {
                is_ack_first,
                ..Job::new(room, tier, kind, answer)
            },
        );
        self.worker.to_do -= 1;
        self.queue_task(task);
    }

    fn write_message(&mut self, number: usize) {
        let name = format!("proactive-{number}.txt");
        let room = if self.random.bool() {
            format!("[channel: {}]\n", ROOMS[self.random.usize(..2)])
        } else {
            String::new()
        };
        let file = if self.one_in(4) {
            format!("[file: /out/{name}.png]")
        } else {
            String::new()
        };
        let secret = if number.is_multiple_of(2) { SECRET } else { "" };
        let text = format!("{room}<message {name}> {file} {secret} end");
        self.count("messages");
        self.worker.messages.insert(name.clone(), text.clone());
        self.write_result(name, text);
    }

    /// The agent sees a task. It is quick, and may even have answered before the bridge takes its next step.
    pub fn take_task(&mut self, id: &str) {
        let (id, power_cuts) = (id.to_owned(), self.worker.power_cuts);
        let was_taken = std::mem::replace(
            &mut self.worker.tasks.get_mut(&id).expect("a task").is_taken,
            true,
        );
        // A hook may be run again after a crash. A task that is queued again is another matter, and is checked.
        if was_taken && !self.faults.may_lose_ledger {
            return;
        }
        self.worker.to_do += 1;
        let (name, now) = (format!("{id}.txt"), self.unix_time());
        match self.random.u8(..7) {
            0 => {
                _ = self.disk.rename(
                    (Dir::Tasks, &name),
                    (Dir::Tasks, &format!("{id}.claimed-1")),
                )
            }
            1 => {
                _ = self
                    .disk
                    .rename((Dir::Tasks, &name), (Dir::TaskArchive, &name))
            }
            2 => self.disk.remove(Dir::Tasks, &name),
            3 if !was_taken => {
                _ = self
                    .disk
                    .write(Dir::Tasks, &name, "notes on this task", now)
            }
            _ => {}
        }
        let answer = move |world: &mut Self| match world.worker.power_cuts == power_cuts {
            true => world.write_result(name, world.worker.tasks[&id].answer.clone()),
            false => world.worker.to_do -= 1,
        };
        match self.random.u8(..4) {
            0 => answer(self),
            longest => {
                let delay = self.between(0, 20u64.pow(longest.into()));
                self.after(delay, answer);
            }
        }
    }

    /// Writes a file by rename, or in place and in two halves. Like most workers, it syncs nothing.
    pub fn write_result(&mut self, name: String, text: String) {
        let finish = |world: &mut Self, name: String| {
            world.trace(|| format!("== {name} is written"));
            world.worker.written.insert(name, world.awake);
            world.worker.to_do -= 1;
        };
        // Where the system cannot say that a file is open, no bridge can tell half of one from the whole for long.
        if !self.one_in(3) || !self.process.sees_writers {
            self.put_result(&name, &text);
            return finish(self, name);
        }
        let half = &text[..text.len() / 2];
        let inode = self.disk.open(Dir::Results, &name, half, self.unix_time());
        self.worker.written_in_place.insert(name.clone());
        self.notify(&name, Activity::Writing);
        let (pause, power_cuts) = (self.between(0, 2000), self.worker.power_cuts);
        self.after(pause, move |world| {
            if world.worker.power_cuts != power_cuts {
                return world.worker.to_do -= 1;
            }
            world
                .disk
                .write(Dir::Results, &name, &text, world.unix_time());
            // Linux reports a close before it has finished it.
            let closing = world.between(0, 1);
            world.after(closing, move |world| {
                if world.worker.power_cuts == power_cuts {
                    world.disk.close(inode);
                }
            });
            world.notify(&name, Activity::Closed);
            world.append_now_and_then(&name);
            finish(world, name);
        });
    }

    pub fn put_result(&mut self, name: &str, text: &str) {
        self.disk.create(Dir::Results, name, text, self.unix_time());
        self.notify(name, Activity::Renamed);
    }

    /// After a power cut the agent throws away what was left half written, and answers again what still wants it.
    pub fn reboot_worker(&mut self) {
        self.worker.power_cuts += 1;
        let is_whole = |text: &str| {
            text.ends_with("end")
                || text.ends_with(']') && text.starts_with(['[']) && !text.contains("channel")
                || text.ends_with('\n') && text.starts_with("[dm-only]")
        };
        let broken = self.disk.names(Dir::Results).filter(|name| {
            self.disk
                .file(Dir::Results, name)
                .is_some_and(|file| !is_whole(&file.text))
        });
        for name in broken.map(str::to_owned).collect::<Vec<_>>() {
            self.disk.remove(Dir::Results, &name);
        }
        self.disk.sync_dir(Dir::Results);
        let kept: BTreeSet<_> = self
            .worker
            .messages
            .keys()
            .filter(|name| self.is_on_disk(&format!("<message {name}>")))
            .cloned()
            .collect();
        self.worker.messages.retain(|name, _| kept.contains(name));

        for id in self.worker.tasks.keys().cloned().collect::<Vec<_>>() {
            let name = format!("{id}.txt");
            let has_ended = self
                .ledger
                .tasks
                .get(id.as_str())
                .is_some_and(|task| task.phase().has_ended());
            if !self.checks.published.contains_key(&id) {
                self.worker.tasks.get_mut(&id).expect("a task").is_taken = false;
                self.disk.remove(Dir::Results, &name);
            } else if has_ended && !self.is_on_disk(&format!("<answer {id}>")) {
                self.checks.lost_with_the_power.insert(id);
            } else if self.worker.tasks[&id].is_taken
                && !has_ended
                && self.disk.inode(Dir::Results, &name).is_none()
            {
                self.worker.to_do += 1;
                self.write_result(name, self.worker.tasks[&id].answer.clone());
            }
        }
    }

    /// With the ledger lost, a task may want its answer although it once had one.
    pub fn answer_again(&mut self) {
        for id in self.checks.lost_with_the_power.clone() {
            let has_result = self
                .disk
                .inode(Dir::Results, &format!("{id}.txt"))
                .is_some();
            if !has_result {
                self.take_task(&id);
            }
        }
    }

    /// Whether a result or message with this tag is anywhere in the results directory.
    fn is_on_disk(&self, tag: &str) -> bool {
        [Dir::Results, Dir::ResultArchive, Dir::Undelivered]
            .into_iter()
            .any(|dir| self.file_with(dir, tag).is_some())
    }

    pub fn file_with(&self, dir: Dir, tag: &str) -> Option<&str> {
        self.disk.names(dir).find(|name| {
            self.disk
                .file(dir, name)
                .is_some_and(|file| file.text.contains(tag) && !file.text.starts_with("[dm-only]"))
        })
    }

    /// The tasks whose answer the gateway refused, and that file's name in `undelivered/`.
    pub fn refused_answers(&self) -> Vec<(String, String)> {
        let refused = self
            .ledger
            .tasks
            .values()
            .filter(|task| matches!(task.phase(), Phase::SetAside(Reason::Refused(_))));
        refused
            .filter_map(|task| {
                Some((
                    task.id.to_string(),
                    self.file_with(Dir::Undelivered, &format!("<answer {}>", task.id))?
                        .to_owned(),
                ))
            })
            .collect()
    }

    /// Does what `outbox resend` does, for each answer that the gateway refused.
    pub fn look_after_outbox(&mut self) {
        for (id, set_aside) in self.refused_answers() {
            let name = format!("{id}.txt");
            if self.disk.inode(Dir::Results, &name).is_none() {
                self.trace(|| format!("== outbox resend {id}"));
                self.count("resends");
                self.disk.create(Dir::Resends, &id, "", self.unix_time());
                self.disk.sync_dir(Dir::Resends);
                self.disk
                    .rename((Dir::Undelivered, &set_aside), (Dir::Results, &name));
                self.disk.sync_dir(Dir::Results);
                self.worker.resent.insert(id);
                self.notify(&name, Activity::Renamed);
            }
        }
    }
}
