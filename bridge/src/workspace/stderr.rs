//! The standard error of the command that ran for a task: a plain file, which any worker may write. All of it blocks.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use gateway_bridge_core::bridge::Stderr;
use gateway_bridge_core::wire::ids::LocalId;

use super::Workspace;
use crate::os::files;

impl Workspace {
    pub(crate) fn stderr_directory(&self) -> PathBuf {
        self.state.join("task-stderr")
    }

    pub(crate) fn stderr_file(&self, id: &LocalId) -> PathBuf {
        self.stderr_directory().join(id.file_name())
    }
}

/// Opens it to be added to. Only its owner may read it, since a command may print its credentials.
pub fn create(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    files::in_directory_of(path, || options.open(path))
}

/// Its end, however long a worker has let it grow. Empty if there is none.
pub fn read(path: &Path) -> io::Result<Stderr> {
    let Some(file) = files::if_present(files::open_no_follow(path))? else {
        return Ok(Stderr::default());
    };
    files::read_end(file, Stderr::LIMIT).map(Stderr)
}
