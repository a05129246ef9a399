//! What became of each task that the witness asked for. A task is known by a phrase in its text,
//! because a person who sends one cannot know its id.

use super::{Task, TaskOutcome};

pub struct Ledger {
    /// Sets this run's tasks apart from anything else in a real queue.
    run: String,
    tasks: Vec<Task>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            run: format!("{:05}", jiff::Timestamp::now().as_millisecond() % 100_000),
            tasks: Vec::new(),
        }
    }
}

impl Ledger {
    /// Expects a new task, and returns its index and its text.
    pub fn open(&mut self, when: &'static str, now: f64) -> (usize, String) {
        let index = self.tasks.len();
        let phrase = format!("witness-{}-{}", self.run, index + 1);
        self.tasks.push(Task {
            when,
            phrase: phrase.clone(),
            sent_s: now,
            ..Task::default()
        });
        (index, phrase)
    }

    /// Forgets the newest task, which nobody sent after all.
    pub fn withdraw(&mut self) {
        self.tasks.pop();
    }

    /// The task whose phrase is in `text`.
    pub fn mentioned_in(&mut self, text: &str) -> Option<&mut Task> {
        self.tasks
            .iter_mut()
            .find(|task| text.contains(&task.phrase))
    }

    pub fn task(&self, index: usize) -> Task {
        let task = &self.tasks[index];
        Task {
            fate: fate(task),
            ..task.clone()
        }
    }

    pub fn tasks(&self) -> Vec<Task> {
        (0..self.tasks.len())
            .map(|index| self.task(index))
            .collect()
    }
}

fn fate(task: &Task) -> TaskOutcome {
    match (task.serves, task.runs, task.answers) {
        (_, 2.., _) | (_, _, 2..) => TaskOutcome::Doubled,
        (0, _, _) => TaskOutcome::NotServed,
        (_, 0, _) | (_, _, 0) => TaskOutcome::Lost,
        (1, 1, 1) => TaskOutcome::Once,
        (2.., 1, 1) => TaskOutcome::Replayed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_serve_is_harmless_but_a_second_run_or_answer_is_not() {
        let fate_of = |serves, runs, answers| {
            fate(&Task {
                serves,
                runs,
                answers,
                ..Task::default()
            })
        };
        assert_eq!(fate_of(1, 1, 1), TaskOutcome::Once);
        assert_eq!(fate_of(3, 1, 1), TaskOutcome::Replayed);
        assert_eq!(
            [fate_of(2, 2, 1), fate_of(1, 1, 2)],
            [TaskOutcome::Doubled; 2]
        );
        assert_eq!([fate_of(1, 0, 0), fate_of(1, 1, 0)], [TaskOutcome::Lost; 2]);
        assert_eq!(fate_of(0, 0, 0), TaskOutcome::NotServed);
    }
}
