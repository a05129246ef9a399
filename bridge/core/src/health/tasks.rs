//! Finds the tasks that nobody answers.

use std::time::Duration;

use crate::conditions::Code;
use crate::context::Context;
use crate::monitor::{Monitor, and_others};
use crate::tasks::{Phase, Save, Task, Tasks};
use crate::time::Moment;

pub(super) fn check_overdue(
    tasks: &mut Tasks,
    context: &Context,
    monitor: &mut Monitor,
    now: Moment,
) {
    let (time, limit) = (
        context.clock.ms_at(now.steady),
        context.settings.overdue_after,
    );
    let is_unanswered =
        |task: &&Task| !task.phase().has_ended() && !matches!(task.phase(), Phase::Sending(_));
    let (mut untimed, mut overdue) = (Vec::new(), Vec::new());
    for task in tasks.iter().filter(is_unanswered) {
        let wait_ms = task.waits_from_ms.and_then(|from| time.checked_sub(from));
        match wait_ms.map(Duration::from_millis) {
            // The task was imported, or the workspace's clock was lost with the status file.
            None => untimed.push(task.id.clone()),
            Some(wait) if limit.is_some_and(|limit| wait >= limit) => {
                overdue.push((wait, &task.id))
            }
            Some(_) => {}
        }
    }
    let detail = overdue.iter().max().map(|(wait, id)| {
        let wait = match wait.as_secs() {
            seconds @ ..120 => format!("{seconds} s"),
            seconds => format!("{} min", seconds / 60),
        };
        format!(
            "{id} has had no answer for {wait}{}",
            and_others(overdue.len())
        )
    });
    monitor.find(Code::TaskOverdue, detail, now);
    for id in untimed {
        if let Some(task) = tasks.change(&id, Save::Soon) {
            task.waits_from_ms = Some(time);
        }
    }
}

/// A worker may delete a task's file while it works. But if the gateway serves the task again, nobody may have it.
pub(super) fn check_missing_files(tasks: &Tasks, monitor: &mut Monitor, now: Moment) {
    let is_missing = |task: &&Task| {
        matches!(
            task.phase(),
            Phase::Queued {
                missing_since: Some(_)
            }
        ) && task.was_served_again()
    };
    let mut missing = tasks.iter().filter(is_missing);
    let detail = missing.next().map(|task| {
        format!(
            "{} was served again and is in the ledger, but its file is gone from the queue, as after a restore{}",
            task.id,
            and_others(1 + missing.count())
        )
    });
    monitor.find(Code::TaskFileMissing, detail, now);
}
