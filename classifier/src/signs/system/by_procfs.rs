//! Processes, from Linux's `/proc`.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use super::entry::Process;
use crate::process::Patience;
use crate::tmux::Terminal;

/// `USER_HZ`, the unit of a process's start.
const TICKS_PER_SECOND: f64 = 100.0;

/// The pane's first process leads a session, which holds all that share its terminal.
pub fn processes(terminal: &Terminal, _: &Patience) -> Option<Vec<Process>> {
    let totals = fs::read_to_string("/proc/stat").ok()?;
    let boot = totals
        .lines()
        .find_map(|line| line.strip_prefix("btime "))?
        .parse()
        .ok()?;
    let entries = fs::read_dir("/proc").ok()?.flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Some(
        pids.filter_map(|pid| in_session(pid, terminal.pid, boot))
            .collect(),
    )
}

pub fn open_files(pid: u32, _: &Patience) -> Option<Vec<PathBuf>> {
    let handles = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    Some(
        handles
            .filter_map(|handle| fs::read_link(handle.path()).ok())
            .collect(),
    )
}

pub fn environment(pid: u32, _: &Patience) -> Option<Vec<String>> {
    strings(pid, "environ")
}

fn in_session(pid: u32, session: u32, boot: f64) -> Option<Process> {
    // Every process on the machine comes through here, so this is a single read.
    let mut stat = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat"))
        .ok()?
        .read(&mut stat)
        .ok()?;
    let stat = String::from_utf8_lossy(&stat[..length]);
    // The name comes before, and may hold spaces and brackets.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.splitn(21, ' ').collect();
    let number = |at: usize| fields.get(at)?.parse::<u32>().ok();
    number(3).filter(|found| *found == session)?;
    let start = *fields.get(19)?;
    Some(Process {
        pid,
        parent: number(1)?,
        group: number(2)?,
        foreground_group: number(5).unwrap_or(0),
        state: fields[0].chars().next()?,
        started: boot + start.parse::<f64>().ok()? / TICKS_PER_SECOND,
        start_mark: start.to_owned(),
        args: strings(pid, "cmdline").unwrap_or_default(),
    })
}

fn strings(pid: u32, file: &str) -> Option<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(
        String::from_utf8_lossy(&bytes)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect(),
    )
}
