//! Should the watcher that feeds a worker from its inbox be re-armed?
//!
//! A stale beat alone does not prove a loss: an older watcher writes no beat, and a second one beside
//! it would deliver tasks twice. So [`Evidence`] is gathered over several ticks.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Mtime;
use crate::json::display_as_serialized;
use crate::tmux::Presence;

/// The usual time between ticks.
pub const DEFAULT_PERIOD: Duration = Duration::from_secs(300);

/// A watcher touches its file every 30 s.
const LIVE_AGE: RangeInclusive<f64> = 0.0..=90.0;
/// A tick this much later than its period means that the host slept, which ages every beat.
const SLEEP_MARGIN_S: f64 = 60.0;
/// A starting watcher's few seconds without a beat fit inside this many ticks.
const LOSSES_TO_ACT: u32 = 3;
const REARM_AFTER_S: f64 = 90.0;
const ESCALATE_AFTER_S: f64 = 180.0;

/// What the mtime of `state/watchers/<id>.alive` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Beat {
    /// It is at most 90 s old.
    Live,
    /// It is older, or in the future.
    Stale,
    /// There is no file.
    Absent,
    /// The mtime cannot be read.
    Unknown,
}

/// What one tick saw of one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// The worker's tmux session.
    pub session: Presence,
    /// The watcher's beat.
    pub beat: Beat,
    /// Whether a watcher started with `--role session` serves the inbox. `None` if the caller cannot tell.
    pub held: Option<bool>,
    /// Whether the owner has paused the worker.
    pub paused: bool,
}

/// What earlier ticks saw. Start from the default, and keep one for each worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    last_tick: Option<f64>,
    loss: Option<Loss>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Loss {
    since: f64,
    count: u32,
    /// The strongest decision given for this loss.
    given: Decision,
}

/// The outcome of one tick.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// What to do.
    pub decision: Decision,
    /// Why.
    pub reason: Reason,
    /// What to pass to the next tick.
    pub evidence: Evidence,
}

/// What to do about a watcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Nothing.
    Nothing,
    /// Start a watcher. Given once for each loss.
    RearmWatcher,
    /// Re-arming did not help: tell a person. Given once for each loss.
    Escalate,
}

/// Why a decision was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The tick came too late to trust any age.
    HostSlept,
    /// The worker is paused.
    Paused,
    /// The worker's session is absent, or cannot be seen.
    SessionNotPresent,
    /// The beat is live.
    Beating,
    /// A watcher holds the inbox.
    Held,
    /// The beat or the holder cannot be seen.
    CannotTell,
    /// There is no beat and no holder.
    Lost,
}

display_as_serialized!(Beat, Decision, Reason);

/// Judges a beat. Read the mtime before `now`, since any time in the future is stale.
pub fn beat(mtime: Mtime, now: f64) -> Beat {
    match mtime {
        Mtime::At(time) if LIVE_AGE.contains(&(now - time)) => Beat::Live,
        Mtime::At(_) => Beat::Stale,
        Mtime::Absent => Beat::Absent,
        Mtime::Unreadable => Beat::Unknown,
    }
}

/// Weighs one tick. `period` is the expected time between ticks.
#[must_use]
pub fn tick(evidence: Evidence, seen: Observation, period: Duration, now: f64) -> Step {
    let slept = evidence
        .last_tick
        .is_some_and(|last| now - last > period.as_secs_f64() + SLEEP_MARGIN_S);
    let reason = match seen {
        _ if slept => Reason::HostSlept,
        Observation { paused: true, .. } => Reason::Paused,
        Observation {
            session: Presence::Absent | Presence::Unknown,
            ..
        } => Reason::SessionNotPresent,
        Observation {
            beat: Beat::Live, ..
        } => Reason::Beating,
        Observation {
            held: Some(true), ..
        } => Reason::Held,
        Observation {
            beat: Beat::Unknown,
            ..
        }
        | Observation { held: None, .. } => Reason::CannotTell,
        _ => Reason::Lost,
    };
    let (decision, loss) = match reason {
        _ if reason.keeps_evidence() => (Decision::Nothing, evidence.loss),
        Reason::Lost => {
            let (decision, loss) = count_loss(evidence.loss, now);
            (decision, Some(loss))
        }
        _ => (Decision::Nothing, None),
    };
    Step {
        decision,
        reason,
        evidence: Evidence {
            last_tick: Some(now),
            loss,
        },
    }
}

fn count_loss(earlier: Option<Loss>, now: f64) -> (Decision, Loss) {
    let earlier = earlier.unwrap_or(Loss {
        since: now,
        count: 0,
        given: Decision::Nothing,
    });
    let loss = Loss {
        count: earlier.count.saturating_add(1),
        ..earlier
    };
    let lasted = now - loss.since;
    let decision = match loss.given {
        Decision::Nothing if loss.count >= LOSSES_TO_ACT && lasted >= REARM_AFTER_S => {
            Decision::RearmWatcher
        }
        Decision::RearmWatcher if lasted >= ESCALATE_AFTER_S => Decision::Escalate,
        _ => return (Decision::Nothing, loss),
    };
    (
        decision,
        Loss {
            given: decision,
            ..loss
        },
    )
}

impl Observation {
    /// A tick's view of a worker that is not paused.
    pub fn new(session: Presence, beat: Beat, held: Option<bool>) -> Self {
        Self {
            session,
            beat,
            held,
            paused: false,
        }
    }

    /// Says whether the owner has paused the worker.
    pub fn with_paused(self, paused: bool) -> Self {
        Self { paused, ..self }
    }
}

impl Evidence {
    /// How many ticks have seen the present loss.
    pub fn count(&self) -> u32 {
        self.loss.map_or(0, |loss| loss.count)
    }
}

impl Reason {
    /// Whether the tick learned nothing, and so neither added to the evidence nor cleared it.
    pub fn keeps_evidence(self) -> bool {
        matches!(
            self,
            Self::HostSlept | Self::Paused | Self::SessionNotPresent | Self::CannotTell
        )
    }
}
