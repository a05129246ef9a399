//! All that the scheduler knows of a send.

use super::places::Lane;
use crate::party::Party;
use crate::time::Moment;

/// A send's next request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outgoing {
    pub lane: Lane,
    pub bytes: u64,
    /// The queue in whose order it takes part.
    pub queue: Option<Queue>,
    pub party: Party,
    pub priority: Priority,
    pub audience: Audience,
    pub role: Role,
}

/// Sends in one queue go one at a time, the owner's first, and each party's in the order of their priorities.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Queue {
    /// What people see arrive in a room.
    Room(String),
    /// One of the few queues of downloads that a party has in a room.
    Downloads(String, Party, u64),
}

/// What goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// Someone is waiting, so it goes before all that are not urgent.
    Urgent,
    /// A file that was written at this time, in Unix nanoseconds. Files of one time go in the order found.
    Written(u64),
    /// The send was wanted at this time. Sends of one time go in the order queued.
    Wanted(u64),
}

/// Who must be seen to be in a request's room before it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Anyone,
    /// Only the agent and the owner. It waits for as long as that cannot be checked.
    OwnerAlone,
    /// As [`Self::OwnerAlone`], but while the gateway cannot say, the last check stands.
    OwnerAsLastSeen,
    /// The agent and the owner, and perhaps others.
    WithOwner,
    /// Anyone, but what goes depends on whether the owner is alone there, so that is checked first.
    Judged,
}

/// What a send's failures mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The request carries work, and a 401 or 403 for it speaks for the credential.
    Work,
    /// Work that starts again from its first request after any failure, so only its end is progress.
    Sequence,
    /// A gateway need not allow it, or a sender chose its URL, so a 401 or 403 is only about this request.
    Optional,
    /// Nobody misses it if it fails.
    Background,
}

impl Outgoing {
    /// A small request that waits for no other.
    pub fn now(lane: Lane, now: Moment) -> Self {
        Self {
            lane,
            bytes: 0,
            queue: None,
            party: Party::Owner,
            priority: Priority::Wanted(now.nanoseconds()),
            audience: Audience::Anyone,
            role: Role::Work,
        }
    }

    /// One of the requests for a file of this size, which was written at this time.
    pub fn for_file(lane: Lane, bytes: u64, written: u64) -> Self {
        Self {
            lane,
            bytes,
            queue: None,
            party: Party::Owner,
            priority: Priority::Written(written),
            audience: Audience::Anyone,
            role: Role::Work,
        }
    }

    pub fn in_room(self, room: Option<&str>) -> Self {
        let queue = room.map(|room| Queue::Room(room.to_owned()));
        Self { queue, ..self }
    }

    pub fn for_party(self, party: Party) -> Self {
        Self { party, ..self }
    }

    /// Has it go before all others, whomever it is for.
    pub fn urgent(self) -> Self {
        let (party, priority) = (Party::Owner, Priority::Urgent);
        Self {
            party,
            priority,
            ..self
        }
    }

    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub fn room(&self) -> Option<&str> {
        match &self.queue {
            Some(Queue::Room(room)) => Some(room),
            Some(Queue::Downloads(..)) | None => None,
        }
    }
}

impl Priority {
    /// The time by which it is ordered, in Unix nanoseconds.
    pub fn time(self) -> u64 {
        match self {
            Self::Urgent => 0,
            Self::Written(time) | Self::Wanted(time) => time,
        }
    }
}
