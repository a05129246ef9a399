//! Finds the bridge's own secrets in what is about to leave.

use std::ops::Range;

use memchr::memmem;
use percent_encoding::utf8_percent_encode;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use gateway_bridge_core::wire::token::RESERVED;

const STAND_IN: &str = "[REDACTED-Remote Task Token]";
/// A shorter secret is hidden only as a whole word, or it would eat into ordinary ones.
const DISTINCTIVE: usize = 8;

/// Every bearer that this process has known. An old one may still work.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// Longest first, since one may hold another.
    spellings: Vec<SecretString>,
}

impl FromIterator<SecretString> for Secrets {
    fn from_iter<I: IntoIterator<Item = SecretString>>(secrets: I) -> Self {
        let mut all = Self::default();
        secrets.into_iter().for_each(|secret| all.add(&secret));
        all
    }
}

impl Secrets {
    /// Adds a secret, as it is and as a URL carries it.
    pub fn add(&mut self, secret: &SecretString) {
        let secret = secret.expose_secret();
        let in_url = utf8_percent_encode(secret, RESERVED).to_string();
        for spelling in [secret, &in_url] {
            if !spelling.is_empty() && !self.iter().any(|known| known == spelling) {
                self.spellings.push(spelling.into());
            }
        }
        self.spellings
            .sort_by_key(|spelling| std::cmp::Reverse(spelling.expose_secret().len()));
    }

    /// The text, with a stand-in for each secret.
    pub fn hide(&self, mut text: String) -> String {
        for secret in self.iter() {
            let (mut hidden, mut from) = (String::new(), 0);
            for at in places(text.as_bytes(), secret) {
                hidden.extend([&text[from..at], STAND_IN]);
                from = at + secret.len();
            }
            if from > 0 {
                text = hidden + &text[from..];
            }
        }
        text
    }

    /// The same, for each text in a value.
    pub fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(members) => members.values_mut().for_each(|item| self.hide_in(item)),
            _ => {}
        }
    }

    /// Whether the bytes hold a secret, in UTF-8 or in UTF-16 of either byte order.
    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.start_in(bytes, 0..bytes.len())
    }

    /// The same, for those that start in this part of them.
    pub fn start_in(&self, bytes: &[u8], part: Range<usize>) -> bool {
        self.iter().any(|secret| {
            let wide: Vec<_> = secret.bytes().flat_map(|byte| [0, byte]).skip(1).collect();
            places(bytes, secret)
                .chain(memmem::find_iter(bytes, &wide).filter(|_| secret.len() >= DISTINCTIVE))
                .any(|at| part.contains(&at))
        })
    }

    /// How many bytes from a place it takes to tell whether a secret starts there.
    pub fn reach(&self) -> usize {
        2 * self.iter().next().map_or(0, str::len)
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(ExposeSecret::expose_secret)
    }
}

fn places<'a>(bytes: &'a [u8], secret: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    memmem::find_iter(bytes, secret).filter(move |&at| {
        secret.len() >= DISTINCTIVE
            || !is_word(bytes[..at].last()) && !is_word(bytes.get(at + secret.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(all: &[&str]) -> Secrets {
        let mut secrets = Secrets::default();
        all.iter().for_each(|one| secrets.add(&(*one).into()));
        secrets
    }

    #[test]
    fn each_spelling_goes_whole_and_a_short_secret_spares_longer_words() {
        let text = "émade-up+1=x made-up+1=-more made-up%2B1%3D test tested".to_owned();
        assert_eq!(
            secrets(&["made-up+1=", "made-up+1=-more", "test"]).hide(text),
            "é_x _ _ _ tested".replace('_', STAND_IN)
        );
    }

    #[test]
    fn a_file_is_searched_in_utf_16_too() {
        let holds = |order: fn(u16) -> [u8; 2], text: &str| {
            let bytes: Vec<_> = text.encode_utf16().flat_map(order).collect();
            secrets(&["made-up-1"]).are_in(&bytes)
        };
        assert!(holds(u16::to_le_bytes, "made-up-1") && holds(u16::to_be_bytes, "made-up-1"));
        assert!(!holds(u16::to_le_bytes, "made-up-2"));
    }
}
