//! Answers to which the agent appends a second part, after it has closed the file.

use std::collections::BTreeMap;

use gateway_bridge_core::disk::Activity;

use crate::disk::Dir;
use crate::worker::Kind;
use crate::world::World;

#[derive(Default)]
pub struct Parts {
    /// For each task with a second part: the bridge's life when the first was written, and how often it was posted.
    appended: BTreeMap<String, (u32, u32)>,
}

fn tag(id: &str) -> String {
    format!("<more {id}>")
}

impl World {
    /// Call it when an answer has been written in place.
    pub fn append_now_and_then(&mut self, name: &str) {
        let id = name.trim_end_matches(".txt").to_owned();
        let is_plain = |job: &crate::worker::Job| job.kind == Kind::Plain && job.first.is_none();
        if !self.worker.tasks.get(&id).is_some_and(is_plain) || self.faults.may_lose_ledger {
            return;
        }
        // After a power cut the agent may write an answer again that the gateway has, and will take no more of.
        if self.was_posted(&format!("<answer {id}>")) {
            return;
        }
        let (name, life, pause) = (name.to_owned(), self.process.life, self.between(5, 900));
        self.worker.to_do += 1;
        self.after(pause, move |world| {
            world.worker.to_do -= 1;
            let is_new = !world.parts.appended.contains_key(&id);
            if !is_new || world.process.life != life || world.process.bridge.is_none() {
                return;
            }
            let before = world.disk.file(Dir::Results, &name);
            let text = format!("{}\n{} end", before.map_or("", |file| &file.text), tag(&id));
            world.trace(|| format!("== {name} is appended to"));
            (world.disk).write(Dir::Results, &name, &text, world.unix_time());
            // Its first part may have gone, so it has no one place in its room's order.
            world.worker.written.remove(&name);
            world.parts.appended.insert(id, (life, 0));
            world.notify(&name, Activity::Writing);
            world.notify(&name, Activity::Closed);
        });
    }

    pub fn hear_parts(&mut self, room: &str, text: &str) {
        let mut heard = 0;
        for (id, (_, posts)) in &mut self.parts.appended {
            if text.contains(&tag(id)) {
                assert!(
                    self.worker.tasks[id].room == room,
                    "more of {id} went astray"
                );
                *posts += 1;
                heard += u32::from(text.starts_with("<more"));
            }
        }
        (0..heard).for_each(|_| self.count("parts that followed"));
    }

    /// A crash just after a result went out can leave it unknown how much of the file the gateway has.
    pub fn check_parts(&self) {
        for (id, (life, posts)) in &self.parts.appended {
            let is_kept = self.file_with(Dir::Undelivered, &tag(id)).is_some();
            let is_excused = *life != self.process.life || is_kept || self.was_dropped(id);
            assert!(
                *posts == 1
                    || !self.faults.is_calm && (*posts > 1 || is_excused)
                    || self.was_dropped(id),
                "more of {id} was posted {posts} times"
            );
        }
    }
}
