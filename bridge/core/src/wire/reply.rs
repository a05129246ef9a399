//! What the gateway answers. Each request has its own type of reply.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::Failure;
use super::request::Request;
use super::served::Served;

/// The reply to a [`Request`]. An error is a failure that may pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// To [`Request::Ack`].
    Ack(Result<AckReply, Failure>),
    /// To [`Request::AskState`].
    AskState(Result<AskState, Failure>),
    /// To [`Request::Result`].
    Result(Result<ResultReply, Failure>),
    /// To [`Request::Delivery`].
    Delivery(Result<Delivery, Failure>),
    /// To [`Request::Message`], with the new message's event.
    Message(Result<PostReply<String>, Failure>),
    /// To [`Request::Edit`].
    Edit(Result<EditReply, Failure>),
    /// To [`Request::Upload`] and [`Request::UploadText`].
    Upload(Result<PostReply<Uploaded>, Failure>),
    /// To [`Request::Download`].
    Download(Result<DownloadReply, Failure>),
    /// To [`Request::Agents`].
    Agents(Result<Value, Failure>),
    /// To [`Request::Members`].
    Members(Result<Vec<String>, Failure>),
    /// To [`Request::Heartbeat`].
    Heartbeat(Result<(), Failure>),
}

/// What came of an ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckReply {
    /// The gateway has it.
    Accepted,
    /// The lease is gone.
    NotLeased,
    /// The task has been served again since.
    StaleLease,
    /// The gateway takes no acks.
    NoRoute,
}

/// What came of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResultReply {
    /// The gateway has a result for the task.
    Accepted {
        /// The gateway had a result already, and posts no other.
        is_duplicate: bool,
        /// The gateway can say whether the room has the answer.
        is_readable: bool,
    },
    /// The task is over at the gateway, as when the sender pressed Stop.
    TaskOver,
    /// The gateway will never take it.
    Refused(Refusal),
    /// The task has been served again. A poll brings that serve, and a try after its ack is accepted.
    Superseded,
}

/// What came of putting a message or a file in a room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PostReply<T> {
    /// The request ran to its end.
    Done(T),
    /// The gateway will never take it.
    Refused(Refusal),
    /// The room takes no more, since it was replaced, perhaps by the room that is named.
    Upgraded(Refusal, Option<String>),
    /// Whatever the failure, the gateway surely does not have it.
    Unsent(Failure),
}

/// How an upload ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Uploaded {
    /// The gateway has the file.
    Sent,
    /// The file may not or cannot be sent, for a reason that is fit for the room.
    BadFile(String),
}

/// What came of an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EditReply {
    /// The message is rewritten.
    Accepted,
    /// The message will never be rewritten.
    Refused(Refusal),
}

/// What came of a download.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DownloadReply {
    /// The file is on disk.
    Saved {
        /// Where.
        path: PathBuf,
        /// Its length in bytes.
        size: u64,
    },
    /// Its sender, or all senders below the owner, have stored as much as they may.
    PastQuota,
    /// It would leave too little free space.
    PastReserve,
    /// The disk has no space for it.
    DiskFull,
    /// The file cannot be stored, for a reason that is fit for the room.
    BadFile(String),
}

impl Request {
    /// Makes this request's reply from a failure.
    pub fn failed(&self) -> fn(Failure) -> Reply {
        match self {
            Self::Ack { .. } => |failure| Reply::Ack(Err(failure)),
            Self::AskState(_) => |failure| Reply::AskState(Err(failure)),
            Self::Result { .. } => |failure| Reply::Result(Err(failure)),
            Self::Delivery(_) => |failure| Reply::Delivery(Err(failure)),
            Self::Message(_) => |failure| Reply::Message(Err(failure)),
            Self::Edit(..) => |failure| Reply::Edit(Err(failure)),
            Self::Upload { .. } | Self::UploadText { .. } => |failure| Reply::Upload(Err(failure)),
            Self::Download { .. } => |failure| Reply::Download(Err(failure)),
            Self::Agents => |failure| Reply::Agents(Err(failure)),
            Self::Members(_) => |failure| Reply::Members(Err(failure)),
            Self::Heartbeat { .. } => |failure| Reply::Heartbeat(Err(failure)),
        }
    }
}

