//! Token files and channel files: `KEY=VALUE` lines, or a token alone. Nothing is expanded.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::token::starts_with_scheme;
use crate::workspace::files;

/// What such a file says.
#[derive(Default)]
pub struct EnvFile {
    values: HashMap<String, String>,
    lone_token: Option<String>,
}

impl EnvFile {
    /// Reads the file afresh. `None` if it does not exist.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let Some(bytes) = files::read_if_present(path, files::SETTINGS_LIMIT)? else {
            return Ok(None);
        };
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        if damaged {
            let line = text
                .lines()
                .position(|line| line.contains(char::REPLACEMENT_CHARACTER))
                .unwrap_or(0)
                + 1;
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                format!("line {line} is not UTF-8"),
            ));
        }
        Ok(Some(Self::parse(&text)))
    }

    /// Takes what it can from any text. The last line for a name wins.
    pub fn parse(text: &str) -> Self {
        let mut file = Self::default();
        for line in text.split(['\n', '\r']).map(str::trim) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let whole = unquote(line);
            // A secret may end in `=`, so a line that starts like a URL is never an assignment.
            match line.split_once('=').filter(|_| !starts_with_scheme(whole)) {
                Some((name, value)) => {
                    let exported = name
                        .strip_prefix("export")
                        .filter(|rest| rest.starts_with(char::is_whitespace));
                    file.values.insert(
                        exported.unwrap_or(name).trim().to_owned(),
                        unquote(value).to_owned(),
                    );
                }
                None => _ = file.lone_token.get_or_insert_with(|| whole.to_owned()),
            }
        }
        file
    }

    /// The value of the first of `names` that has one.
    pub fn get(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .filter_map(|name| self.values.get(*name))
            .map(String::as_str)
            .find(|value| !value.is_empty())
    }

    /// The token that an assignment gives.
    pub fn assigned_token(&self) -> Option<&str> {
        self.get(&["REMOTE_TASK_TOKEN", "AG2_REMOTE_TOKEN"])
    }

    /// The assigned token, or else the first line that is no assignment.
    pub fn token(&self) -> Option<&str> {
        self.assigned_token()
            .or(self.lone_token.as_deref())
            .filter(|token| !token.is_empty())
    }

    /// The URL that an assignment gives.
    pub fn url(&self) -> Option<&str> {
        self.get(&["REMOTE_TASK_URL", "AG2_REMOTE_URL"])
    }
}

/// Strips spaces and quotes. A quoted value ends at its closing quote if only a comment follows.
pub fn unquote(value: &str) -> &str {
    const QUOTES: [char; 2] = ['\'', '"'];
    let value = value.trim();
    let commented = QUOTES
        .iter()
        .find_map(|quote| value.strip_prefix(*quote)?.split_once(*quote))
        .filter(|(_, rest)| rest.trim_start().starts_with('#'));
    commented
        .map_or(value, |(inside, _)| inside)
        .trim_matches(QUOTES)
        .trim()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_token_survives_every_way_of_saving_it(
            token in "(https://gateway\\.example/relay\\|)?[A-Za-z0-9$|_+/-]{1,40}={0,2}",
            export in "(export[ \t]+)?",
            pad in "[ \t]{0,2}",
            quote in "['\"]?",
            end in "(\n|\r\n|\r)",
        ) {
            let comment = if quote.is_empty() { "" } else { " # rotated" };
            let text = format!(
                "# a=b{end}{end}{pad}{export}REMOTE_TASK_TOKEN{pad}={pad}{quote}{token}{quote}{comment}{pad}{end}"
            );
            let file = EnvFile::parse(&text);
            prop_assert_eq!(file.token(), Some(token.as_str()));
        }

        #[test]
        fn a_token_is_one_line_of_the_file(text in "(REMOTE_TASK_TOKEN|[=#'\" \r\nax]|\\PC){0,30}") {
            if let Some(token) = EnvFile::parse(&text).token() {
                prop_assert!(text.contains(token) && !token.contains(['\r', '\n']));
            }
        }
    }
}
