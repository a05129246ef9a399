//! `run`: the daemon.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env, Settings};
use crate::daemon::{self, Daemon, Exit, StartError};

/// `EX_UNAVAILABLE`: a supervisor restarts it quietly.
const STALLED: u8 = 69;
/// `EX_TEMPFAIL`: a supervisor must not restart it.
const HELD: u8 = 75;
/// Enough to keep a disk busy. Each costs memory, and a burst would otherwise start hundreds.
const DISK_THREADS: usize = 8;
/// How long exit waits for disk work that cannot be cancelled.
const LAST_DISK_WORK: Duration = Duration::from_millis(200);

/// Run the bridge, as the environment sets it up. This is also what no command does.
#[derive(clap::Args, Default)]
pub struct Args {}

pub fn run(_: Args) -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    match serve() {
        Ok(Exit::Stopped) => ExitCode::SUCCESS,
        Ok(Exit::Stalled) => ExitCode::from(STALLED),
        Ok(Exit::Displaced(holder)) | Err(StartError::Held(holder)) => {
            tracing::error!("another bridge is running: {holder}. Stop it first, or leave the polling to it");
            ExitCode::from(HELD)
        }
        Err(refusal @ StartError::Refused(_)) => {
            tracing::error!("{refusal}");
            if let Ok(workspace) = config::workspace(&mut Env::of_process()) {
                daemon::report_refusal(&workspace, &refusal.to_string(), SystemClock.now());
            }
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<Exit, StartError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(DISK_THREADS)
        .build()
        .context("cannot start the runtime")?;
    let exit = runtime.block_on(async {
        // Before the locks are taken, so that no signal ends the process while it holds them.
        let stop = stop_signal().context("cannot listen for signals")?;
        let mut env = Env::of_process();
        let settings = Settings::from_env(&mut env);
        env.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let settings = settings.map_err(anyhow::Error::from)?;
        tracing::info!("polling {} for tasks in {}", settings.credential.url, settings.workspace.tasks.display());
        Ok(Daemon::start(settings, Arc::new(SystemClock))?.run(stop).await)
    });
    runtime.shutdown_timeout(LAST_DISK_WORK);
    exit
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
