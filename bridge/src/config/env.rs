//! The environment, read with a note of where each value came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::agent::{Agent, ConfigFile};
use super::env_file::{plain, unquote};
use crate::os::threads::Shared;

/// A setting that cannot be used. The message names it and says what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(super) String);

/// A setting in force, safe to print.
#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    /// The variable's name.
    pub name: &'static str,
    /// Its value, or a stand-in for a secret.
    pub value: String,
    /// `default`, `environment`, or a file's path.
    pub origin: String,
}

/// Variables, and what reading them has found so far. An empty one counts as unset.
#[derive(Clone)]
pub struct Env {
    variables: BTreeMap<OsString, OsString>,
    /// Variables that do not count for this agent.
    hidden: Vec<&'static str>,
    /// The agent that `--agent` named.
    pub(crate) agent: Option<Agent>,
    /// It gives what no variable does.
    pub(crate) file: Option<ConfigFile>,
    /// Why there is no such file, though there should be.
    pub(super) fault: Option<ConfigError>,
    /// No token was found, and a file that was named for it is not there. Its disk may be yet to be mounted.
    pub(crate) lacks_token_file: bool,
    /// Every name that was looked for, set or not. Copies share it.
    asked: Arc<Shared<BTreeSet<String>>>,
    /// Each setting read, with its origin.
    pub readings: Vec<Reading>,
    /// What is usable but probably not meant.
    pub warnings: Vec<String>,
}

/// Longer than any sensible interval, and short enough for any timer.
const LONGEST_S: f64 = 1e8;

impl Env {
    /// The process's own environment.
    pub fn of_process() -> Self {
        Self::new(std::env::vars_os())
    }

