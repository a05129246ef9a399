//! Tries everything that the daemon depends on, without polling and without disturbing one that runs.

mod commands;
mod ledger;
mod local;
mod network;
mod notify;
mod service;
mod shims;

use secrecy::ExposeSecret;
use serde::Serialize;

use super::standing::Standing;
use super::terminal::{Palette, Tone, has_word, inert};
use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env, LogSettings, Reading, Settings};

/// What was found.
#[derive(Serialize)]
pub struct Findings {
    /// Whether every check passed.
    pub ok: bool,
    settings: Vec<Reading>,
    warnings: Vec<String>,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    outcome: Outcome,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Pass,
    Fail,
    /// An earlier failure is in its way.
    Skipped,
}

/// What is examined.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Whether a bridge could work with these settings.
    Settings,
    /// That, and how the bridge is doing.
    All,
}

/// Makes at most one request, which leases nothing, and one more for an installed service.
pub async fn examine(mut env: Env, scope: Scope) -> Findings {
    let settings = Settings::from_env(&mut env)
        .and_then(|settings| LogSettings::from_env(&mut env).map(|_| settings));
    let workspace = config::workspace(&mut env.clone()).ok();
    let standing = workspace
        .as_ref()
        .map(|workspace| Standing::read(workspace, SystemClock.unix_now()));

    config::warn_of_mistakes(&mut env);

    let mut checks = vec![match &settings {
        Ok(_) => Check::pass("settings", "all can be used"),
        Err(error) => Check::fail(
            "settings",
            error,
            "The bridge does not start until that is mended.",
        ),
    }];
    checks.push(
        workspace
            .as_ref()
            .map_or(Check::skipped("directories"), local::directories),
    );
    let exec = settings
        .as_ref()
        .ok()
        .and_then(|settings| settings.exec.as_ref());
    checks.extend(exec.map(commands::check_agent));
    match (&settings, &standing) {
        (Ok(settings), Some(standing)) => {
            checks.push(local::lock(settings));
            checks.extend(local::tier_map(settings));
            checks.extend(local::stamp(&settings.workspace));
            checks.extend(
                settings.notify.as_ref().map(|command| {
                    commands::check("notify_command", "REMOTE_BRIDGE_NOTIFY", command)
                }),
            );
            checks.extend(
                (settings.health_command.as_ref())
                    .map(|hook| commands::check("health", "REMOTE_HEALTH_COMMAND", hook)),
            );
            env.warnings.extend(local::unread_tier_map(settings));
            checks.extend(
                settings
                    .hook
                    .as_ref()
                    .map(|hook| commands::check("hook", "REMOTE_TASK_ON_TASK", hook)),
            );
            checks.extend(
                settings
                    .listen
                    .map(|address| local::listener(address, standing)),
            );
            checks.extend(network::checks(settings, standing).await);
        }
        _ => checks.extend(
            ["lock"]
                .into_iter()
                .chain(network::NAMES)
                .map(Check::skipped),
        ),
    }
    if scope == Scope::All {
        env.warnings
            .extend(settings.as_ref().ok().and_then(local::unknown_agent));
        checks.extend(workspace.as_ref().and_then(ledger::check));
        checks.extend(shims::checks(&mut env, workspace.as_ref()));
        // A host that starts the bridge is not served by a service of the same name.
        if let (Some(workspace), Some(standing), None) =
            (&workspace, &standing, config::host::entrypoint(&mut env))
        {
            checks.extend(service::check(&mut env, workspace, standing));
        }
        checks.push(
            standing
                .as_ref()
                .map_or(Check::skipped("bridge"), |standing| {
                    local::bridge(standing, settings.as_ref().ok())
                }),
        );
    }

    if let Ok(settings) = &settings {
        // The token may have been pasted into some other variable too.
        let secret = settings.credential.secret.expose_secret();
        for reading in env
            .readings
            .iter_mut()
            .filter(|reading| has_word(&reading.value, secret))
        {
            reading.value = "(hidden)".to_owned();
        }
    }
    let ok = checks.iter().all(|check| check.outcome == Outcome::Pass);
    Findings {
        ok,
        settings: env.readings,
        warnings: env.warnings,
        checks,
    }
}

impl Findings {
    pub fn render(&self, palette: Palette) -> String {
        let mut text = "Settings\n".to_owned();
        for Reading {
            name,
            value,
            origin,
        } in &self.settings
        {
            text += &format!("  {name:<30} {}  ({})\n", inert(value), inert(origin));
        }
        text + &self.render_checks(palette)
    }

    /// Whether the gateway took the token.
    pub fn accepts_token(&self) -> bool {
        self.credential_is(Outcome::Pass)
    }

    /// Whether the gateway refused it. One that was not reached has done neither.
    pub fn rejects_token(&self) -> bool {
        self.credential_is(Outcome::Fail)
    }

    fn credential_is(&self, outcome: Outcome) -> bool {
        (self.checks.iter()).any(|check| check.name == "credential" && check.outcome == outcome)
    }

    /// Without the settings.
    pub fn render_checks(&self, palette: Palette) -> String {
        let mut text = "\nChecks\n".to_owned();
        for Check {
            name,
            outcome,
            detail,
            fix,
        } in &self.checks
        {
            let word = match outcome {
                Outcome::Pass => palette.paint(Tone::Good, "pass"),
                Outcome::Fail => palette.paint(Tone::Bad, "FAIL"),
                Outcome::Skipped => palette.paint(Tone::Unsure, "skip"),
            };
            text += &format!("  {word}  {name:<12} {}\n", inert(detail));
            text.extend(
                fix.iter()
                    .map(|fix| format!("        {:<12} {}\n", "fix:", inert(fix))),
            );
        }
        if !self.warnings.is_empty() {
            text += "\nProbably not meant\n";
        }
        for warning in &self.warnings {
            text += &format!(
                "  {} {}\n",
                palette.paint(Tone::Unsure, "warning:"),
                inert(warning)
            );
        }
        text
    }
}

impl Check {
    fn pass(name: &'static str, detail: impl ToString) -> Self {
        Self {
            name,
            outcome: Outcome::Pass,
            detail: detail.to_string(),
            fix: None,
        }
    }

    fn fail(name: &'static str, detail: impl ToString, fix: impl ToString) -> Self {
        Self {
            name,
            outcome: Outcome::Fail,
            detail: detail.to_string(),
            fix: Some(fix.to_string()),
        }
    }

    fn skipped(name: &'static str) -> Self {
        Self {
            outcome: Outcome::Skipped,
            ..Self::pass(name, "not tried")
        }
    }
}
