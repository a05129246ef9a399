//! The steps in a task's life, for `tasks ID`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ending::{End, Reason};
use crate::wire::ids::LocalId;

/// Past this, steps drop out of the middle.
const LONGEST: usize = 32;

/// What has happened to a task, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Story(Vec<Step>);

/// One thing that happened, perhaps several times in a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// When it first did, in Unix seconds.
    pub at: f64,
    /// What.
    pub what: Happening,
    /// How many more times.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub repeats: u32,
}

/// Something that can happen to a task. None holds a sender's text or an answer's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each has its words in `Display`")]
pub enum Happening {
    Served,
    ServedAgain,
    Imported,
    AttachmentSaved,
    AttachmentLost(String),
    Published,
    Acknowledged,
    TrustLowered,
    HookStarted,
    HookNotStarted(String),
    HookFailed(Exit),
    Started,
    ApprovalWanted,
    Allowed,
    Denied,
    CommandFailed(String),
    AnswerFound,
    MoreFound,
    Uploaded,
    SendFailed(String),
    Accepted,
    Delivered,
    ResendAsked,
    OwnerAsked,
    ReleaseAsked,
    ReviewImported,
    PassedTo(LocalId),
    TookOver(LocalId),
    SetAside(Reason),
    Closed(End),
    Pruned,
    Unreadable,
    /// A happening that a later release added. It is written back as it was read.
    #[serde(untagged)]
    Unknown(Box<Value>),
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// By itself, with this code.
    Code(i32),
    /// By this signal.
    Signal(i32),
    /// The system would not say.
    Unknown,
}

impl Exit {
    /// Whether it is known to have failed.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Code(0) | Self::Unknown)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Signal(signal) => write!(formatter, "signal {signal}"),
            Self::Unknown => formatter.write_str("an unknown end"),
        }
    }
}

impl Story {
    /// The steps.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// When the bridge first knew of the task, in Unix seconds.
    pub fn began(&self) -> f64 {
        self.0.first().map_or(0.0, |step| step.at)
    }

    pub(crate) fn add(&mut self, what: Happening, at: f64) {
        match self.0.last_mut() {
            Some(last) if last.what == what => last.repeats = last.repeats.saturating_add(1),
            _ => {
                if self.0.len() == LONGEST {
                    self.0.remove(LONGEST / 2);
                }
                // Thousands of tasks may be in memory, each with only a few steps.
                self.0.reserve_exact(1);
                self.0.push(Step {
                    at: (at * 1e3).round() / 1e3,
                    what,
                    repeats: 0,
                });
            }
        }
    }
}

