//! What a host such as sutando tells the bridge, mostly through the script that `shim bridge` prints.

use std::path::{Path, PathBuf};

use super::{Env, seat};
use crate::workspace::Workspace;

/// The script that the host started.
pub(crate) fn entrypoint(env: &mut Env) -> Option<PathBuf> {
    env.path("REMOTE_BRIDGE_ENTRYPOINT")
}

/// This machine's name in sutando's lock records. Outside sutando, the Python bridge writes the plain host name.
pub(crate) fn label(env: &mut Env) -> Option<String> {
    env.text("SUTANDO_HOST_LABEL")
        .or_else(|| env.text("SUTANDO_HOST_OVERRIDE"))
        .or_else(|| entrypoint(env).map(|_| gateway_classifier::heartbeat::host_label()))
}

/// Whether the bridge is the host's launchd job, which takes no arguments. An older job names no restart owner, but
/// launchd gives each job its label. A wrapper's child has the same variables, and that wrapper wants the usual codes.
pub(crate) fn is_launchd_job(env: &mut Env) -> bool {
    let (owner, label) = (
        env.peek("SUTANDO_BRIDGE_RESTART_OWNER"),
        env.peek("XPC_SERVICE_NAME"),
    );
    entrypoint(env).is_some()
        && rustix::process::getppid() == Some(rustix::process::Pid::INIT)
        && (owner.as_deref() == Some("launchd")
            || label.is_some_and(|label| label.starts_with("com.sutando.")))
}

/// The directory of the host's chat channels. Only sutando is known to mean `~/.claude` when it names none.
pub(super) fn channels(env: &mut Env) -> Option<PathBuf> {
    if seat::is_on(env) {
        return None;
    }
    let root = env.path("CLAUDE_CONFIG_DIR").or_else(|| {
        entrypoint(env)?;
        Some(env.home()?.join(".claude"))
    });
    Some(root?.join("channels"))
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
