//! Asks the operating system about processes. Linux has `/proc`, and elsewhere `ps` and `lsof` are run.

#[cfg(target_os = "linux")]
mod by_procfs;
#[cfg(any(test, not(target_os = "linux")))]
mod by_ps;
mod entry;

use std::env;
use std::path::PathBuf;

#[cfg(target_os = "linux")]
use by_procfs as source;
#[cfg(not(target_os = "linux"))]
use by_ps as source;
pub use entry::Process;

use crate::process::Patience;
use crate::tmux::Terminal;

/// Whatever cannot be learned is answered as nothing.
pub struct System<'a>(pub &'a Patience);

impl System<'_> {
    /// The processes on a pane's terminal.
    pub fn processes(&self, terminal: &Terminal) -> Vec<Process> {
        source::processes(terminal, self.0).unwrap_or_default()
    }

    pub fn open_files(&self, pid: u32) -> Vec<PathBuf> {
        source::open_files(pid, self.0).unwrap_or_default()
    }

    /// The directory that the process's `variable` names, or else `name` in its home, or in ours.
    pub fn config_directory(&self, pid: u32, variable: &str, name: &str) -> Option<PathBuf> {
        let environment = source::environment(pid, self.0).unwrap_or_default();
        let value = |variable: &str| {
            let mut values = environment
                .iter()
                .filter_map(|entry| entry.strip_prefix(variable)?.strip_prefix('='));
            values.rfind(|value| !value.is_empty()).map(PathBuf::from)
        };
        value(variable).or_else(|| Some(value("HOME").or_else(env::home_dir)?.join(name)))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;
    use std::time::Duration;
    use std::{fs, thread};

    use super::*;

    /// macOS cannot be run here, but its way of asking can.
    #[test]
    #[ignore = "needs tmux, ps and lsof"]
    fn ps_and_lsof_tell_what_procfs_does() {
        let directory = tempfile::tempdir().unwrap();
        let (socket, held) = (
            directory.path().join("tmux"),
            directory.path().join("a file"),
        );
        fs::write(&held, "").unwrap();
        let script = format!(
            "export PLACE='/my own/claude' NEXT=x; exec cat 7<'{}'",
            held.display()
        );
        let tmux = |args: &[&str]| {
            let output = Command::new("tmux")
                .args(["-f", "/dev/null", "-S"])
                .arg(&socket)
                .args(args)
                .output();
            String::from_utf8(output.unwrap().stdout).unwrap()
        };
        let pane = tmux(&[
            "new-session",
            "-dP",
            "-F",
            "#{pane_pid} #{pane_tty}",
            "sh",
            "-c",
            &script,
        ]);
        let (pid, tty) = pane.trim().split_once(' ').unwrap();
        let terminal = Terminal {
            pid: pid.parse().unwrap(),
            tty: tty.to_owned(),
            ..Terminal::default()
        };
        let patience = Patience::new(Duration::from_secs(60));
        let expected = (0..6000).find_map(|_| {
            thread::sleep(Duration::from_millis(10));
            by_procfs::processes(&terminal, &patience)?
                .pop()
                .filter(|found| found.args == ["cat"] && found.is_asleep())
        });
        let found = by_ps::processes(&terminal, &patience);
        let files = by_ps::open_files(terminal.pid, &patience);
        let environment = by_ps::environment(terminal.pid, &patience);
        tmux(&["kill-server"]);

        let (expected, found) = (expected.unwrap(), found.unwrap().remove(0));
        assert!((found.started - expected.started).abs() < 2.0);
        let start_mark = expected.start_mark.clone();
        assert_eq!(
            Process {
                started: expected.started,
                start_mark,
                ..found
            },
            expected
        );
        assert!(files.unwrap().contains(&held));
        assert!(
            environment
                .unwrap()
                .contains(&"PLACE=/my own/claude".to_owned())
        );
    }
}
