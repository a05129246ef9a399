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
    files::replace(&activity_file(workspace), activity.to_string().as_bytes())
}

/// Takes the owner's words out of the file, if they are from before `time`. Where they were said stays, since other
/// programs choose a channel by it.
pub fn forget_words(workspace: &Workspace, time: f64) -> io::Result<()> {
    let found = files::read_json(&activity_file(workspace), files::SETTINGS_LIMIT);
    let is_old = |activity: &Value| {
        activity["ts"].as_f64().is_some_and(|ts| ts <= time) && activity["summary"] != ""
    };
    let Some(mut activity) = found.ok().flatten().filter(is_old) else {
        return Ok(());
    };
    activity["summary"] = json!("");
    write_activity(workspace, &activity)
}

fn activity_file(workspace: &Workspace) -> PathBuf {
    workspace.state.join("last-owner-activity.json")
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
