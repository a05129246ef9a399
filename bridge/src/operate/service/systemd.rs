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
# Workers inherit all of this, so nothing here limits files or the network. With the first, sudo does not work.
NoNewPrivileges=yes
LockPersonality=yes
RestrictRealtime=yes
# A core dump would hold the token.
LimitCORE=0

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
