//! What the core tells a driver, and what it hears back. A driver runs the agent, and decides nothing.

use std::path::PathBuf;

use crate::wire::ids::{ConversationId, LocalId};

/// Something for the driver to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Claim the task's file and run the turn. It ends in exactly one [`Report::Ended`].
    Start(Box<Job>),
    /// Ask the agent to stop this task's turn, and deny whatever it has asked permission for.
    Cancel(LocalId),
    /// End this task's turn now, with every process that it started.
    Kill(LocalId),
    /// Answer the permission request that has this number in this task's turn.
    Decide(LocalId, u32, Permission),
    /// Let go of a conversation's process, which is between turns. What it has detached stays.
    Close(ConversationId),
}

/// One turn's input.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its task.
    pub id: LocalId,
    /// The conversation that it belongs to. That has no other turn running.
    pub conversation: ConversationId,
    /// The agent's own name for that conversation, to resume it by if no process has it open.
    pub session: Option<String>,
    /// Who writes and where, and how to answer. It suits a system prompt, and is empty for `--exec`.
    pub briefing: String,
    /// What the bridge has to say about this message, such as its sender's tier or its age. It may be empty.
    pub preface: String,
    /// The sender's text, with secrets taken out.
    pub text: String,
    /// The sender's files.
    pub files: Vec<Enclosure>,
    /// The sender has the owner's tier, so the text may be one of the agent's own slash commands.
    pub is_owners: bool,
}

/// A file that came with a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Enclosure {
    /// Where it is.
    pub path: PathBuf,
    /// Its media type as the sender gave it, in lower case. It may be empty, or wrong.
    pub media_type: String,
}

/// The answer to a permission request. It covers that one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// The agent may do it.
    Allow,
    /// It may not.
    Deny,
}

/// Something that happened in a task's turn.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// The turn runs in the session of this name. If that is not [`Job::session`], the old one could not be resumed.
    Opened(String),
    /// The agent has begun to use a tool. The text is its own title for that, which may show anything on this machine.
    Working(Work, String),
    /// The agent waits for permission.
    Wants(Wish),
    /// The turn is over, and its processes have ended if it was stopped.
    Ended(Outcome),
}

/// A kind of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Work {
    /// Reading or searching files.
    Reading,
    /// Changing files.
    Editing,
    /// Running a command.
    Running,
    /// Fetching from the web.
    Fetching,
    /// Anything else.
    #[default]
    Other,
}

/// A permission request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wish {
    /// Tells it from the turn's other requests.
    pub number: u32,
    /// What kind of work it is.
    pub work: Work,
    /// The exact command, or each path with its change, as plain text.
    pub detail: String,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The agent finished with this text, which may be blank. It is at most [`crate::disk::RESULT_LIMIT`] bytes.
    Answered(String),
    /// It was cancelled or killed, or gave up after a Deny, having said this much.
    Cancelled(String),
    /// The agent said more than a result can hold, and was stopped.
    TooLong,
    /// The agent failed. The words complete "the agent", and end with its own reason if it gave one.
    Failed(String),
    /// The agent cannot work for anyone just now.
    Unable {
        /// Why not.
        why: Inability,
        /// Its own words, or which program was looked for and where.
        words: String,
        /// It had begun to use tools, so the turn must not be run again. Otherwise the task's claim is undone.
        has_acted: bool,
    },
    /// Nothing ran: an earlier process had claimed the task's file, and may have run it.
    RunBefore,
    /// Nothing ran: another worker has claimed or answered the task.
    Taken,
}

/// Why the agent cannot work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inability {
    /// Its login is missing or has expired.
    SignedOut,
    /// Its quota or credit is spent.
    Limited,
    /// Its model is overloaded or out of reach.
    Overloaded,
    /// Its program could not be started, its directory is gone, or the task's file could not be claimed.
    NotStarted,
}
