//! Finds the program that a command names, and whatever that needs in order to start. All of it blocks.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::Hook;
use crate::os::files;

/// Programs whose first argument is a script, unless it is an option.
const INTERPRETERS: [&str; 8] = [
    "sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl",
];
/// What the system searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// Why a command cannot start, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{fault}. {fix}")]
pub struct Missing {
    pub fault: String,
    pub fix: String,
}

/// The command's own `PATH`, or else the bridge's.
pub fn search_path(own: Option<&str>) -> OsString {
    let inherited = || std::env::var_os("PATH");
    (own.map(Into::into).or_else(inherited)).unwrap_or(DEFAULT_PATH.into())
}

/// `directory` is where the command runs.
pub fn find(command: &Hook, search: &OsStr, directory: &Path) -> Result<PathBuf, Missing> {
    let path = locate(&command.program, search)?;
    interpreter_of(&path, search)?;
    script_of(command, directory)?;
    Ok(path)
}

pub fn can_run(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

pub(super) fn locate(program: &str, search: &OsStr) -> Result<PathBuf, Missing> {
    if !program.contains('/') {
        let found = std::env::split_paths(search)
            .map(|directory| directory.join(program))
            .find(|path| can_run(path));
        // What stands after `=` may be a secret.
        let shown = program.split_inclusive('=').next().unwrap_or(program);
        return found
            .ok_or_else(|| missing(shown, &format!("is not on PATH ({})", search.display())));
    }
    let path = PathBuf::from(program);
    if can_run(&path) {
        Ok(path)
    } else if path.is_file() {
        Err(Missing {
            fault: format!("{program} is not executable"),
            fix: format!("Run `chmod +x {}`.", shell_words::quote(program)),
        })
    } else {
        Err(missing(
            program,
            if path.is_dir() {
                "is a directory"
            } else {
                "does not exist"
            },
        ))
    }
}

fn missing(program: &str, how: &str) -> Missing {
    let fix = if program.contains(['~', '$', '=']) {
        "No shell reads the command, so `~`, variables and assignments mean nothing in it. Write the path in full."
    } else {
        "Give its full path, in quotes if that has a space."
    };
    Missing {
        fault: format!("{program} {how}"),
        fix: fix.to_owned(),
    }
}

/// The system says only that a script does not exist when it is the program on its first line that does not.
fn interpreter_of(script: &Path, search: &OsStr) -> Result<(), Missing> {
    let mut start = Vec::new();
    let _ = files::open_regular(script).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let Some(line) = start
        .strip_prefix("#!")
        .and_then(|rest| rest.split('\n').next())
    else {
        return Ok(());
    };
    let script = script.display();
    if line.ends_with('\r') {
        return Err(Missing {
            fault: format!("{script} has Windows line ends"),
            fix: "Save it with Unix line ends.".to_owned(),
        });
    }
    let mut words = line.split_whitespace();
    let program = words.next().unwrap_or_default();
    let by_env = words
        .next()
        .filter(|word| program.ends_with("/env") && !word.starts_with('-') && !word.contains('='));
    for program in [program].into_iter().chain(by_env) {
        locate(program, search).map_err(|Missing { fault, .. }| Missing {
            fault: format!("{script} starts with #!, but {fault}"),
            fix: "Install that, or correct the script's first line.".to_owned(),
        })?;
    }
    Ok(())
}

fn script_of(command: &Hook, directory: &Path) -> Result<(), Missing> {
    let name = command.program.rsplit('/').next().unwrap_or_default();
    let is_interpreter = INTERPRETERS
        .contains(&name.trim_end_matches(|letter: char| letter == '.' || letter.is_ascii_digit()));
    // An interpreter may add an ending to a bare name, or look for it on `PATH`.
    let is_a_path = |word: &str| !word.starts_with(['-', '+']) && word.contains(['.', '/']);
    match command.arguments.first() {
        Some(script) if is_interpreter && is_a_path(script) && !directory.join(script).exists() => {
            Err(missing(script, "does not exist"))
        }
        _ => Ok(()),
    }
}