impl Reply {
    /// The failure, if the request came to nothing.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Ack(outcome) => outcome.as_ref().err(),
            Self::AskState(outcome) => outcome.as_ref().err(),
            Self::Result(outcome) => outcome.as_ref().err(),
            Self::Delivery(outcome) => outcome.as_ref().err(),
            Self::Message(outcome) => outcome.as_ref().err(),
            Self::Edit(outcome) => outcome.as_ref().err(),
            Self::Upload(outcome) => outcome.as_ref().err(),
            Self::Download(outcome) => outcome.as_ref().err(),
            Self::Agents(outcome) => outcome.as_ref().err(),
            Self::Members(outcome) => outcome.as_ref().err(),
            Self::Heartbeat(outcome) => outcome.as_ref().err(),
        }
    }

    /// Whether its send has got further. One that has not keeps its count of failures, and so its delay grows.
    pub(crate) fn is_progress(&self) -> bool {
        self.failure().is_none()
            && !matches!(
                self,
                Self::Ack(Ok(AckReply::NotLeased | AckReply::NoRoute))
                    | Self::Result(Ok(ResultReply::Superseded))
                    | Self::Message(Ok(PostReply::Unsent(_) | PostReply::Upgraded(..)))
                    | Self::Upload(Ok(PostReply::Unsent(_) | PostReply::Upgraded(..)))
                    | Self::Download(Ok(DownloadReply::DiskFull | DownloadReply::BadFile(_)))
            )
    }
}

impl ResultReply {
    /// What a 409 to a result means, if it has one of the gateway's codes for that.
    pub fn to_conflict(code: &str) -> Option<Self> {
        match code {
            "task_cancelled" | "task_already_terminal" => Some(Self::TaskOver),
            "stale_execution_generation" => Some(Self::Superseded),
            _ => None,
        }
    }

    /// How [`Self::Superseded`] is reported while the result is tried again.
    pub(crate) const CONFLICT: Failure = Failure::Http {
        status: 409,
        retry_after: None,
    };
}

/// How a voice ask stands at the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AskState {
    /// An ack was accepted.
    Acknowledged,
    /// The ask is withdrawn, given up or answered.
    Over,
    /// Anything else.
    Open,
}

impl AskState {
    /// Reads the gateway's word.
    pub fn named(word: &str) -> Self {
        match word {
            "acknowledged" => Self::Acknowledged,
            "withdrawn" | "dead" | "result_ready" => Self::Over,
            _ => Self::Open,
        }
    }
}

/// How far an accepted answer has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The gateway is still at it.
    Pending,
    /// The answer is in its room.
    Delivered,
    /// The gateway could not post it, and has given up with these words.
    Failed(String),
    /// The gateway has nothing more to say.
    Unknown,
}

impl Delivery {
    /// Reads the gateway's reply.
    pub fn of(reply: &Value) -> Self {
        let reason = reply["reason"].as_str().unwrap_or_default();
        match reply["status"].as_str().unwrap_or_default() {
            "" => Self::Unknown,
            _ if reply["terminal"] != true => Self::Pending,
            "delivered" => Self::Delivered,
            "dead" if reason.starts_with("send-failed") => Self::Failed(reason.to_owned()),
            _ => Self::Unknown,
        }
    }
}

/// The gateway's final no.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// The gateway's name for it, if that is safe to show.
    pub name: Option<String>,
}

impl Refusal {
    /// Whether less might be taken, by the gateway or by a proxy in front of it.
    pub(crate) fn is_for_size(&self) -> bool {
        self.status == 413
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Http {
            status: refusal.status,
            retry_after: None,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "HTTP {}", self.status)?;
        self.name
            .iter()
            .try_for_each(|name| write!(formatter, ", {name}"))
    }
}

/// The entries of a poll reply.
#[derive(Debug, Default)]
pub struct Batch {
    /// The tasks.
    pub tasks: Vec<Served>,
    /// The ids, as served, of entries that can never be tasks.
    pub unusable: Vec<String>,
    /// How many entries had no id to answer to.
    pub skipped: usize,
}

/// What came of a request to re-link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RelinkReply {
    /// The re-link waits for the owner to approve this code.
    Parked(String),
    /// The gateway said no, with this status and perhaps a name for why.
    Refused(u16, Option<String>),
    /// No answer, or one without a code.
    NotParked,
    /// The agent's id is not known, so none was made.
    NoIdentity,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_413_invites_a_shorter_answer() {
        let is_for_size = |status| Refusal { status, name: None }.is_for_size();
        assert_eq!([400, 413, 422].map(is_for_size), [false, true, false]);
    }
}