impl Happening {
    /// The word for it in JSON.
    pub fn code(&self) -> &str {
        match self {
            Self::Served => "served",
            Self::ServedAgain => "served_again",
            Self::Imported => "imported",
            Self::AttachmentSaved => "attachment_saved",
            Self::AttachmentLost(_) => "attachment_lost",
            Self::Published => "published",
            Self::Acknowledged => "acknowledged",
            Self::TrustLowered => "trust_lowered",
            Self::HookStarted => "hook_started",
            Self::HookNotStarted(_) => "hook_not_started",
            Self::HookFailed(_) => "hook_failed",
            Self::Started => "started",
            Self::ApprovalWanted => "approval_wanted",
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::CommandFailed(_) => "exec_failed",
            Self::AnswerFound => "answer_found",
            Self::MoreFound => "more_found",
            Self::Uploaded => "uploaded",
            Self::SendFailed(_) => "send_failed",
            Self::Accepted => "accepted",
            Self::Delivered => "delivered",
            Self::ResendAsked => "resend_asked",
            Self::OwnerAsked => "owner_asked",
            Self::ReleaseAsked => "release_asked",
            Self::ReviewImported => "review_imported",
            Self::PassedTo(_) => "passed_on",
            Self::TookOver(_) => "took_over",
            Self::SetAside(_) => "set_aside",
            Self::Closed(end) => end.state(),
            Self::Pruned => "pruned",
            Self::Unreadable => "record_unreadable",
            Self::Unknown(step) => {
                let key = || Some(step.as_object()?.keys().next()?.as_str());
                step.as_str().or_else(key).unwrap_or("unknown")
            }
        }
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Served => "the gateway served it",
            Self::ServedAgain => "the gateway served it again",
            Self::Imported => "it was found in the workspace's files",
            Self::AttachmentSaved => "an attachment was fetched",
            Self::AttachmentLost(why) => {
                return write!(formatter, "an attachment could not be fetched: {why}");
            }
            Self::Published => "it was put in the agent's queue",
            Self::Acknowledged => "the gateway was told that it is stored",
            Self::TrustLowered => "it was held back, since its sender's tier has been lowered",
            Self::HookStarted => "the wake hook was started",
            Self::HookNotStarted(why) => {
                return write!(formatter, "the wake hook could not be started: {why}");
            }
            Self::HookFailed(exit) => return write!(formatter, "the wake hook failed: {exit}"),
            Self::Started => "the agent was given it",
            Self::ApprovalWanted => "the agent wanted the owner's permission for a step",
            Self::Allowed => "a step was allowed",
            Self::Denied => "a step was denied",
            Self::CommandFailed(how) => return write!(formatter, "the agent {how}"),
            Self::AnswerFound => "the agent's result was found",
            Self::MoreFound => "more of the agent's answer was found",
            Self::Uploaded => "a file was uploaded",
            Self::SendFailed(why) => {
                return write!(formatter, "a request failed, to be tried again: {why}");
            }
            Self::Accepted => "the gateway took the answer, and was asked whether the room has it",
            Self::Delivered => "the answer was delivered to its room",
            Self::ResendAsked => "a person asked for its result to be sent again",
            Self::OwnerAsked => "the owner was asked whether its answer may be posted",
            Self::ReleaseAsked => "the owner released its answer",
            Self::ReviewImported => "its review was found in the workspace's files",
            Self::PassedTo(id) => {
                return write!(
                    formatter,
                    "its result wrongly named another's, so {id} takes its place"
                );
            }
            Self::TookOver(id) => return write!(formatter, "it was made to ask {id} again"),
            Self::SetAside(reason) => {
                return write!(formatter, "its result was set aside: {reason}");
            }
            Self::Closed(End::Answered) => "the gateway accepted the answer",
            Self::Closed(End::Replied) => "the agent said that it had replied by other means",
            Self::Closed(End::Silenced) => "it was closed with nothing posted in its room",
            Self::Closed(End::AskedAgain) => "it was passed on, to be asked again under a new id",
            Self::Closed(End::Failed) => "it was closed without an answer",
            Self::Closed(End::Stopped) => "it was stopped",
            Self::Closed(End::Refused) => {
                "it was refused, since the agent takes no requests from its sender, or too many of theirs waited"
            }
            Self::Closed(End::Withdrawn) => "the gateway withdrew it",
            Self::Closed(End::Cancelled) => {
                "the gateway ended it before its answer came, as when the sender presses Stop"
            }
            Self::Closed(End::Released) => "its answer was posted in its room",
            Self::Closed(End::KeptPrivate) => "the owner kept its answer private",
            Self::Closed(End::Consumed) => "it was for the bridge, so the agent was not given it",
            Self::Closed(End::Unknown) => "nothing shows how it ended",
            Self::Pruned => "its text, files and earlier steps were pruned",
            Self::Unreadable => "its record in the ledger could not be read",
            Self::Unknown(_) => {
                return write!(formatter, "a later release noted `{}`", self.code());
            }
        })
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_story_keeps_its_start_and_its_end_however_long_it_goes_on() {
        let mut story = Story::default();
        story.add(Happening::Served, 1.0);
        for round in 0..1000 {
            story.add(Happening::ServedAgain, 2.0);
            story.add(Happening::Acknowledged, f64::from(round));
        }
        story.add(Happening::Acknowledged, 5000.0);
        let last = &story.steps()[LONGEST - 1];
        assert_eq!(
            (story.began(), story.steps().len(), last.at, last.repeats),
            (1.0, LONGEST, 999.0, 1)
        );
    }

    #[test]
    fn a_story_is_saved_with_its_times_and_its_repeats() {
        let mut story = Story::default();
        story.add(Happening::Served, 5.0);
        story.add(Happening::ServedAgain, 6.0);
        story.add(Happening::ServedAgain, 7.0);
        let read: Story = serde_json::from_value(serde_json::json!(story)).unwrap();
        assert_eq!((read.began(), read.steps()[1].repeats), (5.0, 1));
    }

    #[test]
    fn a_step_that_a_later_release_added_is_kept() {
        let saved = serde_json::json!([
            {"at": 1.0, "what": "served"},
            {"at": 2.0, "what": "translated"},
            {"at": 3.0, "what": {"steered": {"by": "owner"}}},
        ]);
        let story: Story = serde_json::from_value(saved.clone()).unwrap();
        let codes: Vec<_> = story.steps().iter().map(|step| step.what.code()).collect();
        assert_eq!(codes, ["served", "translated", "steered"]);
        assert_eq!(story.steps()[0].what, Happening::Served);
        assert_eq!(serde_json::json!(story), saved);
    }
}
