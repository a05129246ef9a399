//! A result may refer its sender to another task's answer, with the deduped marker. This judges whether that holds.

use std::time::Duration;

use crate::tasks::{End, Phase, Task};
use crate::text::prose::Flaw;
use crate::time::Instant;
use crate::wire::ids::{GatewayId, LocalId};

/// An agent that answers two messages at once may write the referral first.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A referral, while it is undecided.
#[derive(Debug)]
pub(super) struct Referral {
    since: Instant,
    pub is_overdue: bool,
    /// What the ledger said of a task that was not in memory.
    pub found: Option<(LocalId, Cover)>,
}

/// How far the task that a referral names covers the task that makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cover {
    /// No task can have that id.
    Malformed,
    /// The named task has another source, room or sender.
    Elsewhere,
    /// The named task's answer was accepted, under this id.
    Answered(GatewayId),
    BeingSent,
    /// The named task's answer went to another room or to none.
    Astray,
    InFlight,
    /// The named task is unknown, or ended with no answer.
    Unanswered,
    /// The named task was reasked, so its successor speaks for it.
    Reasked,
}

/// What comes of a referral.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The answer under this id covers it.
    Honour(GatewayId),
    Wait,
    Reask(Flaw),
    /// The sender is told that the message still needs a reply.
    Notice,
}

impl Referral {
    /// The same referral at a later look. What was found is forgotten, since it may not hold for long.
    pub fn renewed(earlier: Option<&Self>, now: Instant) -> Self {
        let since = earlier.map_or(now, |referral| referral.since);
        Self {
            since,
            is_overdue: now - since >= LONGEST_WAIT,
            found: None,
        }
    }
}

impl Cover {
    pub fn of(named: Option<&Task>, referrer: &Task, is_being_sent: bool) -> Self {
        let Some(named) = named.filter(|task| task.id != referrer.id && task.origin.is_some())
        else {
            return Self::Unanswered;
        };
        match named.phase() {
            _ if !named.is_from_same_place(referrer) => Self::Elsewhere,
            Phase::Closed(End::Answered) if named.is_redirected => Self::Astray,
            Phase::Closed(End::Answered | End::Replied | End::Released) => {
                Self::Answered(named.wire_id.clone())
            }
            Phase::Closed(End::AskedAgain) => Self::Reasked,
            Phase::Closed(End::KeptPrivate) => Self::Astray,
            Phase::Closed(_) => Self::Unanswered,
            Phase::SetAside(_) | Phase::HeldForOwner(_) => Self::Astray,
            _ if is_being_sent => Self::BeingSent,
            _ => Self::InFlight,
        }
    }

    pub fn verdict(self, is_overdue: bool, may_reask: bool) -> Verdict {
        let flaw = match self {
            Self::Answered(id) => return Verdict::Honour(id),
            Self::BeingSent => return Verdict::Wait,
            Self::InFlight if !is_overdue => return Verdict::Wait,
            Self::Malformed | Self::Astray => return Verdict::Notice,
            Self::Elsewhere => Flaw::Elsewhere,
            Self::InFlight | Self::Unanswered | Self::Reasked => Flaw::Unanswered,
        };
        if may_reask {
            Verdict::Reask(flaw)
        } else {
            Verdict::Notice
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_in_flight_is_waited_for_only_so_long_and_one_that_is_being_sent_for_ever() {
        let reask = Verdict::Reask(Flaw::Unanswered);
        assert_eq!(Cover::InFlight.verdict(false, true), Verdict::Wait);
        assert_eq!(Cover::InFlight.verdict(true, true), reask);
        assert_eq!(Cover::InFlight.verdict(true, false), Verdict::Notice);
        assert_eq!(Cover::BeingSent.verdict(true, true), Verdict::Wait);
    }
}
