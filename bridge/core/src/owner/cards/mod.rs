//! Approval cards: what other programs file in `state/hitl/requirements/` for the owner to see and answer.

mod card;
mod click;
mod posts;
mod showing;

pub use self::card::{
    CARD_LIMIT, CARDS_MEMORY, Card, CardReport, Change, Click, Effect, MOST_CARDS, Pressed,
};
pub(crate) use self::showing::{Cards, State};
