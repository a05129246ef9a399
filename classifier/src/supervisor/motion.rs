//! Whether the core's work has changed lately.

use crate::screen::Steady;

/// As long as a status stays fresh: a step may be silent for that long.
const MOVING_FOR_S: f64 = 90.0;
/// An answer that streams adds a row every few seconds.
const STREAMING_FOR_S: f64 = 10.0;
/// Claude Code ends a command after ten minutes, so this is far longer than a silent step.
const STUCK_AFTER_S: f64 = 3600.0;
/// After a longer gap between ticks the machine has slept, and so has the agent.
const LONGEST_TICK_S: f64 = 600.0;

#[derive(Clone, Debug, Default)]
pub struct Motion {
    last: Option<Steady>,
    changed_at: Option<f64>,
    log_bytes: Option<u64>,
    /// The last tick of a turn that has not changed, and how long it has been watched so.
    still: Option<(f64, f64)>,
}

/// How lately the work has changed, by each of the spans above.
#[derive(Clone, Copy)]
pub struct Pace {
    pub is_streaming: bool,
    pub is_moving: bool,
    pub is_stuck: bool,
}

impl Motion {
    /// Takes a screen that could be read. The first is no change.
    pub fn see(&mut self, work: Steady, now: f64) {
        if self.last.as_ref().is_some_and(|last| *last != work) {
            (self.changed_at, self.still) = (Some(now), None);
        }
        self.last = Some(work);
    }

    /// Takes every tick. `should_progress` says that a turn is in flight, and waits for nobody.
    pub fn time_turn(&mut self, should_progress: bool, log_bytes: Option<u64>, now: f64) {
        let earlier = self.still.filter(|_| log_bytes == self.log_bytes);
        let watched = earlier.map_or(0.0, |(at, watched)| {
            let was_awake = (0.0..=LONGEST_TICK_S).contains(&(now - at));
            watched + if was_awake { now - at } else { 0.0 }
        });
        (self.still, self.log_bytes) = (should_progress.then_some((now, watched)), log_bytes);
    }

    pub fn pace(&self, now: f64) -> Pace {
        // A clock that is set back must not make an old change last for longer.
        let changed_within = |seconds| {
            self.changed_at
                .is_some_and(|at| (now - at).abs() <= seconds)
        };
        Pace {
            is_streaming: changed_within(STREAMING_FOR_S),
            is_moving: changed_within(MOVING_FOR_S),
            is_stuck: self
                .still
                .is_some_and(|(_, watched)| watched >= STUCK_AFTER_S),
        }
    }
}
