//! Token files and channel files: `KEY=VALUE` lines, or a token alone. Nothing is expanded.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::token::starts_with_scheme;
use crate::os::{files, private};
use gateway_bridge_core::text::tier::Tier;

pub(crate) const TOKEN_NAMES: [&str; 2] = ["REMOTE_TASK_TOKEN", "AG2_REMOTE_TOKEN"];
/// How the names start that are this program's or the Python bridge's. The rest, such as `HOME`, are everyone's.
pub(super) const FAMILIES: [&str; 5] = ["REMOTE_", "AGENT_", "GATEWAY_", "SUTANDO_", "AG2_"];
pub(super) const TIER_NAMES: [&str; 2] = ["REMOTE_TASK_TIER", "AG2_REMOTE_TIER"];
/// Settings whose quotes may be a part of the value.
pub(crate) const COMMANDS: [&str; 5] = [
    "REMOTE_HEALTH_COMMAND",
    "REMOTE_TASK_ON_TASK",
    "REMOTE_BRIDGE_NOTIFY",
    "REMOTE_BRIDGE_EXEC",
    "REMOTE_BRIDGE_ACP",
];
const QUOTES: [char; 3] = ['\'', '"', '`'];

/// What such a file says.
#[derive(Clone, Default)]
pub struct EnvFile {
    values: HashMap<String, String>,
    lone_token: Option<String>,
    /// Each value that the next line seems to continue.
    wraps: HashMap<String, Wrap>,
    /// Every tier that it asks for, with `None` for an unknown word.
    pub(super) tiers: Vec<Option<Tier>>,
}

/// A line that reads as the rest of the value before it.
#[derive(Clone, Copy)]
pub(super) struct Wrap {
    pub line: usize,
    /// Spaces follow the value, so it may have ended there.
    pub is_doubtful: bool,
}

