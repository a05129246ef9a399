//! What a sandbox has seen. Times count from its start.

use std::time::Duration;

use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All that happened to one task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskRecord {
    /// The task's id.
    pub id: String,
    /// When it was first queued.
    pub queued_at: Duration,
    /// How it ended. A replay does not change that.
    pub outcome: Option<Outcome>,
    /// Each time it went out in a poll reply.
    pub serves: Vec<Serve>,
    /// Each ack, good or not.
    pub acks: Vec<Ack>,
    /// Each result, repeats included.
    pub results: Vec<Posted>,
}

impl TaskRecord {
    /// The result that counted.
    pub fn answer(&self) -> Option<&Posted> {
        self.results
            .iter()
            .find(|result| result.effect == Effect::Recorded)
    }
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A result was recorded.
    Answered,
    /// The bridge sent `"status": "rejected"`.
    Rejected,
    /// Its last allowed lease ran out, or it is a voice ask that was withdrawn.
    DeadLettered,
}

/// One lease.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Serve {
    /// When it began.
    pub at: Duration,
    /// Its `lease_id`.
    pub lease_id: String,
}

/// One ack.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ack {
    /// When it came.
    pub at: Duration,
    /// Whether it named a lease that stood.
    pub accepted: bool,
    /// The request's body.
    pub json: Value,
}

/// One result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Posted {
    /// When it came.
    pub at: Duration,
    /// What came of it.
    pub effect: Effect,
    /// The request's body.
    pub json: Value,
}

impl Posted {
    /// The answer's text.
    pub fn body(&self) -> &str {
        self.json["body"].as_str().unwrap_or_default()
    }
}

/// What came of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It is the task's answer.
    Recorded,
    /// The task already had an answer.
    Duplicate,
    /// It dead-lettered the task.
    Rejected,
    /// The task was already dead, so it reached nobody.
    TooLate,
}

/// How many tasks stand where. A replayed task counts as answered and as queued or leased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Waiting for a poll.
    pub queued: usize,
    /// Served, with no result yet.
    pub leased: usize,
    /// Answered.
    pub answered: usize,
    /// Dead-lettered or rejected.
    pub dead: usize,
}

/// What was seen besides the tasks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Traffic {
    /// When the first request of any kind came.
    pub first_request: Option<Duration>,
    /// How many requests came.
    pub requests: u64,
    /// How many are being handled now, held polls included.
    pub concurrent: usize,
    /// The most that ever were.
    pub peak_concurrent: usize,
    /// Polls with a good credential, outside an outage.
    pub polls: Vec<Poll>,
    /// Requests that met an outage or a rejection.
    pub turned_away: Vec<TurnedAway>,
    /// Heartbeats.
    pub heartbeats: Vec<Received>,
    /// Room operations `message`, `edit` and `create`.
    pub room_messages: Vec<Received>,
    /// Results for ids that were never sent.
    pub stray_results: Vec<Received>,
    /// The id in each question about a delivery.
    pub delivery_readings: Vec<String>,
    /// Re-link claims, without their bearer.
    pub claims: Vec<Received>,
    /// Uploaded files.
    pub uploads: Vec<Upload>,
    /// When files were downloaded.
    pub downloads: Vec<Duration>,
}

/// One poll.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Poll {
    /// When it came.
    pub at: Duration,
    /// How long it offered to wait, up to the gateway's cap.
    pub wait: Duration,
    /// When it was answered or abandoned. `None` while it is held.
    pub ended: Option<Duration>,
    /// How many tasks it took.
    pub tasks: usize,
}

/// A request that met an outage or a rejection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnedAway {
    /// When it was answered.
    pub at: Duration,
    /// The URL's path.
    pub path: String,
    /// The HTTP status that it got.
    pub status: u16,
}

/// A request's body, and when it came.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Received {
    /// When it came.
    pub at: Duration,
    /// The body.
    pub json: Value,
}

/// One uploaded file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Upload {
    /// When it came.
    pub at: Duration,
    /// The room that it was sent to.
    pub room: String,
    /// Its name.
    pub filename: String,
    /// Its bytes.
    pub content: Bytes,
}
