//! The owner's caps on trust for single senders: what `access.json` says, and what follows for a sender.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::tier::Tier;

/// How deep a misplaced entry is looked for.
const DEEPEST: usize = 8;

/// Each listed sender's cap.
pub type Entries = BTreeMap<String, Tier>;

/// What one look at the file found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    /// There is no file.
    Missing,
    /// The file holds other settings only.
    NoMap,
    /// The file has a map.
    Good {
        /// What it lists.
        entries: Entries,
        /// The first line whose tier is an unknown word. Such an entry counts as guest.
        unknown_word: Option<usize>,
    },
    /// The file cannot be trusted to say what the owner meant.
    Broken {
        /// `None` if the file could not be read at all.
        line: Option<usize>,
        /// What is wrong.
        why: String,
        /// What it holds, in which a restriction may still be legible.
        text: String,
    },
}

impl Reading {
    /// Reads the file's text.
    pub fn parse(text: &str) -> Self {
        read(text).unwrap_or_else(|(line, why)| Self::Broken {
            line: Some(line),
            why,
            text: text.to_ascii_lowercase(),
        })
    }

    /// What is wrong, for the owner.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Broken { line, why, .. } => {
                Some(line.map_or(why.clone(), |line| format!("line {line}: {why}")))
            }
            Self::Good { unknown_word, .. } => unknown_word.map(|line| {
                format!("line {line}: the tier is not owner, team or guest, so it counts as guest")
            }),
            Self::Missing | Self::NoMap => None,
        }
    }
}

/// All that a sender's cap depends on.
#[derive(Clone, Debug)]
pub struct Caps {
    /// What the file says now.
    pub reading: Reading,
    /// The entries of the last reading that was neither missing nor broken.
    pub last_good: Entries,
    /// The cap of a sender who is not listed.
    pub default: Tier,
    /// The agent's owner, as the gateway names them. It matters only if [`Caps::trusts_only_owner`].
    pub owner: Option<String>,
}

impl Caps {
    /// Whether the map is broken with nothing to fall back on. An empty last map says nothing of whom the owner
    /// is now trying to restrict.
    pub fn trusts_only_owner(&self) -> bool {
        matches!(self.reading, Reading::Broken { .. }) && self.last_good.is_empty()
    }

    /// The highest tier that this sender's tasks may have.
    pub fn cap(&self, sender: Option<&str>) -> Tier {
        let sender = sender.map(str::trim);
        if self.trusts_only_owner() && (sender.is_none() || sender != self.owner.as_deref()) {
            return Tier::Guest;
        }
        let Some(sender) = sender else {
            return self.default;
        };
        // Grants are dropped, since deleting the file may be how the owner meant to revoke them.
        let fallback = || self.listed(&self.last_good, sender).min(self.default);
        match &self.reading {
            Reading::NoMap => self.default,
            Reading::Good { entries, .. } => self.listed(entries, sender),
            Reading::Missing => fallback(),
            Reading::Broken { text, .. } => legible(text, sender).fold(fallback(), Tier::min),
        }
    }

    /// A grant needs the exact id. A restriction also holds in another case, or without the `@` or the server.
    fn listed(&self, entries: &Entries, sender: &str) -> Tier {
        let whole = sender.trim_start_matches('@');
        let name = whole.split(':').next().unwrap_or(whole);
        let is_meant = |listed: &str| {
            let listed = listed.trim_start_matches('@');
            listed.eq_ignore_ascii_case(whole) || listed.eq_ignore_ascii_case(name)
        };
        entries
            .iter()
            .filter(|(listed, _)| is_meant(listed))
            .map(|(_, tier)| *tier)
            .fold(*entries.get(sender).unwrap_or(&self.default), Tier::min)
    }
}

/// The tiers written straight after a sender's id in lower-case text that is not JSON.
fn legible(text: &str, sender: &str) -> impl Iterator<Item = Tier> {
    let sender = sender.to_ascii_lowercase();
    let after_id = text.split(&sender).skip(1).filter_map(|rest| {
        let value = rest.trim_start_matches(['"', '\'', '“', '”', ' ']);
        let mut words = value
            .strip_prefix([':', '='])?
            .split(|letter: char| !letter.is_ascii_alphabetic());
        Some(Tier::parse(words.find(|word| !word.is_empty())?))
    });
    Vec::from_iter(after_id).into_iter()
}

