//! The codes of a record's conditions.

use std::fmt;

use serde::{Serialize, Serializer};

/// Room for twice as many codes as the bridge has.
const ROOM: usize = 512;
const LONGEST_CODE: usize = 40;

/// The codes of what keeps messages from their answers, such as `task_overdue`, in the record's order.
///
/// They are kept as text, so that a newer bridge's codes come through, and in place, so that this is `Copy`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Conditions {
    /// Each code, with a space after it.
    text: [u8; ROOM],
    length: usize,
}

impl Conditions {
    /// The codes.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        str::from_utf8(&self.text[..self.length])
            .unwrap_or_default()
            .split_terminator(' ')
    }

    /// Whether this code is among them.
    pub fn contains(&self, code: &str) -> bool {
        self.iter().any(|held| held == code)
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            text: [b' '; ROOM],
            length: 0,
        }
    }
}

impl<'a> FromIterator<&'a str> for Conditions {
    /// Leaves out repeats, what is not a code, and what does not fit.
    fn from_iter<I: IntoIterator<Item = &'a str>>(codes: I) -> Self {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        let mut all = Self::default();
        for code in codes {
            let end = all.length + code.len();
            let is_code = (1..=LONGEST_CODE).contains(&code.len()) && code.bytes().all(is_allowed);
            if is_code && end < ROOM && !all.contains(code) {
                all.text[all.length..end].copy_from_slice(code.as_bytes());
                all.length = end + 1;
            }
        }
        all
    }
}

impl fmt::Debug for Conditions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

impl Serialize for Conditions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
