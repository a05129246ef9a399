//! Puts the shims in the place of sutando's scripts, and takes them out again.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tokio::process::Command;

use super::Shim;
use crate::os::{child, files};

/// Far more than either of sutando's scripts.
const SCRIPT_LIMIT: u64 = 8 << 20;
/// Imports a script by its path, as sutando's notifier does.
const IMPORT: &str = "import importlib.util as util, sys; spec = util.spec_from_file_location('script', sys.argv[1]); \
                      sys.modules['script'] = module = util.module_from_spec(spec); spec.loader.exec_module(module)";

/// Where sutando's own script lies while a shim has its place. The shim looks there too.
pub fn kept_original(script: &Path) -> PathBuf {
    script.with_added_extension("original")
}

/// One of sutando's scripts, as it is now.
struct Script {
    shim: Shim,
    path: PathBuf,
    text: Vec<u8>,
}

impl Script {
    fn read(repository: &Path, shim: Shim) -> anyhow::Result<Self> {
        let path = repository.join("src").join(shim.file_name());
        let text = files::read_if_present(&path, SCRIPT_LIMIT).map_err(files::at(&path))?;
        let text = text.with_context(|| {
            format!(
                "there is no {}: run this in sutando's repository, or name that with --repository",
                path.display()
            )
        })?;
        Ok(Self { shim, path, text })
    }

    /// A redirection into the script leaves it empty if its command fails.
    fn is_original(&self, text: &[u8]) -> bool {
        !text.is_empty() && !self.shim.is_source_of(&String::from_utf8_lossy(text))
    }

    /// sutando's own script. One that is in place is the newest, since an update has put it there.
    fn original(&self) -> anyhow::Result<Vec<u8>> {
        if self.is_original(&self.text) {
            return Ok(self.text.clone());
        }
        let kept = kept_original(&self.path);
        let kept = files::read_if_present(&kept, SCRIPT_LIMIT).map_err(files::at(&kept))?;
        (kept.filter(|text| self.is_original(text)))
            .or_else(|| self.in_git().filter(|text| self.is_original(text)))
            .with_context(|| {
                format!(
                    "sutando's own {} is neither kept beside it nor in Git: restore it, as by installing sutando again",
                    self.path.display()
                )
            })
    }

    fn in_git(&self) -> Option<Vec<u8>> {
        let mut git = child::command("git");
        git.current_dir(files::parent(&self.path))
            .args(["show", &format!("HEAD:./{}", self.shim.file_name())]);
        output_of(git).ok()
    }

    /// Replaces it whole, since sutando may start it at any moment. Git would count a new mode as a change.
    fn replace(&self, text: &[u8]) -> anyhow::Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(files::parent(&self.path))?;
            file.write_all(text)?;
            let mode = self.path.metadata()?.permissions();
            file.as_file().set_permissions(mode)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            files::sync(files::parent(&self.path))
        };
        Ok(write().map_err(files::at(&self.path))?)
    }

    /// Uses the shim as sutando will.
    fn try_out(&self) -> anyhow::Result<()> {
        let python = |arguments: &[&OsStr]| {
            let mut command = child::command("python3");
            command.arg("-B").args(arguments);
            command
        };
        let shown = self.path.display();
        let version = output_of(python(&[self.path.as_ref(), "--version".as_ref()]))
            .with_context(|| format!("python3 cannot run {shown}"))?;
        ensure!(
            version.starts_with(self.shim.program().as_bytes()),
            "the program that {shown} runs is not {}",
            self.shim.program()
        );
        // Importing the bridge's own script needs its token.
        if self.shim == Shim::Watch {
            output_of(python(&[
                "-c".as_ref(),
                IMPORT.as_ref(),
                self.path.as_ref(),
            ]))
            .with_context(|| format!("python3 cannot import {shown}"))?;
        }
        Ok(())
    }
}

/// Installs a shim for each program, and gives their paths. If one does not work, every script is left as it was.
pub fn install(repository: &Path, shims: &[(Shim, PathBuf)]) -> anyhow::Result<Vec<PathBuf>> {
    let scripts: Vec<_> = (shims.iter())
        .map(|(shim, _)| Script::read(repository, *shim))
        .collect::<Result<_, _>>()?;
    let switch = |(script, (shim, binary)): (&Script, &(Shim, PathBuf))| {
        let kept = kept_original(&script.path);
        files::replace_durably(&kept, &script.original()?).map_err(files::at(&kept))?;
        script.replace(shim.text(binary).as_bytes())?;
        script.try_out()
    };
    if let Err(error) = scripts.iter().zip(shims).try_for_each(switch) {
        for script in &scripts {
            if fs::read(&script.path).ok().as_ref() != Some(&script.text) {
                script.replace(&script.text)?;
            }
            if script.is_original(&script.text) {
                files::remove_if_present(&kept_original(&script.path))?;
            }
        }
        bail!("{error:#}. sutando's scripts are as they were");
    }
    Ok(scripts.into_iter().map(|script| script.path).collect())
}

/// Puts sutando's scripts back, and gives the paths of those that were shims.
pub fn uninstall(repository: &Path, shims: &[Shim]) -> anyhow::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for shim in shims {
        let script = Script::read(repository, *shim)?;
        found.push((script.original()?, script));
    }
    let mut restored = Vec::new();
    for (original, script) in found {
        if original != script.text {
            script.replace(&original)?;
            restored.push(script.path.clone());
        }
        files::remove_if_present(&kept_original(&script.path))?;
    }
    Ok(restored)
}

/// The error is the last line of its standard error, where Python names the cause.
fn output_of(command: Command) -> anyhow::Result<Vec<u8>> {
    let output = child::output(command)?;
    let errors = String::from_utf8_lossy(&output.stderr);
    match errors.lines().last() {
        _ if output.status.success() => Ok(output.stdout),
        Some(line) => bail!("{line}"),
        None => bail!("{}", output.status),
    }
}
