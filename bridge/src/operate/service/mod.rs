//! A definition for a service manager, from the settings in force. It never holds the token.

mod cache;
mod installed;
mod launchd;
mod lost;
mod manager;
mod systemd;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use secrecy::ExposeSecret;

pub use self::manager::Manager;
use super::privacy;
use super::terminal::has_word;
use crate::config::agent::Agent;
use crate::config::agent_files;
use crate::config::agent_variables::AgentVariables;
use crate::config::env_file::{COMMANDS, EnvFile};
use crate::config::exec::Exec;
use crate::config::{Env, LogSettings, Settings};
use gateway_bridge_core::text::redact;
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::ids::Instance;

/// What steers the HTTP client, and is not among the readings.
const CLIENT_VARIABLES: [&str; 9] = [
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "all_proxy",
    "https_proxy",
    "http_proxy",
    "no_proxy",
    "SSL_CERT_DIR",
];
/// Each manager sets these in its own way, and the token stays in a file.
const NOT_CARRIED: [&str; 3] = [
    "REMOTE_TASK_TOKEN",
    "SUTANDO_BRIDGE_RESTART_OWNER",
    "SUTANDO_SUPERVISED",
];

const AGENTS_ACCESS: &str = "as a service the agent lacks Terminal's access to Documents, Desktop, Downloads and the local \
                             network. If it needs them, allow remote-gateway-bridge in System Settings > Privacy & Security";

/// What to run, in any manager's terms. No text in it has a control character.
pub struct Service {
    /// The unit's name, or the job's label.
    pub name: String,
    program: String,
    /// The agent that `--agent` is to name.
    agent: Option<Agent>,
    /// Where launchd is to put standard error.
    error_log: Option<String>,
    /// Another user can write results, and so must be able to read tasks.
    is_shared: bool,
    /// Set for a command, which may name files from where it was set up.
    directory: Option<String>,
    variables: BTreeMap<&'static str, String>,
    /// What the user must still do.
    notes: Vec<String>,
    /// The same, under launchd alone.
    launchd_notes: Vec<String>,
    /// What would keep it from starting, now or later.
    pub obstacles: Vec<String>,
}

/// The name of an agent's unit or job.
pub fn name(env: &Env, instance: &Instance) -> String {
    let agent = env.agent.as_ref().and_then(Agent::name);
    let agent = agent.map(|name| format!("-{name}")).unwrap_or_default();
    format!("remote-gateway-bridge{agent}{}", instance.suffix())
}

/// How a manager starts the bridge.
#[derive(Debug, Default, PartialEq)]
pub struct Installed {
    /// The program, and then its arguments.
    pub command: Vec<String>,
    pub directory: PathBuf,
    /// With the `PATH` that the manager gives if the definition has none.
    pub variables: BTreeMap<String, String>,
}

