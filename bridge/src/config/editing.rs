//! Changes lines of a config file, and keeps the rest as its owner wrote it.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::agent::ConfigFile;
use super::env_file::EnvFile;
use super::lines::lines;
use crate::os::files;

const HEADING: &str =
    "# Settings of remote-gateway-bridge, as NAME=value lines. The token is a secret.\n";

/// Sets each name, or with no value removes it. A retired file is taken up again. Only its owner can read the file.
pub fn save(path: &Path, changes: &[(&str, Option<String>)]) -> io::Result<()> {
    save_under(HEADING, path, changes)
}

/// The same, with the comment that a new file starts with.
pub(super) fn save_under(
    heading: &str,
    path: &Path,
    changes: &[(&str, Option<String>)],
) -> io::Result<()> {
    let (directory, retired) = (files::parent(path), ConfigFile::retired(path));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;
    if !path.try_exists()? {
        files::if_present(fs::rename(retired, path))?;
    }
    let text = files::read_text(path, files::SETTINGS_LIMIT)?;
    replace(path, &edited(text.as_deref().unwrap_or(heading), changes)?)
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
    let is_changed = |name: &str| changes.iter().any(|(changed, _)| *changed == name);
    let mut text: String = (lines(text).into_iter())
        .filter(|line| !line.name().is_some_and(is_changed))
        .flat_map(|line| line.written)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_replaced_with_all_its_lines_and_no_other() {
        let changes = [("REMOTE_BRIDGE_EXEC", Some("new".to_owned()))];
        for end in ["\n", "\r\n", "\r"] {
            let text = "# note\nREMOTE_BRIDGE_EXEC=old \\\n  --flag\nA=1\n".replace('\n', end);
            let edited = edited(&text, &changes).unwrap();
            assert_eq!(edited, "# note\nA=1\nREMOTE_BRIDGE_EXEC=new\n");
        }
    }
}
