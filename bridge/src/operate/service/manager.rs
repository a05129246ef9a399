//! Puts a definition where its manager looks, and has the manager start or stop it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::{Service, launchd, systemd};
use crate::config::Env;
use crate::os::{child, files};

/// launchd refuses to load a job for a moment after it was told to unload it.
const LOAD_TRIES: usize = 10;
const BETWEEN_TRIES: Duration = Duration::from_millis(500);

/// A service manager.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    /// The one that this system has.
    pub const NATIVE: Self = if cfg!(target_os = "macos") {
        Self::Launchd
    } else {
        Self::Systemd
    };

    pub fn definition(self, service: &Service) -> anyhow::Result<String> {
        match self {
            Self::Systemd => systemd::unit(service),
            Self::Launchd => Ok(launchd::plist(service)),
        }
    }

    /// Where the definition of the service with this name belongs.
    pub fn file(self, env: &Env, name: &str) -> anyhow::Result<PathBuf> {
        match self {
            Self::Systemd => {
                (env.config_home()).map(|root| root.join(format!("systemd/user/{name}.service")))
            }
            Self::Launchd => {
                (env.home()).map(|home| home.join(format!("Library/LaunchAgents/{name}.plist")))
            }
        }
        .context("there is no home directory: set HOME")
    }

    /// Where to read why a service did not start.
    pub fn log(self, service: &Service) -> String {
        match self {
            Self::Systemd => format!("`journalctl --user -u {}.service`", service.name),
            Self::Launchd => format!(
                "{} or `launchctl print {}`",
                service.error_log.as_deref().unwrap_or("its log"),
                job(&service.name)
            ),
        }
    }

    /// Writes, enables and starts it. One that runs is restarted with the new definition. False if the manager already
    /// knows that the bridge did not start.
    pub fn install(self, service: &Service, file: &Path) -> anyhow::Result<bool> {
        let (name, definition) = (&service.name, self.definition(service)?);
        let write = || files::replace_durably(file, definition.as_bytes()).map_err(files::at(file));
        match self {
            Self::Systemd => {
                let unit = format!("{name}.service");
                systemctl(&["daemon-reload"]).context(
                    "cannot reach this user's systemd. Log in as the user, not through su or sudo; or print the unit \
                     with `service systemd`",
                )?;
                write()?;
                systemctl(&["daemon-reload"])?;
                systemctl(&["enable", &unit])?;
                // After several quick starts systemd refuses another. This fails for a unit that has not failed.
                let _ = systemctl(&["reset-failed", &unit]);
                Ok(systemctl(&["restart", &unit]).is_ok())
            }
            Self::Launchd => {
                if let Some(logs) = service
                    .error_log
                    .as_deref()
                    .and_then(|log| Path::new(log).parent())
                {
                    files::make_directory(logs).map_err(files::at(logs))?;
                }
                write()?;
                launchctl(&["print", &domain()]).with_context(|| {
                    format!(
                        "{name} is installed, but this user is not logged in on the Mac's screen, and launchd runs it \
                         only then. It starts at the next such login. For a Mac with no screen, turn on automatic login"
                    )
                })?;
                unload(name)?;
                launchctl(&["enable", &job(name)])?;
                let load = || launchctl(&["bootstrap", &domain(), &file.to_string_lossy()]);
                for _ in 1..LOAD_TRIES {
                    if load().is_ok() {
                        return Ok(true);
                    }
                    std::thread::sleep(BETWEEN_TRIES);
                }
                load().map(|()| true).context("the job is installed, but did not load. It will at the next login on this Mac's screen")
            }
        }
    }

    /// Stops, disables and removes it. False if there is no such file: the manager is then not asked, since a service
    /// of the same name would be some other home's.
    pub fn uninstall(self, name: &str, file: &Path) -> anyhow::Result<bool> {
        if file.symlink_metadata().is_err() {
            return Ok(false);
        }
        match self {
            Self::Systemd => {
                let unit = format!("{name}.service");
                systemctl(&["disable", "--now", &unit])?;
                // This fails for a unit that has not.
                let _ = systemctl(&["reset-failed", &unit]);
                files::remove_if_present(file)?;
                systemctl(&["daemon-reload"])?;
            }
            Self::Launchd => {
                unload(name)?;
                files::remove_if_present(file)?;
            }
        }
        Ok(true)
    }
}

fn unload(name: &str) -> anyhow::Result<()> {
    let is_loaded = || launchctl(&["print", &job(name)]).is_ok();
    match launchctl(&["bootout", &job(name)]) {
        Err(error) if is_loaded() => Err(error),
        _ => Ok(()),
    }
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn job(name: &str) -> String {
    format!("{}/{name}", domain())
}

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    call("systemctl", &[&["--user"], arguments].concat())
}

fn launchctl(arguments: &[&str]) -> anyhow::Result<()> {
    call("launchctl", arguments)
}

fn call(program: &str, arguments: &[&str]) -> anyhow::Result<()> {
    let mut command = child::command(program);
    command.args(arguments);
    let output = child::output(command).with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
