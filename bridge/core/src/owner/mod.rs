//! Who the owner is, their DM, and what they are shown there: reviews of withheld answers, and approval cards.

pub mod cards;
mod dm;
mod members;
pub mod reviews;

pub(crate) use self::dm::{Checked, Owner};
pub(crate) use self::members::Members;
