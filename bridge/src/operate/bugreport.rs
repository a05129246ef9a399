//! A report that a user can publish. It reads no task, result or hook output, and every line passes one censor.

use std::io;
use std::path::Path;

use gateway_bridge_core::text::redact::redact;
use serde::Serialize;
use serde_json::Value;

use super::doctor;
use super::standing::Standing;
use super::terminal::{Palette, inert};
use super::timeline::Timeline;
use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::gateway::Secrets;
use crate::os::files;
use crate::workspace::{Workspace, history};

const HISTORY_LINES: usize = 50;
const LOG_LINES: usize = 100;
const LOG_BYTES: u64 = 256 << 10;
/// What an approval code follows wherever it is put in words, in the log's past lines too.
const BEFORE_CODE: &str = "relink approve ";
const HIDDEN: &str = "(hidden)";

/// Each part as its lines.
#[derive(Serialize)]
pub struct Report {
    version: Vec<String>,
    status: Vec<String>,
    doctor: Vec<String>,
    history: Vec<String>,
    log: Vec<String>,
}

struct Censor {
    secrets: Secrets,
    home: Option<String>,
}

impl Report {
    pub async fn gather(env: Env) -> Self {
        let mut censor = Censor {
            secrets: Secrets::from_iter(config::secrets_in_reach(&env)),
            home: env
                .home()
                .map(|home| home.join("").display().to_string())
                .filter(|home| home.len() > 1),
        };
        let (mut status, mut history, mut log) = <(String, String, String)>::default();
        if let Ok(workspace) = config::workspace(&mut env.clone()) {
            let now = SystemClock.unix_now();
            let standing = Standing::read(&workspace, now);
            if let Some(code) = &standing.approval_code {
                censor.secrets.add(&code.as_str().into());
            }
            status = standing.render(Palette::PLAIN, now as u64);
            history = recent_history(&workspace, &standing, now as u64);
            log = recent_log(&workspace);
        }
        let system = rustix::system::uname();
        let version = format!(
            "remote-gateway-bridge {}\n{} {} {}",
            env!("CARGO_PKG_VERSION"),
            system.sysname().to_string_lossy(),
            system.release().to_string_lossy(),
            std::env::consts::ARCH
        );
        let doctor = doctor::examine(env, doctor::Scope::All)
            .await
            .render(Palette::PLAIN);
        let [version, status, doctor, history, log] = [version, status, doctor, history, log]
            .map(|text| text.lines().map(|line| censor.pass(line)).collect());
        Self {
            version,
            status,
            doctor,
            history,
            log,
        }
    }

    /// Each part is indented code, where nothing is markup.
    pub fn to_markdown(&self) -> String {
        let mut text =
            "## Bug report\n\nWhat I did, what I expected, and what happened:\n".to_owned();
        for (title, lines) in [
            ("Version", &self.version),
            ("Status", &self.status),
            ("Settings and checks", &self.doctor),
            ("History", &self.history),
            ("Recent log", &self.log),
        ] {
            if !lines.is_empty() {
                text += &format!("\n### {title}\n\n");
                text.extend(
                    lines
                        .iter()
                        .map(|line| format!("    {line}").trim_end().to_owned() + "\n"),
                );
            }
        }
        text
    }
}

impl Censor {
    fn pass(&self, line: &str) -> String {
        let mut parts = line.split(BEFORE_CODE);
        let mut line = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            line.extend([
                BEFORE_CODE,
                HIDDEN,
                part.trim_start_matches(|letter: char| letter != '`'),
            ]);
        }
        let line = redact(&self.secrets.hide(line)).0.into_owned();
        inert(
            &self
                .home
                .iter()
                .fold(line, |line, home| line.replace(home, "~/")),
        )
    }
}

fn recent_history(workspace: &Workspace, standing: &Standing, now: u64) -> String {
    match history::read(workspace) {
        Ok(mut changes) => {
            changes.drain(..changes.len().saturating_sub(HISTORY_LINES));
            Timeline::new(changes, standing, now).render(Palette::PLAIN)
        }
        Err(error) => format!("It cannot be read: {error}"),
    }
}

fn recent_log(workspace: &Workspace) -> String {
    let path = workspace.log_file();
    let text = end_of(&path.with_added_extension("1")).unwrap_or_default()
        + &end_of(&path).unwrap_or_default();
    let lines: Vec<_> = text.lines().filter_map(own_line).collect();
    if lines.is_empty() {
        return format!(
            "{} has none of this program's lines. Under a supervisor, the supervisor keeps them.",
            path.display()
        );
    }
    lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
}

fn end_of(path: &Path) -> io::Result<String> {
    Ok(files::read_end(files::open_regular(path)?, LOG_BYTES)? + "\n")
}

/// A line that this program wrote. The Python bridge uses the same file, and makes no promise of what it logs.
fn own_line(line: &str) -> Option<String> {
    let line = match serde_json::from_str::<Value>(line) {
        Ok(json) => format!(
            "{} {} {}",
            json["timestamp"].as_str()?,
            json["level"].as_str()?,
            json["message"].as_str()?
        ),
        Err(_) => line.to_owned(),
    };
    let mut words = line.split_whitespace();
    words.next()?.parse::<jiff::Timestamp>().ok()?;
    words
        .next()
        .filter(|level| ["ERROR", "WARN", "INFO", "DEBUG", "TRACE"].contains(level))?;
    // The log quotes what someone else chose, such as a file's name or an id that is no id. A quoted field is our own.
    let fields = line.rfind(" state=\"").unwrap_or(line.len());
    Some(
        match (line[..fields].find('"'), line[..fields].rfind('"')) {
            (Some(first), Some(last)) => format!("{}{HIDDEN}{}", &line[..first], &line[last + 1..]),
            _ => line,
        },
    )
}
