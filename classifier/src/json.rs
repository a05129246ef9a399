//! Reading other programs' JSON, and naming our answers in it.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// A JSON object whose values are decoded one by one, so that an unusable key does not cost the others.
pub struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().map(Self)
    }

    /// The object under `key`.
    pub fn object(&self, key: &str) -> Option<Self> {
        let raw: &'a RawValue = self.0.get(key)?;
        Self::parse(raw.get().as_bytes())
    }

    /// `None` if the key is missing or of another type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }
}

/// Displays a plain enum as the word that stands for it in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )*};
}
pub(crate) use display_as_serialized;
