//! Who a process is, in the terms of the Python bridge's lock record.

use rustix::io::Errno;
use rustix::process::Pid;

use super::darwin;

/// The host's name up to its first dot.
pub fn host() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .split('.')
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// Whether a process with this id is running. One that is dead but not yet reaped is not.
pub fn is_running(pid: u32) -> bool {
    let Some(id) = i32::try_from(pid).ok().and_then(Pid::from_raw) else {
        return false;
    };
    rustix::process::test_kill_process(id) != Err(Errno::SRCH)
        && stat_field(pid, 3).as_deref() != Some("Z")
        && !darwin::is_zombie(pid)
}

/// What tells a process from a later one with the same id.
///
/// It must be exactly what the Python bridge would write, or that bridge takes a live lock.
pub fn start_mark(pid: u32) -> Option<String> {
    if cfg!(target_os = "macos") {
        return darwin::start_mark(pid);
    }
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{}:{}", boot.trim(), stat_field(pid, 22)?))
}

/// Whether two marks for one id are of one process. macOS moves its boot time when its clock is set, so there only the
/// process's own start is compared.
pub(crate) fn is_same_start(one: &str, other: &str) -> bool {
    let on_macos = |mark| Some(str::strip_prefix(mark, "darwin-")?.split_once(':')?.1);
    one == other || on_macos(one).is_some_and(|start| Some(start) == on_macos(other))
}

/// Fields are numbered from 1, as in `man proc_pid_stat`.
fn stat_field(pid: u32, number: usize) -> Option<String> {
    stat_fields(pid)?.into_iter().nth(number - 3)
}

/// The fields of `/proc/PID/stat` from the third on. The second is the name in brackets, which may hold anything.
pub(super) fn stat_fields(pid: u32) -> Option<Vec<String>> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some(fields.map(str::to_owned).collect())
}
