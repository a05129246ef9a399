//! One task, from its file to its result.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::wire::ids::LocalId;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::plan::{self, Failure, Input, Plan};
use super::process;
use super::queue::{self, Task};
use crate::config::Settings;
use crate::config::exec::Exec;
use crate::gateway::Gateway;
use crate::hook::{self, Keeper};
use crate::os::files;
use crate::os::threads::blocking;

/// An answer that cannot be written is held, and its job with it, until the disk takes it.
const WRITE_AGAIN: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// What every job needs.
pub struct Context {
    pub exec: Exec,
    pub settings: Arc<Settings>,
    /// Only for the secrets that the command must not inherit.
    pub gateway: Arc<Gateway>,
    pub report: mpsc::Sender<Event>,
    pub stop: CancellationToken,
}

impl Context {
    /// Says whether a task is to be run. One that needs only a reply gets it now, and waits for no command. Blocks.
    pub fn admit(&self, id: LocalId) -> io::Result<bool> {
        let Some(task) = Task::unclaimed(&self.settings.workspace, id)? else {
            return Ok(false);
        };
        match self.plan(&task) {
            Plan::Leave => Ok(false),
            Plan::Run(_) => Ok(true),
            Plan::Reply(text) => {
                info!(
                    "{} is not run: it is not for the agent, or its sender is below --exec-tier",
                    task.id
                );
                task.answer(&self.settings.workspace, text.as_bytes())
                    .map(|()| false)
            }
        }
    }

    /// Claims a task, runs the command and answers.
    pub async fn run(self: Arc<Self>, id: LocalId) {
        let (context, wanted) = (self.clone(), id.clone());
        let (task, input) = match blocking(move || context.claim(wanted)).await {
            Ok(Some(claimed)) => claimed,
            Ok(None) => return,
            Err(error) => return warn!("cannot claim {id}: {error}"),
        };
        info!("running the command for {id}");
        let outcome = self.execute(&task, input).await;
        self.finish(task, outcome).await;
    }

    /// Writes the result. At a stop, it then waits for the bridge to send that.
    pub async fn finish(self: Arc<Self>, task: Arc<Task>, outcome: Result<Vec<u8>, Failure>) {
        let (id, outcome) = (&task.id, Arc::new(outcome));
        let event = match &*outcome {
            Ok(_) => Event::CommandEnded(id.clone(), Ok(())),
            Err(how @ Failure::Interrupted) => Event::CommandCutShort(id.clone(), how.to_string()),
            Err(how) => Event::CommandEnded(id.clone(), Err(how.to_string())),
        };
        // Before the result, so that a notice is not taken for an answer. Only a bridge that is stopping does not listen.
        let _ = self.report.try_send(event);
        if let Err(failure) = &*outcome {
            warn!("the command {failure}: see `remote-gateway-bridge tasks {id}`");
        }
        for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
            let (context, task, outcome) = (self.clone(), task.clone(), outcome.clone());
            match blocking(move || context.record(&task, &outcome, is_first)).await {
                Ok(()) => break,
                Err(error) if is_first => warn!("cannot write the answer to {id} yet: {error}"),
                Err(_) => {}
            }
            tokio::time::sleep(WRITE_AGAIN).await;
        }
        while self.stop.is_cancelled() {
            let result = self.settings.workspace.result_file(id);
            if !blocking(move || result.exists()).await {
                break;
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    fn plan(&self, task: &Task) -> Plan {
        let agent = self.settings.identity.agent_id();
        plan::plan(&task.id, &task.text, agent.as_deref(), self.exec.least_tier)
    }

    /// The file is judged again, since it may have waited for hours.
    fn claim(&self, id: LocalId) -> io::Result<Option<(Arc<Task>, Input)>> {
        let workspace = &self.settings.workspace;
        let Some(mut task) = Task::unclaimed(workspace, id)? else {
            return Ok(None);
        };
        match self.plan(&task) {
            Plan::Run(input) if !self.stop.is_cancelled() && task.claim(workspace)? => {
                Ok(Some((Arc::new(task), input)))
            }
            _ => Ok(None),
        }
    }

    async fn execute(self: &Arc<Self>, task: &Arc<Task>, input: Input) -> Result<Vec<u8>, Failure> {
        let (context, task) = (self.clone(), task.clone());
        let (mut command, keeper) = blocking(move || context.prepare(&task))
            .await
            .map_err(|error| Failure::NotRun(error.to_string()))?;
        command.env("SPARROW_ATTACHMENTS", input.attachments.join("\n"));
        let outcome = process::run(command, input.stdin, self.exec.timeout, &self.stop).await;
        if let Some(keeper) = keeper {
            keeper.finish().await;
        }
        outcome
    }

    fn prepare(&self, task: &Task) -> io::Result<(Command, Option<Keeper>)> {
        let (settings, id) = (&self.settings, &task.id);
        // A power cut must not undo the claim of a task that has run.
        files::sync(&settings.workspace.tasks)?;
        let mut command = hook::command_for_task(
            &self.exec.command,
            (id, &task.path, &task.text),
            &self.gateway,
        );
        command.envs(self.exec.variables.exposed());
        let keeper = Keeper::attach(
            &queue::running_stderr(&settings.workspace, id),
            &mut command,
        );
        Ok((command, keeper))
    }

    fn record(
        &self,
        task: &Task,
        outcome: &Result<Vec<u8>, Failure>,
        is_first: bool,
    ) -> io::Result<()> {
        let workspace = &self.settings.workspace;
        if is_first
            && let Err(error) = queue::keep_stderr(workspace, &task.id, outcome.as_ref().err())
        {
            warn!(
                "cannot keep the command's standard error for {}: {error}",
                task.id
            );
        }
        match outcome {
            Ok(answer) => task.answer(workspace, answer),
            Err(failure) => task.answer(workspace, failure.notice().as_bytes()),
        }
    }
}
