//! The hook's command line and environment.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use crate::config::Hook;
use crate::gateway::Secrets;
use crate::os::child;
use gateway_bridge_core::text::flatten::printable;
use gateway_bridge_core::text::trust::headers;
use gateway_bridge_core::wire::ids::LocalId;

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

/// A task to announce.
pub(super) struct Wake<'a> {
    /// Its id in the workspace.
    pub id: &'a LocalId,
    /// Its file.
    pub path: &'a Path,
    /// That file's text. A worker may already have moved the file.
    pub content: &'a str,
    /// The hook inherits no variable whose value holds one of these.
    pub secrets: &'a Secrets,
}

impl Hook {
    /// With no secret in its environment, in a session of its own.
    pub(crate) fn bare_command(&self, secrets: &Secrets) -> Command {
        let mut command = child::command(&self.program);
        command.args(&self.arguments);
        for (name, value) in env::vars_os() {
            if is_secret(&name, &value, secrets) || is_for_the_service(&name) {
                command.env_remove(name);
            }
        }
        command
    }

    pub(super) fn command(&self, call: &Wake) -> Command {
        let mut command = self.bare_command(call.secrets);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
            .env("SPARROW_TASK_ID", call.id.as_str())
            .env("SPARROW_TASK_FILE", call.path);
        // Each line of a long message can look like a header.
        let is_wanted =
            |(key, _): &(&str, &str)| HEADER_VARIABLES.iter().any(|(header, _)| header == key);
        let headers: Vec<_> = headers(call.content).filter(is_wanted).collect();
        for (header, variable) in HEADER_VARIABLES {
            match headers.iter().find(|(key, _)| *key == header) {
                Some((_, value)) => command.env(variable, printable(value, LONGEST_VALUE)),
                // An inherited value would describe some other task.
                None => command.env_remove(variable),
            };
        }
        command
    }
}

fn is_secret(name: &OsStr, value: &OsStr, secrets: &Secrets) -> bool {
    let name = name.to_string_lossy();
    (name.starts_with("REMOTE_") || name.starts_with("AG2_")) && name.contains("TOKEN")
        || secrets.are_in(value.as_bytes())
}

/// With these, a hook could tell systemd that the bridge is ready, alive or stopping.
fn is_for_the_service(name: &OsStr) -> bool {
    name == "NOTIFY_SOCKET" || name.as_bytes().starts_with(b"WATCHDOG_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_secret_by_its_name_or_its_value() {
        let mut secrets = Secrets::default();
        secrets.add(&"s3cret".into());
        let secret = |name: &str, value: &str| is_secret(name.as_ref(), value.as_ref(), &secrets);
        assert!(
            secret("REMOTE_TASK_TOKEN_FILE", "x")
                && secret("AG2_REMOTE_TOKEN", "x")
                && secret("A", "a s3cret")
        );
        assert!(!secret("GITHUB_TOKEN", "x") && !secret("REMOTE_TASK_URL", "x"));
    }
}
