//! The agent's own id. An installer may write it after the bridge starts, so it is looked up at each use.

use std::path::{Path, PathBuf};

use super::credential::ChannelFiles;
use super::env_file::{EnvFile, plain};
use super::{Env, seat};
use crate::os::files;
use crate::workspace::Workspace;

/// Where the agent's id is to be found.
#[derive(Clone, Debug)]
pub enum Identity {
    /// The environment decides, even if it names nobody.
    Fixed(Option<String>),
    /// Files decide.
    InFiles {
        /// Looked at first, in order.
        channel_files: Vec<PathBuf>,
        /// The sign-in record. Empty if there is none to read.
        auth_record: PathBuf,
    },
}

impl Identity {
    pub(super) fn from_env(env: &mut Env, channels: &ChannelFiles, workspace: &Workspace) -> Self {
        let pinned = env.text("AG2_IDENTITY_PINNED").is_some();
        let id = env
            .text("AGENT_MXID")
            .or_else(|| env.text("AGENT_ID").filter(|_| !pinned));
        if pinned || id.is_some() {
            return Self::Fixed(id);
        }
        if seat::is_on(env) {
            // The sign-in record is its host's.
            return Self::InFiles {
                channel_files: channels.paths().take(1).cloned().collect(),
                auth_record: PathBuf::new(),
            };
        }
        Self::InFiles {
            channel_files: channels.paths().cloned().collect(),
            auth_record: workspace.state.join("auth/ag2space.json"),
        }
    }

    /// The id, if it is known. May read files.
    pub fn agent_id(&self) -> Option<String> {
        match self {
            Self::Fixed(id) => id.clone(),
            Self::InFiles {
                channel_files,
                auth_record,
            } => channel_files
                .iter()
                .find_map(|path| id_in(path))
                .or_else(|| {
                    let record: serde_json::Value =
                        files::read_json(auth_record, files::SETTINGS_LIMIT).ok()??;
                    Some(record["agent_id"].as_str()?.trim().to_owned()).filter(|id| !id.is_empty())
                }),
        }
    }
}

fn id_in(channel_file: &Path) -> Option<String> {
    let file = EnvFile::read(channel_file).ok()??;
    let id = file.get(&["AGENT_MXID", "AGENT_ID", "AG2SPACE_USER_ID"])?;
    Some(plain(id).to_owned())
}
