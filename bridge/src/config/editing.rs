//! Changes lines of a config file, and keeps the rest as its owner wrote it.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::agent::ConfigFile;
use super::env_file::EnvFile;
use crate::os::files;

const HEADING: &str =
    "# Settings of remote-gateway-bridge, as NAME=value lines. The token is a secret.\n";

/// Sets each name, or with no value removes it. A retired file is taken up again. Only its owner can read the file.
pub fn save(path: &Path, changes: &[(&str, Option<String>)]) -> io::Result<()> {
    let (directory, retired) = (files::parent(path), ConfigFile::retired(path));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;
    if !path.try_exists()? {
        files::if_present(fs::rename(retired, path))?;
    }
    let text = files::read_text(path, files::SETTINGS_LIMIT)?;
    replace(path, &edited(text.as_deref().unwrap_or(HEADING), changes)?)
}

/// Gives the file this text, whole and durably.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    // A file that is linked from a directory of dotfiles stays linked.
    let path = &path.canonicalize().unwrap_or(path.to_owned());
    let directory = files::parent(path);
    // It has mode 0600 from its first moment.
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    files::sync(directory)
}

fn edited(text: &str, changes: &[(&str, Option<String>)]) -> io::Result<String> {
    let is_kept = |line: &&str| {
        let said = EnvFile::parse(line);
        !said
            .names()
            .any(|name| changes.iter().any(|(changed, _)| *changed == name))
    };
    let mut text: String = text
        .lines()
        .filter(is_kept)
        .flat_map(|line| [line, "\n"])
        .collect();
    for (name, value) in changes {
        let Some(value) = value else { continue };
        let line = format!("{name}={}\n", shell_words::quote(value));
        if EnvFile::parse(&line).get(&[name]) != Some(value) {
            return Err(io::Error::other(format!(
                "{name} has a line break or a quote that this file cannot hold"
            )));
        }
        text += &line;
    }
    Ok(text)
}
