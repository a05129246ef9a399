//! Task ids and instance names. Only text that passed an allow-list here becomes part of a path.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// How many bytes of a digest name a task that is asked again.
const AGAIN_BYTES: usize = 9;

/// A task's id on the wire.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct GatewayId(String);

impl GatewayId {
    /// Accepts `[A-Za-z0-9._-]{1,64}` after trimming. A leading dot would hide the file from readers.
    pub fn parse(text: &str) -> Option<Self> {
        let id = text.trim();
        (is_made_of(id, 64, b"._-") && !id.starts_with('.')).then(|| Self(id.to_owned()))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A task's id in the workspace, which bridges share.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LocalId(
    /// Shared, since each index of a task has a copy.
    Arc<str>,
);

impl LocalId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of its task file and of its result file.
    pub fn file_name(&self) -> String {
        format!("{self}.txt")
    }

    /// The id under which it is asked again, by either bridge. It has no instance's prefix.
    #[doc(hidden)]
    pub fn reasked(&self) -> Self {
        let digest = Sha256::digest(format!("dedup-reask\0{self}"));
        Self(format!("task-{}", hex::encode(&digest[..AGAIN_BYTES])).into())
    }

    /// Whether it has the shape of such an id, and so may be any instance's.
    #[doc(hidden)]
    pub fn may_be_reasked(&self) -> bool {
        self.0.strip_prefix("task-").is_some_and(|digits| {
            digits.len() == 2 * AGAIN_BYTES && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }

    pub(crate) fn is_well_formed(text: &str) -> bool {
        is_made_of(text, 128, b"._-~")
    }
}

/// The name of a review of a withheld answer: `wr_` and 16 hex digits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ReviewId(String);

impl ReviewId {
    /// The one for a task's answer.
    pub fn of(task: &LocalId) -> Self {
        Self(format!(
            "wr_{}",
            hex::encode(&Sha256::digest(task.as_str())[..8])
        ))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The name of a conversation with the built-in worker's agent. It is a digest, so it shows no room or sender.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConversationId(String);

impl ConversationId {
    /// The one that these parts set apart.
    pub fn of(parts: &[Option<&str>]) -> Self {
        let parts = serde_json::json!(parts).to_string();
        Self(hex::encode(&Sha256::digest(parts)[..16]))
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Stands for a file in the results directory, whose name may change on its way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub(crate) u64);

/// Stands for a message that the built-in worker posts, and may edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PostId(pub(crate) u64);

/// A card's id, which is also its file's stem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CardId(pub(crate) String);

impl CardId {
    /// Accepts `hitl_` and up to 128 of `[A-Za-z0-9_-]`.
    pub fn parse(text: &str) -> Option<Self> {
        let rest = text.strip_prefix("hitl_")?;
        is_made_of(rest, 128, b"_-").then(|| Self(text.to_owned()))
    }
}

impl fmt::Display for CardId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// One of the bridges in a workspace. The default has no name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance(Option<String>);

impl Instance {
    /// Accepts `[A-Za-z0-9_-]{1,32}`.
    pub fn named(name: &str) -> Option<Self> {
        is_made_of(name, 32, b"_-").then(|| Self(Some(name.to_owned())))
    }

    /// Its name, unless it is the default.
    pub fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// What sets this instance's state files apart: `.dev`, or nothing.
    pub fn suffix(&self) -> String {
        self.name()
            .map(|name| format!(".{name}"))
            .unwrap_or_default()
    }

    /// The id under which this instance files a task.
    pub fn local_id(&self, id: &GatewayId) -> LocalId {
        LocalId(format!("{}{id}", self.prefix()).into())
    }

    /// Reads a local id back from a file name or a record. `None` if it is not this instance's.
    pub fn parse_local(&self, text: &str) -> Option<LocalId> {
        let id = self.local_id(&GatewayId::parse(text.strip_prefix(&self.prefix())?)?);
        (id.as_str() == text).then_some(id)
    }

    /// As [`Self::parse_local`], but also reads an id under which this instance may have reasked a task. Only its
    /// records can say whether it did.
    #[doc(hidden)]
    pub fn parse_possible(&self, text: &str) -> Option<LocalId> {
        let again = || Some(LocalId(text.into())).filter(LocalId::may_be_reasked);
        self.parse_local(text).or_else(again)
    }

    /// The wire id behind one of this instance's local ids.
    pub fn gateway_id(&self, id: &LocalId) -> GatewayId {
        GatewayId(
            id.0.strip_prefix(&self.prefix())
                .unwrap_or(&id.0)
                .to_owned(),
        )
    }

    fn prefix(&self) -> String {
        self.name()
            .map(|name| format!("task-{name}~"))
            .unwrap_or_default()
    }
}

pub(crate) fn is_made_of(text: &str, longest: usize, punctuation: &[u8]) -> bool {
    (1..=longest).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

impl TryFrom<String> for GatewayId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a task's id")
    }
}

impl TryFrom<String> for LocalId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_safe = Self::is_well_formed(&text) && !text.starts_with('.');
        is_safe.then(|| Self(text.into())).ok_or("not a task's id")
    }
}

impl TryFrom<String> for ReviewId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digits = text.strip_prefix("wr_").unwrap_or_default();
        let is_id = digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then_some(Self(text)).ok_or("not a review's id")
    }
}

impl From<ReviewId> for LocalId {
    fn from(id: ReviewId) -> Self {
        Self(id.0.into())
    }
}

impl fmt::Display for ReviewId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Borrow<str> for LocalId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for GatewayId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl fmt::Display for LocalId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_18_hex_digits_look_like_a_task_that_is_asked_again() {
        let id = |text: &str| LocalId::try_from(text.to_owned()).unwrap();
        assert!(id("task-1").reasked().may_be_reasked());
        for text in [
            "task-1",
            "task-0123456789abcdef012",
            "task-0123456789abcdefgh",
        ] {
            assert!(!id(text).may_be_reasked(), "{text}");
        }
    }

    #[test]
    fn a_stored_id_is_refused_unless_it_names_one_visible_file() {
        let is_read = |text: &str| LocalId::try_from(text.to_owned()).is_ok();
        assert!(is_read("task-dev~a_1.2") && is_read(&"a".repeat(128)));
        for text in ["", "a/b", "a b", ".a", &"a".repeat(129)] {
            assert!(!is_read(text), "{text}");
        }
    }
}
