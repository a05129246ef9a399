//! A launchd agent's property list.

use super::{Installed, Service};

/// What launchd gives a job that sets none.
const DEFAULT_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";

/// launchd caps no log, so `SUTANDO_SUPERVISED` stays unset and the bridge keeps its own.
pub fn plist(service: &Service) -> String {
    let (name, program) = (&service.name, escaped(&service.program));
    let variables: String = service
        .variables_and(&[("SUTANDO_BRIDGE_RESTART_OWNER", "launchd")])
        .map(|(name, value)| format!("    <key>{name}</key><string>{}</string>\n", escaped(value)))
        .collect();
    let mut keys: String = [
        ("WorkingDirectory", &service.directory),
        ("StandardErrorPath", &service.error_log),
    ]
    .iter()
    .filter_map(|(key, path)| {
        Some(format!(
            "  <key>{key}</key><string>{}</string>\n",
            escaped(path.as_ref()?)
        ))
    })
    .collect();
    if !service.is_shared {
        keys += &format!("  <key>Umask</key><integer>{}</integer>\n", 0o077);
    }
    let agent: String = (service.agent.iter())
        .map(|agent| format!("    <string>--agent</string>\n    <string>{agent}</string>\n"))
        .collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- Save it in ~/Library/LaunchAgents, and load it with: launchctl bootstrap gui/$UID FILE -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array>
    <string>{program}</string>
    <string>run</string>
{agent}    <!-- launchd restarts on any exit code but 0. With this, the code is 0 only where no restart would help. -->
    <string>--launchd</string>
  </array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
{keys}  <!-- With any other type, launchd throttles the CPU and disk of the job, and so of the agent's builds. -->
  <key>ProcessType</key><string>Interactive</string>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key>
  <dict>
    <key>SuccessfulExit</key><false/>
  </dict>
</dict>
</plist>
"#
    )
}

/// Reads what [`plist`] writes, however it has since been indented or reordered.
pub fn read(text: &str) -> Installed {
    let mut job = Installed {
        command: Vec::new(),
        directory: "/".into(),
        variables: [("PATH".to_owned(), DEFAULT_PATH.to_owned())].into(),
    };
    let (mut key, mut is_in_variables) = (String::new(), false);
    for (tag, content) in text.split('<').filter_map(|part| part.split_once('>')) {
        let content = content
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&");
        match tag {
            "key" => key = content,
            "dict" | "/dict" => is_in_variables = tag == "dict" && key == "EnvironmentVariables",
            "string" if is_in_variables => drop(job.variables.insert(key.clone(), content)),
            "string" if key == "ProgramArguments" => job.command.push(content),
            "string" if key == "WorkingDirectory" => job.directory = content.into(),
            _ => {}
        }
    }
    job
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
