//! Finds the agents' config files, and chooses the one that a command means.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::agent::{Agent, ConfigFile, DEFAULT, twin};
use super::env_file::EnvFile;
use super::{ConfigError, Env, credential, lines};
use crate::os::files;

pub(crate) const DIRECTORY_VARIABLE: &str = "REMOTE_BRIDGE_CONFIG_DIR";
/// These say who an agent is and where it works. A shell that has them is set up for some other agent than the named one.
const OF_ONE_AGENT: [&str; 17] = [
    "REMOTE_TASK_TOKEN",
    "AG2_REMOTE_TOKEN",
    "REMOTE_TASK_TOKEN_FILE",
    "REMOTE_TASK_URL",
    "AG2_REMOTE_URL",
    "AG2_DEVICE_ENV",
    "CLAUDE_CONFIG_DIR",
    "GATEWAY_CREDENTIALS_INJECTED",
    "GATEWAY_INSTANCE",
    "REMOTE_TASK_SEAT",
    "AGENT_MXID",
    "AGENT_ID",
    "AG2_IDENTITY_PINNED",
    "AGENT_CONNECT_TASK_DIR",
    "AGENT_CONNECT_RESULT_DIR",
    "AGENT_CONNECT_STATE_DIR",
    "REMOTE_MEDIA_DIR",
];

impl Agent {
    /// Every agent that is set up and not retired.
    pub fn all(env: &Env) -> io::Result<Vec<Self>> {
        let Some(directory) = directory(env) else {
            return Ok(Vec::new());
        };
        let names = files::names_in(&directory).map_err(files::at(&directory))?;
        let parse = |name: &String| name.strip_suffix(".env")?.parse().ok();
        let mut agents: Vec<_> = names.iter().filter_map(parse).collect();
        agents.sort();
        Ok(agents)
    }

    /// Where its config file belongs.
    pub fn file(&self, env: &Env) -> Result<PathBuf, ConfigError> {
        let directory = directory(env).ok_or_else(|| {
            ConfigError(format!(
                "there is no home directory: set HOME or {DIRECTORY_VARIABLE}"
            ))
        })?;
        let files = files::names_in(&directory).unwrap_or_default();
        let agents = (files.iter())
            .filter_map(|file| file.trim_end_matches(".retired").strip_suffix(".env"));
        if let Some(twin) = twin(self.name().unwrap_or(DEFAULT), agents.chain([DEFAULT])) {
            return Err(ConfigError(format!(
                "{self} differs only in case from the agent {twin}, and on a Mac the two would share their files: \
                 write --agent {twin}, or choose another name"
            )));
        }
        Ok(directory.join(format!("{self}.env")))
    }
}

impl ConfigFile {
    fn read(path: PathBuf, is_retired: bool) -> Result<Option<Self>, ConfigError> {
        let text = match EnvFile::text_at(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => None,
            outcome => outcome.map_err(|error| {
                ConfigError(format!(
                    "{} cannot be used ({error}): make it a readable text file",
                    path.display()
                ))
            })?,
        };
        Ok(text.map(|text| Self {
            path,
            contents: EnvFile::parse(&lines::joined(&text)),
            bad_line: lines::first_fault(&text),
            is_retired,
        }))
    }
}

impl Env {
    /// The settings of the agent that `--agent` names, or else of the one that the variables describe.
    ///
    /// A config file that cannot be used is reported by [`super::workspace`], so each command fails in its own way.
    pub(crate) fn for_agent(&self, agent: Option<&Agent>) -> Self {
        let mut env = self.afresh();
        env.agent = agent.cloned();
        env.fault = env.add_config_file().err();
        env
    }

    fn add_config_file(&mut self) -> Result<(), ConfigError> {
        let Some(agent) = self.agent.clone() else {
            // A home that this user may not enter, as in a container, holds no file of theirs.
            let path = Agent::default().file(self).ok();
            return match path.filter(|path| path.symlink_metadata().is_ok()) {
                Some(path) if !credential::is_given(&mut self.afresh()) => {
                    ConfigFile::read(path, false)?.map_or(Ok(()), |file| self.adopt(file))
                }
                _ => Ok(()),
            };
        };
        for name in OF_ONE_AGENT {
            if self.hide(name) {
                self.warnings.push(format!(
                    "{name} is set, but with --agent only the agent's config file can set it"
                ));
            }
        }
        let path = agent.file(self)?;
        let file = match ConfigFile::read(path.clone(), false)? {
            None => ConfigFile::read(ConfigFile::retired(&path), true)?,
            found => found,
        };
        self.adopt(file.ok_or_else(|| {
            ConfigError(format!(
                "there is no agent called {agent}, since {} does not exist: run `remote-gateway-bridge setup --agent \
                 {agent}`, or see `remote-gateway-bridge status --all`",
                path.display()
            ))
        })?)
    }

    /// For a file that holds a secret, and can choose what is run.
    pub(super) fn check_privacy(&mut self, file: &Path) -> Result<(), ConfigError> {
        let (path, mode) = (
            file.display(),
            file.metadata().map_or(0, |found| found.mode()),
        );
        if mode & 0o002 != 0 {
            return Err(ConfigError(format!(
                "anyone can write {path}, and it can name commands to run: check it, then `chmod 600` it"
            )));
        }
        if mode & 0o066 != 0 {
            self.warnings
                .push(format!("{path} is open to other users: `chmod 600` it"));
        }
        Ok(())
    }

    fn adopt(&mut self, file: ConfigFile) -> Result<(), ConfigError> {
        self.check_privacy(&file.path)?;
        let path = file.path.display();
        let fault = (file.bad_line.as_ref()).map(|fault| ConfigError(format!("{path}: {fault}")));
        // The other lines still say which status file is to tell of the refusal.
        self.file = Some(file);
        fault.map_or(Ok(()), Err)
    }
}

fn directory(env: &Env) -> Option<PathBuf> {
    let mut env = env.afresh();
    env.path(DIRECTORY_VARIABLE)
        .or_else(|| Some(env.config_home()?.join("remote-gateway-bridge")))
}
