//! Whether sutando's shims are this release's, and still have their programs. None is run.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde_json::Value;

use super::Check;
use crate::config::{Env, host};
use crate::operate::shim::{self, Shim};
use crate::os::files;
use crate::workspace::Workspace;

/// One for each shim that is found. Any other script is the host's business, unless `shim install` had replaced it.
pub fn checks(env: &mut Env, workspace: Option<&Workspace>) -> Vec<Check> {
    // A shim whose program has gone cannot start `doctor`, so it is also sought from outside.
    let scripts = [host::entrypoint(env), workspace.and_then(last_entrypoint)];
    let beside = scripts
        .iter()
        .flatten()
        .filter_map(|script| script.parent());
    let directories = Vec::from_iter(beside.chain([Path::new("src")]));
    let find = |(name, shim): (_, Shim)| {
        directories.iter().find_map(|directory| {
            let path = directory.join(shim.file_name());
            let text = files::read_text(&path, files::SETTINGS_LIMIT).ok()??;
            let is_ours =
                text.is_empty() || shim.is_source_of(&text) || shim::kept_original(&path).exists();
            is_ours.then(|| check(name, shim, &path, &text))
        })
    };
    [("bridge_shim", Shim::Bridge), ("watch_shim", Shim::Watch)]
        .into_iter()
        .filter_map(find)
        .collect()
}

fn last_entrypoint(workspace: &Workspace) -> Option<PathBuf> {
    let status: Value =
        files::read_json(&workspace.status_file(), files::SETTINGS_LIMIT).ok()??;
    Some(status["runtime"]["entrypoint"].as_str()?.into())
}

fn check(name: &'static str, shim: Shim, path: &Path, text: &str) -> Check {
    let shown = path.to_string_lossy();
    let fault = match shim::binary_in(text) {
        Some(binary) if !binary.is_file() => format!("runs {}, which has gone", binary.display()),
        Some(binary) if access(&binary, Access::EXEC_OK).is_err() => {
            format!("runs {}, which is not executable", binary.display())
        }
        Some(binary) if text == shim.text(&binary) => {
            return Check::pass(name, format!("{shown} runs {}", binary.display()));
        }
        _ if text.is_empty() => "is empty, so it starts nothing".to_owned(),
        _ if !shim.is_source_of(text) => {
            "is sutando's own again, as after an update of sutando".to_owned()
        }
        _ => "is out of date: this release prints another".to_owned(),
    };
    let whole = std::path::absolute(path).unwrap_or(path.to_owned());
    let repository = files::parent(files::parent(&whole)).to_string_lossy();
    Check::fail(
        name,
        format!("{shown} {fault}"),
        format!(
            "Run `remote-gateway-bridge shim install {} --repository {}`, and restart sutando. Or switch back with `shim uninstall`.",
            shim.word(),
            shell_words::quote(&repository)
        ),
    )
}
