//! A definition for a service manager, from the settings in force. It never holds the token.

pub mod launchd;
pub mod systemd;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use secrecy::ExposeSecret;

use super::doctor::holds_word;
use crate::config::{Env, LogSettings, Settings};
use gateway_bridge_core::text::redact;
use gateway_bridge_core::text::tier::Tier;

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

/// What to run, in any manager's terms. No text in it has a control character.
pub struct Service {
    /// The unit's name, or the job's label.
    name: String,
    program: String,
    /// Set for a hook, which may name files from where it was set up.
    directory: Option<String>,
    variables: BTreeMap<&'static str, String>,
    /// What the user must still do.
    pub notes: Vec<String>,
}

impl Service {
    pub fn from_env(env: &mut Env) -> anyhow::Result<Self> {
        let settings = Settings::from_env(env)?;
        LogSettings::from_env(env)?;
        let suffix = settings.workspace.instance.suffix();
        let mut notes = env.warnings.clone();
        // The directories are pinned, since the manager's HOME may be another.
        let carried = env.readings.iter().filter(|reading| {
            (reading.origin == "environment" || reading.name.starts_with("AGENT_CONNECT_"))
                && !NOT_CARRIED.contains(&reading.name)
        });
        let mut variables: BTreeMap<_, _> = carried
            .map(|reading| (reading.name, reading.value.clone()))
            .collect();
        // Whichever source gave it, since the service may not see them all.
        if settings.tier < Tier::Owner {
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
            notes.push(format!(
                "the token is left out. Before you start the service, write the line REMOTE_TASK_TOKEN=<token> in \
                 {file}, with mode 0600"
            ));
            variables.insert("REMOTE_TASK_TOKEN_FILE", file);
        }
        for (name, value) in CLIENT_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, env.peek(name)?)))
        {
            if value.contains('@') {
                notes.push(format!(
                    "{name} is left out, since it holds a password. Give it to the service yourself"
                ));
            } else {
                variables.insert(name, value);
            }
        }
        // An empty one switches off its upper-case twin.
        let blank = CLIENT_VARIABLES
            .into_iter()
            .filter(|name| name.ends_with("_proxy") && env.is_blank(name));
        variables.extend(blank.map(|name| (name, String::new())));
        let mut directory = None;
        for name in ["REMOTE_TASK_ON_TASK", "REMOTE_BRIDGE_NOTIFY"] {
            let Some(hook) = env.peek(name) else { continue };
            ensure!(
                !redact::holds_secret(&hook),
                "{name} holds a secret: move that into a script"
            );
            variables.insert(name, hook);
            variables.extend(env.peek("PATH").map(|path| ("PATH", path)));
            directory = Some(text_of("the current directory", std::env::current_dir()?)?);
        }
        for (name, value) in &variables {
            let secret = settings.credential.secret.expose_secret();
            ensure!(
                !holds_word(value, secret),
                "{name} holds the token, which must not be in a service's definition"
            );
            check_text(name, value)?;
        }
        let program = text_of("this program's path", std::env::current_exe()?)?;
        Ok(Self {
            name: format!("remote-gateway-bridge{suffix}"),
            program,
            directory,
            variables,
            notes,
        })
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
