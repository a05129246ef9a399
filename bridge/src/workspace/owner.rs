//! The files that tell other programs where the owner is. All of it blocks.

use std::io;
use std::path::PathBuf;

use gateway_bridge_core::disk::Upgrade;
use serde_json::{Value, json};

use super::Workspace;
use crate::os::files;

/// Where the agent and the owner can talk in private.
pub struct Routing<'a> {
    pub agent: &'a str,
    pub gateway: &'a str,
    pub binding: Option<String>,
    pub dm: Option<&'a str>,
}

/// With no DM, a file is written only to take back an earlier one.
pub fn write_routing(workspace: &Workspace, routing: Routing) -> io::Result<()> {
    let path = workspace.state_file("owner-routing", ".json");
    if routing.dm.is_none() && !path.exists() {
        return Ok(());
    }
    let file = json!({
        "identity": routing.agent,
        "gateway": routing.gateway,
        "binding": routing.binding.unwrap_or_default(),
        "owner_dm": routing.dm.unwrap_or_default(),
        "private": true,
    });
    files::replace_json(&path, &file).map_err(files::at(&path))
}

pub fn write_activity(workspace: &Workspace, activity: &Value) -> io::Result<()> {
    let path = workspace.state.join("last-owner-activity.json");
    files::replace(&path, activity.to_string().as_bytes())
}

pub fn read_upgrade(workspace: &Workspace) -> Option<Upgrade> {
    let upgrade: Upgrade =
        files::read_json(&upgrade_file(workspace), files::SETTINGS_LIMIT).ok()??;
    (!upgrade.room.is_empty()).then_some(upgrade)
}

pub fn write_upgrade(workspace: &Workspace, upgrade: Option<&Upgrade>) -> io::Result<()> {
    let path = upgrade_file(workspace);
    match upgrade {
        Some(upgrade) => files::replace_json(&path, upgrade).map_err(files::at(&path)),
        None => files::remove_if_present(&path),
    }
}

fn upgrade_file(workspace: &Workspace) -> PathBuf {
    workspace.state_file("owner-dm-upgraded", ".json")
}
