//! The gateway as up or down, for `state` and `watch`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::gateway::{self, Reason, Verdict};
use crate::process::{self, Patience};

const SEARCH_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Bridge {
    /// With no gateway-status.json, look for a process of DIR/engine/runtime/python instead of
    /// remote-gateway-bridge
    // Not a path, which clap refuses when empty: launch lines pass an unset variable here.
    #[arg(long, value_name = "DIR")]
    app_data: Option<OsString>,
    /// This host has no bridge: never report gateway-down
    #[arg(long)]
    no_gateway: bool,
}

impl Bridge {
    pub fn is_up(&self, status_file: &Path, now: f64, stop: &Arc<AtomicBool>) -> bool {
        if self.no_gateway {
            return true;
        }
        let found = gateway::check(status_file, now);
        // A frozen bridge is in the process list too, so only one too old to write a file is sought there.
        found.verdict == Verdict::Alive
            || (found.reason == Reason::Missing && self.is_in_process_list(stop))
    }

    fn is_in_process_list(&self, stop: &Arc<AtomicBool>) -> bool {
        let patience = Patience {
            timeout: SEARCH_TIMEOUT,
            stop: Arc::clone(stop),
        };
        let found = process::run(
            Command::new("pgrep").args(["-f", "--", &self.pattern()]),
            &patience,
        );
        // This program's own path may well hold the bridge's name.
        let own = std::process::id().to_string();
        found.is_ok_and(|found| {
            found.status.success()
                && String::from_utf8_lossy(&found.stdout)
                    .lines()
                    .any(|id| id != own)
        })
    }

    /// The text to find in a command line, as the regular expression that pgrep takes.
    fn pattern(&self) -> String {
        let Some(directory) = self
            .app_data
            .as_ref()
            .filter(|directory| !directory.is_empty())
        else {
            return "remote-gateway-bridge".to_owned();
        };
        let path = Path::new(directory).join("engine/runtime/python");
        let escaped = |c| {
            r"\.[()*+?{|^$"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        };
        path.to_string_lossy().chars().flat_map(escaped).collect()
    }
}
