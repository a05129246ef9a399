//! What is worth a line in the log, or a count. None of it holds a sender's text or an answer's.

use std::fmt;
use std::time::Duration;

use crate::conditions::Code;
use crate::disk::Fault;
use crate::text::tier::Tier;
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::reply::Refusal;

/// Something that a person or a counter may want to know.
#[derive(Clone, Debug, PartialEq)]
pub enum LogEvent {
    /// A new task is stored, at this tier.
    Came(LocalId, Tier),
    /// A task is in the agent's queue.
    Published(LocalId),
    /// A task was served again.
    Repeated(LocalId),
    /// A task has ended, in this state.
    Ended(LocalId, &'static str),
    /// The guard has kept a task's answer from its room.
    Withheld(LocalId),
    /// The gateway accepted a task's result.
    ResultAccepted(LocalId),
    /// The gateway has said that a task's answer is in its room.
    Delivered(LocalId),
    /// A result or a message is to be set aside.
    SettingAside,
    /// The daily prune took this many tasks.
    Pruned(usize),
    /// The daily prune failed.
    PruneFailed(Fault),
    /// A request failed, and is to be tried again.
    Retrying,
    /// A condition began or recurred.
    Raised {
        /// Which.
        code: Code,
        /// In words.
        detail: String,
        /// How often it has occurred.
        count: u32,
    },
    /// A condition was found that no retry can end.
    Found(Code, String),
    /// The notify command succeeded.
    Notified,
    /// The notify command failed for this reason, this many times in a row.
    NotifyFailed(String, u32),
    /// A condition is over.
    Cleared(Code),
    /// An attachment is given up, for this reason.
    AttachmentLost(LocalId, String),
    /// The heartbeat failed, for this many times in a row.
    HeartbeatFailed(Failure, u32),
    /// The gateway has no ack route, so acks of new tasks pause for this long.
    NoAckRoute(Duration),
    /// The gateway would not end the lease with this id.
    CloseRefused(String, Refusal),
    /// The gateway would not rewrite the question about this task's answer.
    EditRefused(LocalId, Refusal),
    /// An entry with this id can never be a task.
    Rejecting(String),
    /// A task was past the limit, and is refused.
    TooLarge(LocalId),
    /// This many entries of a poll reply had no id, and so did those of this many replies.
    Skipped(usize, u32),
    /// Tasks were taken over from the workspace's files.
    Imported(usize),
}

/// How loudly to say it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the log's levels")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

impl LogEvent {
    /// How loudly to say it.
    pub fn level(&self) -> Level {
        match self {
            Self::Raised {
                code: Code::SendsFailing | Code::NoOwnerRoom,
                ..
            } => Level::Warn,
            Self::Raised { .. } => Level::Error,
            Self::Found(code, _) if code.stalls_link() => Level::Error,
            Self::Found(..) | Self::NotifyFailed(..) => Level::Warn,
            Self::Notified => Level::Info,
            Self::AttachmentLost(..)
            | Self::PruneFailed(_)
            | Self::NoAckRoute(_)
            | Self::CloseRefused(..)
            | Self::EditRefused(..)
            | Self::Rejecting(_)
            | Self::TooLarge(_)
            | Self::Skipped(..) => Level::Warn,
            Self::Came(..)
            | Self::Ended(..)
            | Self::Withheld(_)
            | Self::Delivered(_)
            | Self::Pruned(_)
            | Self::Cleared(_)
            | Self::HeartbeatFailed(..)
            | Self::Imported(_) => Level::Info,
            Self::Published(_)
            | Self::Repeated(_)
            | Self::ResultAccepted(_)
            | Self::SettingAside
            | Self::Retrying => Level::Debug,
        }
    }
}

impl fmt::Display for LogEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Came(id, tier) => write!(formatter, "task {id} came, at tier {}", tier.as_str()),
            Self::Published(id) => write!(formatter, "queued {id}"),
            Self::Repeated(id) => write!(formatter, "{id} was served again"),
            Self::Ended(id, state) => write!(formatter, "task {id} ended: {state}"),
            Self::Withheld(id) => write!(
                formatter,
                "task {id} ended with its answer withheld, for the owner to decide"
            ),
            Self::ResultAccepted(id) => {
                write!(formatter, "the gateway accepted the result of {id}")
            }
            Self::Delivered(id) => write!(formatter, "the answer to {id} was delivered"),
            Self::SettingAside => formatter.write_str("a file is to go to undelivered/"),
            Self::Pruned(count) => write!(formatter, "pruned {count} old tasks"),
            Self::PruneFailed(fault) => {
                write!(formatter, "cannot prune: {fault}; trying again in an hour")
            }
            Self::Retrying => formatter.write_str("a request is to be tried again"),
            Self::Raised {
                code: Code::Storage,
                detail,
                count,
            } => write!(formatter, "{detail} (try {count}); none is acknowledged"),
            Self::Raised { detail, count, .. } => {
                write!(formatter, "{detail} (try {count}); trying again")
            }
            Self::Found(code, detail) => write!(
                formatter,
                "{}: {detail}. {}",
                code.kind().word,
                code.kind().fix
            ),
            Self::Cleared(code) => formatter.write_str(code.kind().over),
            Self::Notified => formatter.write_str("the notify command has told a person"),
            Self::NotifyFailed(why, count) => write!(
                formatter,
                "cannot notify (REMOTE_BRIDGE_NOTIFY): {why} (try {count}); trying again"
            ),
            Self::AttachmentLost(id, why) => {
                write!(formatter, "queueing {id} without an attachment: {why}")
            }
            Self::HeartbeatFailed(failure, count) => {
                write!(formatter, "the heartbeat failed: {failure} (time {count})")
            }
            Self::NoAckRoute(pause) => write!(
                formatter,
                "the gateway has no ack route; acks of new tasks pause for {} s",
                pause.as_secs()
            ),
            Self::CloseRefused(id, refusal) => {
                write!(formatter, "the gateway refused to close {id:?}: {refusal}")
            }
            Self::EditRefused(id, refusal) => write!(
                formatter,
                "the owner's question about {id} cannot show its outcome: {refusal}"
            ),
            Self::Rejecting(id) => write!(
                formatter,
                "rejecting task {id:?}: its id cannot be a file's name, or it is nested too deeply"
            ),
            Self::TooLarge(id) => write!(
                formatter,
                "refusing {id}: it is larger than the limit of {} MiB",
                crate::wire::poll::TASK_LIMIT >> 20
            ),
            Self::Skipped(entries, count) => write!(
                formatter,
                "skipped {entries} entries of a poll reply that have no id (time {count})"
            ),
            Self::Imported(count) => write!(
                formatter,
                "took over {count} unfinished tasks from the workspace's files"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_is_an_error_only_if_it_stops_the_polling() {
        let level = |code| LogEvent::Found(code, String::new()).level();
        assert_eq!(level(Code::DiskHung), Level::Error);
        assert_eq!(level(Code::LowDisk), Level::Warn);
    }
}
