//! Requests that are not safe to repeat. Each is recorded first, and then sent at most once.

use super::Sends;
use crate::retry::Ladder;
use crate::time::Instant;
use crate::wire::failure::Failure;
use crate::wire::reply::{PostReply, Refusal};
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// What became of a message or an upload.
#[derive(Debug)]
pub(crate) enum Fate<T> {
    Done(T),
    /// The gateway will never take it.
    Refused(Refusal),
    /// The gateway surely does not have it, so it may go again.
    NotTaken {
        failure: Failure,
        /// The request itself may be the cause, as a file is that a proxy will not pass.
        may_recur: bool,
    },
    /// The gateway may have it.
    Unknown(Failure),
}

impl<T> Fate<T> {
    /// A room that was upgraded counts as a refusal, unless the caller has another room to try.
    pub fn of(outcome: Result<PostReply<T>, Failure>) -> Self {
        match outcome {
            Ok(PostReply::Done(done)) => Self::Done(done),
            Ok(PostReply::Refused(refusal) | PostReply::Upgraded(refusal, _)) => {
                Self::Refused(refusal)
            }
            Ok(PostReply::Unsent(failure)) | Err(failure @ Failure::Intermediary(_)) => {
                Self::NotTaken {
                    failure,
                    may_recur: true,
                }
            }
            Err(failure) if failure.was_surely_not_acted_on() => Self::NotTaken {
                failure,
                may_recur: false,
            },
            Err(failure) => Self::Unknown(failure),
        }
    }

    /// For a message that is tried again whatever happens.
    pub fn into_result(self) -> Result<T, Failure> {
        match self {
            Self::Done(done) => Ok(done),
            Self::Refused(refusal) => Err(refusal.into()),
            Self::NotTaken { failure, .. } | Self::Unknown(failure) => Err(failure),
        }
    }
}

impl Sends {
    /// Keeps a request, and its send's place, until the ledger knows that it is about to go.
    pub fn await_record(&mut self, subject: &Subject, request: Request) {
        if let Some(entry) = self.entries.get_mut(subject) {
            entry.unrecorded = Some(Box::new(request));
        }
    }

    pub fn awaits_record(&self, subject: &Subject) -> bool {
        (self.entries.get(subject)).is_some_and(|entry| entry.unrecorded.is_some())
    }

    /// Starts that request if `may_start`. On false, the caller must record that it did not go after all.
    pub fn start_recorded(&mut self, subject: &Subject, may_start: bool, now: Instant) -> bool {
        let entry = self.entries.get_mut(subject);
        match entry.and_then(|entry| Some((entry.unrecorded.take()?, entry.next.lane))) {
            // The one try is not to be spent on an outage that began meanwhile.
            Some((request, lane)) if may_start && self.is_open(lane, now) => {
                self.start(subject.clone(), *request);
                true
            }
            _ => false,
        }
    }

    /// Whatever left one such request's outcome unknown would do the same to the rest, so they all back off.
    pub fn note_fate<T>(&mut self, fate: &Fate<T>, now: Instant) {
        match fate {
            Fate::Done(_) => self.doubts = 0,
            Fate::Unknown(_) if now >= self.in_doubt_until => {
                self.doubts = self.doubts.saturating_add(1);
                self.in_doubt_until = now + Ladder::RESULT.delay(self.doubts, None);
            }
            Fate::Unknown(_) | Fate::Refused(_) | Fate::NotTaken { .. } => {}
        }
    }
}
