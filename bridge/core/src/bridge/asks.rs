//! Voice asks. One is held until the gateway has accepted its ack, and is published only with the trust that it came with.

use std::collections::BTreeMap;
use std::time::Duration;

use super::watch::and_others;
use super::{Bridge, Life};
use crate::conditions::Code;
use crate::disk::{Findings, Step};
use crate::retry::Ladder;
use crate::sends::{Lane, Send, Subject};
use crate::tasks::{Ack, Ask, End, Ending, Happening, HeldFile, Phase, Save, Task};
use crate::text::trust::Trust;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::{AskState, Request, Response};
use crate::wire::served::Served;

/// Someone is waiting on a call, and there is still time to raise a tier.
const NEWS_AFTER: Duration = Duration::from_secs(60);
/// When the status file lists an ask or its result, and when one that has lost its trust is ended.
const OVERDUE_AFTER: Duration = Duration::from_secs(600);
const MOST_LISTED: usize = 20;
const RECHECK_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Asks {
    /// Those whose state is being asked for.
    doubts: BTreeMap<LocalId, Doubt>,
    /// When the tier is next worked out, for those that have lost trust.
    rechecks: BTreeMap<LocalId, Instant>,
    /// As of the last review: those that have been held for too long.
    pub unresolved: Vec<String>,
    /// And how many results have waited for too long, with the longest wait.
    pub retrying: Option<(usize, Duration)>,
}

/// An ack that failed.
#[derive(Debug)]
struct Doubt {
    /// How often the ask had been served by then.
    serves: u32,
    /// The gateway had no lease at all, so any ack that it has accepted was for this serve.
    is_unleased: bool,
}

impl Asks {
    pub fn is_in_doubt(&self, id: &LocalId) -> bool {
        self.doubts.contains_key(id)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.rechecks.values().min().copied()
    }
}

impl Bridge {
    /// Makes a held task the ask that was just served, in place of any earlier serve.
    pub(super) fn stage_ask(
        &mut self,
        id: &LocalId,
        served: &Served,
        findings: &Findings,
    ) -> Option<Step> {
        let cap = findings.caps.cap(served.user_id());
        let text = self.render(id, served, cap, None, findings);
        let (origin, attachments) = (
            self.origin_of(served, cap, findings),
            self.attachments_of(served),
        );
        let task = self.tasks.change(id, Save::Now)?;
        let Phase::Fetching(hold) = &mut task.phase else {
            return None;
        };
        let file = HeldFile::new(id, &text);
        let step = Step::StageAsk(file.name.clone(), text);
        (hold.file, hold.attachments) = (Some(Box::new(file)), attachments);
        (task.origin, task.ask) = (Some(origin), Some(Box::new(Ask::of(served))));
        Some(step)
    }

    /// Takes in the reply to the ack of an ask's latest serve.
    pub(super) fn handle_ask_ack(
        &mut self,
        id: &LocalId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let is_unleased = outcome == Ok(Response::NotLeased);
        let failure = match outcome {
            Ok(Response::Accepted) => return self.settle_consent(id, true, now),
            // An ask that is acknowledged is never served again, so this one was not.
            Ok(Response::StaleLease) => return self.settle_consent(id, false, now),
            Ok(_) => Failure::Http {
                status: 404,
                retry_after: None,
            },
            Err(failure) => failure,
        };
        let Some(task) = self.tasks.change(id, Save::Soon) else {
            return;
        };
        task.lease.ack = Ack::Failed;
        let serves = task.lease.serves;
        let what = format!("acknowledge {id}");
        self.retry(
            &Subject::Lease(id.clone()),
            Ladder::ACK,
            &what,
            &failure,
            now,
        );
        if self.life == Life::Running {
            self.asks.doubts.insert(
                id.clone(),
                Doubt {
                    serves,
                    is_unleased,
                },
            );
            // Like the ask's own ack, it goes ahead of the others.
            let send = Send {
                written: 0,
                ..Send::unordered(Lane::Ack, now)
            };
            self.sends.queue(&Subject::AskState(id.clone()), send);
        }
    }

    pub(super) fn start_ask_state(&mut self, id: &LocalId) {
        let subject = Subject::AskState(id.clone());
        match self
            .tasks
            .get(id.as_str())
            .filter(|_| self.life == Life::Running)
        {
            Some(task) => self.request(subject, Request::AskState(task.wire_id.clone())),
            None => {
                self.asks.doubts.remove(id);
                self.sends.remove(&subject);
            }
        }
    }

    pub(super) fn handle_ask_state(
        &mut self,
        id: &LocalId,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        self.sends.remove(&Subject::AskState(id.clone()));
        let task = self
            .tasks
            .get(id.as_str())
            .filter(|task| task.awaits_consent());
        let is_current = |doubt: &Doubt| task.is_some_and(|task| task.lease.serves == doubt.serves);
        let Some(doubt) = self.asks.doubts.remove(id).filter(is_current) else {
            return;
        };
        match outcome {
            Ok(Response::AskState(AskState::Over)) => self.settle_consent(id, false, now),
            Ok(Response::AskState(AskState::Acknowledged)) if doubt.is_unleased => {
                self.settle_consent(id, true, now)
            }
            _ => {}
        }
    }

