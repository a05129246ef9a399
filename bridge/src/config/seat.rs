//! A seat: one agent's own credentials, on a host that has others. Nothing of the host's may stand in for them.

use std::path::PathBuf;

use super::env_file::EnvFile;
use super::{ConfigError, Env};

const NAME: &str = "REMOTE_TASK_SEAT";

/// Whether these settings are a seat's. Any value counts, and so does the form of name that its installer gives it.
pub(crate) fn is_on(env: &mut Env) -> bool {
    if let Some(value) = env.peek(NAME) {
        env.note(NAME, value, env.origin(NAME));
        return true;
    }
    env.text("GATEWAY_INSTANCE").is_some_and(|name| {
        name.len() == 32 && (name.bytes()).all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// Its token, with the token file's path and contents.
pub(super) fn token(
    env: &mut Env,
    token_file: Option<PathBuf>,
) -> Result<(String, PathBuf, EnvFile), ConfigError> {
    let unset = |name: &str, what: &str| {
        ConfigError(format!(
            "{name} is not set, and this bridge is a seat (by {NAME}, or a GATEWAY_INSTANCE of 32 hex digits): \
             set it to the seat's own {what}"
        ))
    };
    let path = token_file.ok_or_else(|| unset("REMOTE_TASK_TOKEN_FILE", "token file"))?;
    let device =
        (env.path("AG2_DEVICE_ENV")).ok_or_else(|| unset("AG2_DEVICE_ENV", "channel file"))?;
    EnvFile::read(&device).map_err(|error| {
        ConfigError(format!(
            "AG2_DEVICE_ENV names {}, which cannot be used ({error}): give it a readable text file",
            device.display()
        ))
    })?;
    let refusal = |fault: &str| {
        ConfigError(format!(
            "REMOTE_TASK_TOKEN_FILE names {}, which {fault}: a seat needs its token there, in a regular file of this \
             user's with mode 600",
            path.display()
        ))
    };
    let contents = EnvFile::read_private(&path)
        .map_err(|error| refusal(&format!("cannot be used ({error})")))?
        .ok_or_else(|| refusal("does not exist"))?;
    let token = (contents.token()).ok_or_else(|| refusal("has no token in it"))?;
    Ok((token.to_owned(), path, contents))
}
