//! A systemd user unit.

use anyhow::ensure;

use super::Service;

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
    let program = quoted(program);
    Ok(format!(
        "\
# Save as ~/.config/systemd/user/{name}.service, then:
#   systemctl --user enable --now {name}.service
#   loginctl enable-linger    (to run while you are logged out)

[Unit]
Description=Gateway bridge ({name})

[Service]
Type=notify
ExecStart={program} run
{settings}Restart=always
RestartSec=5
# 75: another bridge holds the lock. 1: a setting needs a person. A restart helps neither.
RestartPreventExitStatus=75 1
WatchdogSec=120
# Workers that the wake hook started outlive a restart of the bridge.
KillMode=process

[Install]
WantedBy=default.target
"
    ))
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('%', "%%")
    )
}
