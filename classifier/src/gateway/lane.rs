//! Which of several bridges' status files speaks for the core. Each named bridge is a *lane*.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::file::read_small;

const MAX_NAME_BYTES: usize = 32;

/// The status file, in the state directory `state_dir`, of the bridge that serves the core.
///
/// That is the lane named in `$SUTANDO_APP_SUPPORT/channels/active-gateway-lane` if its file
/// exists, then the primary one in `connections.json`, then `gateway-status.json`.
pub fn status_file(state_dir: &Path) -> PathBuf {
    let read = |path: PathBuf| read_small(&path).ok();
    let file_of = |lane: String| state_dir.join(format!("gateway-status.{lane}.json"));
    let active = env::var_os("SUTANDO_APP_SUPPORT")
        .filter(|support| !support.is_empty())
        .and_then(|support| read(Path::new(&support).join("channels/active-gateway-lane")))
        .and_then(|text| active_lane(&text))
        .map(file_of)
        .filter(|file| file.exists());
    active
        .or_else(|| primary_lane(&read(state_dir.join("connections.json"))?).map(file_of))
        .unwrap_or_else(|| state_dir.join("gateway-status.json"))
}

fn active_lane(text: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let lane = text.lines().next()?.trim();
    (is_name(lane) && !matches!(lane, "all" | "primary")).then(|| lane.to_owned())
}

fn primary_lane(json: &[u8]) -> Option<String> {
    let file: Value = serde_json::from_slice(json).ok()?;
    let rows = file["connections"].as_array()?;
    let lane = rows.iter().find(|row| row["primary"] == true)?["instance"].as_str()?;
    (file["schema_version"] == 1 && is_name(lane)).then(|| lane.to_owned())
}

/// A name becomes part of a path, so it can hold no separator.
fn is_name(lane: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    (1..=MAX_NAME_BYTES).contains(&lane.len()) && lane.chars().all(is_allowed)
}
