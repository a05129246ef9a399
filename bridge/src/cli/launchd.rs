//! What `run` does differently under launchd, which tells only exit 0 from the rest, and caps no log.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use crate::logging::Log;

/// As a shell reports SIGTERM. `launchctl bootout` removes the job first, so only a signal from elsewhere restarts it.
const SIGNALLED: u8 = 143;
const ERROR_LOG_CAP: u64 = 1 << 20;
const LAST_LINES: Duration = Duration::from_secs(1);

/// The exit code that has launchd restart the bridge exactly when systemd would.
pub fn exit_code(code: u8, needs_a_person: bool) -> u8 {
    match code {
        _ if needs_a_person => 0,
        0 => SIGNALLED,
        _ => code,
    }
}

/// Empties a standard error that is a large file, so that a loop of crashes cannot fill the disk.
pub fn cap_error_log() {
    if let Ok(file) = io::stderr().as_fd().try_clone_to_owned().map(File::from)
        && file
            .metadata()
            .is_ok_and(|found| found.is_file() && found.len() > ERROR_LOG_CAP)
    {
        let _ = file.set_len(0);
    }
}

/// Puts a panic in the log too, for a job that names no file for standard error.
pub fn log_panics(log: Arc<Log>) {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{panic}");
        log.finish(LAST_LINES);
        abort(panic);
    }));
}
