//! Requests from the shell to stop a job. Each is an empty file, named for its task, which the daemon removes.

use std::io;
use std::path::PathBuf;

use gateway_bridge_core::wire::ids::LocalId;

use super::{Workspace, files, watch};

pub fn directory(workspace: &Workspace) -> PathBuf {
    workspace.state_file("remote-task-stop", "")
}

/// Leaves a request for each task. None is synced, since a power cut stops every job anyway.
pub fn request(workspace: &Workspace, ids: &[LocalId]) -> io::Result<()> {
    for id in ids {
        let path = directory(workspace).join(id.as_str());
        files::replace(&path, b"").map_err(files::at(&path))?;
    }
    watch::request_scan(&workspace.results)
}

pub fn requested(workspace: &Workspace) -> io::Result<Vec<LocalId>> {
    let names = files::names_in(&directory(workspace))?.into_iter();
    Ok(Vec::from_iter(
        names.filter_map(|name| LocalId::try_from(name).ok()),
    ))
}

pub fn clear(workspace: &Workspace, id: &LocalId) -> io::Result<()> {
    files::remove_if_present(&directory(workspace).join(id.as_str()))
}
