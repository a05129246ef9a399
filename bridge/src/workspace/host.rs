//! The files by which a host says which of its bridges is to speak to the owner. All of it blocks.

use std::path::Path;

use gateway_bridge_core::host::{self, CHANNELS, Host};
use serde_json::Value;

use super::Workspace;
use crate::os::files;

/// `channels` has a directory for each channel. A file that is missing or damaged says nothing.
pub fn read(workspace: &Workspace, channels: Option<&Path>) -> Host {
    let json = |name: &str| -> Value {
        let read = files::read_json(&workspace.state.join(name), files::SETTINGS_LIMIT);
        read.ok().flatten().unwrap_or_default()
    };
    let is_installed = |channel: &&str| {
        let has = |name| channels.is_some_and(|root| root.join(channel).join(name).exists());
        has(".env") || has("access.json")
    };
    let installed = CHANNELS.into_iter().filter(is_installed);
    Host {
        primary_lane: host::primary_lane(&json("connections.json")),
        last_active: json("last-owner-activity.json")["channel"]
            .as_str()
            .map(str::to_owned),
        installed: Vec::from_iter(installed.map(|name| (name, last_life(workspace, name)))),
    }
}

fn last_life(workspace: &Workspace, channel: &str) -> Option<u64> {
    let signs = [
        workspace.state.join(format!("{channel}-bridge.heartbeat")),
        workspace.root().join(format!("logs/{channel}-bridge.log")),
    ];
    let found = signs.iter().filter_map(|path| path.metadata().ok());
    found
        .map(|found| super::results::stamp(&found).modified)
        .max()
}
