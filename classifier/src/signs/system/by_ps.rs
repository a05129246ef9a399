//! Processes, from `ps` and `lsof`.

use std::path::PathBuf;
use std::process::Command;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::entry::Process;
use crate::process::{self, Patience};
use crate::tmux::Terminal;

pub fn processes(terminal: &Terminal, patience: &Patience) -> Option<Vec<Process>> {
    let tty = terminal.tty.strip_prefix("/dev/")?;
    let list = |columns| run("ps", &["-ww", "-t", tty, "-o", columns], patience);
    // `args` does not show where a program's path ends, and on a Mac many have spaces.
    let programs = list("pid=,comm=")?;
    let programs: Vec<_> = programs.lines().filter_map(first_word).collect();
    let rows = list("pid=,ppid=,pgid=,tpgid=,stat=,lstart=,args=")?;
    Some(
        rows.lines()
            .filter_map(|row| parse(row, &programs))
            .collect(),
    )
}

pub fn open_files(pid: u32, patience: &Patience) -> Option<Vec<PathBuf>> {
    let listing = run("lsof", &["-nPw", "-Fn", "-p", &pid.to_string()], patience)?;
    let names = listing.lines().filter_map(|line| line.strip_prefix('n'));
    Some(names.map(PathBuf::from).collect())
}

/// `ps` puts spaces between the variables, so a value runs up to the next word that looks like one.
pub fn environment(pid: u32, patience: &Patience) -> Option<Vec<String>> {
    let line = run(
        "ps",
        &["eww", "-o", "args=", "-p", &pid.to_string()],
        patience,
    )?;
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut entries: Vec<String> = Vec::new();
    for word in line.trim_end_matches('\n').split(' ') {
        if word.split_once('=').is_some_and(|(name, _)| is_name(name)) {
            entries.push(word.to_owned());
        } else if let Some(last) = entries.last_mut() {
            last.extend([" ", word]);
        }
    }
    Some(entries)
}

fn parse(mut row: &str, programs: &[(&str, &str)]) -> Option<Process> {
    let mut words = [""; 10];
    for word in &mut words {
        (*word, row) = first_word(row)?;
    }
    let [pid, parent, group, foreground_group, state, start @ ..] = words;
    let start_mark = start.join(" ");
    let started = DateTime::strptime("%a %b %d %H:%M:%S %Y", &start_mark).ok()?;
    let program = programs.iter().find(|(other, program)| {
        *other == pid && row.starts_with(program) && program.contains(' ')
    });
    let program = program.map(|(_, program)| *program);
    let rest = row[program.map_or(0, str::len)..].split_whitespace();
    Some(Process {
        pid: pid.parse().ok()?,
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        foreground_group: foreground_group.parse().unwrap_or(0),
        state: state.chars().next()?,
        started: Offset::UTC.to_timestamp(started).ok()?.as_second() as f64,
        start_mark,
        args: program.into_iter().chain(rest).map(str::to_owned).collect(),
    })
}

fn first_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.trim_start().split_once(' ')?;
    Some((word, rest.trim_start()))
}

fn run(program: &str, args: &[&str], patience: &Patience) -> Option<String> {
    let mut command = Command::new(program);
    // A service's `PATH` may lack `/usr/sbin`, and a process's start is compared as text.
    command.args(args).envs([
        ("PATH", "/bin:/usr/bin:/usr/sbin"),
        ("LC_ALL", ""),
        ("LC_TIME", "C"),
        ("LC_CTYPE", "en_US.UTF-8"),
        ("TZ", "UTC"),
    ]);
    let output = process::run(&mut command, patience).ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
