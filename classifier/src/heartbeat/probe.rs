//! Finds and reads the heartbeat file.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Socket, resolve_socket};
use crate::file::{Mtime, read_small};
use crate::process::{self, Patience};

const SCUTIL_TIMEOUT: Duration = Duration::from_secs(2);

/// The heartbeat file of the core on `host`.
pub fn file(workspace: &Path, host: &str) -> PathBuf {
    workspace.join(format!("state/cores/{host}.alive"))
}

/// Resolves the socket from the environment and the heartbeat [`file()`]. A core can move, so ask on every tick.
pub fn find_socket(file: &Path, now: f64) -> Socket {
    let record = read_small(file).unwrap_or_default();
    resolve_socket(
        env::var_os("SUTANDO_TMUX_SOCKET").as_deref(),
        Mtime::of(file),
        &record,
        now,
    )
}

/// This machine's name in heartbeat files.
///
/// It is the first of `SUTANDO_HOST_LABEL`, `SUTANDO_HOST_OVERRIDE`, the local host name on macOS,
/// and the host name up to its first dot.
pub fn host_label() -> String {
    ["SUTANDO_HOST_LABEL", "SUTANDO_HOST_OVERRIDE"]
        .into_iter()
        .find_map(|name| env::var(name).ok().filter(|label| !label.is_empty()))
        .or_else(macos_local_host_name)
        .unwrap_or_else(|| {
            first_label(&rustix::system::uname().nodename().to_string_lossy()).to_owned()
        })
}

/// On macOS the plain host name changes with the network.
fn macos_local_host_name() -> Option<String> {
    if !cfg!(target_os = "macos") {
        return None;
    }
    let mut scutil = Command::new("/usr/sbin/scutil");
    let output = process::run(
        scutil.args(["--get", "LocalHostName"]),
        &Patience::new(SCUTIL_TIMEOUT),
    )
    .ok()?;
    let name = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    (output.status.success() && !name.is_empty()).then_some(name)
}

fn first_label(host: &str) -> &str {
    host.split_once('.').map_or(host, |(first, _)| first)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_host_name_is_cut_at_its_first_dot() {
        assert_eq!(
            ["box", "box.lan.example"].map(super::first_label),
            ["box", "box"]
        );
    }
}
