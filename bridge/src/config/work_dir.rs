//! The directory that the agent works in.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::{ConfigError, Env};
use crate::os::files;
use crate::workspace::Workspace;

pub const WORK_DIR: &str = "REMOTE_BRIDGE_WORK_DIR";

/// It is kept as a path, so that a directory which is deleted and made again still serves.
#[derive(Clone, Debug)]
pub struct WorkDir {
    pub path: PathBuf,
    /// The bridge chose it, and makes it when it is needed.
    is_own: bool,
}

impl WorkDir {
    /// The chosen directory, or else the current one, unless one of the `private` paths is in that.
    pub(super) fn from_env(
        env: &mut Env,
        workspace: &Workspace,
        private: &[PathBuf],
    ) -> Result<Self, ConfigError> {
        if let Some(path) = env.path(WORK_DIR) {
            return Ok(Self {
                path,
                is_own: false,
            });
        }
        let current = std::env::current_dir().map_err(|error| {
            ConfigError(format!(
                "the current directory cannot be used ({error}): name one with --work-dir"
            ))
        })?;
        let is_own = private.iter().any(|path| holds(&current, path));
        let path = match is_own {
            true => workspace
                .root()
                .join(format!("work{}", workspace.instance.suffix())),
            false => current,
        };
        env.note(WORK_DIR, path.display(), "default");
        Ok(Self { path, is_own })
    }

    /// Makes it, if it is the bridge's own. It blocks, and the error names the directory.
    pub fn find(&self) -> Result<Metadata, String> {
        if self.is_own {
            files::make_directory(&self.path).map_err(|error| self.fault(error))?;
        }
        self.look()
    }

    /// Like [`Self::find`], but it changes nothing.
    pub fn check(&self) -> Result<(), String> {
        if self.is_own {
            Ok(())
        } else {
            self.look().map(drop)
        }
    }

    /// Its path, if an answer may name and attach its files. A home directory has too much that is private. It blocks.
    pub fn unless_private(&self, home: Option<&Path>) -> Option<&Path> {
        let is_too_wide = holds(&self.path, home.unwrap_or("/".as_ref()));
        (!is_too_wide).then_some(&self.path)
    }

    fn look(&self) -> Result<Metadata, String> {
        // The dot makes it an error if this is no directory, or may not be entered.
        fs::metadata(self.path.join(".")).map_err(|error| self.fault(error))
    }

    fn fault(&self, error: std::io::Error) -> String {
        format!(
            "the working directory {} cannot be used: {error}",
            self.path.display()
        )
    }
}

fn holds(directory: &Path, path: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    real(path).starts_with(real(directory))
}
