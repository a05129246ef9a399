//! How far a sender is trusted.

/// A trust tier. A higher one compares greater.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Anyone who can reach the agent.
    #[default]
    Guest,
    /// Trusted, but not the owner.
    Team,
    /// The person whose agent this is.
    Owner,
}

impl Tier {
    /// Ignores case and outer spaces. An unknown word is a guest, so a typing error grants nothing.
    pub fn parse(word: &str) -> Self {
        Self::known(word).unwrap_or_default()
    }

    /// As [`Tier::parse`], but `None` for an unknown word.
    pub fn known(word: &str) -> Option<Self> {
        [
            ("owner", Self::Owner),
            ("team", Self::Team),
            ("guest", Self::Guest),
            ("other", Self::Guest),
        ]
        .into_iter()
        .find_map(|(name, tier)| word.trim().eq_ignore_ascii_case(name).then_some(tier))
    }

    /// The word in task files and heartbeats.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Guest => "guest",
            Self::Team => "team",
            Self::Owner => "owner",
        }
    }
}
