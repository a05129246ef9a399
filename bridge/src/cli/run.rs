//! `run`: the daemon.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env, LogSettings, Settings};
use crate::daemon::{self, Daemon, Exit, StartError};
use crate::logging::Log;
use crate::{health, hook};

/// A person must mend something first.
const REFUSED: u8 = 1;
/// `EX_UNAVAILABLE`: a supervisor restarts it quietly.
const STALLED: u8 = 69;
/// `EX_TEMPFAIL`: a supervisor must not restart it.
const HELD: u8 = 75;
/// Enough to keep a disk busy. Each costs memory, and a burst would otherwise start hundreds. A hung disk can take
/// them all, so the status file, the notify command and systemd's watchdog use none.
const DISK_THREADS: usize = 8;
/// How long exit waits for disk work that cannot be cancelled.
const LAST_DISK_WORK: Duration = Duration::from_millis(200);
/// How long exit waits for a log that is not being read: briefly at a stop, which must fit in two seconds.
const LAST_LINES_AT_STOP: Duration = Duration::from_millis(250);
const LAST_LINES_AT_FAILURE: Duration = Duration::from_secs(2);

const EXAMPLES: &str = "\
Examples:
  REMOTE_TASK_TOKEN_FILE=~/token remote-gateway-bridge
  RUST_LOG=debug REMOTE_BRIDGE_LOG_FORMAT=json remote-gateway-bridge
  REMOTE_BRIDGE_LISTEN=127.0.0.1:9464 remote-gateway-bridge    serve /healthz, /readyz and /metrics

Exit codes: 0 stopped by a signal, 1 a setting needs a person, 69 stalled, 75 another bridge is running.";

/// Run the bridge, as the environment sets it up. This is also what no command does
#[derive(clap::Args, Default)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Exit 0 in place of 75 and 1, since launchd restarts on every other code
    #[arg(long)]
    launchd: bool,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    abort_on_panic();
    let unread = env.clone();
    let log_settings = LogSettings::from_env(&mut env);
    let log = Log::start(&log_settings.clone().unwrap_or_default());
    let outcome = match log_settings {
        Ok(_) => serve(env, &log),
        Err(error) => Err(StartError::Refused(error.into())),
    };
    let code = match outcome {
        Ok(Exit::Stopped) => 0,
        Ok(Exit::Stalled) => STALLED,
        Ok(Exit::Displaced(ref holder)) | Err(StartError::Held(ref holder)) => {
            tracing::error!(
                "another bridge is running: {holder}. Stop it first, or leave the polling to it"
            );
            if outcome.is_ok() {
                // If the other has only the token, this workspace's record would call for a restart.
                refuse(&StartError::Held(holder.clone()), unread);
            }
            HELD
        }
        Err(refusal @ StartError::Refused(_)) => {
            tracing::error!("{refusal}");
            refuse(&refusal, unread);
            REFUSED
        }
    };
    log.finish(if code == 0 {
        LAST_LINES_AT_STOP
    } else {
        LAST_LINES_AT_FAILURE
    });
    ExitCode::from(if args.launchd && [HELD, REFUSED].contains(&code) {
        0
    } else {
        code
    })
}

fn refuse(why: &StartError, mut env: Env) {
    if let Some(workspace) = config::refused_workspace(&mut env) {
        let (command, secrets) = (
            config::notify(&mut env).ok().flatten(),
            hook::secrets_in(env),
        );
        let notify = command.as_ref().map(|command| (command, &secrets));
        daemon::refuse(&workspace, &why.to_string(), notify, SystemClock.now());
    }
}

fn serve(env: Env, log: &Log) -> Result<Exit, StartError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(DISK_THREADS)
        .build()
        .context("cannot start the runtime")?;
    let exit = runtime.block_on(async {
        // Before the locks are taken, so that no signal ends the process while it holds them.
        let stop = stop_signal().context("cannot listen for signals")?;
        Ok(start(env, log).await?.run(stop).await)
    });
    runtime.shutdown_timeout(LAST_DISK_WORK);
    exit
}

/// The locks come first, so that a second instance touches neither the holder's log nor its port.
async fn start(mut env: Env, log: &Log) -> Result<Daemon, StartError> {
    let locked = Settings::from_env(&mut env)
        .map_err(|error| StartError::Refused(error.into()))
        .and_then(|settings| {
            let Settings {
                supervised, listen, ..
            } = settings;
            let (workspace, url) = (settings.workspace.clone(), settings.credential.url.clone());
            let daemon = Daemon::start(settings, Arc::new(SystemClock))?;
            if !supervised {
                log.copy_to_file(&workspace);
            }
            Ok((daemon, workspace, url, listen))
        });
    config::review(&mut env);
    env.warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    let (daemon, workspace, url, listen) = locked?;

    if let Some(address) = listen {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address} (set REMOTE_BRIDGE_LISTEN to a free port here)")
        })?;
        tracing::info!(
            "serving health and metrics at http://{}",
            listener.local_addr().unwrap_or(address)
        );
        tokio::spawn(health::serve(listener, daemon.observer()));
    }
    #[cfg(target_os = "linux")]
    tokio::spawn(health::systemd::notify(daemon.observer()));
    tracing::info!("polling {url} for tasks in {}", workspace.tasks.display());
    Ok(daemon)
}

/// A half-dead bridge would go on reading alive. The workspace's profile aborts too, but a package does not carry that.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
