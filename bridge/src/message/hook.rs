//! The wake hook: a command that is run for each new task.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tracing::warn;

use super::facts::headers;
use super::flatten::printable;
use crate::ids::LocalId;

/// How long a hook that does not read its input may keep the task's text in memory.
const INPUT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_VALUE: usize = 512;
const HEADER_VARIABLES: [(&str, &str); 7] = [
    ("source", "SPARROW_SOURCE"),
    ("channel_id", "SPARROW_ROOM_ID"),
    ("thread_root", "SPARROW_THREAD_ROOT"),
    ("source_message_id", "SPARROW_SOURCE_MESSAGE_ID"),
    ("user_id", "SPARROW_SENDER"),
    ("sender_name", "SPARROW_SENDER_NAME"),
    ("access_tier", "SPARROW_ACCESS_TIER"),
];

/// A program and its first arguments. No shell is involved.
#[derive(Clone)]
pub struct Hook {
    program: String,
    arguments: Vec<String>,
}

/// A task to announce.
pub struct Wake<'a> {
    /// Its id in the workspace.
    pub id: &'a LocalId,
    /// Its file.
    pub path: &'a Path,
    /// That file's text. A worker may already have moved the file.
    pub content: String,
    /// The hook inherits no variable whose value holds one of these.
    pub secrets: &'a [&'a str],
    /// The token and URL to pass on, under `GATEWAY_CREDENTIALS_INJECTED`.
    pub injected: Option<(&'a str, &'a str)>,
}

impl Hook {
    /// Splits a command by the shell's quoting rules. The error does not quote it.
    pub fn parse(command: &str) -> Result<Self, String> {
        let mut words = shell_words::split(command)
            .map_err(|error| error.to_string())?
            .into_iter();
        let program = words
            .next()
            .filter(|program| !program.is_empty())
            .ok_or("it names no program")?;
        Ok(Self {
            program,
            arguments: words.collect(),
        })
    }

    /// Starts the hook and returns. It is never retried or killed. Needs a tokio runtime.
    pub fn wake(&self, call: Wake) {
        match self.command(&call).spawn() {
            Ok(child) => drop(tokio::spawn(attend(child, call.id.clone(), call.content))),
            Err(error) => warn!(
                "cannot start the wake hook (REMOTE_TASK_ON_TASK) for {}: {error}",
                call.id
            ),
        }
    }

    fn command(&self, call: &Wake) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .arg(call.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        for (name, _) in env::vars_os().filter(|(name, value)| is_secret(name, value, call.secrets))
        {
            command.env_remove(name);
        }
        if let Some((token, url)) = call.injected {
            command
                .env("REMOTE_TASK_TOKEN", token)
                .env("REMOTE_TASK_URL", url);
        }
        command
            .env("SPARROW_TASK_ID", call.id.as_str())
            .env("SPARROW_TASK_FILE", call.path);
        let headers: Vec<_> = headers(&call.content).collect();
        for (header, variable) in HEADER_VARIABLES {
            match headers.iter().find(|(key, _)| *key == header) {
                Some((_, value)) => command.env(variable, printable(value, LONGEST_VALUE)),
                // An inherited value would describe some other task.
                None => command.env_remove(variable),
            };
        }
        start_own_session(&mut command);
        command
    }
}

/// Leaves out the arguments, which may hold a secret.
impl std::fmt::Debug for Hook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Hook")
            .field("program", &self.program)
            .finish_non_exhaustive()
    }
}

fn is_secret(name: &OsStr, value: &OsStr, secrets: &[&str]) -> bool {
    let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
    (name.starts_with("REMOTE_") || name.starts_with("AG2_")) && name.contains("TOKEN")
        || secrets
            .iter()
            .any(|secret| !secret.is_empty() && value.contains(secret))
}

/// Keeps a signal to the bridge's group or terminal from ending the agent's work.
#[allow(unsafe_code)]
fn start_own_session(command: &mut Command) {
    // SAFETY: the closure makes one async-signal-safe system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

async fn attend(mut child: Child, id: LocalId, content: String) {
    if let Some(mut input) = child.stdin.take() {
        // A hook is free to ignore its input.
        let _ = tokio::time::timeout(INPUT_TIMEOUT, input.write_all(content.as_bytes())).await;
    }
    drop(content);
    match child.wait().await {
        Ok(status) if status.success() => {}
        Ok(status) => warn!("the wake hook failed for {id}: {status}"),
        Err(error) => warn!("lost track of the wake hook for {id}: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_but_not_expanded() {
        let hook = Hook::parse(r#"'/my tools/wake' --to "$HOME; x" a\ b"#).unwrap();
        assert_eq!(hook.program, "/my tools/wake");
        assert_eq!(hook.arguments, ["--to", "$HOME; x", "a b"]);
    }

    #[test]
    fn a_bad_command_is_refused_with_the_cause() {
        assert_eq!(
            Hook::parse("wake 'oops").unwrap_err(),
            "missing closing quote"
        );
        assert_eq!(Hook::parse(" ").unwrap_err(), "it names no program");
    }

    #[test]
    fn a_variable_is_secret_by_its_name_or_its_value() {
        let secret =
            |name: &str, value: &str| is_secret(name.as_ref(), value.as_ref(), &["", "s3cret"]);
        assert!(
            secret("REMOTE_TASK_TOKEN_FILE", "x")
                && secret("AG2_REMOTE_TOKEN", "x")
                && secret("A", "a s3cret")
        );
        assert!(!secret("GITHUB_TOKEN", "x") && !secret("REMOTE_TASK_URL", "x"));
    }
}