    fn settle_consent(&mut self, id: &LocalId, is_given: bool, now: Moment) {
        self.settle_ack(id, now);
        let Some(task) = self.tasks.change(id, Save::Soon) else {
            return;
        };
        let room = task.room().map(str::to_owned);
        match &mut task.phase {
            Phase::Fetching(hold) if is_given => {
                hold.awaits_consent = false;
                task.story.add(Happening::Acknowledged, now.wall);
            }
            _ => self.end_task(id, Ending::Closed(End::Withdrawn), None, now),
        }
        self.pursue_hold(id, now);
        self.release_room(&room, now);
    }

    /// Whether a task that is about to be published is an ask that has lost trust. It then waits, or is ended.
    ///
    /// It was spoken to an agent with those powers, so it is not run with fewer.
    pub(super) fn holds_back_ask(
        &mut self,
        id: &LocalId,
        findings: &Findings,
        now: Moment,
    ) -> bool {
        let Some(task) = self.tasks.get(id.as_str()) else {
            return false;
        };
        let (Some((hold, _)), Some(origin)) = (task.held_ask(), &task.origin) else {
            return false;
        };
        if findings.caps.cap(origin.trust.sender.as_deref()) >= origin.trust.tier {
            return false;
        }
        if self.time_since(task.waits_from_ms, now) >= OVERDUE_AFTER {
            let why =
                "its sender's tier was lowered while it waited, and stayed so for ten minutes";
            self.give_up(id, why, now);
            return true;
        }
        if !hold.awaits_trust
            && let Some(Task {
                phase: Phase::Fetching(hold),
                story,
                ..
            }) = self.tasks.change(id, Save::Soon)
        {
            hold.awaits_trust = true;
            story.add(Happening::TrustLowered, now.wall);
        }
        self.asks
            .rechecks
            .insert(id.clone(), now.steady + RECHECK_EVERY);
        true
    }

    pub(super) fn recheck_asks(&mut self, now: Moment) {
        for (id, _) in self
            .asks
            .rechecks
            .extract_if(.., |_, due| *due <= now.steady)
        {
            self.intake.release(id);
        }
    }

    /// The file of an imported ask, if what was found is what the other bridge held.
    pub(super) fn imported_ask(&self, id: &LocalId, found: Option<&str>) -> Option<String> {
        let task = self.tasks.get(id.as_str())?;
        let (text, checked) = (
            task.held_ask()?.1.verified(found?)?,
            &task.origin.as_ref()?.trust,
        );
        (Trust::read(&text).tier <= checked.tier).then_some(text)
    }

    /// Finds the asks that stay held, and the results for asks that stay unaccepted.
    pub(super) fn review_asks(&mut self, now: Moment) {
        let (mut held, mut retrying, mut retimed) = (Vec::new(), Vec::new(), Vec::new());
        let time = self.watch.time_ms(now.steady);
        for task in self.tasks.iter() {
            let Some(ask) = &task.ask else { continue };
            if let Some((hold, _)) = task.held_ask() {
                held.push((self.time_since(task.waits_from_ms, now), &task.id, hold));
            }
            let is_sending = matches!(task.phase, Phase::Sending(_)) || task.lease.owes_close;
            let from = is_sending.then(|| ask.sending_from_ms.unwrap_or(time).min(time));
            if from != ask.sending_from_ms {
                retimed.push((task.id.clone(), from));
            }
            retrying.extend(Some(self.time_since(from, now)).filter(|wait| *wait >= OVERDUE_AFTER));
        }
        self.asks.retrying = retrying.iter().max().map(|wait| (retrying.len(), *wait));
        held.retain(|(wait, ..)| *wait >= NEWS_AFTER);
        let overdue = held.iter().filter(|(wait, ..)| *wait >= OVERDUE_AFTER);
        self.asks.unresolved = overdue
            .take(MOST_LISTED)
            .map(|(_, id, _)| id.to_string())
            .collect();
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
        self.find(Code::AskHeld, detail, now);
        for (id, from) in retimed {
            if let Some(Task { ask: Some(ask), .. }) = self.tasks.change(&id, Save::Soon) {
                ask.sending_from_ms = from;
            }
        }
    }

    /// On the workspace's clock, which leaves out sleep.
    fn time_since(&self, from_ms: Option<u64>, now: Moment) -> Duration {
        let time = self.watch.time(now.steady);
        from_ms.map_or(Duration::ZERO, |from| {
            time.saturating_sub(Duration::from_millis(from))
        })
    }
}
