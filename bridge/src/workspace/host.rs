//! The files by which a host says how its core is, and which of its bridges is to speak to the owner. All of it blocks.

use std::path::Path;
use std::time::UNIX_EPOCH;

use gateway_bridge_core::host::{self, CHANNELS, Host};
use gateway_bridge_core::wire::heartbeat::CoreSigns;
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

/// `label` is this machine's name, since a workspace that is synced holds other machines' beats too.
pub fn core_signs(workspace: &Workspace, label: &str) -> CoreSigns {
    let changed = |name: &str| {
        let time = workspace.state.join(name).metadata().ok()?.modified();
        Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
    };
    CoreSigns {
        status: changed("core-status.json"),
        beat: changed(&format!("cores/{label}.alive")),
        stop: changed(&format!("cores/{label}.stopped")),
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
