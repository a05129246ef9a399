//! The lists of tasks in flight that the Python bridge reads, so that a user can change back to it at any time.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::tasks::{Ack, Phase, Task};

/// The JSON of each list, in the order of [`Lists::NAMES`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lists(pub [Vec<u8>; Lists::NAMES.len()]);

impl Lists {
    /// How each file's name starts and ends, around the instance's suffix.
    ///
    /// The list of ids comes last, so that what it names is already in the others. The Python bridge ignores the
    /// dormant tasks and the mentions, which are for rebuilding a lost ledger.
    pub const NAMES: [(&str, &str); 9] = [
        ("remote-dedup-alias", ".json"),
        ("remote-task-ack-first", ".json"),
        ("remote-task-ack-first-manifest", ".json"),
        ("remote-task-rooms", ".json"),
        ("remote-task-dormant", ".json"),
        ("remote-task-mentions", ".json"),
        ("remote-task-acks", "-leases.json"),
        ("remote-task-acks", ".json"),
        ("remote-task-inflight", ".json"),
    ];

    /// The lists of no task.
    pub fn empty() -> Self {
        Self::of(std::iter::empty())
    }

    /// A task stays listed until its files are put away: it must not be in the queue and in no list.
    pub(crate) fn of<'a>(tasks: impl Iterator<Item = &'a Task>) -> Self {
        let is_listed = |task: &&Task| match task.phase() {
            Phase::Fetching(_) => false,
            _ => !task.phase().has_ended() || task.chores.leftovers.is_some(),
        };
        let missing_since = |task: &Task| match *task.phase() {
            Phase::Queued { missing_since } => missing_since,
            _ => None,
        };
        let all: Vec<_> = tasks.collect();
        let tasks: Vec<_> = all.iter().copied().filter(is_listed).collect();
        let ids = |wanted: &dyn Fn(&Task) -> bool| {
            json(
                &tasks
                    .iter()
                    .filter(|task| wanted(task))
                    .map(|task| &task.id)
                    .collect::<Vec<_>>(),
            )
        };
        let unacked: Vec<_> = tasks
            .iter()
            .copied()
            .filter(|task| task.lease().ack == Ack::Failed)
            .collect();
        // An ask's mark outlasts all else that is owed for it.
        let marks: BTreeMap<_, _> = all
            .iter()
            .filter(|task| task.ask.is_some() && !task.is_settled())
            .map(|task| (task.wire_id.as_str(), task.first_id()))
            .collect();
        Self([
            by_id(&all, |task| Some(&task.reask.as_ref()?.first)),
            json(&marks),
            by_id(&all, Task::manifest_entry),
            by_id(&tasks, Task::room),
            by_id(&tasks, missing_since),
            ids(&|task| {
                task.origin
                    .as_ref()
                    .is_some_and(|origin| origin.trust.owner_mentioned)
            }),
            by_id(&unacked, |task| task.lease().id.as_deref()),
            by_id(&unacked, |_| Some(true)),
            ids(&|task| missing_since(task).is_none()),
        ])
    }
}

fn by_id<'a, V: Serialize>(tasks: &[&'a Task], value: impl Fn(&'a Task) -> Option<V>) -> Vec<u8> {
    json(
        &tasks
            .iter()
            .filter_map(|task| Some((&task.id, value(task)?)))
            .collect::<BTreeMap<_, _>>(),
    )
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("ids, text and numbers are all JSON")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::tasks::Hold;

    fn list(name: &str, tasks: &[Task]) -> Value {
        let is_named = |(start, end): &(&str, &str)| format!("{start}{end}") == name;
        let at = Lists::NAMES.iter().position(is_named).unwrap();
        serde_json::from_slice(&Lists::of(tasks.iter()).0[at]).unwrap()
    }

    #[test]
    fn only_a_task_that_the_agent_has_is_in_flight_and_one_without_a_file_is_dormant() {
        let tasks = [
            Task::served_as("held", Phase::Fetching(Hold::default())),
            Task::served_as("queued", Phase::QUEUED),
            Task::served_as(
                "missing",
                Phase::Queued {
                    missing_since: Some(7),
                },
            ),
        ];
        assert_eq!(list("remote-task-inflight.json", &tasks), json!(["queued"]));
        assert_eq!(
            list("remote-task-dormant.json", &tasks),
            json!({"missing": 7})
        );
    }

    #[test]
    fn only_an_ack_that_failed_is_listed_as_owed() {
        let acks = [
            ("settled", Ack::Settled),
            ("due", Ack::Due),
            ("failed", Ack::Failed),
        ];
        let tasks = acks.map(|(id, ack)| {
            let mut task = Task::served_as(id, Phase::QUEUED);
            task.handle_serve(Some("lease".to_owned()));
            match ack {
                Ack::Due => {}
                Ack::Failed => task.fail_ack(),
                Ack::Settled => task.settle_ack(),
            }
            task
        });
        assert_eq!(
            list("remote-task-acks.json", &tasks),
            json!({"failed": true})
        );
        assert_eq!(
            list("remote-task-acks-leases.json", &tasks),
            json!({"failed": "lease"})
        );
    }
}
