//! Stores what senders attach. A file has its name only once it is whole. All of it blocks.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use gateway_bridge_core::wire::ids::Instance;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::os::{files, syncs};

const PARTIAL: &str = ".part";

/// Where an attachment goes. Each try at the same `key` has the same name, so a crash leaves no second copy.
pub fn path_for(directory: &Path, stem: &str, extension: &str, key: &str) -> PathBuf {
    let mark = hex::encode(&Sha256::digest(key)[..4]);
    directory.join(format!("{stem}-{mark}{extension}"))
}

/// A download under way. Dropping it removes it.
pub struct Partial {
    file: NamedTempFile<File>,
    path: PathBuf,
}

impl Partial {
    /// Fails at once if `size` bytes would not fit, since filling the disk would stop the tasks too.
    pub fn create(path: PathBuf, instance: &Instance, size: Option<u64>) -> io::Result<Self> {
        let directory = files::parent(&path);
        files::make_directory(directory)?;
        if files::free_bytes(directory).is_some_and(|free| size > Some(free)) {
            return Err(ErrorKind::StorageFull.into());
        }
        let mut private = OpenOptions::new();
        private.write(true).create_new(true).mode(0o600);
        let file = tempfile::Builder::new()
            .prefix(&prefix(instance))
            .suffix(PARTIAL)
            .make_in(directory, |name| private.open(name))?;
        Ok(Self { file, path })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file_mut().write_all(bytes)
    }

    /// Names it durably, since the task's file will name it.
    pub fn finish(self) -> io::Result<()> {
        syncs::hand_over(self.file.as_file())?;
        self.file.persist(&self.path)?;
        files::sync(files::parent(&self.path))
            .inspect_err(|_| _ = files::remove_if_present(&self.path))
    }
}

/// Removes what a process of this instance was fetching when it was killed.
pub fn remove_partial(directory: &Path, instance: &Instance) -> io::Result<()> {
    let prefix = prefix(instance);
    files::names_in(directory)?
        .iter()
        .filter(|name| name.starts_with(&prefix) && name.ends_with(PARTIAL))
        .try_for_each(|name| files::remove_if_present(&directory.join(name)))
}

/// Instances share the directory, and no instance's name has a `~`.
fn prefix(instance: &Instance) -> String {
    format!(".download{}~", instance.suffix())
}
