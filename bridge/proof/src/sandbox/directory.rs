//! A sandbox's files: its token, its CA, and the note by which another process finds it.

use std::env;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

// Prefixed, so that no directory that a user names loses a file of theirs.
const LOCK: &str = "sandbox.lock";
const CONTROL: &str = "sandbox-control.json";
const TOKEN: &str = "sandbox-token";
const CA: &str = "sandbox-ca.pem";

/// Where the `sandbox` command keeps its files unless it is told otherwise.
pub fn default_dir() -> anyhow::Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state
        .context("there is no home directory; pass --dir")?
        .join("remote-gateway-bridge/sandbox"))
}

/// How to reach the control routes.
#[derive(Serialize, Deserialize)]
pub(super) struct Address {
    pub port: u16,
    pub key: String,
}

/// A directory that one running sandbox holds.
pub(super) struct Directory {
    path: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

impl Directory {
    pub fn claim(named: Option<&Path>) -> anyhow::Result<Self> {
        let (path, temporary) = match named {
            Some(path) => (path::absolute(path)?, None),
            None => {
                let temporary = TempDir::with_prefix("sandbox-")
                    .context("cannot make a temporary directory")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        // The token file's path travels in JSON and in a printed command line.
        anyhow::ensure!(
            path.to_str().is_some(),
            "{} is not UTF-8; pass another --dir",
            path.display()
        );
        let lock = (DirBuilder::new().recursive(true).mode(0o700).create(&path))
            .and_then(|()| {
                File::options()
                    .create(true)
                    .append(true)
                    .open(path.join(LOCK))
            })
            .with_context(|| format!("cannot use {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path,
                _lock: lock,
                _temporary: temporary,
            }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "a sandbox is already running in {}; stop it, or pass another --dir",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn token_file(&self) -> PathBuf {
        self.path.join(TOKEN)
    }

    pub fn write_ca(&self, pem: &str) -> anyhow::Result<PathBuf> {
        let path = self.path.join(CA);
        write_private(&path, pem)?;
        Ok(path)
    }

    pub fn announce(&self, address: &Address) -> anyhow::Result<()> {
        write_private(&self.path.join(CONTROL), &serde_json::to_string(address)?)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(CONTROL));
    }
}

/// Finds the sandbox that holds `dir`.
pub(super) fn find(dir: &Path) -> anyhow::Result<Address> {
    // A killed sandbox leaves its note behind, and its port may be another program's by now.
    let read = || {
        let note = fs::read(dir.join(CONTROL)).ok()?;
        let held = matches!(
            File::open(dir.join(LOCK)).ok()?.try_lock_shared(),
            Err(TryLockError::WouldBlock)
        );
        serde_json::from_slice(&note).ok().filter(|_| held)
    };
    read().with_context(|| {
        format!(
            "no sandbox is running in {}; start one with `remote-gateway-bridge sandbox`",
            dir.display()
        )
    })
}

/// Replaces a file by rename, with mode 0600.
pub(super) fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
