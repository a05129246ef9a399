//! The standard error of the command that ran for a task: a plain file, which any worker may write. All of it blocks.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use gateway_bridge_core::wire::ids::LocalId;

use super::Workspace;
use crate::os::files;

/// The end of what a command wrote to its standard error. It may hold a message's text, so it is never logged.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stderr(pub String);

impl Stderr {
    /// How many bytes are kept.
    pub const LIMIT: u64 = 8192;
}

impl fmt::Debug for Stderr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Stderr({} bytes)", self.0.len())
    }
}

impl Workspace {
    pub(crate) fn stderr_directory(&self) -> PathBuf {
        self.state.join("task-stderr")
    }

    pub(crate) fn stderr_file(&self, id: &LocalId) -> PathBuf {
        self.stderr_directory().join(id.file_name())
    }

    /// Where `--exec` keeps it during a run, and where a crash leaves it. A wake hook that ends may remove the other.
    pub(crate) fn running_stderr_file(&self, id: &LocalId) -> PathBuf {
        self.stderr_file(id).with_extension("exec")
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
