//! The agent that answers tasks, if the bridge is to be its own worker.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use gateway_bridge_core::text::tier::Tier;

use super::adapters::{self, Adapter};
use super::agent_variables::AgentVariables;
use super::program::{self, Missing};
use super::work_dir::{WORK_DIR, WorkDir};
use super::{ConfigError, Env, Hook};
use crate::workspace::Workspace;

pub const ACP: &str = "REMOTE_BRIDGE_ACP";
pub const MODE: &str = "REMOTE_BRIDGE_ACP_MODE";
pub const COMMAND: &str = "REMOTE_BRIDGE_EXEC";
pub const TIER: &str = "REMOTE_BRIDGE_EXEC_TIER";
pub const JOBS: &str = "REMOTE_BRIDGE_EXEC_JOBS";
pub const TIMEOUT: &str = "REMOTE_BRIDGE_EXEC_TIMEOUT_S";
/// Each costs several descriptors, and macOS allows a process 256.
pub const MOST_JOBS: u32 = 16;

/// What to run for a task, for whom, and within which limits.
#[derive(Clone, Debug)]
pub struct Exec {
    pub(crate) command: Hook,
    pub(crate) protocol: Protocol,
    pub(crate) variables: AgentVariables,
    pub(crate) directory: WorkDir,
    /// The lowest tier whose tasks are run.
    pub(crate) least_tier: Tier,
    /// The most turns at once.
    pub(crate) jobs: usize,
    pub(crate) timeout: Duration,
}

/// How the bridge speaks to the command.
#[derive(Clone, Debug, PartialEq)]
pub enum Protocol {
    /// `--exec`: a message in, and an answer out.
    Plain,
    /// `--acp`, in this mode or else in the one that asks.
    Acp { mode: Option<String> },
}

impl Exec {
    /// `None` if no agent is set. `secrets` are the files that hold one. See [`Self::check`] for whether it can start.
    pub(super) fn from_env(
        env: &mut Env,
        workspace: &Workspace,
        secrets: &[PathBuf],
    ) -> Result<Option<Self>, ConfigError> {
        let Some((name, text)) = chosen(env)? else {
            let idle =
                [TIER, JOBS, TIMEOUT, MODE, WORK_DIR].map(|name| env.peek(name).map(|_| name));
            env.warnings.extend((idle.iter().flatten()).map(|name| {
                format!("{name} has no effect without --acp ({ACP}) or --exec ({COMMAND})")
            }));
            return Ok(None);
        };
        let is_acp = name == ACP;
        let line = if is_acp {
            adapters::command_for(&text)
        } else {
            &text
        };
        // Its arguments may hold a secret.
        env.note(
            name,
            if line == text { "(a command)" } else { &text },
            env.origin(name),
        );
        let mut command = Hook::parse(line)
            .map_err(|why| ConfigError(format!("{} is not a command: {why}", setting(is_acp))))?;
        // It is named from here, and started in the working directory.
        if command.program.contains('/')
            && !command.program.starts_with(['~', '$'])
            && let Ok(path) = std::path::absolute(&command.program)
        {
            command.program = path.display().to_string();
        }
        // The file's command may be confined where this one is not.
        let is_for_another =
            |env: &Env, setting| env.is_from_file(setting) && !env.is_from_file(name);
        if is_for_another(env, TIER) {
            env.warnings.push(format!("the config file's {TIER} is only for its own command: give --exec-tier too, or only the owner's tasks run"));
            env.set(TIER, "owner".to_owned());
        }
        let protocol = match env.peek(MODE) {
            Some(_) if is_acp && !is_for_another(env, MODE) => Protocol::Acp {
                mode: env.text(MODE),
            },
            unused => {
                let warning = format!(
                    "{MODE} has no effect: it is for --acp, and in the config file only for that file's agent"
                );
                env.warnings.extend(unused.map(|_| warning));
                if is_acp {
                    Protocol::Acp { mode: None }
                } else {
                    Protocol::Plain
                }
            }
        };
        let word = env.text_or(TIER, "owner");
        let least_tier = Tier::known(&word).ok_or_else(|| {
            ConfigError(format!(
                "{TIER} is {word:?}: set it to owner, team or guest, or unset it"
            ))
        })?;
        let jobs = env.whole_or(JOBS, 1, if is_acp { 4 } else { 1 })?;
        if jobs > MOST_JOBS {
            env.warnings.push(format!(
                "{JOBS} is {jobs}; the ceiling of {MOST_JOBS} applies"
            ));
        }
        // An ACP agent reads its whole directory without asking, and the state has every room's messages.
        let mut private = [secrets, std::slice::from_ref(&workspace.state)].concat();
        private.extend(env.home());
        Ok(Some(Self {
            command,
            protocol,
            variables: AgentVariables::from_env(env)?,
            directory: WorkDir::from_env(env, workspace, if is_acp { &private } else { &[] })?,
            least_tier,
            jobs: jobs.min(MOST_JOBS) as usize,
            timeout: Duration::from_secs(env.whole_or(TIMEOUT, 1, 30 * 60)?.into()),
        }))
    }

    /// Its flag and its variable.
    pub(crate) fn setting(&self) -> &'static str {
        setting(self.protocol != Protocol::Plain)
    }

    /// For the status file. `None` for what may be a misquoted variable or command line, and so hold a secret.
    pub(crate) fn program_name(&self) -> Option<String> {
        let program = &self.command.program;
        let is_one_word = !program.contains(|c: char| c == '=' || c.is_whitespace());
        let name = program.rsplit('/').next().map(str::to_owned);
        name.filter(|_| is_one_word)
    }

    pub(crate) fn search_path(&self) -> OsString {
        program::search_path(self.variables.get("PATH"))
    }

    /// Gives its program, if that and its directory are there. It blocks, and starts nothing.
    pub(crate) fn check(&self) -> Result<PathBuf, Missing> {
        self.directory.check().map_err(|fault| Missing {
            fault,
            fix: "Make it, or name another with --work-dir.".to_owned(),
        })?;
        let adapter = Adapter::run_by(&self.command).filter(|_| self.protocol != Protocol::Plain);
        program::find(&self.command, &self.search_path(), &self.directory.path).map_err(|missing| {
            Missing {
                fix: adapter.map_or(missing.fix, Adapter::how_to_install),
                ..missing
            }
        })
    }

    /// The same, as a reason not to start. A typing error should stop the start, and not leave every task waiting.
    pub(crate) fn require(&self) -> Result<(), ConfigError> {
        let refusal = |missing| ConfigError(format!("{}: {missing}", self.setting()));
        self.check().map(drop).map_err(refusal)
    }
}

/// The setting that names the agent, and its value. A flag or a variable wins over the config file.
fn chosen(env: &Env) -> Result<Option<(&'static str, String)>, ConfigError> {
    let [exec, acp] = [COMMAND, ACP].map(|name| Some((name, env.peek(name)?)));
    match (env.is_from_file(COMMAND), env.is_from_file(ACP)) {
        _ if exec.is_none() || acp.is_none() => Ok(exec.or(acp)),
        (false, true) => Ok(exec),
        (true, false) => Ok(acp),
        _ => Err(ConfigError(format!(
            "{COMMAND} and {ACP} are both set, and only one agent can answer: unset one"
        ))),
    }
}

fn setting(is_acp: bool) -> &'static str {
    match is_acp {
        true => "--acp (REMOTE_BRIDGE_ACP)",
        false => "--exec (REMOTE_BRIDGE_EXEC)",
    }
}
