//! `run`: the daemon.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::pause::Pause;
use super::{boot, exec, launchd};
use crate::clock::{Clock, SystemClock};
use crate::config::exec::Exec;
use crate::config::{self, Env, LogSettings, Settings};
use crate::daemon::{self, Daemon, Exit, Launch, StartError};
use crate::gateway::Secrets;
use crate::health;
use crate::logging::Log;

/// A person must mend something first.
const REFUSED: u8 = 1;
/// `EX_UNAVAILABLE`: a supervisor restarts it quietly.
const UNAVAILABLE: u8 = 69;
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
  remote-gateway-bridge run --acp claude          hold conversations with Claude Code, in this directory
  remote-gateway-bridge run --exec ./answer.sh    answer the owner's messages with a command
  REMOTE_TASK_TOKEN_FILE=~/token remote-gateway-bridge
  RUST_LOG=debug REMOTE_BRIDGE_LOG_FORMAT=json remote-gateway-bridge
  REMOTE_BRIDGE_LISTEN=127.0.0.1:9464 remote-gateway-bridge    serve /healthz, /readyz and /metrics

Exit codes: 0 stopped by a signal, 1 a setting needs a person, 69 a restart may help, 75 another bridge is running.";

/// Run the bridge, as the environment sets it up. This is also what no command does
#[derive(clap::Args, Default)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Exit 0 in place of 75 and 1, and 143 in place of 0, since launchd restarts on every code but 0
    #[arg(long)]
    launchd: bool,
    #[command(flatten)]
    exec: exec::Flags,
}

pub fn run(args: Args, mut env: Env) -> ExitCode {
    abort_on_panic();
    crate::os::memory::keep_heap_small();
    args.exec.apply(&mut env);
    let unread = env.clone();
    let has_restarter = env.peek("SUTANDO_BRIDGE_RESTART_OWNER").is_some();
    let is_hosts_job = config::host::is_launchd_job(&mut env);
    let pause = config::seat::is_on(&mut env).then(Pause::prepare);
    let log_settings = LogSettings::from_env(&mut env);
    let log = Log::start(&log_settings.clone().unwrap_or_default());
    if args.launchd {
        launchd::cap_error_log();
        launchd::log_panics(log.clone());
    }
    let outcome = match log_settings {
        Ok(_) => serve(env, &log, args.launchd),
        Err(error) => Err(StartError::Refused(error.into())),
    };
    log.set_file_only(false);
    let may_pass =
        matches!(&outcome, Err(StartError::Refused(why)) if has_restarter && boot::may_pass(why));
    let code = match outcome {
        Ok(Exit::Stopped) => 0,
        Ok(Exit::Stalled) => UNAVAILABLE,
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
            if args.launchd
                && let Some(workspace) = config::refused_workspace(&mut unread.clone())
            {
                log.copy_to_file(&workspace);
            }
            tracing::error!("{refusal}");
            refuse(&refusal, unread);
            if may_pass { UNAVAILABLE } else { REFUSED }
        }
    };
    if let (REFUSED, Some(Ok(pause))) = (code, pause) {
        pause.wait();
    }
    log.finish(if code == 0 {
        LAST_LINES_AT_STOP
    } else {
        LAST_LINES_AT_FAILURE
    });
    ExitCode::from(if args.launchd {
        launchd::exit_code(code, [HELD, REFUSED].contains(&code))
    } else if is_hosts_job {
        // sutando counts on that job to try a refused start again, as it does with its own bridge.
        launchd::exit_code(code, code == HELD)
    } else {
        code
    })
}

fn refuse(why: &StartError, mut env: Env) {
    if let Some(workspace) = config::refused_workspace(&mut env) {
        let launch = Launch {
            entrypoint: config::host::entrypoint(&mut env),
            host_label: config::host::label(&mut env),
        };
        let (command, secrets) = (
            config::notify(&mut env).ok().flatten(),
            Secrets::from_iter(config::secrets_in_reach(&env)),
        );
        let notify = command.as_ref().map(|command| (command, &secrets));
        daemon::refuse(
            &workspace,
            &launch,
            &why.to_string(),
            notify,
            SystemClock.now(),
        );
    }
}

fn serve(env: Env, log: &Log, is_launchd: bool) -> Result<Exit, StartError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(DISK_THREADS)
        .build()
        .context("cannot start the runtime")?;
    let exit = runtime.block_on(async {
        // Before the locks are taken, so that no signal ends the process while it holds them.
        let stop = stop_signal().context("cannot listen for signals")?;
        let daemon = start(env, log, is_launchd).await?;
        log.set_file_only(is_launchd);
        Ok(daemon.run(stop).await)
    });
    runtime.shutdown_timeout(LAST_DISK_WORK);
    exit
}

/// The locks come first, so that a second instance touches neither the holder's log nor its port.
async fn start(mut env: Env, log: &Log, is_launchd: bool) -> Result<Daemon, StartError> {
    let is_service = is_launchd || env.peek("SUTANDO_BRIDGE_RESTART_OWNER").is_some();
    let locked = Settings::from_env(&mut env)
        .and_then(|settings| {
            match settings.exec.as_ref().map_or(Ok(()), Exec::require) {
                // Nobody is there to read a refusal, and the program may come back, as after an upgrade.
                Err(missing) if is_service => env.warnings.push(missing.to_string()),
                found => found?,
            }
            Ok(settings)
        })
        .map_err(|error| StartError::Refused(boot::refusal(error, &env)))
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
    config::warn_of_mistakes(&mut env);
    env.warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    let (daemon, workspace, url, listen) = locked?;

    if let Some(address) = listen {
        let (listener, observer) = (boot::listen(address).await?, daemon.observer());
        tokio::spawn(async move { health::serve(listener.await, observer).await });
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
