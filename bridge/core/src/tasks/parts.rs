//! An answer that is written in parts, as by `>>` in a loop. Its first part looks like the whole, and is sent as that.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ending::End;
use crate::stamp::{Activity, Stamp};
use crate::text::markers::Text;
use crate::text::redact::ends_inside_key;

/// How long after one part has gone the next may be written, in seconds.
const PATIENCE_S: f64 = 60.0;
/// A writer that never stops must not fill a room, or the record.
const MOST_PARTS: usize = 1000;

/// What has been sent of an answer, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    marks: Vec<Mark>,
    /// The file as it was last read.
    pub(crate) stamp: Stamp,
    /// When that had gone, in Unix seconds.
    pub(crate) sent_at: f64,
    /// The result came by rename, so its writer meant it to be whole.
    pub(crate) was_renamed: bool,
    /// How the task ends if no more comes.
    pub(crate) end: End,
    /// Where the first part asked to go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) redirect: Option<String>,
    pub(crate) new_thread: bool,
    /// The last part broke off in a private key, whose other lines have no shape of their own.
    pub(crate) ends_inside_key: bool,
}

/// One part's length and digest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark(usize, u32);

impl Mark {
    fn of(text: &str) -> Self {
        let digest = Sha256::digest(text);
        Self(
            text.len(),
            u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]),
        )
    }

    /// What follows this part, if the text starts with it. In a new file, `10` does not start with the part `1`.
    fn strip(self, text: &str, is_same_file: bool) -> Option<&str> {
        let (start, rest) = text.trim_start().split_at_checked(self.0)?;
        let ends_line = (rest.trim_start_matches([' ', '\t']).chars().next())
            .is_none_or(|next| matches!(next, '\r' | '\n'));
        ((is_same_file || ends_line) && Self::of(start) == self).then_some(rest)
    }
}

impl Parts {
    /// What will have been sent once this content has. `None` if it asks for silence, so nothing follows.
    pub(crate) fn after(
        earlier: Option<&Self>,
        is_for_room: bool,
        content: &str,
        stamp: Stamp,
    ) -> Option<Self> {
        let new = earlier.map_or(content, |parts| parts.rest_of(content, stamp));
        let text = Text::parse(new).ok();
        let mut parts = match earlier {
            Some(parts) => parts.clone(),
            None => Self {
                marks: Vec::new(),
                stamp,
                sent_at: 0.0,
                was_renamed: false,
                end: End::Silenced,
                redirect: None,
                new_thread: false,
                ends_inside_key: false,
            },
        };
        let text = text.or(earlier.map(|_| Text::default()))?;
        // Until there are words, a marker still leads the answer.
        if parts.end == End::Silenced {
            parts.redirect = parts.redirect.or(text.redirect.clone());
            parts.new_thread |= text.new_thread;
        }
        parts.redirect.take_if(|_| text.dm_only);
        if !text.is_empty() && is_for_room {
            parts.end = End::Answered;
        }
        let new = new.trim();
        parts.marks.extend((!new.is_empty()).then(|| Mark::of(new)));
        parts.ends_inside_key = ends_inside_key(new, parts.ends_inside_key);
        Some(Self { stamp, ..parts })
    }

    /// Whether a file that has appeared since is more of this answer. `sign` is what the watch saw, if it saw it.
    pub(crate) fn go_on_in(&self, found: Stamp, sign: Option<Activity>) -> bool {
        let is_in_place = sign.map_or(!self.was_renamed, |sign| sign != Activity::Renamed);
        (self.has_grown_to(found) || is_in_place)
            && found.modified as f64 / 1e9 <= self.sent_at + PATIENCE_S
            && self.marks.len() < MOST_PARTS
    }

    /// Whether this is the file that was last read, with more in it.
    pub(crate) fn has_grown_to(&self, found: Stamp) -> bool {
        found.inode == self.stamp.inode && found.size > self.stamp.size
    }

    /// A file's content without what has been sent. It may hold all of that, or what came since the last move.
    pub(crate) fn rest_of<'a>(&self, content: &'a str, stamp: Stamp) -> &'a str {
        let is_same_file = stamp.inode == self.stamp.inode;
        // A power cut can take the end of a file that was sent and never synced.
        if is_same_file && stamp.size < self.stamp.size && stamp.modified <= self.stamp.modified {
            return "";
        }
        let after = |marks: &[Mark]| {
            (marks.iter()).try_fold(content, |text, mark| mark.strip(text, is_same_file))
        };
        let is_blank = |rest: &&str| rest.trim().is_empty();
        let after_last = (0..self.marks.len()).find_map(|from| {
            after(&self.marks[from..]).filter(|rest| from == 0 || is_same_file || is_blank(rest))
        });
        after_last
            .or_else(|| after(self.marks.get(..1)?).filter(is_blank))
            .unwrap_or(content)
    }

    /// Gives a later part the first's room and thread. `None` if it asks for another room.
    pub(crate) fn place(&self, mut text: Text) -> Option<Text> {
        let is_first = self.end == End::Silenced;
        if !is_first && text.redirect.is_some() && text.redirect != self.redirect {
            return None;
        }
        text.redirect = (self.redirect.clone().or(text.redirect)).filter(|_| !text.dm_only);
        text.new_thread = self.new_thread || is_first && text.new_thread;
        Some(text)
    }
}