impl Service {
    pub fn from_env(env: &mut Env) -> anyhow::Result<Self> {
        let settings = Settings::from_env(env)?;
        LogSettings::from_env(env)?;
        let exec = settings.exec.as_ref();
        exec.map_or(Ok(()), Exec::require)?;
        let mut obstacles = Vec::new();
        let suffix = settings.workspace.instance.suffix();
        let mut notes = env.warnings.clone();
        // The manager's HOME may be another, so the directories are pinned. With a config file HOME is pinned instead,
        // and nothing that the file gives is carried, so that an edit applies at the next start.
        let has_file = env.file.is_some();
        let carried = env.readings.iter().filter(|reading| {
            (reading.origin == "environment"
                || reading.name.starts_with("AGENT_CONNECT_") && !has_file)
                && !NOT_CARRIED.contains(&reading.name)
        });
        let mut variables: BTreeMap<_, _> = carried
            .map(|reading| (reading.name, reading.value.clone()))
            .collect();
        if let Some(file) = &env.file {
            let directory = file.path.parent().map(PathBuf::from);
            for (name, path) in [
                (agent_files::DIRECTORY_VARIABLE, directory),
                ("HOME", env.home()),
            ] {
                variables.extend(path.map(|path| (name, path.display().to_string())));
            }
        }
        // The agent's variables are in that directory, with or without a config file.
        let own_variables = exec.and(AgentVariables::file(env).ok());
        if let Some(directory) = own_variables.as_deref().and_then(Path::parent) {
            variables.insert(
                agent_files::DIRECTORY_VARIABLE,
                directory.display().to_string(),
            );
        }
        // Whichever other source gave it, since the service may not see them all.
        let is_files_tier = env.readings.iter().any(|reading| {
            reading.name == "REMOTE_TASK_TIER"
                && env
                    .file
                    .as_ref()
                    .is_some_and(|file| file.path.as_os_str() == &*reading.origin)
        });
        if settings.tier < Tier::Owner && !is_files_tier {
            variables.insert("REMOTE_TASK_TIER", settings.tier.as_str().to_owned());
        }

        if env
            .readings
            .iter()
            .any(|reading| reading.name == "REMOTE_TASK_TOKEN" && reading.origin == "environment")
        {
            let default = || {
                Some(
                    settings
                        .home
                        .as_ref()?
                        .join(format!(".config/remote-gateway-bridge/token{suffix}")),
                )
            };
            let file = settings
                .credential
                .file
                .as_ref()
                .map(|file| file.path.clone())
                .or_else(default);
            let file = file
                .context("the token must be in a file: set REMOTE_TASK_TOKEN_FILE")?
                .display()
                .to_string();
            let has_token = EnvFile::read(file.as_ref())
                .is_ok_and(|file| file.is_some_and(|file| file.token().is_some()));
            if has_token { &mut notes } else { &mut obstacles }.push(format!(
                "the token is left out. Before you start the service, write the line REMOTE_TASK_TOKEN=<token> in \
                 {file}, with mode 0600. Or keep it with `remote-gateway-bridge setup`, and unset the variable"
            ));
            variables.insert("REMOTE_TASK_TOKEN_FILE", file);
        }
        for (name, value) in CLIENT_VARIABLES
            .into_iter()
            .filter(|name| !env.is_from_file(name))
            .filter_map(|name| Some((name, env.peek(name)?)))
        {
            if value.contains('@') {
                notes.push(format!(
                    "{name} is left out, since it holds a password. Put it in the config file"
                ));
            } else {
                variables.insert(name, value);
            }
        }
        // An empty one switches off its upper-case twin.
        let blank = CLIENT_VARIABLES.into_iter().filter(|name| {
            name.ends_with("_proxy") && env.is_blank(name) && !env.is_from_file(name)
        });
        variables.extend(blank.map(|name| (name, String::new())));
        let mut directory = None;
        for (name, command) in COMMANDS
            .into_iter()
            .filter_map(|name| Some((name, env.peek(name)?)))
        {
            if !env.is_from_file(name) {
                ensure!(
                    !redact::has_secret(&command),
                    "{name} holds a secret: move that into a script"
                );
                variables.insert(name, command);
            }
            variables.extend(env.peek("PATH").map(|path| ("PATH", path)));
            directory = Some(text_of("the current directory", std::env::current_dir()?)?);
        }
        for (name, value) in &variables {
            let secret = settings.credential.secret.expose_secret();
            ensure!(
                !has_word(value, secret),
                "{name} holds the token, which must not be in a service's definition"
            );
            check_text(name, value)?;
        }
        if let Some((exec, file)) = exec.zip(own_variables) {
            let is_given =
                |name: &str| variables.contains_key(name) || exec.variables.get(name).is_some();
            notes.extend(lost::note(env, is_given, &file));
        }
        let program = std::env::current_exe()?;
        let workspace = &settings.workspace;
        let used = [
            &program,
            &workspace.tasks,
            &workspace.results,
            &workspace.state,
        ]
        .into_iter()
        .chain(settings.credential.file.as_ref().map(|file| &file.path))
        .map(PathBuf::as_path)
        .chain(directory.as_deref().map(Path::new))
        .chain(exec.map(|exec| exec.directory.path.as_path()));
        let home = settings.home.clone().unwrap_or_default();
        let mut launchd_notes =
            Vec::from_iter(used.filter_map(|path| privacy::of_path(path, &home)));
        launchd_notes.extend(privacy::of_gateway(&settings.credential.url.to_string()));
        launchd_notes.extend(exec.is_some().then(|| AGENTS_ACCESS.to_owned()));
        obstacles.extend(cache::holding(&program.canonicalize()?, env).map(|cache| {
            format!(
                "this program is in {}, a cache that may be emptied: install it with `uv tool install`, `pipx install` \
                 or `cargo install`, and run that copy",
                cache.display()
            )
        }));
        let name = name(env, &settings.workspace.instance);
        let error_log = env
            .home()
            .map(|home| home.join(format!("Library/Logs/{name}.log")));
        Ok(Self {
            name,
            program: text_of("this program's path", program)?,
            agent: env.agent.clone(),
            error_log: error_log.map(|path| text_of("HOME", path)).transpose()?,
            is_shared: (settings.workspace.results.metadata()).is_ok_and(|found| {
                found.mode() & 0o022 != 0 || found.uid() != rustix::process::geteuid().as_raw()
            }),
            obstacles,
            directory,
            variables,
            notes,
            launchd_notes,
        })
    }

    /// What the user must still do or know.
    pub fn notes(&self, manager: Manager) -> Vec<String> {
        match manager {
            Manager::Systemd => self.notes.clone(),
            Manager::Launchd => [&self.notes[..], &self.launchd_notes].concat(),
        }
    }

    /// The variables, with those that a manager adds.
    fn variables_and<'a>(
        &'a self,
        own: &'a [(&'a str, &'a str)],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.variables
            .iter()
            .map(|(name, value)| (*name, value.as_str()))
            .chain(own.iter().copied())
    }
}

fn text_of(what: &str, path: PathBuf) -> anyhow::Result<String> {
    let text = path.display().to_string();
    check_text(what, &text).map(|()| text)
}

fn check_text(what: &str, text: &str) -> anyhow::Result<()> {
    ensure!(
        !text.contains(|letter: char| letter.is_control() || letter == char::REPLACEMENT_CHARACTER),
        "{what} holds a line break, a control character or bytes that are not UTF-8, which a service cannot be given"
    );
    Ok(())
}
