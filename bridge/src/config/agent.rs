//! The agents on this host. Each has a config file, which `setup` writes, and a workspace of its own.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use gateway_bridge_core::wire::ids::Instance;

use super::env_file::EnvFile;
use crate::os::modes;

pub(super) const DEFAULT: &str = "default";
/// An agent's name. It is safe in a path and in a unit's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Agent(String);

/// The config file that an [`Env`] has taken settings from.
#[derive(Clone)]
pub(crate) struct ConfigFile {
    pub path: PathBuf,
    pub contents: EnvFile,
    /// It still says where the agent's messages are, but starts no bridge.
    pub is_retired: bool,
    /// What is wrong with the first line that cannot be understood.
    pub(super) bad_line: Option<String>,
}

impl Agent {
    /// Its name, unless it is the one that a bare command means.
    pub fn name(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|name| *name != DEFAULT)
    }

    /// Its workspace unless a setting names another, from the home directory.
    pub(super) fn default_root(&self) -> PathBuf {
        let root = Path::new(modes::DEFAULT_ROOT);
        self.name()
            .map_or(root.to_owned(), |name| root.join(modes::AGENTS).join(name))
    }
}

impl ConfigFile {
    /// The name that a config file has once its agent is retired.
    pub fn retired(path: &Path) -> PathBuf {
        path.with_added_extension("retired")
    }
}

/// A name that differs from a new `name` only in case. If `name` is taken too, the disk tells the two apart.
pub(super) fn twin<'a>(name: &str, taken: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let alike = Vec::from_iter(taken.filter(|other| other.eq_ignore_ascii_case(name)));
    alike.first().copied().filter(|_| !alike.contains(&name))
}

impl Default for Agent {
    fn default() -> Self {
        Self(DEFAULT.to_owned())
    }
}

impl FromStr for Agent {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Instance::named(name)
            .filter(|_| !name.starts_with('-'))
            .map(|_| Self(name.to_owned()))
            .ok_or("use 1 to 32 letters, digits, `_` and `-`, with no `-` first")
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
