//! How a task or a message ends.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::stamp::RESULT_LIMIT;
use crate::text::proactive::TEXT_LIMIT;
use crate::wire::reply::Refusal;

/// What became of a result or a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The file did its work, and goes to the archive.
    Closed(End),
    /// The file reached nobody, and goes to `undelivered/`.
    SetAside(Reason),
}

/// How a task came to be over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// The gateway accepted its answer.
    Answered,
    /// The agent says that it answered by other means.
    Replied,
    /// The agent had nothing to say to the room.
    Silenced,
    /// Its result wrongly said that another's covers it, and a new task has its lease.
    AskedAgain,
    /// The bridge gave up on an answer.
    Failed,
    /// A person stopped its turn, or the agent did when it was denied a step.
    Stopped,
    /// The built-in worker takes no requests from its sender, or too many of their tasks wait.
    Refused,
    /// The gateway took it back before the agent saw it.
    Withdrawn,
    /// The gateway ended it while the agent had it. Unlike a withdrawn one, it is not run if it is served again.
    Cancelled,
    /// Its answer was withheld, and the owner had it posted.
    Released,
    /// Its answer was withheld, and the owner kept it so.
    KeptPrivate,
    /// The message was for the bridge itself, so the agent never saw it.
    Consumed,
    /// Only a file shows that it existed.
    Unknown,
}

impl End {
    pub(super) fn state(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Replied | Self::Silenced => "silenced",
            Self::AskedAgain => "asked_again",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Refused => "refused",
            Self::Withdrawn | Self::Cancelled => "withdrawn",
            Self::Released => "released",
            Self::KeptPrivate => "kept_private",
            Self::Consumed => "consumed",
            Self::Unknown => "unknown",
        }
    }
}

/// Why a file was set aside. Its text is for people, and nothing branches on that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The gateway will not take it.
    Refused(Refusal),
    /// The gateway took it and could not post it, as these words explain.
    SendFailed(String),
    /// The file is past [`RESULT_LIMIT`].
    TooLarge,
    /// The text is past the limit for a message.
    TooLong,
    /// The answer is too large to go as text, and did not go as a file, as these words explain.
    NotAttached(String),
    /// The guard kept it from its sender, as these words explain.
    Withheld(String),
    /// The answer was withheld, and its review did not get it posted, as these words explain.
    NotReleased(String),
    /// Its task had already ended.
    Second,
    /// The file was found too long after it was written.
    Stale,
    /// The name is a link or some other thing that is not a file of its own.
    NotAFile,
    /// The text may have been posted, as these words explain, and a second try could post it twice.
    PerhapsPosted(String),
    /// Nothing says who asked, so nothing says who may read it.
    UnknownSender,
    /// The gateway takes no other result for its task, and no room is known.
    NowhereToPost,
    /// Another bridge, or an earlier release, set it aside.
    Imported,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => write!(formatter, "the gateway refused it ({refusal})"),
            Self::SendFailed(why) => write!(formatter, "the gateway took it, and could not post it ({why})"),
            Self::TooLarge => write!(formatter, "it is larger than the limit of {} MiB", RESULT_LIMIT >> 20),
            Self::TooLong => write!(formatter, "it is longer than the limit of {} KiB", TEXT_LIMIT >> 10),
            Self::NotAttached(why) => write!(formatter, "it is too large to go as text, and could not go as a file ({why})"),
            Self::Withheld(why) => write!(formatter, "{WITHHELD_RESULT} {why}"),
            Self::NotReleased(why) => write!(formatter, "it was withheld, and its release failed: {why}"),
            Self::Second => formatter.write_str(SECOND_RESULT),
            Self::Stale => formatter.write_str("it was found more than a day after it was written"),
            Self::NotAFile => formatter.write_str("it is a link or a special file, and those are never followed"),
            Self::PerhapsPosted(why) => write!(formatter, "it may have been posted ({why})"),
            Self::UnknownSender => formatter.write_str("its task's headers are lost, so it may be meant for the owner alone: read it before you resend it"),
            Self::NowhereToPost => formatter.write_str("its task is closed at the gateway, and names no room"),
            Self::Imported => formatter.write_str("another bridge or an earlier release set it aside"),
        }
    }
}

