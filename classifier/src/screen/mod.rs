//! What an agent's screen shows.
//!
//! A capture is parsed once: `escapes` makes it plain, and `row` gives each line a shape, by the
//! runtime's table in `phrases`. `layout` finds the parts of the screen. The rules in `dialog`,
//! `banner`, `failure`, `login`, `menu` and `steady` read rows and hold no wording.

mod banner;
mod dialog;
mod escapes;
mod failure;
mod kind;
mod layout;
mod login;
mod menu;
mod phrases;
mod row;
mod steady;

pub use banner::BannerAge;
pub use failure::FailedTurn;
pub use kind::{Cause, Kind};
pub use layout::Screen;
pub use menu::Menu;
pub use phrases::Runtime;
pub use row::Row;
pub use steady::Steady;
