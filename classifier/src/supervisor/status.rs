//! What the core last said of itself.

use crate::json::Object;

/// The core writes its status at each step, so a longer step makes it stale. A future time is fresh.
const MAX_STATUS_AGE_S: f64 = 90.0;

/// The record in `state/core-status.json`. The default is a missing file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CoreStatus {
    activity: Option<Activity>,
    ts: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Activity {
    Running,
    Idle,
}

impl CoreStatus {
    /// Reads the file's text. Whatever is malformed counts as missing.
    pub fn parse(json: &[u8]) -> Self {
        let Some(keys) = Object::parse(json) else {
            return Self::default();
        };
        let activity = match keys.get::<String>("status").as_deref() {
            Some("running") => Some(Activity::Running),
            Some("idle") => Some(Activity::Idle),
            _ => None,
        };
        Self {
            activity,
            ts: keys.get("ts"),
        }
    }

    /// It has written lately, so a stray login marker on its screen means nothing.
    pub(super) fn is_acting(self, now: f64) -> bool {
        self.activity.is_some() && self.is_fresh(now) == Some(true)
    }

    pub(super) fn is_running(self, now: f64) -> bool {
        self.activity == Some(Activity::Running) && self.is_fresh(now) != Some(false)
    }

    /// An idle core has nothing to write, so this never goes stale.
    pub(super) fn is_idle(self) -> bool {
        self.activity == Some(Activity::Idle)
    }

    fn is_fresh(self, now: f64) -> Option<bool> {
        self.ts.map(|ts| now - ts <= MAX_STATUS_AGE_S)
    }
}
