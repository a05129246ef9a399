//! What a host such as sutando tells the bridge, mostly through the script that `shim bridge` prints.

use std::path::{Path, PathBuf};

use super::Env;
use crate::workspace::Workspace;

/// The script that the host started.
pub(super) fn entrypoint(env: &mut Env) -> Option<PathBuf> {
    env.path("REMOTE_BRIDGE_ENTRYPOINT")
}

/// This machine's name in sutando's lock records. Outside sutando, the Python bridge writes the plain host name.
pub(super) fn label(env: &mut Env) -> Option<String> {
    env.text("SUTANDO_HOST_LABEL")
        .or_else(|| env.text("SUTANDO_HOST_OVERRIDE"))
        .or_else(|| entrypoint(env).map(|_| gateway_classifier::heartbeat::host_label()))
}

/// Further directories whose files a result may attach. A relative one is in the workspace.
pub(super) fn attach_roots(env: &mut Env, workspace: &Workspace) -> Vec<PathBuf> {
    let list = env.text("REMOTE_BRIDGE_ATTACH_ROOTS").unwrap_or_default();
    // An empty entry would stand for the whole workspace.
    let entries = list.split(':').filter(|entry| !entry.is_empty());
    entries
        .map(Path::new)
        .map(|root| match (root.strip_prefix("~"), env.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => workspace.root().join(root),
        })
        .collect()
}
