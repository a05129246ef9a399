//! Whether the screen has changed lately.

use crate::screen::Steady;

/// As long as a status stays fresh: a step may be silent for that long.
const MOVING_FOR_S: f64 = 90.0;

#[derive(Clone, Debug, Default)]
pub struct Motion {
    last: Option<Steady>,
    changed_at: Option<f64>,
}

impl Motion {
    /// Takes a screen that could be read. The first is no change.
    pub fn see(&mut self, transcript: Steady, now: f64) {
        if self.last.as_ref().is_some_and(|last| *last != transcript) {
            self.changed_at = Some(now);
        }
        self.last = Some(transcript);
    }

    pub fn is_moving(&self, now: f64) -> bool {
        // A clock that is set back must not make an old change last for longer.
        self.changed_at
            .is_some_and(|at| (now - at).abs() <= MOVING_FOR_S)
    }
}
