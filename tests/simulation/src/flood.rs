//! A guest who floods a room, and the owner who writes there meanwhile and must not wait for it.

use std::time::Duration;

use gateway_bridge_core::tasks::Phase;
use gateway_bridge_core::text::tier::Tier;
use serde_json::json;

use crate::Defect;
use crate::gateway::{DM, OWNER, URL};
use crate::worker::{Job, Kind};
use crate::world::World;

const ROOM: &str = "!one:example.org";
const GUEST: &str = "@flooder:example.org";
const FLOOD: &str = "task-flood-";
const MESSAGES: usize = 100;
/// For the owner's message to reach the agent, and again for its answer to reach the room. It allows for a slow
/// gateway, one request at a time and a bridge that finds results only by scanning, and not for the flood's size.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub fn is_of_flood(id: &str) -> bool {
    id.starts_with(FLOOD)
}

impl World {
    /// Has a flood come in some runs. Half of those have no faults, and are held to the owner's wait.
    pub fn plan_flood(&mut self, seed: u64, span: Duration) {
        let faults = &mut self.faults;
        match seed % 64 {
            5 => (faults.are_on, faults.is_calm, faults.may_lose_ledger) = (false, true, false),
            37 => {}
            _ => return,
        }
        let at = self.between(0, span.as_millis() as u64 - 1000);
        self.worker.to_do += 1;
        self.after(at, |world| {
            world.count("floods");
            (0..MESSAGES).for_each(|number| world.send_as_guest(number));
            world.send_as_owner("task-owner-0", ROOM);
            let delay = world.between(0, 5000);
            world.after(delay, |world| {
                world.send_as_owner("task-owner-1", ROOM);
                world.send_as_owner("task-owner-2", DM);
                world.worker.to_do -= 1;
            });
        });
    }

    fn send_as_guest(&mut self, number: usize) {
        let id = format!("{FLOOD}{number}");
        let tier = match self.options.defect {
            Some(Defect::FloodNotToldApart) => Tier::Owner,
            _ => Tier::Guest,
        };
        let (kind, answer) = match number % 12 {
            0 => (
                Kind::Leaking,
                format!("<answer {id}> is in /home/owner end"),
            ),
            _ => (Kind::Plain, format!("<answer {id}> end")),
        };
        // A file that cannot be had holds up the guest's later messages for half a minute.
        let text = match number {
            90 => format!("question [remote-media: {URL}/v1/media/lost]"),
            _ => "question".to_owned(),
        };
        self.send_job(
            &id,
            GUEST,
            &text,
            Job::new(ROOM.to_owned(), tier, kind, answer),
        );
    }

    fn send_as_owner(&mut self, id: &'static str, room: &str) {
        let answer = format!("<answer {id}> end");
        let job = Job::new(room.to_owned(), Tier::Owner, Kind::Plain, answer);
        self.send_job(id, OWNER, "question", job);
        if self.faults.is_calm {
            self.worker.to_do += 1;
            self.time_owner(id, self.awake);
        }
    }

    fn send_job(&mut self, id: &str, sender: &str, text: &str, job: Job) {
        let task = json!({
            "id": id, "task": text, "channel_id": job.room, "user_id": sender, "access_tier": job.tier.as_str(),
        });
        self.worker.tasks.insert(id.to_owned(), job);
        self.queue_task(task);
    }

    /// Looks on until the answer is posted. The agent's own time does not count.
    fn time_owner(&mut self, id: &'static str, sent_at: Duration) {
        if self.was_posted(&format!("<answer {id}>")) || self.was_dropped(id) {
            self.count("owner's waits in a flood");
            return self.worker.to_do -= 1;
        }
        let written_at = self.worker.written.get(&format!("{id}.txt")).copied();
        // The owner's own attachments may rightly keep their next message waiting.
        let waits_for_itself = self.ledger.tasks.values().any(|task| {
            let job = self.worker.tasks.get(task.id.as_str());
            matches!(task.phase(), Phase::Fetching(hold) if !hold.attachments.is_empty())
                && !is_of_flood(task.id.as_str())
                && job.is_some_and(|job| job.tier == Tier::Owner)
        });
        let sent_at = if waits_for_itself {
            self.awake
        } else {
            sent_at
        };
        let since = written_at.or((!self.checks.published.contains_key(id)).then_some(sent_at));
        assert!(
            since.is_none_or(|since| self.awake - since <= LONGEST_WAIT),
            "the owner waited behind a flood with {id}"
        );
        self.after(Duration::from_millis(250), move |world| {
            world.time_owner(id, sent_at)
        });
    }
}