/// The error is a line and a reason.
fn read(text: &str) -> Result<Reading, (usize, String)> {
    let line_of = |value: &RawValue| {
        let offset = value.get().as_ptr().addr() - text.as_ptr().addr();
        text[..offset].matches('\n').count() + 1
    };
    let broken = |value, why: &str| (line_of(value), why.to_owned());
    if text.trim().is_empty() {
        return Err((1, "the file is empty".to_owned()));
    }
    let whole: &RawValue =
        serde_json::from_str(text).map_err(|error| (error.line(), format!("not JSON: {error}")))?;
    let settings = members(whole).ok_or_else(|| broken(whole, "not a JSON object"))?;

    let (mut entries, mut unknown_word) = (None::<Entries>, None);
    for (key, value) in settings {
        if letters(&key) != "tiermap" {
            if let Some(stray) = stray_entry(&key, value, DEEPEST) {
                return Err(broken(stray, "a tier is given outside \"tierMap\""));
            }
            continue;
        }
        if value.get() == "null" {
            continue;
        }
        let entries = entries.get_or_insert_default();
        for (sender, word) in
            members(value).ok_or_else(|| broken(value, "\"tierMap\" is not an object"))?
        {
            if !could_be_id(sender.trim()) {
                return Err(broken(word, "an entry must be \"<user id>\": \"<tier>\""));
            }
            let tier = tier_in(word).unwrap_or_else(|| {
                unknown_word.get_or_insert_with(|| line_of(word));
                Tier::Guest
            });
            let kept = entries.entry(sender.trim().to_owned()).or_insert(tier);
            *kept = tier.min(*kept);
        }
    }
    Ok(entries.map_or(Reading::NoMap, |entries| Reading::Good {
        entries,
        unknown_word,
    }))
}

/// Finds what was meant for the map: under a misspelt key, at another depth, or on the wrong side of a brace.
fn stray_entry<'a>(key: &str, value: &'a RawValue, depth: usize) -> Option<&'a RawValue> {
    let restricts = tier_in(value).is_some_and(|tier| tier < Tier::Owner);
    let is_collection = value.get().starts_with(['{', '[']);
    let is_about_tiers = ["tier", "teir"]
        .iter()
        .any(|start| letters(key).starts_with(start));
    if restricts && key.contains(['@', ':'])
        || is_collection && is_about_tiers && !key.contains(':')
    {
        return Some(value);
    }
    let depth = depth.checked_sub(1)?;
    members(value)?
        .into_iter()
        .find_map(|(key, value)| stray_entry(&key, value, depth))
}

/// A key that matches nobody would restrict nobody: a tier, several ids, or an id with an invisible character.
fn could_be_id(key: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || letter.is_ascii_graphic();
    Tier::known(key).is_none() && key.chars().all(is_plain) && !key.contains([',', '*', '<'])
}

fn letters(key: &str) -> String {
    key.replace(|letter: char| !letter.is_ascii_alphabetic(), "")
        .to_ascii_lowercase()
}

fn tier_in(value: &RawValue) -> Option<Tier> {
    Tier::known(&serde_json::from_str::<String>(value.get()).ok()?)
}

