//! Whether a command that a setting names could be started. It is not run.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::Check;
use crate::config::agent_variables::AgentVariables;
use crate::config::{Env, Hook, exec};
use crate::os::files;

/// Programs whose first argument is a script, unless it is an option.
const INTERPRETERS: [&str; 8] = [
    "sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl",
];
/// What the system searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// What is wrong, and the fix.
type Fault = (String, String);

pub fn check(name: &'static str, setting: &str, command: &Hook) -> Check {
    check_on(None, name, setting, command)
}

/// `None` if no command answers tasks. The agent's own variables may give it another `PATH`.
pub fn check_agent(env: &mut Env) -> Option<Check> {
    let command = Hook::parse(&env.peek(exec::COMMAND)?).ok()?;
    let variables = AgentVariables::from_env(env).unwrap_or_default();
    Some(check_on(
        variables.get("PATH"),
        "exec",
        exec::COMMAND,
        &command,
    ))
}

fn check_on(own_path: Option<&str>, name: &'static str, setting: &str, command: &Hook) -> Check {
    let search = (own_path.map(Into::into))
        .or(std::env::var_os("PATH"))
        .unwrap_or(DEFAULT_PATH.into());
    let found = locate(&command.program, &search).and_then(|path| {
        interpreter_of(&path, &search)?;
        script_of(command)?;
        Ok(path)
    });
    match found {
        Ok(path) => Check::pass(name, format!("{} can be run", path.display())),
        Err((fault, fix)) => Check::fail(name, format!("{setting}: {fault}"), fix),
    }
}

pub fn can_run(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

fn locate(program: &str, search: &OsStr) -> Result<PathBuf, Fault> {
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
        Err((
            format!("{program} is not executable"),
            format!("Run `chmod +x {}`.", shell_words::quote(program)),
        ))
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

fn missing(program: &str, how: &str) -> Fault {
    let fix = if program.contains(['~', '$', '=']) {
        "No shell reads the command, so `~`, variables and assignments mean nothing in it. Write the path in full."
    } else {
        "Give its full path, in quotes if that has a space."
    };
    (format!("{program} {how}"), fix.to_owned())
}

/// The system says only that a script does not exist when it is the program on its first line that does not.
fn interpreter_of(script: &Path, search: &OsStr) -> Result<(), Fault> {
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
        return Err((
            format!("{script} has Windows line ends"),
            "Save it with Unix line ends.".to_owned(),
        ));
    }
    let mut words = line.split_whitespace();
    let program = words.next().unwrap_or_default();
    let by_env = words
        .next()
        .filter(|word| program.ends_with("/env") && !word.starts_with('-') && !word.contains('='));
    for program in [program].into_iter().chain(by_env) {
        locate(program, search).map_err(|(fault, _)| {
            (
                format!("{script} starts with #!, but {fault}"),
                "Install that, or correct the script's first line.".to_owned(),
            )
        })?;
    }
    Ok(())
}

fn script_of(command: &Hook) -> Result<(), Fault> {
    let name = command.program.rsplit('/').next().unwrap_or_default();
    let is_interpreter = INTERPRETERS
        .contains(&name.trim_end_matches(|letter: char| letter == '.' || letter.is_ascii_digit()));
    match command.arguments.first() {
        Some(script)
            if is_interpreter && !script.starts_with('-') && !Path::new(script).exists() =>
        {
            Err(missing(script, "does not exist"))
        }
        _ => Ok(()),
    }
}
