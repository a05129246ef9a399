//! The `envelope_hmac` line, without which sutando does not believe a task file's headers.

use std::borrow::Cow;
use std::path::PathBuf;

use aws_lc_rs::hmac;

use super::Workspace;
use crate::os::{files, private};

/// A key's 64 digits, and space for blanks around them.
const KEY_FILE_LIMIT: u64 = 4096;

/// Where the host keeps its key.
pub fn key_file(workspace: &Workspace) -> PathBuf {
    workspace.state.join("auth/task-hmac.key")
}

/// Stamps task files while the workspace has a key.
pub struct Stamper {
    makes_key: bool,
    has_warned: bool,
}

impl Stamper {
    /// Inside sutando, whichever program first stamps a task makes the key.
    pub fn new(is_in_sutando: bool) -> Self {
        Self {
            makes_key: is_in_sutando,
            has_warned: false,
        }
    }

    /// The text to publish. The key is read each time, since the host may make or change it. Blocks.
    pub fn apply<'a>(&mut self, workspace: &Workspace, text: &'a str) -> Cow<'a, str> {
        let path = key_file(workspace);
        let key = match read_key(workspace) {
            Ok(None) if self.makes_key => make_key(workspace).and_then(|()| read_key(workspace)),
            found => found,
        };
        if let Err(why) = &key
            && !self.has_warned
        {
            tracing::warn!(
                "{} cannot be used ({why}), so tasks have no stamp and sutando will not know its owner's: mend it",
                path.display()
            );
        }
        self.has_warned = key.is_err();
        match key {
            Ok(Some(key)) => stamp(&key, text).into(),
            _ => text.into(),
        }
    }
}

/// `None` if the host has none. The error says why it cannot be used. Blocks.
pub fn read_key(workspace: &Workspace) -> Result<Option<hmac::Key>, String> {
    let digits = files::read_text(&key_file(workspace), KEY_FILE_LIMIT);
    let digits = digits.map_err(|error| error.to_string())?;
    digits.as_deref().map(parse_key).transpose()
}

/// If another lane makes one at the same moment, the first stays.
fn make_key(workspace: &Workspace) -> Result<(), String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
    private::create(&key_file(workspace), hex::encode(bytes).as_bytes())
        .map_err(|error| error.to_string())
}

fn parse_key(digits: &str) -> Result<hmac::Key, String> {
    let mut bytes = [0; 32];
    // The decoder's own error would quote from the key.
    hex::decode_to_slice(digits.trim(), &mut bytes).map_err(|_| "not 64 hex digits")?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

/// The stamp is the second line, and covers all the others.
fn stamp(key: &hmac::Key, text: &str) -> String {
    let tag = hex::encode(hmac::sign(key, text.as_bytes()));
    text.replacen('\n', &format!("\nenvelope_hmac: v1:{tag}\n"), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stamp_is_the_one_that_sutando_makes() {
        let key = parse_key(&format!(" {}\n", "0".repeat(64))).unwrap();
        assert_eq!(
            stamp(&key, "id: t\ntask: x\n"),
            "id: t\nenvelope_hmac: v1:1164e4a4d80c15516dc7d45ad06cc6fd8c3f41af0cced97041257ff989348906\ntask: x\n"
        );
    }

    #[test]
    fn only_64_hex_digits_are_a_key() {
        for digits in [
            String::new(),
            "0".repeat(62),
            "0".repeat(66),
            "g".repeat(64),
        ] {
            assert!(parse_key(&digits).is_err(), "{digits}");
        }
    }
}
