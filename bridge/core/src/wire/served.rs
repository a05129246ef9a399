//! One entry of a poll reply.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json;
use crate::wire::ids::GatewayId;

/// A task as the gateway served it.
#[derive(Clone)]
pub struct Served {
    /// Its id on the wire.
    pub id: GatewayId,
    /// The lease to name in its ack.
    pub lease_id: Option<String>,
    /// How often it has been served, or 0 if the gateway did not say.
    pub attempt: u64,
    /// The agent must not see it until its ack is accepted.
    pub ack_first: bool,
    /// It was past [`super::poll::TASK_LIMIT`], so only its address is known.
    pub is_too_large: bool,
    /// A slice and not a map, whose nodes would be most of what a large batch costs.
    fields: Box<[(&'static str, Field)]>,
    raw: Box<str>,
}

/// Why an entry cannot become a task file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unusable {
    /// The entry is not an object, or has no id under which to reject it.
    Skip,
    /// Its id, given here as served, cannot name a file. Or a field is nested too deeply.
    Reject(String),
}

impl Served {
    /// Reads one entry. Half of a surrogate pair becomes U+FFFD, and unknown fields are passed over.
    pub fn parse(raw_json: &str) -> Result<Self, Unusable> {
        let repaired = json::repair_surrogates(raw_json);
        let listed = pick(&repaired, &LISTED).ok_or(Unusable::Skip)?;
        let served_id = match listed.get("id").and_then(|raw| Field::read(raw)) {
            Some(Field::Text(id) | Field::Number(id)) if fits_the_wire(&id) => id.into_string(),
            _ => return Err(Unusable::Skip),
        };
        let fields: Option<BTreeMap<_, _>> = listed
            .iter()
            .map(|(&key, raw)| Some((key, Field::read(raw)?)))
            .collect();
        let (Some(id), Some(fields)) = (GatewayId::parse(&served_id), fields) else {
            return Err(Unusable::Reject(served_id));
        };
        let lease_id = match fields.get("lease_id") {
            Some(Field::Text(lease)) if fits_the_wire(lease) => Some(lease.to_string()),
            _ => None,
        };
        Ok(Self {
            id,
            lease_id,
            attempt: fields
                .get("attempt")
                .and_then(|attempt| attempt.as_str().parse().ok())
                .unwrap_or(0),
            ack_first: fields.get("ack_first") == Some(&Field::Bool(true)),
            is_too_large: false,
            fields: fields.into_iter().collect(),
            raw: raw_json.into(),
        })
    }

    /// Stands for an entry that is too large, given an object with its [`ADDRESS`].
    pub(super) fn too_large(address: &str) -> Result<Self, Unusable> {
        Ok(Self {
            is_too_large: true,
            ..Self::parse(address)?
        })
    }

    /// The entry as it was served, secrets and all.
    pub fn raw(&self) -> &str {
        &self.raw
    }

    /// What the sender wrote.
    pub fn text(&self) -> &str {
        self.value("task").unwrap_or_default()
    }

    /// Who sent it.
    pub fn user_id(&self) -> Option<&str> {
        self.value("user_id")
    }

    /// A field as a header spells it, unless it is missing, null or empty.
    pub(crate) fn value(&self, key: &str) -> Option<&str> {
        self.value_if_present(key).filter(|value| !value.is_empty())
    }

    /// A field as a header spells it. Null is empty.
    pub(crate) fn value_if_present(&self, key: &str) -> Option<&str> {
        self.field(key).map(Field::as_str)
    }

