//! Whether a command that a setting names could be started. It is not run.

use std::path::{Path, PathBuf};

use super::Check;
use crate::config::Hook;
use crate::config::exec::Exec;
use crate::config::program::{self, Missing};

pub fn check(name: &'static str, setting: &str, command: &Hook) -> Check {
    let found = program::find(command, &program::search_path(None), Path::new("."));
    judge(name, setting, found)
}

/// The agent's program, and its directory.
pub fn check_agent(exec: &Exec) -> Check {
    judge("exec", exec.setting(), exec.check())
}

fn judge(name: &'static str, setting: &str, found: Result<PathBuf, Missing>) -> Check {
    match found {
        Ok(path) => Check::pass(name, format!("{} can be run", path.display())),
        Err(Missing { fault, fix }) => Check::fail(name, format!("{setting}: {fault}"), fix),
    }
}
