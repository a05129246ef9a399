//! The parts of a status file that the rule reads, taken as loosely as its first readers take them.

use gateway_status::{Awake, State, Status, WriterLock};

use super::Conditions;
use crate::json::Object;

/// A status record in which a key of the wrong type counts as missing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Whether the writer claimed a working link.
    pub connected: Option<bool>,
    /// When it was written.
    pub ts: Option<f64>,
    /// When the last poll completed.
    pub last_ok_ts: Option<f64>,
    /// The delay after a transport failure.
    pub backoff_s: Option<f64>,
    /// The writer's line for people.
    pub error: Option<String>,
    /// What the link was doing. The Python bridge does not say.
    pub state: Option<State>,
    /// The fixed code for why it was not serving.
    pub cause: Option<String>,
    /// Whether a re-link claim waits for approval.
    pub relink_pending: bool,
    /// The lock that dies with the writer.
    pub writer_lock: Option<WriterLock>,
    /// When it was written, on a clock that stops during sleep.
    pub awake: Option<Awake>,
    /// The codes of its conditions.
    pub conditions: Conditions,
}

impl Record {
    /// Reads the text of a status file. `None` if it is not a JSON object.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let keys = Object::parse(json)?;
        let number = |key| keys.get::<f64>(key).filter(|number| *number >= 0.0);
        let conditions: Vec<serde_json::Value> = keys.get("conditions").unwrap_or_default();
        Some(Self {
            connected: keys.get("connected"),
            ts: number("ts"),
            last_ok_ts: number("last_ok_ts"),
            backoff_s: number("backoff_s"),
            error: keys.get("error"),
            state: keys.get("state"),
            cause: keys.get("cause"),
            relink_pending: keys
                .get::<serde_json::Value>("reenroll")
                .is_some_and(|block| block["pending"] == true),
            writer_lock: keys.get("writer_lock"),
            awake: keys.get("awake"),
            conditions: conditions
                .iter()
                .filter_map(|one| one["code"].as_str())
                .collect(),
        })
    }
}

impl From<&Status> for Record {
    fn from(status: &Status) -> Self {
        Self {
            connected: Some(status.connected),
            ts: Some(status.ts as f64),
            last_ok_ts: status.last_ok_ts.map(|ts| ts as f64),
            backoff_s: Some(status.backoff_s as f64),
            error: status.error.clone(),
            state: status.state,
            cause: status.cause.clone(),
            relink_pending: status.reenroll.as_ref().is_some_and(|block| block.pending),
            writer_lock: status.writer_lock.clone(),
            awake: status.awake.clone(),
            conditions: status
                .conditions
                .iter()
                .map(|one| one.code.as_str())
                .collect(),
        }
    }
}