/// What a sender reads in place of an answer. It gives no reason, since any stranger may read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// There is an answer, and it is set aside.
    NotDelivered,
    /// There is none, and none is coming.
    NotAnswered,
    /// The message was past the limit for one task.
    TooLarge,
    /// To a click that came too late.
    NotApplied,
    /// To a second decision on a review. The first kept the answer private.
    AlreadyKeptPrivate,
    /// The first released it, and it is on its way.
    AlreadyReleased,
    /// The first released it, and it is posted.
    AlreadyPosted,
    /// The first released it, and that failed.
    ReleaseFailed,
    /// The built-in worker takes no requests from this sender.
    NotAllowed,
    /// Its sender has too many tasks waiting.
    TooMany,
    /// Its sender has sent too much text for one day, or the disk is nearly full.
    NoRoom,
    /// The agent failed.
    AgentFailed,
    /// The turn passed its time limit.
    TookTooLong,
    /// The agent finished, and said nothing.
    GaveNoAnswer,
    /// The agent said more than a result can take.
    SaidTooMuch,
    /// The bridge ended during its turn, or the agent became unable to work.
    Interrupted,
    /// A person stopped its turn.
    Stopped,
    /// The agent ended its own turn early, as it may when it is denied a step.
    StoppedByAgent,
    /// A person stopped the task before its turn.
    NotStarted,
    /// To `/new`.
    NewConversation,
    /// To someone else's answer to a permission request.
    OnlyOwnerDecides,
    /// To an answer to a permission request that is no longer open.
    CardIsClosed,
    /// To an answer that does not say which request it is for.
    NameTheCard,
    /// The built-in worker's reply to a command. It has only counts and times.
    Said(String),
}

impl Notice {
    pub(crate) fn words(&self) -> &str {
        match self {
            Self::NotAllowed => "Sorry, this agent is not set up to take requests from you.",
            Self::TooMany => {
                "Too many messages are waiting for me, so I did not take this one. I will take no more of yours \
                 until I have caught up: please send them again later."
            }
            Self::NoRoom => {
                "I have no room for more of your messages just now, so I did not take this one. Please send it again \
                 later."
            }
            Self::AgentFailed => "Sorry, the agent failed while working on this message.",
            Self::TookTooLong => {
                "Sorry, the agent took too long over this message, and was stopped."
            }
            Self::GaveNoAnswer => "The agent finished with this message, but gave no answer.",
            Self::SaidTooMuch => "Sorry, the agent's answer to this message was too long to send.",
            Self::Interrupted => {
                "The agent was interrupted while working on this message, and may have done a part of it. Send it \
                 again if you still need it."
            }
            Self::Stopped => "Stopped. A part of the work may have been done.",
            Self::StoppedByAgent => {
                "The agent stopped before it had finished, as it may when a step is denied."
            }
            Self::NotStarted => "This was stopped before the agent began on it.",
            Self::NewConversation => {
                "I have started a new conversation, and will not remember the last one."
            }
            Self::OnlyOwnerDecides => "Only my owner can decide that, in our private chat.",
            Self::CardIsClosed => {
                "That changed nothing: the request was already decided, or its job has ended."
            }
            Self::NameTheCard => "To decide a request, press its button or reply to its message.",
            Self::Said(words) => words,
            Self::NotDelivered => {
                "I wrote an answer, but it could not be delivered. It is kept, and my owner can send it again."
            }
            Self::NotAnswered => {
                "I could not answer this message. If it still needs a reply, please send it again."
            }
            Self::TooLarge => {
                "This message is too large for me to take. Please send a shorter one, or attach it as a file."
            }
            Self::NotApplied => {
                "That changed nothing: what it answers has changed, has expired or was already answered."
            }
            Self::AlreadyKeptPrivate => "That was already decided: the answer stays private.",
            Self::AlreadyReleased => "That was already decided: the answer is being posted.",
            Self::AlreadyPosted => "That was already decided: the answer has been posted.",
            Self::ReleaseFailed => {
                "That was already decided, and posting the answer failed. The review's message says what you can do."
            }
        }
    }
}

/// The words of [`Reason::Second`].
pub const SECOND_RESULT: &str = "its task had already been answered";
/// What the words of [`Reason::Withheld`] start with.
pub const WITHHELD_RESULT: &str = "withheld";
