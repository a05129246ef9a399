//! Results that were set aside, each with a note of why.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Workspace, files};
use crate::ids::LocalId;

/// The directory in `undelivered/` that holds the notes.
pub(super) const REASONS: &str = ".reasons";

/// Moves a file to `undelivered/<stem>-<nanoseconds>.txt`, intact, and says so in the log.
pub fn set_aside(
    workspace: &Workspace,
    file: &Path,
    stem: &str,
    reason: &str,
) -> io::Result<PathBuf> {
    let directory = workspace.undelivered();
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos();
    let name = |step| directory.join(format!("{stem}-{}.txt", now + u128::from(step)));
    let path = files::under_free_name(name, |path| files::move_new(file, path))?;
    // The text is what matters, and it is safe. The log has the reason too.
    let _ = files::replace(&reason_file(&path), reason.as_bytes());
    tracing::warn!("set aside {path:?}: {reason}. See `remote-gateway-bridge outbox`");
    Ok(path)
}

/// Where the reason for a file in `undelivered/` is kept. The Python bridge keeps none.
pub fn reason_file(set_aside: &Path) -> PathBuf {
    set_aside
        .with_file_name(REASONS)
        .join(set_aside.file_name().unwrap_or_default())
}

/// The directory in which an empty file, named for a task, asks the daemon to take that task back into flight
/// and send the result that is at its name again. The daemon removes the file.
pub fn resend_requests(workspace: &Workspace) -> PathBuf {
    workspace.state_file("remote-task-resend", "")
}

/// The tasks for which that is asked, and whose result is back in place.
pub fn requested_resends(workspace: &Workspace) -> io::Result<Vec<LocalId>> {
    let names = files::names_in(&resend_requests(workspace))?;
    let ids = names
        .iter()
        .filter_map(|name| workspace.instance.parse_local(name));
    Ok(ids
        .filter(|id| workspace.result_file(id).exists())
        .collect())
}

/// Removes a request that has been acted on.
pub fn clear_resend(workspace: &Workspace, id: &LocalId) -> io::Result<()> {
    files::if_present(fs::remove_file(
        resend_requests(workspace).join(id.as_str()),
    ))
    .map(drop)
}
