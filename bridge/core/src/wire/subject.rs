//! What each request is for, so that its reply finds the part that made it.

use super::ids::{CardId, FileId, LocalId, PostId};

/// What a send is for. Each has at most one request out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A task's ack, or the close of its lease.
    Lease(LocalId),
    /// The lookup of how a voice ask stands, after its ack has failed.
    AskState(LocalId),
    /// The rejection of an entry that can never be a task.
    Unusable(String),
    /// One of a task's attachments.
    Attachment(LocalId, usize),
    /// An answer or a message, with its uploads.
    File(FileId),
    /// The lookup of whether that answer has reached its room.
    Delivery(FileId),
    /// The messages that put a withheld answer to the owner, or its release.
    Review(LocalId),
    /// The edit of that review's question.
    Question(LocalId),
    /// An approval card.
    Card(CardId),
    /// A reminder of some cards, or the word that they are over.
    CardFollowUp,
    /// The built-in worker's progress, card or notice.
    Post(PostId),
    /// The check of who the owner is, and which room is private with them.
    Owner,
    /// The check of who is in the room that a voice result names, or that the host wants confirmed.
    Members(String),
    /// The heartbeat.
    Heartbeat,
}
