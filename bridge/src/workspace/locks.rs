//! The locks that die with the process: one for the status file, and one for the credential.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gateway_status::WriterLock;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Workspace, lease};
use crate::os::files;
pub(crate) use crate::os::lock::LockError;
use crate::os::lock::lock_file;
use gateway_bridge_core::wire::token::BaseUrl;

/// A reader holds a free lock for a moment, and a killed process takes a moment to let go.
const PATIENCE: Duration = Duration::from_millis(400);

/// Tells readers of the status file that its writer lives. No bridge deletes or replaces the file.
pub struct StatusLock {
    file: File,
    path: PathBuf,
    /// How the status record names it.
    pub name: WriterLock,
}

impl StatusLock {
    /// Takes it.
    pub fn acquire(workspace: &Workspace) -> Result<Self, LockError> {
        let path = workspace.state_file("gateway-status", ".lock");
        let stamp = serde_json::to_vec(&gateway_classifier::gateway::awake()).unwrap_or_default();
        let Some(mut file) = lock_file(&path, PATIENCE)? else {
            let holder = lease::holder(workspace)
                .map_or("another process".to_owned(), |holder| holder.to_string());
            return Err(LockError::Held(format!(
                "{holder} holds {}",
                path.display()
            )));
        };
        // Until its first record, only this tells a reader that the holder is new, and not frozen.
        let _ = file
            .write_all(&stamp)
            .and_then(|()| file.set_len(stamp.len() as u64));
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Ok(Self {
            name: WriterLock::new(name, file.metadata()?.ino()),
            file,
            path,
        })
    }

    /// Whether a reader can still find the file that is locked.
    pub(crate) fn is_in_place(&self) -> bool {
        is_at(&self.file, &self.path)
    }
}

/// Keeps one user's workspaces from polling with the same credential, which would split its queue.
pub struct CredentialLock {
    file: File,
    path: PathBuf,
}

impl CredentialLock {
    /// Takes it, and writes in it who did.
    pub fn acquire(
        url: &BaseUrl,
        secret: &SecretString,
        workspace: &Workspace,
    ) -> Result<Self, LockError> {
        let path = credential_lock_path(url, secret)?;
        loop {
            let Some(mut file) = lock_file(&path, PATIENCE)? else {
                let holder = Poller::read(&path)?.name;
                return Err(LockError::Held(format!(
                    "{holder} polls with the same token"
                )));
            };
            // A holder removes the file as it leaves, and a lock on a removed file excludes nobody.
            if is_at(&file, &path) {
                let holder = serde_json::to_vec(&HolderRecord {
                    pid: std::process::id(),
                    workspace: workspace.root().display().to_string(),
                })
                .map_err(io::Error::from)?;
                // The lock works on a full disk too; only the name is lost.
                let _ = file.set_len(0).and_then(|()| file.write_all(&holder));
                return Ok(Self { file, path });
            }
        }
    }

    /// Keeps cleaners of old temporary files away.
    pub fn touch(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }
}

impl Drop for CredentialLock {
    fn drop(&mut self) {
        if is_at(&self.file, &self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The process that polls with a credential.
pub struct Poller {
    /// Its id, if it could write that down.
    pub pid: Option<u32>,
    /// Its id and workspace, in words.
    pub name: String,
}

/// What a holder writes in a [`CredentialLock`].
#[derive(Serialize, Deserialize)]
struct HolderRecord {
    pid: u32,
    workspace: String,
}

impl Poller {
    fn read(lock: &Path) -> io::Result<Self> {
        Ok(Self::parse(
            &files::read_text(lock, files::SETTINGS_LIMIT)?.unwrap_or_default(),
        ))
    }

    fn parse(text: &str) -> Self {
        // The first release wrote `process <pid> in <workspace>`, and may be the one that runs.
        let of_first_release = || {
            let (pid, workspace) = text.strip_prefix("process ")?.split_once(" in ")?;
            Some(HolderRecord {
                pid: pid.parse().ok()?,
                workspace: workspace.to_owned(),
            })
        };
        match serde_json::from_str(text).ok().or_else(of_first_release) {
            Some(HolderRecord { pid, workspace }) => Self {
                pid: Some(pid),
                name: format!("process {pid} in {workspace}"),
            },
            None => Self {
                pid: None,
                name: "another process".to_owned(),
            },
        }
    }
}

/// Looks at a [`CredentialLock`] without keeping it.
pub fn credential_holder(url: &BaseUrl, secret: &SecretString) -> io::Result<Option<Poller>> {
    let path = credential_lock_path(url, secret)?;
    let Some(file) = files::if_present(files::open_regular(&path))? else {
        return Ok(None);
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::Error(error)) => Err(files::at(&path)(error)),
        Err(TryLockError::WouldBlock) => Poller::read(&path).map(Some),
    }
}

/// Under `/tmp` itself, since two bridges may differ in `HOME` and `TMPDIR`.
fn credential_lock_path(url: &BaseUrl, secret: &SecretString) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let directory = PathBuf::from(format!("/tmp/remote-gateway-bridge-locks-{user}"));
    DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(&directory)
        .map_err(files::at(&directory))?;
    let found = fs::symlink_metadata(&directory)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(files::at(&directory)(io::Error::other(
            "it is not this user's private directory",
        )));
    }
    let digest = Sha256::digest(format!("{url}|{}", secret.expose_secret()));
    Ok(directory.join(hex::encode(&digest[..16])))
}

fn is_at(file: &File, path: &Path) -> bool {
    file.metadata()
        .is_ok_and(|open| fs::metadata(path).is_ok_and(|named| named.ino() == open.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_named_whichever_release_it_is_and_even_if_it_could_not_write() {
        for (text, pid, name) in [
            (
                r#"{"pid": 7, "workspace": "/a in b"}"#,
                Some(7),
                "process 7 in /a in b",
            ),
            ("process 7 in /a in b", Some(7), "process 7 in /a in b"),
            ("", None, "another process"),
        ] {
            let poller = Poller::parse(text);
            assert_eq!((poller.pid, poller.name.as_str()), (pid, name));
        }
    }
}
