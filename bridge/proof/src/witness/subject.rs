//! Which build of which bridge was witnessed. The bridge is not asked: `ag2-sparrow --version` starts a poller.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::fs::{Access, access};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

/// The bridge that was witnessed. What could not be found out is null.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Subject {
    /// Its version.
    pub version: Option<String>,
    /// `heartbeat`, or `package` for a Python package's metadata.
    pub version_from: Option<&'static str>,
    /// The name of the file that was run: the program, or the script that an interpreter was given.
    pub executable: Option<String>,
    /// That file's SHA-256, in hex.
    pub sha256: Option<String>,
    /// The commit of the Git checkout that it lies in, or that its Python package was installed from.
    pub commit: Option<String>,
    /// Whether that checkout differs from the commit.
    pub dirty: Option<bool>,
}

/// An installed Python package's directory of metadata.
struct Package(PathBuf);

impl Subject {
    /// Blocks.
    pub(super) fn of(command: &[OsString]) -> Self {
        let Some(program) = command.first().and_then(|name| locate(name)) else {
            return Self::default();
        };
        let is_interpreter = ["python", "sh", "bash", "node"].contains(
            &name_of(&program)
                .trim_end_matches(|letter: char| letter == '.' || letter.is_ascii_digit()),
        );
        let mut arguments = command[1..].iter().filter(|_| is_interpreter);
        let module = arguments.clone().skip_while(|word| *word != "-m").nth(1);
        let script = arguments
            .find(|word| !word.to_string_lossy().starts_with('-'))
            .map(PathBuf::from);
        let file = script
            .filter(|script| module.is_none() && script.is_file())
            .unwrap_or(program.clone());
        let file = file.canonicalize().unwrap_or(file);

        let package = match module {
            Some(module) => Package::of_module(&program, &module.to_string_lossy()),
            None => Package::of_script(&file),
        };
        // A virtual environment may lie in the checkout of some other project.
        let (commit, dirty) = match &package {
            Some(package) => package.source(),
            None if module.is_some() => env::current_dir().ok().and_then(|here| checkout(&here)),
            None => file.parent().and_then(checkout),
        }
        .unzip();
        let version = package.and_then(|package| package.version());
        Self {
            version_from: version.as_ref().map(|_| "package"),
            version,
            executable: Some(name_of(&file)),
            sha256: digest(&file).ok(),
            commit,
            dirty,
        }
    }
}

impl Package {
    fn of_script(script: &Path) -> Option<Self> {
        let name = name_of(script);
        Self::beside(script).into_iter().find(|package| {
            let entry_points = package.read("entry_points.txt");
            entry_points
                .lines()
                .any(|line| line.split('=').next().map(str::trim) == Some(&name))
        })
    }

    fn of_module(python: &Path, module: &str) -> Option<Self> {
        let start = format!("{}-", module.split('.').next()?);
        Self::beside(python)
            .into_iter()
            .find(|package| name_of(&package.0).starts_with(&start))
    }

    /// Those in the environment whose `bin` has this program.
    fn beside(program: &Path) -> Vec<Self> {
        let inside = |directory: PathBuf| {
            fs::read_dir(directory)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let libraries = program
            .ancestors()
            .nth(2)
            .into_iter()
            .flat_map(|root| inside(root.join("lib")));
        libraries
            .filter(|library| name_of(library).starts_with("python"))
            .flat_map(|library| [library.join("site-packages"), library.join("dist-packages")])
            .flat_map(inside)
            .filter(|path| path.extension() == Some("dist-info".as_ref()))
            .map(Self)
            .collect()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap_or_default()
    }

    fn version(&self) -> Option<String> {
        self.read("METADATA")
            .lines()
            .find_map(|line| Some(line.strip_prefix("Version:")?.trim().to_owned()))
    }

    /// Only an editable install runs what is in its checkout now.
    fn source(&self) -> Option<(String, bool)> {
        let origin: Value = serde_json::from_str(&self.read("direct_url.json")).ok()?;
        if let Some(commit) = origin["vcs_info"]["commit_id"].as_str() {
            return Some((commit.to_owned(), false));
        }
        let url = origin["url"]
            .as_str()
            .filter(|_| origin["dir_info"]["editable"] == true)?;
        checkout(&Url::parse(url).ok()?.to_file_path().ok()?)
    }
}

fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return std::path::absolute(program).ok();
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok())
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn digest(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}

/// Its commit, and whether it is dirty.
fn checkout(directory: &Path) -> Option<(String, bool)> {
    // On a Mac without the developer tools, running `git` opens a dialog.
    directory
        .ancestors()
        .find(|above| above.join(".git").exists())?;
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_"))
        {
            command.env_remove(name);
        }
        command
            .arg("--no-optional-locks")
            .args(arguments)
            .current_dir(directory)
            .stdin(Stdio::null());
        let output = command
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    Some((
        git(&["rev-parse", "HEAD"])?,
        !git(&["status", "--porcelain"])?.is_empty(),
    ))
}
