//! Whether an installed service could work with its own variables and directory, which need not be this shell's.

use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

use super::Check;
use crate::config::{Env, program};
use crate::operate::privacy;
use crate::operate::service::{Installed, Manager};
use crate::operate::standing::Standing;
use crate::operate::terminal::command_for;
use crate::os::child;
use crate::workspace::Workspace;

/// What either manager gives every service.
const FROM_THE_MANAGER: [&str; 5] = ["HOME", "USER", "LOGNAME", "TMPDIR", "XDG_RUNTIME_DIR"];

/// `None` if this agent has no service.
pub fn check(env: &mut Env, workspace: &Workspace, standing: &Standing) -> Option<Check> {
    let (manager, file) = Installed::find(env, &workspace.instance)?;
    let (home, shown) = (env.home().unwrap_or_default(), file.display());
    let again = format!(
        "To give the service this shell's settings, PATH and directory, run `{}` again.",
        command_for(env, "service install")
    );
    let service = Installed::read(manager, &file, &home).map_err(anyhow::Error::from);
    let failure = service.and_then(|service| {
        // `doctor` has Terminal's access, so none of its checks can meet this refusal.
        let is_troubled = standing.next_step.is_some() || !standing.conditions.is_empty();
        if manager == Manager::Launchd && is_troubled {
            let program = service.command.first().map(Path::new);
            let used = program
                .into_iter()
                .chain([&service.directory, &workspace.state].map(Path::new));
            (env.warnings).extend(used.filter_map(|path| privacy::of_path(path, &home)));
        }
        first_failure(&service, env)
    });
    Some(match failure {
        Ok(None) => Check::pass(
            "service",
            format!("the checks pass with the settings in {shown}"),
        ),
        Ok(Some(failed)) => {
            let text = |key| failed[key].as_str().unwrap_or_default();
            let detail = format!(
                "with the settings in {shown}, {} fails: {}",
                text("name"),
                text("detail")
            );
            Check::fail("service", detail, format!("{} {again}", text("fix")))
        }
        Err(error) => Check::fail("service", format!("{shown}: {error:#}"), again),
    })
}

/// Has another `doctor`, which is started as the manager starts the service, make the checks.
fn first_failure(service: &Installed, env: &Env) -> anyhow::Result<Option<Value>> {
    let (program, arguments) = service
        .command
        .split_first()
        .context("it names no program")?;
    ensure!(
        program::can_run(program.as_ref()),
        "its program, {program}, has gone or cannot be run"
    );
    let directory = &service.directory;
    ensure!(
        directory.is_dir(),
        "its directory, {}, has gone",
        directory.display()
    );
    let agent = arguments
        .iter()
        .skip_while(|word| *word != "--agent")
        .take(2);
    let mut doctor = child::command(std::env::current_exe()?);
    doctor
        .args(["doctor", "--json", "--only-settings"])
        .args(agent)
        .env_clear()
        .envs(
            FROM_THE_MANAGER
                .iter()
                .filter_map(|name| Some((name, env.peek(name)?))),
        )
        .envs(&service.variables)
        .current_dir(directory);
    let output = child::output(doctor).context("cannot try its settings")?;
    let findings: Value =
        serde_json::from_slice(&output.stdout).context("cannot try its settings")?;
    let checks = findings["checks"].as_array().into_iter().flatten();
    // The command's own check says more than the refusal of the settings that it causes.
    let failed = Vec::from_iter(checks.filter(|check| check["outcome"] == "fail"));
    let of_command = failed.iter().find(|check| check["name"] == "exec");
    Ok(of_command.or(failed.first()).map(|check| (*check).clone()))
}