impl EnvFile {
    /// Reads the file afresh. `None` if it does not exist.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        Ok(Self::text_at(path)?.as_deref().map(Self::parse))
    }

    pub(super) fn text_at(path: &Path) -> io::Result<Option<String>> {
        let bytes = files::read_if_present(path, files::SETTINGS_LIMIT)?;
        bytes.as_deref().map(Self::decode).transpose()
    }

    /// As [`Self::read`], for a file that nobody else may be able to read or to swap.
    pub(super) fn read_private(path: &Path) -> io::Result<Option<Self>> {
        let text = files::if_present(private::open(path))?
            .map(|file| Self::decode(&files::read_within(&file, files::SETTINGS_LIMIT)?))
            .transpose()?;
        Ok(text.as_deref().map(Self::parse))
    }

    fn decode(bytes: &[u8]) -> io::Result<String> {
        let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
        // UTF-16 without its byte-order mark would pass for UTF-8 that says nothing.
        if damaged || text.contains('\0') {
            let line = text
                .lines()
                .position(|line| line.contains([char::REPLACEMENT_CHARACTER, '\0']))
                .unwrap_or(0)
                + 1;
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                format!("line {line} is not UTF-8"),
            ));
        }
        Ok(text.into_owned())
    }

    /// Takes what it can from any text. The last line for a name wins.
    pub fn parse(text: &str) -> Self {
        let mut file = Self::default();
        let text = text.replace("\r\n", "\n");
        let mut lines = text.split(['\n', '\r']).zip(1..).peekable();
        while let Some((written, number)) = lines.next() {
            // Joining two files leaves a byte-order mark in the middle.
            let line = written.trim().trim_start_matches('\u{feff}');
            if line.is_empty() || line.starts_with('#') || is_fence(line) {
                continue;
            }
            file.tiers.extend(tiers_in(line));
            let whole = unquote(line);
            // A secret may end in `=`, so a line that starts like a URL is never an assignment.
            let value = match line.split_once('=').filter(|_| !starts_with_scheme(whole)) {
                Some((name, value)) => {
                    let exported = name
                        .strip_prefix("export")
                        .filter(|rest| rest.starts_with(char::is_whitespace));
                    let name = exported.unwrap_or(name).trim();
                    let meant = if COMMANDS.contains(&name) {
                        command(value)
                    } else {
                        unquote(value).to_owned()
                    };
                    file.values.insert(name.to_owned(), meant);
                    unquote(value)
                }
                None => {
                    file.lone_token.get_or_insert_with(|| whole.to_owned());
                    whole
                }
            };
            if line.ends_with(value) && lines.peek().is_some_and(|(next, _)| is_a_tail(next.trim()))
            {
                let wrap = Wrap {
                    line: number + 1,
                    is_doubtful: written.ends_with([' ', '\t']),
                };
                file.wraps.insert(value.to_owned(), wrap);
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

    /// A value that may stand in for a variable. The token may not: it is looked for in an order of its own.
    pub(super) fn setting(&self, name: &str) -> Option<&str> {
        let value = self.values.get(name)?;
        (!TOKEN_NAMES.contains(&name)).then_some(value)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// The token that an assignment gives.
    pub fn assigned_token(&self) -> Option<&str> {
        self.get(&TOKEN_NAMES)
    }

    /// The assigned token, or else the first line that is no assignment.
    pub fn token(&self) -> Option<&str> {
        self.assigned_token()
            .or(self.lone_token.as_deref())
            .filter(|token| !token.is_empty())
    }

    /// Where the token seems to go on, if it does.
    pub(super) fn wrapped_token(&self) -> Option<Wrap> {
        self.wraps.get(self.token()?).copied()
    }

    /// Whether it surely does.
    pub(crate) fn has_wrapped_token(&self) -> bool {
        self.wrapped_token().is_some_and(|wrap| !wrap.is_doubtful)
    }

    /// The URL that an assignment gives.
    pub fn url(&self) -> Option<&str> {
        self.get(&["REMOTE_TASK_URL", "AG2_REMOTE_URL"])
    }
}

/// Strips spaces, quotes, backticks and `<…>`. A quoted value ends at its closing quote if only a comment follows.
pub fn unquote(value: &str) -> &str {
    let value = value.trim();
    let commented = QUOTES
        .map(|quote| (quote, quote))
        .into_iter()
        .chain([('<', '>')])
        .find_map(|(open, close)| value.strip_prefix(open)?.split_once(close))
        .filter(|(_, rest)| rest.trim_start().starts_with('#'));
    let value = commented
        .map_or(value, |(inside, _)| inside)
        .trim_matches(QUOTES)
        .trim();
    match value.strip_prefix('<') {
        Some(inside) => inside.trim_end_matches('>').trim(),
        None => value,
    }
}

/// The same, and without a comment after an unquoted value. Not for a token, where a guess could cut a secret short.
pub(super) fn plain(value: &str) -> &str {
    unquote(without_comment(unquote(value)))
}

/// A command may be quoted as a whole, as a shell needs it, or stand bare with quotes round its arguments.
fn command(value: &str) -> String {
    match shell_words::split(value).as_deref() {
        Ok([whole]) => whole.clone(),
        _ => value.trim().to_owned(),
    }
}

pub(super) fn without_comment(text: &str) -> &str {
    text.match_indices('#')
        .map(|(at, _)| &text[..at])
        .find(|before| before.ends_with(char::is_whitespace))
        .unwrap_or(text)
}

/// The edge of a Markdown code block.
pub(super) fn is_fence(line: &str) -> bool {
    line.strip_prefix("```")
        .is_some_and(|language| language.chars().all(char::is_alphabetic))
}

/// Whether a line can only be the rest of something. `abc=` is the end of base64, and `ABC=` an empty setting.
fn is_a_tail(line: &str) -> bool {
    let is_setting = match line.split_once('=') {
        Some((name, "")) => name.ends_with("_proxy") || name == name.to_uppercase(),
        Some((_, value)) => {
            !unquote(value).trim_matches(['=', '>']).is_empty()
                || value.starts_with(QUOTES) && value.len() > 1
        }
        None => false,
    };
    let stands_alone =
        line.starts_with(['#', '[']) || is_fence(line) || starts_with_scheme(unquote(line));
    !(line.is_empty() || line.contains(char::is_whitespace) || is_setting || stands_alone)
}

/// A cap that was missed would raise a tier, so it is found in any case and any shell's or format's syntax.
fn tiers_in(line: &str) -> Vec<Option<Tier>> {
    let line = without_comment(line).to_ascii_uppercase();
    let after_names = TIER_NAMES.iter().flat_map(|name| line.split(name).skip(1));
    after_names
        .filter(|rest| !rest.starts_with(|letter: char| letter == '_' || letter.is_alphanumeric()))
        .map(|rest| {
            rest.trim_matches(|letter: char| letter.is_whitespace() || "=:;,'\"`".contains(letter))
        })
        .filter(|word| !word.is_empty())
        .map(|word| Tier::known(unquote(word)))
        .collect()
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
