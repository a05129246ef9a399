//! Files in the results directory that look like an answer, and will never be sent: blank ones, and misnamed ones.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::conditions::Code;
use crate::monitor::{Monitor, and_others};
use crate::tasks::{Task, Tasks};
use crate::text::names;
use crate::time::{Instant, Moment};
use crate::wire::ids::LocalId;

/// A worker may make its file some time before it fills or renames it.
const SUSPECT_FOR: Duration = Duration::from_secs(60);
/// A new process has looked at the results that wait by then, so it can end a condition that it inherited.
const FIRST_LOOKS: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Suspects {
    by_name: BTreeMap<String, Suspect>,
    first_check: Option<Instant>,
}

#[derive(Debug)]
struct Suspect {
    code: Code,
    task: LocalId,
    since: Instant,
}

impl Suspects {
    /// Takes note of what a look at a task's result found.
    pub(super) fn note_result(&mut self, task: &LocalId, is_blank: bool, now: Instant) {
        match is_blank {
            true => self.suspect(task.file_name(), Code::BlankResult, task, now),
            false => _ = self.by_name.remove(&task.file_name()),
        }
    }

    /// Takes note of the names in the results directory.
    pub(super) fn note_listed(&mut self, listed: &[String], tasks: &Tasks, now: Instant) {
        let mut old = std::mem::take(&mut self.by_name);
        for name in listed {
            if let Some((name, suspect)) = old.remove_entry(name) {
                self.by_name.insert(name, suspect);
            } else if let Some(task) = names::meant_result_id(name).and_then(|id| tasks.get(id))
                && *name != task.id.file_name()
                && tasks
                    .get(name.trim_end_matches(".txt"))
                    .is_none_or(|own| own.id == task.id)
            {
                self.suspect(name.clone(), Code::MisnamedResult, &task.id, now);
            }
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Raises a condition for those that have stayed so.
    pub fn check(&mut self, tasks: &Tasks, results: &Path, monitor: &mut Monitor, now: Moment) {
        if now.steady - *self.first_check.get_or_insert(now.steady) < FIRST_LOOKS {
            return;
        }
        self.by_name.retain(|_, suspect| {
            tasks
                .get(suspect.task.as_str())
                .is_some_and(Task::awaits_result)
        });
        for code in [Code::BlankResult, Code::MisnamedResult] {
            let counts = |suspect: &Suspect| {
                suspect.code == code
                    && (monitor.holds(code) || now.steady - suspect.since >= SUSPECT_FOR)
            };
            let found = Vec::from_iter(self.by_name.iter().filter(|(_, suspect)| counts(suspect)));
            let detail = found.first().map(|(name, suspect)| {
                let fault = match code {
                    Code::BlankResult => "stays blank".to_owned(),
                    _ => format!(
                        "is not sent, since its name is not {}",
                        suspect.task.file_name()
                    ),
                };
                format!(
                    "{} {fault}{}",
                    results.join(name).display(),
                    and_others(found.len())
                )
            });
            monitor.find(code, detail, now);
        }
    }

    fn suspect(&mut self, name: String, code: Code, task: &LocalId, since: Instant) {
        let task = task.clone();
        self.by_name
            .entry(name)
            .or_insert(Suspect { code, task, since });
    }
}