/// An object's members, repeats included: a map would let the last one hide a restriction.
fn members(object: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    struct Members<'a>(Vec<(String, &'a RawValue)>);

    impl<'a> Deserialize<'a> for Members<'a> {
        fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_map(Self(Vec::new()))
        }
    }

    impl<'a> Visitor<'a> for Members<'a> {
        type Value = Self;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
            while let Some(member) = map.next_entry()? {
                self.0.push(member);
            }
            Ok(self)
        }
    }

    Some(serde_json::from_str::<Members>(object.get()).ok()?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caps(text: &str, last_good: &[(&str, Tier)], default: Tier) -> Caps {
        Caps {
            reading: Reading::parse(text),
            last_good: Entries::from_iter(
                last_good.iter().map(|(id, tier)| (id.to_string(), *tier)),
            ),
            default,
            owner: Some("@own:x".to_owned()),
        }
    }

    #[test]
    fn a_restriction_holds_however_it_is_spelt_or_repeated() {
        for text in [
            r#"{"tiermap": {"@sam:x": "guest"}}"#,
            r#"{"Tier_Map ": {" @Sam:X": "geust"}}"#,
            r#"{"tierMap": {"sam:x": ["guest"]}}"#,
            r#"{"tierMap": {"@sam": "guest"}}"#,
            r#"{"tierMap": {"@sam:x": "guest", "@sam:x": "owner"}}"#,
            r#"{"tierMap": {"@sam:x": "guest"}, "tierMap": {}}"#,
        ] {
            let caps = caps(text, &[], Tier::Owner);
            let found = ["@sam:x", "@samuel:x"].map(|id| caps.cap(Some(id)));
            assert_eq!(found, [Tier::Guest, Tier::Owner], "{text}");
        }
    }

    #[test]
    fn a_grant_needs_the_exact_id() {
        let text = r#"{"tierMap": {"@sam:x": "owner", "@kim": "owner"}}"#;
        let caps = caps(text, &[], Tier::Team);
        let found = ["@sam:x", "@Sam:x", "@kim:x"].map(|id| caps.cap(Some(id)));
        assert_eq!(found, [Tier::Owner, Tier::Team, Tier::Team]);
    }

    #[test]
    fn a_broken_map_names_its_line_and_trusts_only_the_owner() {
        for (text, line) in [
            ("", 1),
            ("[]", 1),
            ("{\n// Sam\n}", 2),
            ("{\"tierMap\": {\n\"@sam:x\": \"guest\",\n}}", 3),
            ("{\n\"tierMap\": []}", 2),
            ("{\n\"tierMaps\": {\"sam\": \"guest\"}}", 2),
            ("{\"map\": {\n\"@sam:x\": \"team\"}}", 2),
            ("{\"tierMap\": {},\n\"@sam:x\": \"guest\"}", 2),
            ("{\"ag2space\": {\n\"tierMap\": {}}}", 2),
            ("{\"tierMap\": {\n\"guest\": [\"@sam:x\"]}}", 2),
            ("{\"tierMap\": {\n\"@sam:x\u{200b}\": \"guest\"}}", 2),
        ] {
            let caps = caps(text, &[], Tier::Team);
            let fault = caps.reading.fault().unwrap_or_default();
            assert!(fault.starts_with(&format!("line {line}:")), "{text}");
            let found = [Some("@kim:x"), None, Some("@own:x")].map(|id| caps.cap(id));
            assert_eq!(found, [Tier::Guest, Tier::Guest, Tier::Team], "{text}");
        }
    }

    #[test]
    fn a_file_without_a_map_is_ordinary() {
        for text in ["{}", r#"{"allowFrom": ["@sam:x"], "tierMap": null}"#] {
            assert_eq!(Reading::parse(text), Reading::NoMap);
        }
    }

    #[test]
    fn the_last_good_map_loses_its_grants_and_gains_the_legible_restrictions() {
        let last_good = [("@low:x", Tier::Guest), ("@high:x", Tier::Owner)];
        let caps = caps(
            r#"{"tierMap": {"@new:x": "guest",}}"#,
            &last_good,
            Tier::Team,
        );
        let found = ["@low:x", "@high:x", "@new:x", "@kim:x"].map(|id| caps.cap(Some(id)));
        assert_eq!(found, [Tier::Guest, Tier::Team, Tier::Guest, Tier::Team]);
    }

    #[test]
    fn a_restriction_in_a_broken_file_is_read_as_the_tier_that_it_names() {
        for text in [r#"{"tierMap": {"@sam:x": "team",}}"#, "@Sam:x = Team"] {
            let caps = caps(text, &[("@low:x", Tier::Guest)], Tier::Owner);
            assert_eq!(caps.cap(Some("@sam:x")), Tier::Team, "{text}");
        }
    }

    #[test]
    fn a_setting_that_restricts_no_sender_is_not_a_misplaced_entry() {
        for text in [
            r#"{"roles": {"@sam:x": "owner"}}"#,
            r#"{"names": {"@sam:x": "Sam"}}"#,
            r#"{"plan": "team"}"#,
        ] {
            assert_eq!(Reading::parse(text), Reading::NoMap, "{text}");
        }
    }
}
