//! Starts the agent's program: in its directory, with its own variables, and without the token.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::sync::Arc;

use gateway_bridge_core::text::redact::redact;
use tokio::process::Command;

use super::transcript;
use crate::config::Settings;
use crate::config::exec::Exec;
use crate::gateway::Gateway;
use crate::os::child::Child;

/// What every turn needs.
pub struct Launcher {
    pub exec: Exec,
    pub settings: Arc<Settings>,
    /// Only for the secrets that the agent must not inherit.
    pub gateway: Arc<Gateway>,
}

/// Tells a directory from another that has since taken its path.
#[derive(Clone, Copy, PartialEq)]
pub struct DirectoryId(u64, u64);

impl Launcher {
    /// Blocks. The error names the directory.
    pub fn find_directory(&self) -> Result<DirectoryId, String> {
        let found = self.exec.directory.find()?;
        Ok(DirectoryId(found.dev(), found.ino()))
    }

    /// Blocks. The error names the program, and where it was looked for.
    pub fn start(&self, mut command: Command) -> Result<Child, String> {
        // A script whose interpreter is missing would start, and then look like one that ran and failed.
        self.exec.check().map_err(|missing| missing.to_string())?;
        let (program, directory) = (&self.exec.command.program, &self.exec.directory.path);
        command
            .envs(self.exec.variables.exposed())
            .env("PWD", directory)
            .current_dir(directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Child::start(command).map_err(|error| {
            let path = self.exec.search_path();
            format!(
                "{program} cannot be started: {error}. PATH is {}",
                path.display()
            )
        })
    }

    /// Takes the token out.
    pub fn hide(&self, text: String) -> String {
        self.gateway.secrets_used().hide(text)
    }

    /// The last lines of what the agent said, fit for the owner's chat.
    pub fn reason(&self, said: &str) -> String {
        let mut said = self.hide(transcript::plain_end(said));
        // Short values, such as `1`, are no secrets.
        let own = self.exec.variables.exposed();
        for (name, value) in own.filter(|(name, value)| value.len() >= 12 && *name != "PATH") {
            said = said.replace(value, &format!("${name}"));
        }
        transcript::last_lines(&redact(&said).0)
    }

    /// `how` completes "the agent", and the reason follows it if there is one.
    pub fn with_reason(&self, how: &str, said: &str) -> String {
        match self.reason(said) {
            reason if reason.is_empty() => how.to_owned(),
            reason => format!("{how}: {reason}"),
        }
    }
}
