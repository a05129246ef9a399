//! Where the tasks' files are, and for how long they are kept. None of it needs a credential.

use std::path::PathBuf;
use std::time::Duration;

use super::credential::ChannelFiles;
use super::{ConfigError, Env, Identity, Settings};
use crate::os::spans::parse_span;
use crate::workspace::Workspace;

/// All that it takes to find a task's files.
pub(crate) struct Storage {
    pub workspace: Workspace,
    /// Where downloads go.
    pub media: PathBuf,
    pub identity: Identity,
}

impl Storage {
    pub fn from_env(env: &mut Env) -> Result<Self, ConfigError> {
        let (workspace, channels) = (super::workspace(env)?, ChannelFiles::from_env(env));
        Ok(Self {
            media: media_directory(env, &workspace),
            identity: Identity::from_env(env, &channels, &workspace),
            workspace,
        })
    }

    pub fn of(settings: &Settings) -> Self {
        Self {
            workspace: settings.workspace.clone(),
            media: settings.media.directory.clone(),
            identity: settings.identity.clone(),
        }
    }

    /// Whether downloads go where nothing else does.
    pub fn has_own_media_directory(&self) -> bool {
        self.media == own_media_directory(&self.workspace)
    }
}

pub(super) fn media_directory(env: &mut Env, workspace: &Workspace) -> PathBuf {
    env.path("REMOTE_MEDIA_DIR")
        .unwrap_or_else(|| own_media_directory(workspace))
}

fn own_media_directory(workspace: &Workspace) -> PathBuf {
    workspace.state.join("remote-media")
}

pub(super) fn prune_after(env: &mut Env) -> Result<Option<Duration>, ConfigError> {
    const NAME: &str = "REMOTE_BRIDGE_PRUNE_AFTER";
    let text = env.text_or(NAME, "off");
    if ["0", "off", "no", "false", "never"].contains(&text.to_lowercase().as_str()) {
        return Ok(None);
    }
    let age = parse_span(&text)
        .map_err(|why| ConfigError(format!("{NAME} is {text:?}: {why}, or unset it")))?;
    Ok(Some(age).filter(|age| !age.is_zero()))
}
