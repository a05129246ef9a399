//! Finds the voice asks that stay held, and the results for asks that stay unaccepted.

use std::time::Duration;

use crate::conditions::Code;
use crate::context::WorkspaceClock;
use crate::monitor::{Monitor, and_others};
use crate::tasks::{Phase, Save, Task, Tasks};
use crate::time::Moment;

/// Someone is waiting on a call, and there is still time to raise a tier.
const NEWS_AFTER: Duration = Duration::from_secs(60);
/// When the status file lists an ask or its result, and when one that has lost its trust is ended.
pub(crate) const OVERDUE_AFTER: Duration = Duration::from_secs(600);
const MOST_LISTED: usize = 20;

/// What the status file says of asks.
#[derive(Debug, Default)]
pub(super) struct LateAsks {
    /// The voice asks that have been held for too long.
    pub unresolved: Vec<String>,
    /// How many results have waited for too long, with the longest wait.
    pub retrying: Option<(usize, Duration)>,
}

pub(super) fn check(
    tasks: &mut Tasks,
    clock: WorkspaceClock,
    monitor: &mut Monitor,
    now: Moment,
) -> LateAsks {
    let (mut held, mut retrying, mut retimed) = (Vec::new(), Vec::new(), Vec::new());
    let time = clock.ms_at(now.steady);
    for task in tasks.iter() {
        let Some(ask) = &task.ask else { continue };
        if let Some((hold, _)) = task.held_ask() {
            held.push((clock.since(task.waits_from_ms, now.steady), &task.id, hold));
        }
        let is_sending = matches!(task.phase(), Phase::Sending(_)) || task.lease().owes_close;
        let from = is_sending.then(|| ask.sending_from_ms.unwrap_or(time).min(time));
        if from != ask.sending_from_ms {
            retimed.push((task.id.clone(), from));
        }
        retrying.extend(Some(clock.since(from, now.steady)).filter(|wait| *wait >= OVERDUE_AFTER));
    }
    held.retain(|(wait, ..)| *wait >= NEWS_AFTER);
    let overdue = held.iter().filter(|(wait, ..)| *wait >= OVERDUE_AFTER);
    let late = LateAsks {
        unresolved: overdue
            .take(MOST_LISTED)
            .map(|(_, id, _)| id.to_string())
            .collect(),
        retrying: retrying.iter().max().map(|wait| (retrying.len(), *wait)),
    };
    let detail = held
        .iter()
        .max_by_key(|(wait, ..)| *wait)
        .map(|(wait, id, hold)| {
            let why = match (hold.awaits_consent, hold.awaits_trust) {
                (true, _) => "the gateway has not accepted its ack",
                (_, true) => "its sender's tier has been lowered",
                _ => "it could not be published yet",
            };
            let (minutes, others) = (wait.as_secs() / 60, and_others(held.len()));
            format!("the voice ask {id} has been held for {minutes} min: {why}{others}")
        });
    monitor.find(Code::AskHeld, detail, now);
    for (id, from) in retimed {
        if let Some(ask) = tasks
            .change(&id, Save::Soon)
            .and_then(|task: &mut Task| task.ask.as_mut())
        {
            ask.sending_from_ms = from;
        }
    }
    late
}