    /// An environment of just these variables.
    pub fn new(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Self {
            variables,
            hidden: Vec::new(),
            agent: None,
            file: None,
            fault: None,
            lacks_token_file: false,
            asked: Arc::default(),
            readings: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The same variables, with no agent chosen and nothing read.
    pub(super) fn afresh(&self) -> Self {
        Self::new(self.variables.clone())
    }

    /// Keeps a variable from counting, and says whether it had a value.
    pub(super) fn hide(&mut self, name: &'static str) -> bool {
        let had_value = self.peek(name).is_some();
        self.hidden.push(name);
        had_value
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        let value = self.variables.get(OsStr::new(name))?;
        (!self.hidden.contains(&name)).then_some(value)
    }

    /// The config file's value, unless a variable has one. An empty proxy variable is a value: it means no proxy.
    fn in_file(&self, name: &str) -> Option<(&str, &Path)> {
        let is_set =
            |value: &OsStr| !value.to_string_lossy().trim().is_empty() || name.ends_with("_proxy");
        let file = self.file.as_ref()?;
        let value = file.contents.setting(name)?;
        (!self.variable(name).is_some_and(is_set)).then_some((value, &file.path))
    }

    pub(super) fn asked(&self) -> BTreeSet<String> {
        self.asked.lock().clone()
    }

    fn value(&self, name: &str) -> Option<&OsStr> {
        self.asked.lock().insert(name.to_owned());
        self.in_file(name)
            .map(|(value, _)| value.as_ref())
            .or_else(|| self.variable(name))
    }

    /// Sets a variable, as a flag does.
    pub(crate) fn set(&mut self, name: &str, value: String) {
        self.variables.insert(name.into(), value.into());
    }

    pub(crate) fn is_from_file(&self, name: &str) -> bool {
        self.in_file(name).is_some()
    }

    /// A value without its quotes, unless it is the config file's.
    pub(crate) fn variable_text(&self, name: &str) -> Option<String> {
        let value = self.peek(name).filter(|_| !self.is_from_file(name))?;
        Some(plain(&value).to_owned())
    }

    /// Where the value comes from, if there is one.
    pub(crate) fn origin(&self, name: &str) -> String {
        self.in_file(name)
            .map_or("environment".to_owned(), |(_, path)| {
                path.display().to_string()
            })
    }

    /// A value, trimmed, without noting it.
    pub fn peek(&self, name: &str) -> Option<String> {
        let value = self.value(name)?.to_string_lossy();
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Whether it is set, but to nothing.
    pub(crate) fn is_blank(&self, name: &str) -> bool {
        self.value(name).is_some() && self.peek(name).is_none()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let in_file = self.file.iter().flat_map(|file| file.contents.names());
        let variables = self.variables.keys().filter_map(|name| name.to_str());
        BTreeSet::from_iter(variables.chain(in_file)).into_iter()
    }

    pub(super) fn note(&mut self, name: &'static str, value: impl ToString, origin: impl ToString) {
        self.readings.retain(|reading| reading.name != name);
        self.readings.push(Reading {
            name,
            value: value.to_string(),
            origin: origin.to_string(),
        });
    }

    /// Docker's and systemd's environment files pass on comments or quotes that a shell would strip.
    pub(super) fn text(&mut self, name: &'static str) -> Option<String> {
        let value = Some(plain(&self.peek(name)?).to_owned()).filter(|value| !value.is_empty())?;
        self.note(name, &value, self.origin(name));
        Some(value)
    }

    pub(super) fn text_or(&mut self, name: &'static str, default: &str) -> String {
        self.note(name, default, "default");
        self.text(name).unwrap_or_else(|| default.to_owned())
    }

    /// The value of `name`, or else of the name that it used to have, without noting it.
    pub(super) fn peek_renamed(&mut self, name: &str, old_name: &str) -> Option<String> {
        self.peek(name).or_else(|| {
            let value = self.peek(old_name)?;
            self.warnings
                .push(format!("{old_name} is an old name: rename it to {name}"));
            Some(value)
        })
    }

    /// Where the user keeps settings.
    pub(crate) fn config_home(&self) -> Option<PathBuf> {
        let chosen = self.peek("XDG_CONFIG_HOME").map(PathBuf::from);
        chosen
            .filter(|path| path.is_absolute())
            .or_else(|| Some(self.home()?.join(".config")))
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.peek("HOME")
            .map(PathBuf::from)
            .or_else(std::env::home_dir)
    }

    /// An absolute path. A service file does not expand `~`, so that is done here.
    pub(super) fn path(&mut self, name: &'static str) -> Option<PathBuf> {
        self.peek(name)?;
        let written = as_meant(Path::new(self.value(name)?))?;
        let expanded = match (written.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            // A file's settings must mean the same from every directory.
            _ => self
                .in_file(name)
                .and_then(|(_, file)| file.parent())
                .map_or(written.to_owned(), |directory| directory.join(written)),
        };
        let path = std::path::absolute(&expanded).unwrap_or(expanded);
        self.note(name, path.display(), self.origin(name));
        Some(path)
    }

    pub(super) fn is_off(&mut self, name: &'static str) -> bool {
        ["0", "false", "no", "off"].contains(&self.text_or(name, "on").to_lowercase().as_str())
    }

    pub(super) fn whole(
        &mut self,
        name: &'static str,
        least: u32,
    ) -> Result<Option<u32>, ConfigError> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        match text.parse() {
            Ok(number) if number >= least => Ok(Some(number)),
            _ => Err(ConfigError(format!(
                "{name} is {text:?}: set it to a whole number from {least}, or unset it"
            ))),
        }
    }

    pub(super) fn whole_or(
        &mut self,
        name: &'static str,
        least: u32,
        default: u32,
    ) -> Result<u32, ConfigError> {
        self.note(name, default, "default");
        Ok(self.whole(name, least)?.unwrap_or(default))
    }

    pub(super) fn seconds(&mut self, name: &'static str) -> Result<Option<Duration>, ConfigError> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        match text.parse::<f64>() {
            Ok(seconds) if (0.0..=LONGEST_S).contains(&seconds) => {
                Ok(Some(Duration::from_secs_f64(seconds)))
            }
            _ => Err(ConfigError(format!(
                "{name} is {text:?}: set it to a number of seconds, or unset it"
            ))),
        }
    }

    pub(super) fn seconds_or(
        &mut self,
        name: &'static str,
        default: u64,
    ) -> Result<Duration, ConfigError> {
        self.note(name, default, "default");
        Ok(self.seconds(name)?.unwrap_or(Duration::from_secs(default)))
    }
}

/// A path without its quotes and comment, unless a file is really so named. `Project #2` has no comment.
fn as_meant(written: &Path) -> Option<&Path> {
    let Some(text) = written.to_str().filter(|_| !written.exists()) else {
        return Some(written);
    };
    let path = unquote(text.split_once(" # ").map_or(text, |(path, _)| path));
    (!path.is_empty()).then_some(Path::new(path))
}
