//! Who can read a room, and so whether a secret may be posted there.

use super::trust::{Company, Origin};

/// What the last look-up of the owner found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OwnerSeen<'a> {
    /// The owner in person. Others can have their tier.
    pub id: Option<&'a str>,
    /// Their DM, if it had nobody else in it.
    pub private_room: Option<&'a str>,
    /// Their DM, if it had.
    pub shared_room: Option<&'a str>,
}

/// Who can read a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readers {
    OwnerAlone,
    /// Anyone may, but a look-up of the owner could show otherwise.
    Unknown,
    Others,
}

impl Readers {
    /// `asked` is the task that is being answered, which may have come from another room.
    pub fn of(room: Option<&str>, asked: Option<&Origin>, owner: OwnerSeen) -> Self {
        let asked = asked.filter(|origin| origin.trust.room.as_deref() == room);
        let company = asked.and_then(|origin| origin.company);
        let is_from_owner = owner.id.is_some()
            && asked.is_some_and(|origin| origin.trust.sender.as_deref() == owner.id);
        if room.is_none() || room == owner.shared_room || company == Some(Company::Others) {
            Self::Others
        } else if room == owner.private_room || is_from_owner && company.is_some() {
            Self::OwnerAlone
        } else if owner.private_room.is_some() {
            Self::Others
        } else {
            Self::Unknown
        }
    }
}