    /// A field that was served as a boolean.
    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        match self.field(key)? {
            Field::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    /// A field that was served as an object.
    pub(crate) fn object(&self, key: &str) -> Option<serde_json::Value> {
        let Field::Nested(nested) = self.field(key)? else {
            return None;
        };
        json::parse(nested).filter(serde_json::Value::is_object)
    }

    /// This task, marked as a click that its card has recorded.
    pub(crate) fn as_click(&self) -> Option<Self> {
        let members = self.raw.trim_end().strip_suffix('}')?;
        Self::parse(&format!(r#"{members},"hitl_click":"true"}}"#)).ok()
    }

    /// The signed card's five parts as a JSON object of strings, if none is missing.
    pub(crate) fn platform_card(&self) -> Option<String> {
        const PARTS: [&str; 5] = ["card_url", "card_sha256", "sig", "key_id", "alg"];
        let Field::Nested(card) = self.field("platform_card")? else {
            return None;
        };
        let card = pick(card, &PARTS)?;
        let members = PARTS.iter().map(|key| {
            let part = Field::read(card.get(key)?).filter(|part| *part != Field::Null)?;
            Some(format!("\"{key}\":{}", json::quote(part.as_str())))
        });
        Some(format!(
            "{{{}}}",
            members.collect::<Option<Vec<_>>>()?.join(",")
        ))
    }

    fn field(&self, key: &str) -> Option<&Field> {
        debug_assert!(LISTED.contains(&key), "{key} is never kept");
        let found = self.fields.iter().find(|(kept, _)| *kept == key);
        found.map(|(_, field)| field)
    }
}

/// Leaves out the sender's text, which is not yet redacted.
impl fmt::Debug for Served {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Served")
            .field("id", &self.id)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// The fields that say how to answer a task, and who sent it.
pub(super) const ADDRESS: [&str; 6] = [
    "id",
    "lease_id",
    "source",
    "channel_id",
    "user_id",
    "access_tier",
];

#[rustfmt::skip]
const LISTED: [&str; 37] = [
    "id", "lease_id", "attempt", "ack_first", "asked_by",
    "access_tier", "requested_access_tier", "collaborator", "sensitive_data_filter", "owner_mentioned",
    "timestamp", "session_scope", "requested_worker", "priority", "hitl_click", "picker_command", "picker_args",
    "source", "channel_id", "task", "room_name", "sender_name", "reply_to_event", "reply_to_me", "reply_to_sender",
    "addressed_to", "thread_root", "source_room_id", "room_members", "room_member_count", "channel_kind",
    "source_message_id", "user_id", "interaction_type", "platform_card", "hitl_action", "replaces_event_id",
];

#[derive(Clone, PartialEq)]
enum Field {
    Null,
    Bool(bool),
    Number(Box<str>),
    Text(Box<str>),
    /// An object or a list, as compact JSON.
    Nested(Box<str>),
}

impl Field {
    fn read(raw: &RawValue) -> Option<Self> {
        let raw = raw.get();
        Some(match raw.as_bytes().first()? {
            b'n' => Self::Null,
            b't' => Self::Bool(true),
            b'f' => Self::Bool(false),
            b'"' => Self::Text(serde_json::from_str(raw).ok()?),
            b'[' | b'{' => Self::Nested(json::compact(raw)?.into()),
            _ => Self::Number(raw.into()),
        })
    }

    fn as_str(&self) -> &str {
        match self {
            Self::Null => "",
            // Workers compare against Python's spelling.
            Self::Bool(true) => "True",
            Self::Bool(false) => "False",
            Self::Number(text) | Self::Text(text) | Self::Nested(text) => text,
        }
    }
}

fn fits_the_wire(id: &str) -> bool {
    (1..=256).contains(&id.chars().count())
}

/// The members of a JSON object that have one of these keys. The last of a repeated key wins.
fn pick<'a>(
    object: &'a str,
    keys: &'static [&'static str],
) -> Option<BTreeMap<&'static str, &'a RawValue>> {
    struct Picker(&'static [&'static str]);

    impl<'de> Visitor<'de> for Picker {
        type Value = BTreeMap<&'static str, &'de RawValue>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
            let mut picked = BTreeMap::new();
            while let Some((key, value)) = members.next_entry::<String, &RawValue>()? {
                picked.extend(
                    self.0
                        .iter()
                        .find(|wanted| **wanted == key)
                        .map(|wanted| (*wanted, value)),
                );
            }
            Ok(picked)
        }
    }

    serde_json::Deserializer::from_str(object)
        .deserialize_map(Picker(keys))
        .ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::wire::ids::Instance;

    #[test]
    fn an_entry_without_an_id_to_answer_is_skipped() {
        let long = json!({"id": "a".repeat(257)}).to_string();
        for entry in [
            "7",
            "[]",
            "null",
            "{}",
            r#"{"id": ""}"#,
            r#"{"id": null}"#,
            r#"{"id": ["a"]}"#,
            &long,
        ] {
            assert_eq!(Served::parse(entry).unwrap_err(), Unusable::Skip, "{entry}");
        }
    }

