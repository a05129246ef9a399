//! The command that answers tasks, if the bridge is to be its own worker.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use gateway_bridge_core::text::tier::Tier;

use super::agent_variables::AgentVariables;
use super::{ConfigError, Env, Hook};

pub const COMMAND: &str = "REMOTE_BRIDGE_EXEC";
pub const TIER: &str = "REMOTE_BRIDGE_EXEC_TIER";
pub const JOBS: &str = "REMOTE_BRIDGE_EXEC_JOBS";
pub const TIMEOUT: &str = "REMOTE_BRIDGE_EXEC_TIMEOUT_S";
/// Each costs several descriptors, and macOS allows a process 256.
pub const MOST_JOBS: u32 = 16;

/// What to run for a task, for whom, and within which limits.
#[derive(Clone, Debug)]
pub struct Exec {
    pub command: Hook,
    pub variables: AgentVariables,
    /// The lowest tier whose tasks are run.
    pub least_tier: Tier,
    /// The most commands at once.
    pub jobs: usize,
    pub timeout: Duration,
}

impl Exec {
    /// `None` if no command is set.
    pub fn from_env(env: &mut Env) -> Result<Option<Self>, ConfigError> {
        let Some(text) = env.peek(COMMAND) else {
            let idle = [TIER, JOBS, TIMEOUT].map(|name| env.peek(name).map(|_| name));
            env.warnings.extend(
                (idle.iter().flatten())
                    .map(|name| format!("{name} has no effect without --exec ({COMMAND})")),
            );
            return Ok(None);
        };
        // Its arguments may hold a secret.
        env.note(COMMAND, "(a command)", env.origin(COMMAND));
        let command = Hook::parse(&text)
            .map_err(|why| ConfigError(format!("--exec ({COMMAND}) is not a command: {why}")))?;
        let variables = AgentVariables::from_env(env)?;
        if !can_run(&command.program, variables.get("PATH")) {
            return Err(ConfigError(format!(
                "--exec ({COMMAND}) starts with no program that can be run: install it, or give its full path. No \
                 shell is involved, so write `sh -c '...'` for variables, pipes and `~`"
            )));
        }
        // The file's command may be confined where this one is not.
        if env.is_from_file(TIER) && !env.is_from_file(COMMAND) {
            env.warnings.push(format!("the config file's {TIER} is only for its own command: give --exec-tier too, or only the owner's tasks run"));
            env.set(TIER, "owner".to_owned());
        }
        let word = env.text_or(TIER, "owner");
        let least_tier = Tier::known(&word).ok_or_else(|| {
            ConfigError(format!(
                "{TIER} is {word:?}: set it to owner, team or guest, or unset it"
            ))
        })?;
        let jobs = env.whole_or(JOBS, 1, 1)?;
        if jobs > MOST_JOBS {
            env.warnings.push(format!(
                "{JOBS} is {jobs}; the ceiling of {MOST_JOBS} applies"
            ));
        }
        Ok(Some(Self {
            command,
            variables,
            least_tier,
            jobs: jobs.min(MOST_JOBS) as usize,
            timeout: Duration::from_secs(env.whole_or(TIMEOUT, 1, 30 * 60)?.into()),
        }))
    }
}

/// A typing error should stop the start, not fail every task.
fn can_run(program: &str, own_path: Option<&str>) -> bool {
    let is_program = |path: &Path| {
        path.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    if program.contains('/') {
        return is_program(program.as_ref());
    }
    own_path
        .map(Into::into)
        .or(std::env::var_os("PATH"))
        .is_none_or(|path| {
            std::env::split_paths(&path).any(|directory| is_program(&directory.join(program)))
        })
}
