//! The agent's own variables, such as its model's key. They are in a private file, so that no service's definition
//! has to hold them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::env_file::{EnvFile, plain};
use super::{ConfigError, Env, editing, lines, secrets_in_reach};

const HEADING: &str =
    "# Variables for the agent that remote-gateway-bridge runs, as NAME=value lines.\n";
/// How the names start that set up the bridge, or describe a task.
const BRIDGES_OWN: [&str; 6] = [
    "REMOTE_",
    "AG2_",
    "AGENT_CONNECT_",
    "GATEWAY_",
    "SUTANDO_",
    "SPARROW_",
];

/// Names and values. Whoever starts the agent sets each, over any that the agent would inherit.
#[derive(Clone, Debug, Default)]
pub struct AgentVariables(Vec<(String, SecretString)>);

impl AgentVariables {
    /// Where the file belongs, whether or not there is a config file.
    pub fn file(env: &Env) -> Result<PathBuf, ConfigError> {
        Ok(Self::beside(
            &env.agent.clone().unwrap_or_default().file(env)?,
        ))
    }

    /// No agent's name has a dot, so this is not taken for another agent's config file.
    pub(super) fn beside(config_file: &Path) -> PathBuf {
        config_file.with_extension("agent.env")
    }

    pub fn from_env(env: &mut Env) -> Result<Self, ConfigError> {
        // A home that this user may not enter, as in a container, holds no file of theirs.
        let path = Self::file(env).ok();
        let Some(path) = path.filter(|path| path.symlink_metadata().is_ok()) else {
            return Ok(Self::default());
        };
        let shown = path.display();
        let text = EnvFile::text_at(&path)
            .and_then(|text| text.ok_or(ErrorKind::NotFound.into()))
            .map_err(|error| {
                ConfigError(format!(
                    "{shown} cannot be used ({error}): make it a readable text file"
                ))
            })?;
        env.check_privacy(&path)?;
        if let Some(fault) = lines::first_fault(&text) {
            return Err(ConfigError(format!("{shown}: {fault}")));
        }
        let (file, tokens) = (EnvFile::parse(&text), secrets_in_reach(env));
        let mut variables = Vec::new();
        for name in file.names() {
            let value = plain(file.get(&[name]).unwrap_or_default());
            match fault(name, value, &tokens) {
                Some(fault) => env.warnings.push(format!("{shown}: {fault}")),
                None => variables.push((name.to_owned(), SecretString::from(value))),
            }
        }
        variables.sort_by(|one, other| one.0.cmp(&other.0));
        let names = Vec::from_iter(variables.iter().map(|(name, _)| name.as_str()));
        env.note("(the agent's variables)", names.join(" "), shown);
        Ok(Self(variables))
    }

    /// Copies these variables from the environment into the file.
    pub fn keep(env: &Env, names: &[String]) -> Result<(), ConfigError> {
        let (path, tokens) = (Self::file(env)?, secrets_in_reach(env));
        let change = |name: &String| {
            let value = env.peek(name).filter(|_| !env.is_from_file(name));
            match (
                fault(name, value.as_deref().unwrap_or_default(), &tokens),
                value,
            ) {
                (Some(fault), _) => Err(fault),
                (None, None) => Err(format!("{name} is not set in this shell")),
                (None, Some(value)) if plain(&value) != value => Err(format!(
                    "{name} has quotes or a comment in its value, which {} cannot hold",
                    path.display()
                )),
                (None, value) => Ok(value),
            }
        };
        let changes: Result<Vec<_>, _> = (names.iter())
            .map(|name| change(name).map(|value| (name.as_str(), value)))
            .collect();
        editing::save_under(HEADING, &path, &changes.map_err(ConfigError)?)
            .map_err(|error| ConfigError(format!("cannot write {}: {error}", path.display())))
    }

    /// Each name with its value, as a command takes them.
    pub fn exposed(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(name, value)| (name.as_str(), value.expose_secret()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.exposed().find(|(held, _)| *held == name);
        found.map(|(_, value)| value)
    }

    /// Whether a variable of this name is the bridge's business, and not an agent's.
    pub fn is_bridges_own(name: &str) -> bool {
        BRIDGES_OWN.iter().any(|start| name.starts_with(start))
    }
}

/// Why the agent is not given it. What is no name may be a part of a secret, so it is not quoted.
fn fault(name: &str, value: &str, tokens: &[SecretString]) -> Option<String> {
    let is_name = name.starts_with(|letter: char| !letter.is_ascii_digit())
        && (name.chars()).all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let mut tokens = tokens.iter().map(ExposeSecret::expose_secret);
    let why = if !is_name {
        return Some("a variable's name may have only letters, digits and `_`".to_owned());
    } else if AgentVariables::is_bridges_own(name) {
        "is the bridge's own setting, which belongs in the config file"
    } else if tokens.any(|token| !token.is_empty() && value.contains(token)) {
        "holds the gateway's token"
    } else if value.contains(&format!("${name}")) || value.contains(&format!("${{{name}}}")) {
        "refers to itself, and no shell reads the file: write its whole value"
    } else {
        return None;
    };
    Some(format!("{name} is not given to the agent, since it {why}"))
}
