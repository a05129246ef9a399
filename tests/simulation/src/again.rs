//! Tasks that are asked again, after a result that wrongly named another's.

use gateway_bridge_core::tasks::{End, Phase};
use gateway_bridge_core::wire::ids::{Instance, LocalId};

use crate::disk::Dir;
use crate::worker::{Job, Kind};
use crate::world::World;

fn asked_again(id: &str) -> LocalId {
    let id = Instance::default().parse_local(id).expect("an id");
    id.reasked()
}

impl World {
    /// Gives the agent its work, if the task that has just been published is one that nobody sent.
    pub fn meet_task_asked_again(&mut self, id: &LocalId) {
        if !id.may_be_reasked() {
            return;
        }
        let mut jobs = self.worker.tasks.iter();
        let Some((first, job)) = jobs.find(|(first, _)| asked_again(first) == *id) else {
            return;
        };
        assert!(
            job.kind == Kind::Deduped && job.first.is_none(),
            "{first} was asked again for no reason, or a second time"
        );
        let file = self.disk.file(Dir::Tasks, &id.file_name()).expect("a file");
        assert!(
            file.text.contains("\ntask: question") && !file.text.contains("notes on this task"),
            "{id} has a worker's words in place of the sender's"
        );
        if self.worker.tasks.contains_key(id.as_str()) {
            return;
        }
        let (first, room, tier) = (first.clone(), job.room.clone(), job.tier);
        let (kind, answer) = match self.random.u8(..5) {
            0 => (Kind::Deduped, format!("[deduped: {first}]")),
            1 => (
                Kind::Leaking,
                format!("<answer {id}> is in /home/owner end"),
            ),
            _ => (Kind::Plain, format!("<answer {id}> end")),
        };
        self.count("tasks asked again");
        let mut job = Job::new(room, tier, kind, answer);
        job.first = Some(first);
        self.worker.tasks.insert(id.to_string(), job);
    }

    /// Whether a power cut undid a new task's publication, and the first's file was gone by the next start.
    pub fn could_not_be_made_again(&self, id: &str, job: &Job) -> bool {
        let phase = self.ledger.tasks.get(id).map(|task| task.phase());
        let is_gone =
            |first: &String| (self.disk.file(Dir::TaskArchive, &format!("{first}.txt"))).is_none();
        job.first.as_ref().is_some_and(is_gone)
            && !self.checks.published.contains_key(id)
            && phase == Some(&Phase::Closed(End::Failed))
    }

    /// A claim is honoured only if it is true, and no task is passed on to nobody.
    pub fn check_claim(&self, id: &str, job: &Job) {
        match &self.ledger.tasks[id].phase() {
            Phase::Closed(End::Silenced) => {
                let named = job.answer.trim_start_matches("[deduped: ");
                let named = named.trim_end_matches(']');
                let is_covered = |holder: &str| {
                    let room = self.worker.tasks.get(holder).map(|job| &job.room);
                    // A bridge that was not told of the failure takes the answer for posted.
                    let is_dropped_unseen = self.was_dropped(holder)
                        && self.ledger.tasks[holder].phase() == &Phase::Closed(End::Answered);
                    room == Some(&job.room)
                        && (self.was_posted(&format!("<answer {holder}>"))
                            || self.was_released(holder)
                            || is_dropped_unseen)
                };
                assert!(
                    is_covered(named) || is_covered(asked_again(named).as_str()),
                    "{id} was closed for an answer that its room never got"
                );
            }
            Phase::Closed(End::AskedAgain) => assert!(
                self.ledger.tasks.contains_key(&asked_again(id)),
                "{id} was passed on to nobody"
            ),
            _ => {}
        }
    }
}
