//! A systemd user unit.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;

use super::{Installed, Service};
use crate::config::env_file::EnvFile;

/// What a user's manager gives a unit that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn unit(service: &Service) -> anyhow::Result<String> {
    let Service { name, program, .. } = service;
    ensure!(
        !program.contains(['"', '\'', '\\']),
        "systemd runs no program with a quote or backslash in its path: move {program}"
    );
    // The journal keeps the log.
    let own = [
        ("SUTANDO_BRIDGE_RESTART_OWNER", "systemd"),
        ("SUTANDO_SUPERVISED", "1"),
    ];
    let mut settings: String = service
        .variables_and(&own)
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    // This setting takes no quotes. The slash keeps a last backslash from joining two lines.
    settings.extend(
        service
            .directory
            .iter()
            .map(|path| format!("WorkingDirectory={}/\n", path.replace('%', "%%"))),
    );
    if !service.is_shared {
        settings += "UMask=0077\n";
    }
    let program = quoted(program);
    let agent = service
        .agent
        .as_ref()
        .map(|agent| format!(" --agent {agent}"))
        .unwrap_or_default();
    Ok(format!(
        "\
# Save as ~/.config/systemd/user/{name}.service, then:
#   systemctl --user enable --now {name}.service
#   loginctl enable-linger    (to run while you are logged out)

[Unit]
Description=Gateway bridge ({name})

[Service]
Type=notify
ExecStart={program} run{agent}
{settings}Restart=always
RestartSec=5
# 75: another bridge holds the lock. 1: a setting needs a person. A restart helps neither.
RestartPreventExitStatus=75 1
WatchdogSec=120
# Workers that the wake hook started outlive a restart of the bridge.
KillMode=process
# A worker that runs out of memory must not take the bridge with it.
OOMPolicy=continue
# The agent inherits every limit, so there is no NoNewPrivileges, nor any option that implies it: with one, a rootless
# container cannot map its users.
# A core dump would hold the token.
LimitCORE=0

[Install]
WantedBy=default.target
"
    ))
}

/// Reads what [`unit()`] writes, followed by its drop-ins.
pub fn read(text: &str, home: &Path) -> Installed {
    let mut unit = Installed {
        directory: home.to_owned(),
        ..Installed::default()
    };
    let mut from_files = BTreeMap::new();
    for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let parts = value.trim().split("%%");
        let value =
            Vec::from_iter(parts.map(|part| part.replace("%h", &home.to_string_lossy()))).join("%");
        let words = shell_words::split(&value).unwrap_or_default();
        let path = Path::new(value.trim_start_matches('-'));
        match key.trim() {
            "ExecStart" => unit.command = words,
            "WorkingDirectory" if path.is_absolute() => unit.directory = path.to_owned(),
            "WorkingDirectory" => unit.directory = home.to_owned(),
            "Environment" if words.is_empty() => unit.variables.clear(),
            "Environment" => {
                let pairs = words.iter().filter_map(|word| word.split_once('='));
                (unit.variables).extend(pairs.map(|(name, value)| (name.into(), value.into())));
            }
            "EnvironmentFile" => {
                let file = EnvFile::read(path).ok().flatten().unwrap_or_default();
                let value = |name| file.get(&[name]).unwrap_or_default().to_owned();
                from_files.extend(file.names().map(|name| (name.to_owned(), value(name))));
            }
            _ => {}
        }
    }
    // systemd lets a file win, wherever it is named.
    unit.variables.append(&mut from_files);
    (unit.variables.entry("PATH".to_owned())).or_insert(DEFAULT_PATH.to_owned());
    unit
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('%', "%%")
    )
}
