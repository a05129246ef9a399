//! The heartbeat's window, and the order in which a socket is sought.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;

use crate::Mtime;
use crate::json::{Object, display_as_serialized};

/// The socket of a core that names no other.
const DEFAULT_SOCKET: &str = "/tmp/sutando-tmux.sock";

/// The third missed beat is stale. The 5 s allow for a rewrite just after the reader took `now`.
const FRESH_AGE: Range<f64> = -5.0..90.0;

/// What the heartbeat file's mtime says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// It is less than 90 s old.
    Fresh,
    /// It is too old, or more than 5 s ahead.
    Stale,
    /// There is no file.
    Absent,
    /// The mtime cannot be read.
    Unknown,
}

/// The core's tmux socket.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Socket {
    /// Where it is.
    pub path: PathBuf,
    /// Who said so.
    pub source: Source,
}

/// Where a socket's path came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// `SUTANDO_TMUX_SOCKET`.
    Env,
    /// The key `socket` of a fresh heartbeat file.
    Heartbeat,
    /// Nothing named one: it is `/tmp/sutando-tmux.sock`.
    Default,
}

display_as_serialized!(Reading, Source);

/// Judges the heartbeat by its mtime alone.
pub fn classify(mtime: Mtime, now: f64) -> Reading {
    match mtime {
        Mtime::At(time) if FRESH_AGE.contains(&(now - time)) => Reading::Fresh,
        Mtime::At(_) => Reading::Stale,
        Mtime::Absent => Reading::Absent,
        Mtime::Unreadable => Reading::Unknown,
    }
}

/// Picks the socket, given the value of `SUTANDO_TMUX_SOCKET` and the heartbeat file's mtime and text.
pub fn resolve_socket(env: Option<&OsStr>, mtime: Mtime, record: &[u8], now: f64) -> Socket {
    if let Some(path) = env.filter(|path| !path.is_empty()) {
        return Socket {
            path: path.into(),
            source: Source::Env,
        };
    }
    // A leftover file would name a dead socket for ever.
    let fresh = classify(mtime, now) == Reading::Fresh;
    match Object::parse(record).and_then(|keys| keys.get::<String>("socket")) {
        Some(path) if fresh && !path.is_empty() => Socket {
            path: path.into(),
            source: Source::Heartbeat,
        },
        _ => Socket {
            path: DEFAULT_SOCKET.into(),
            source: Source::Default,
        },
    }
}
