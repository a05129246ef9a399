//! What a sender can tell the worker itself: `/stop`, `/status` and `/new`.

use super::admission::is_for_worker;
use super::{Stage, Turns, in_words};
use crate::disk::Findings;
use crate::tasks::{Notice, Phase, Task};
use crate::text::said::{said, without_label};
use crate::text::tier::Tier;
use crate::text::trust::Origin;
use crate::wire::ids::LocalId;
use crate::wire::served::Served;

/// What came of a message that is for the worker.
#[derive(Debug, PartialEq)]
pub(crate) enum Heard {
    /// It has been acted on, and is answered with this or with nothing.
    Done(Option<Notice>),
    /// It may answer a card that is being posted.
    NotKnownYet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    Stop,
    /// The word alone, which is an ordinary message unless a job runs.
    BareStop,
    StopAll,
    Status,
    New,
}

impl Command {
    /// Some chat clients keep `/` for their own commands, so `!` works too.
    pub fn parse(text: &str) -> Option<Self> {
        let text = without_label(said(text), "AG2Space");
        let words = Vec::from_iter(text.split_whitespace().take(3).map(str::to_ascii_lowercase));
        let words = words.join(" ");
        match words.strip_prefix(['/', '!']) {
            Some("stop") => Some(Self::Stop),
            Some("stop all") => Some(Self::StopAll),
            Some("status") => Some(Self::Status),
            Some("new") => Some(Self::New),
            _ => (words.trim_end_matches(['.', '!']) == "stop").then_some(Self::BareStop),
        }
    }
}

impl Turns<'_> {
    /// Acts on a new message if it is for the worker rather than the agent.
    pub fn hear(&mut self, served: &Served, origin: &Origin, findings: &Findings) -> Option<Heard> {
        if !is_for_worker(self.worker, origin, findings) {
            return None;
        }
        if let Some(heard) = self.hear_choice(served, &origin.trust) {
            return Some(heard);
        }
        let words = match Command::parse(served.text())? {
            Command::New => return None,
            Command::Status => self.status_for(origin),
            command => {
                let tasks = self.stoppable_by(origin, command == Command::StopAll);
                if command == Command::BareStop
                    && !tasks.iter().any(|id| self.state.runs.contains_key(id))
                {
                    return None;
                }
                return Some(Heard::Done(self.stop_all(&tasks, Some(origin))));
            }
        };
        Some(Heard::Done(Some(Notice::Said(words))))
    }

    /// Acts on `remote-gateway-bridge stop`: ends a task, and those that wait in its conversation.
    pub fn handle_shell_stop(&mut self, id: &LocalId) {
        let Some(conversation) = self
            .state
            .runs
            .get(id)
            .map(|run| run.seat.conversation.clone())
        else {
            return self.stop(id, Some(Notice::NotStarted));
        };
        let tasks = self
            .unfinished()
            .filter(|task| self.conversation_of(task) == conversation);
        let tasks = Vec::from_iter(tasks.map(|task| task.id.clone()));
        self.stop_all(&tasks, None);
    }

    /// Gives the reply to whoever said so. A job that was running says for itself that it has stopped.
    fn stop_all(&mut self, tasks: &[LocalId], by: Option<&Origin>) -> Option<Notice> {
        let (mut is_heard_here, mut unstarted) = (false, 0);
        for id in tasks {
            let task = self.task(id);
            let is_here = task
                .zip(by)
                .is_some_and(|(task, by)| is_in_thread(task, by));
            let is_own = is_here
                && task.and_then(Task::sender) == by.and_then(|by| by.trust.sender.as_deref());
            match self.state.running_mut(id) {
                Some(_) => is_heard_here |= is_here,
                None => unstarted += 1,
            }
            self.stop(id, (!is_own).then_some(Notice::NotStarted));
        }
        let words = match (tasks.len() - unstarted, unstarted) {
            (0, 0) => "Nothing is running or waiting here that you can stop.".to_owned(),
            (_, 0) if is_heard_here => return None,
            (running, 0) => format!("Stopping {}.", count(running, "job")),
            (0, _) => format!(
                "Dropped {} that had not started.",
                count(unstarted, "message")
            ),
            (running, _) => format!(
                "Stopping {}, and dropped {} that had not started.",
                count(running, "job"),
                count(unstarted, "message")
            ),
        };
        Some(Notice::Said(words))
    }

    /// A sender stops their own tasks, and the owner anyone's: in this thread, or in this room if the thread has none.
    fn stoppable_by(&self, by: &Origin, is_everywhere: bool) -> Vec<LocalId> {
        let may_stop = |task: &&Task| by.trust.tier == Tier::Owner || is_from(task, by);
        let all = Vec::from_iter(self.unfinished().filter(may_stop));
        let has_thread = all.iter().any(|task| is_in_thread(task, by));
        let is_meant = |task: &&Task| match has_thread {
            _ if is_everywhere => true,
            true => is_in_thread(task, by),
            false => task.room() == by.trust.room.as_deref(),
        };
        all.into_iter()
            .filter(is_meant)
            .map(|task| task.id.clone())
            .collect()
    }

    /// Others may read the reply, so it has only counts and times.
    fn status_for(&self, asker: &Origin) -> String {
        let is_here = |task: &&Task| task.room() == asker.trust.room.as_deref();
        let (here, elsewhere): (Vec<_>, Vec<_>) = self.unfinished().partition(is_here);
        let running = |task: &&Task| match &self.state.runs.get(&task.id)?.stage {
            Stage::Running(running) => Some(running),
            Stage::LookingUp | Stage::Recording(_) => None,
        };
        let mut lines = Vec::from_iter(here.iter().filter_map(running).map(|running| {
            let waits = if running.approvals.are_open() {
                ", and waits for my owner's approval"
            } else {
                ""
            };
            format!(
                "A job has been running here for {}{waits}.",
                in_words(self.now.steady - running.since)
            )
        }));
        let waiting = here.len() - lines.len();
        if lines.is_empty() {
            lines.push("Nothing is running here.".to_owned());
        }
        lines
            .extend((waiting > 0).then(|| format!("Waiting here: {}.", count(waiting, "message"))));
        if asker.trust.tier == Tier::Owner && !elsewhere.is_empty() {
            let jobs = elsewhere.iter().filter_map(running).count();
            lines.push(format!(
                "In other rooms: {jobs} running, {} waiting.",
                elsewhere.len() - jobs
            ));
        }
        lines.extend(
            self.state
                .outage
                .as_ref()
                .map(|_| "I cannot work just now, and keep trying.".to_owned()),
        );
        lines.join("\n")
    }

    /// The worker's tasks that run, or have yet to.
    fn unfinished(&self) -> impl Iterator<Item = &Task> {
        self.journal.tasks.iter().filter(|task| {
            let is_open = match task.phase() {
                Phase::Fetching(_) | Phase::Publishing(_) | Phase::Queued { .. } => true,
                _ => self.state.runs.contains_key(&task.id),
            };
            is_open && task.turn.as_ref().is_some_and(|turn| turn.end.is_none())
        })
    }
}

fn is_from(task: &Task, origin: &Origin) -> bool {
    task.sender().is_some() && task.sender() == origin.trust.sender.as_deref()
}

fn is_in_thread(task: &Task, origin: &Origin) -> bool {
    (task.room(), task.thread()) == (origin.trust.room.as_deref(), origin.thread_root.as_deref())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
