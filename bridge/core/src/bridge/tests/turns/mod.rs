//! The built-in worker, with a driver that the tests play by hand.

mod admission;
mod approvals;
mod endings;
mod order;
mod outages;
mod stops;

use serde_json::{Value, json};

pub use super::rig::{DM, OWNER, ROOM, Rig, id, seconds, task};
use crate::bridge::Event;
use crate::context::Worker;
use crate::disk::Survey;
use crate::text::tier::Tier;
use crate::turns::driver::{Job, Order, Outcome, Report};
use crate::wire::request::{self, Request, RoomMessage};

const SAM: &str = "@sam:example.org";

/// A bridge with an agent that remembers, behind a gateway that accepts everything at once.
fn working() -> Rig {
    working_with(|_| {})
}

pub fn worker() -> Worker {
    Worker {
        remembers: true,
        least_tier: Tier::Owner,
        jobs: 4,
        timeout: seconds(1800),
        directory: vec!["/home/me/project".to_owned()],
    }
}

fn working_with(change: impl FnOnce(&mut Worker)) -> Rig {
    let mut worker = worker();
    change(&mut worker);
    let mut rig = Rig::with(|settings| settings.worker = Some(worker));
    rig.holds = |_| false;
    rig.start(Survey {
        agent_id: Some(super::rig::AGENT.to_owned()),
        ..Survey::default()
    })
}

fn from_sam(id: &str, text: &str) -> Value {
    task(
        id,
        json!({"task": text, "user_id": SAM, "access_tier": "guest"}),
    )
}

fn saying(id: &str, text: &str) -> Value {
    task(id, json!({"task": text}))
}

impl Rig {
    /// The turns that have been started since the last call.
    fn started(&mut self) -> Vec<Job> {
        let starts = self
            .orders
            .extract_if(.., |order| matches!(order, Order::Start(_)));
        let job = |order| match order {
            Order::Start(job) => Some(*job),
            _ => None,
        };
        starts.filter_map(job).collect()
    }

    fn started_ids(&mut self) -> Vec<String> {
        self.started()
            .iter()
            .map(|job| job.id.to_string())
            .collect()
    }

    /// Serves a task, which must start at once.
    #[track_caller]
    fn run(&mut self, task: Value) -> Job {
        self.serve([task]);
        let mut started = self.started();
        assert_eq!(started.len(), 1, "{started:?}");
        started.remove(0)
    }

    fn report(&mut self, task: &str, report: Report) {
        self.tell(Event::Turn(id(task), report));
    }

    fn end(&mut self, task: &str, outcome: Outcome) {
        self.report(task, Report::Ended(outcome));
    }

    fn answer(&mut self, task: &str, text: &str) {
        self.end(task, Outcome::Answered(text.to_owned()));
    }

    /// The text that has ended a task's lease, unless that was silence.
    fn result_of(&self, task: &str) -> Option<&str> {
        self.requests.iter().find_map(|request| match request {
            Request::Result {
                id,
                outcome: request::Outcome::Answer { body, .. },
                ..
            } if id == task => Some(&**body),
            _ => None,
        })
    }

    fn messages_in(&self, room: &str) -> Vec<&RoomMessage> {
        let messages = self.requests.iter().filter_map(|request| match request {
            Request::Message(message) => Some(message),
            _ => None,
        });
        messages.filter(|message| message.room == room).collect()
    }

    fn edits(&self) -> Vec<&str> {
        let edits = self.requests.iter().filter_map(|request| match request {
            Request::Edit(_, message) => Some(&*message.body),
            _ => None,
        });
        edits.collect()
    }

    fn state_of(&self, task: &str) -> &'static str {
        self.task(task).phase().state()
    }

    fn agent_state(&self) -> &'static str {
        self.bridge
            .outlook(self.now.steady)
            .agent
            .unwrap()
            .state
            .as_str()
    }
}