    #[test]
    fn an_unusable_id_is_rejected_as_served() {
        for id in [" ../a ", ".a", &"é".repeat(256)] {
            assert_eq!(
                Served::parse(&json!({"id": id}).to_string()).unwrap_err(),
                Unusable::Reject(id.to_owned())
            );
        }
    }

    #[test]
    fn depth_matters_only_in_a_field_that_is_kept() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        assert!(Served::parse(&format!(r#"{{"id": "a", "other": {deep}}}"#)).is_ok());
        let kept = Served::parse(&format!(r#"{{"id": "a", "picker_args": {deep}}}"#));
        assert_eq!(kept.unwrap_err(), Unusable::Reject("a".to_owned()));
    }

    #[test]
    fn lease_fields_of_the_wrong_type_count_as_absent() {
        let odd = Served::parse(r#"{"id": 42, "lease_id": 7, "attempt": -1, "ack_first": "true"}"#)
            .unwrap();
        assert_eq!(
            (odd.id.as_str(), odd.lease_id, odd.attempt, odd.ack_first),
            ("42", None, 0, false)
        );
        let usual =
            Served::parse(r#"{"id": " a ", "lease_id": "l", "attempt": 3, "ack_first": true}"#)
                .unwrap();
        assert_eq!(
            (usual.id.as_str(), usual.lease_id.as_deref()),
            ("a", Some("l"))
        );
        assert_eq!((usual.attempt, usual.ack_first), (3, true));
    }

    #[test]
    fn half_a_surrogate_pair_loses_only_itself() {
        let task = Served::parse(r#"{"id": "a", "\udc00": 1, "task": "cut \ud83d"}"#).unwrap();
        assert_eq!(task.text(), "cut \u{fffd}");
    }

    #[test]
    fn a_lease_that_is_empty_or_too_long_to_send_back_counts_as_absent() {
        for (length, is_kept) in [(0, false), (256, true), (257, false)] {
            let entry = json!({"id": "a", "lease_id": "l".repeat(length)});
            let task = Served::parse(&entry.to_string()).unwrap();
            assert_eq!(task.lease_id.is_some(), is_kept, "{length}");
        }
    }

    #[test]
    fn an_empty_or_null_user_id_names_no_sender() {
        for (served, sender) in [
            (json!("@sam:x"), Some("@sam:x")),
            (json!(""), None),
            (json!(null), None),
        ] {
            let task = Served::parse(&json!({"id": "a", "user_id": served}).to_string()).unwrap();
            assert_eq!(task.user_id(), sender);
        }
    }

    #[test]
    fn debug_output_names_the_task_and_leaves_out_its_text() {
        let task = Served::parse(r#"{"id": "task-1", "task": "made-up-secret"}"#).unwrap();
        let shown = format!("{task:?}");
        assert!(
            shown.contains("task-1") && !shown.contains("made-up-secret"),
            "{shown}"
        );
    }

    proptest! {
        #[test]
        fn an_accepted_id_names_one_visible_file_of_one_instance(
            id in "[a-b./\\\\~\0\n -]{0,6}|\\PC{0,70}|[a-z]{60,70}",
            name in "[a-b_-]{1,3}",
        ) {
            let Ok(task) = Served::parse(&json!({"id": id}).to_string()) else { return Ok(()) };
            let (plain, named) = (Instance::default(), Instance::named(&name).unwrap());
            for (instance, other) in [(&plain, &named), (&named, &plain)] {
                let local = instance.local_id(&task.id);
                let file = local.file_name();
                prop_assert!(!file.starts_with('.') && !file.contains(['/', '\\', '\0', '\n', ' ']));
                prop_assert!(task.id.as_str().len() <= 64);
                prop_assert_eq!(&instance.gateway_id(&local), &task.id);
                prop_assert_eq!(other.parse_local(local.as_str()), None);
                prop_assert_eq!(instance.parse_local(local.as_str()), Some(local));
            }
        }
    }
}
