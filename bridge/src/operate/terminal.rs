//! Text for a person's screen.

use std::io::{self, IsTerminal, Write};

use gateway_bridge_core::text::display::steers;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

pub use crate::os::spans::parse_span;

use crate::config::Env;

/// Whether to use colour.
#[derive(Clone, Copy)]
pub struct Palette(bool);

/// How a word should strike the reader.
#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Unsure,
}

impl Palette {
    pub const PLAIN: Self = Self(false);

    /// Colour on a terminal, unless `NO_COLOR` has a value.
    pub fn of_stdout() -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        Self(
            io::stdout().is_terminal()
                && variable("NO_COLOR").is_empty()
                && variable("TERM") != "dumb",
        )
    }

    pub fn paint(self, tone: Tone, word: &str) -> String {
        let colour = match tone {
            Tone::Good => 32,
            Tone::Bad => 31,
            Tone::Unsure => 33,
        };
        if self.0 {
            format!("\x1b[1;{colour}m{word}\x1b[0m")
        } else {
            word.to_owned()
        }
    }
}

/// Writes to standard output. Unlike `print!`, it does not panic when the reader has gone.
pub fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
}

/// A value as one line of JSON. What would steer a terminal is escaped, so a program still reads the same value.
pub fn json_line(value: &impl serde::Serialize) -> String {
    inert_json(value) + "\n"
}

/// Writes a JSON array, an item at a time.
pub fn write_json_array(
    output: &mut dyn Write,
    items: impl Iterator<Item = anyhow::Result<impl serde::Serialize>>,
) -> anyhow::Result<()> {
    output.write_all(b"[")?;
    for (number, item) in items.enumerate() {
        let comma = if number > 0 { "," } else { "" };
        write!(output, "{comma}{}", inert_json(&item?))?;
    }
    Ok(output.write_all(b"]")?)
}

fn inert_json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    // The serializer has escaped every other control character of ASCII.
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut text = String::new();
    for character in json.chars() {
        match steers(character) {
            true => text += &format!("\\u{:04x}", u32::from(character)),
            false => text.push(character),
        }
    }
    text
}

/// Text from a file or a peer, made unable to start a line, reorder it or steer the terminal.
pub fn inert(text: &str) -> String {
    text.replace(steers, " ")
}

/// Such as `3h 20m` or `45s`.
pub fn span(seconds: u64) -> String {
    let shown = if seconds >= 3600 {
        seconds - seconds % 60
    } else {
        seconds
    };
    format!(
        "{:#}",
        SignedDuration::from_secs(shown.try_into().unwrap_or(i64::MAX))
    )
}

/// Unix seconds as local time.
pub fn local_time(seconds: u64) -> String {
    let time = seconds
        .try_into()
        .ok()
        .and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.map_or(seconds.to_string(), |time| {
        time.to_zoned_datetime(TimeZone::system())
            .strftime("%F %T %Z")
            .to_string()
    })
}

/// Columns that line up under a heading.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [heading.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let mut columns = Columns::default();
    rows.iter().for_each(|row| columns.fit(row));
    rows.iter().map(|row| columns.line(row)).collect()
}

/// The widths of a table's columns.
pub struct Columns<const N: usize>([usize; N]);

impl<const N: usize> Default for Columns<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Columns<N> {
    /// Makes space for a row.
    pub fn fit(&mut self, row: &[String; N]) {
        for (width, cell) in self.0.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    pub fn line(&self, row: &[String; N]) -> String {
        let cells = row.iter().zip(self.0);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        line.trim_end().to_owned() + "\n"
    }
}

/// The command line that does `words` to the same agent as this command.
pub fn command_for(env: &Env, words: &str) -> String {
    let agent = env.agent.as_ref().map(|agent| format!(" --agent {agent}"));
    format!("remote-gateway-bridge {words}{}", agent.unwrap_or_default())
}

/// Whether `secret` stands in `text` other than as a part of a longer word.
pub(super) fn has_word(text: &str, secret: &str) -> bool {
    text.match_indices(secret).any(|(at, _)| {
        let before = text[..at].to_ascii_lowercase();
        (before.ends_with("%7c") || !before.ends_with(char::is_alphanumeric))
            && !text[at + secret.len()..].starts_with(char::is_alphanumeric)
    })
}
