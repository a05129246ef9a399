//! Every decision of `remote-gateway-bridge`. Nothing here touches a file, socket, process or clock.
//!
//! [`bridge::Bridge`] is the whole machine. This crate is that program's inner machinery, public for it and for the
//! project's own tests. To judge a status file, link `gateway-classifier`.

pub mod bridge;
pub mod cards;
pub mod conditions;
pub mod disk;
pub mod episodes;
pub mod host;
pub mod link;
pub mod retry;
pub mod room_checks;
pub mod sends;
pub mod tasks;
pub mod text;
pub mod time;
pub mod turns;
pub mod wire;
