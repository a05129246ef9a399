//! Every decision of `remote-gateway-bridge`. Nothing here touches a file, socket, process or clock.
//!
//! [`bridge::Bridge`] is the whole machine. This crate is that program's inner machinery, public for it and for the
//! project's own tests. To judge a status file, link `gateway-classifier`.
//!
//! The folders show a message's way, and each uses only those below it:
//!
//! | Part | Job |
//! |---|---|
//! | `bridge` | Routes events to the parts, and merges their deadlines |
//! | `inbound` | A poll's reply becomes a stored, acknowledged task |
//! | `turns` | The built-in worker's decisions |
//! | `outbound` | A result becomes a posted answer |
//! | `owner` | Who the owner is, their DM, reviews and cards |
//! | `health` | The watch for silent trouble, episodes and the heartbeat |
//! | `host` | What only sutando needs |
//! | `journal` | Recording and recovery: the one disk job |
//! | `limits` | How much a sender below the owner can use up |
//! | `sends`, `monitor`, `link` | The scheduler of requests; conditions and the log; the connection |
//! | `disk`, `tasks` | What is asked of the disk; each task's life |
//! | `party` | Whom work is for, and whose goes next |
//! | `text`, `wire` | Task files, markers and the guard; ids, requests and replies |
//!
//! A part that needs others has a `State`, which lasts, and a type that borrows those others for one event.

pub mod bridge;
pub mod conditions;
pub mod context;
pub mod disk;
pub mod health;
pub mod host;
mod inbound;
mod journal;
pub mod limits;
pub mod link;
pub mod log_events;
mod monitor;
mod outbound;
pub mod owner;
pub mod party;
pub mod retry;
mod sends;
mod stamp;
pub mod tasks;
pub mod text;
pub mod time;
pub mod turns;
pub mod wire;
