//! The files by which a host asks whether a voice session may be bound to a room, and is answered.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use crate::disk::Fault;

/// How long the host believes a verdict. It waits far less than this for one.
pub const LIFETIME: Duration = Duration::from_secs(60);
/// How many requests are checked at once. They share their lane with the heartbeat and the owner's check.
pub const MOST_AT_ONCE: usize = 4;
/// The largest request, in bytes.
pub const REQUEST_LIMIT: u64 = 4096;
/// What follows the key in a request's name.
pub const REQUEST_ENDING: &str = ".request.json";
/// What follows it in the verdict's.
pub const VERDICT_ENDING: &str = ".verdict.json";
/// Matrix allows no longer id.
const LONGEST_ROOM: usize = 255;

static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[A-Za-z0-9._-]{1,160}$").expect("a pattern"));
static ROOM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^![^\s\x00-\x1f\x7f-\x9f:]+:[^\s\x00-\x1f\x7f-\x9f]+$").expect("a pattern")
});

/// A well-formed request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoomCheck {
    /// What its file's name starts with.
    pub key: String,
    /// The room that a voice client has named.
    pub room: String,
}

impl RoomCheck {
    /// Judges a file's key and its text.
    pub fn parse(key: &str, text: &str) -> Option<Self> {
        let request: Value = serde_json::from_str(text).ok()?;
        let room = request["room_id"].as_str()?;
        (KEY.is_match(key) && room.len() <= LONGEST_ROOM && ROOM.is_match(room)).then(|| Self {
            key: key.to_owned(),
            room: room.to_owned(),
        })
    }
}

/// What the gateway has shown of a room.
#[derive(Clone, Debug)]
pub struct Membership {
    pub(crate) has_agent: bool,
    pub(crate) has_owner: bool,
    /// Why it is not confirmed, unless it is.
    pub(crate) doubt: Option<String>,
}

/// The answer to a request.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The request.
    pub check: RoomCheck,
    pub(crate) found: Membership,
    /// When the gateway was asked, in Unix seconds.
    pub(crate) checked_at: f64,
}

impl Verdict {
    /// Whether both the agent and the owner are in the room.
    pub fn confirms(&self) -> bool {
        self.found.doubt.is_none()
    }

    /// What its file holds.
    pub fn file(&self) -> Value {
        json!({
            "room_id": self.check.room,
            "verified": self.confirms(),
            "agent_joined": self.found.has_agent,
            "owner_joined": self.found.has_owner,
            "reason": self.found.doubt.as_deref().unwrap_or("both are in the room"),
            "checked_at": self.checked_at,
            "ttl_s": LIFETIME.as_secs(),
        })
    }
}

/// What came of writing some verdicts and reading the directory.
#[derive(Debug, Default)]
pub struct RoomCheckReport {
    /// Some of the requests that wait, [`MOST_AT_ONCE`] at most.
    pub waiting: Vec<RoomCheck>,
    /// Whether the directory is there, and cannot be watched.
    pub lacks_watch: bool,
    /// What could not be written or read.
    pub fault: Option<Fault>,
}
