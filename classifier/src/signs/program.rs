//! Which program a pane runs, from the processes on its terminal.

use super::system::Process;
use super::values::Program;
use crate::screen::Runtime;
use crate::tmux::Terminal;

const SHELLS: [&str; 10] = [
    "sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish", "csh", "tcsh",
];
const INTERPRETERS: [&str; 3] = ["node", "bun", "python"];

pub enum Found<'a> {
    Agent(Runtime, &'a Process),
    NoAgent(Program),
}

pub fn find<'a>(processes: &'a [Process], terminal: &Terminal) -> Found<'a> {
    // From another container, tmux's process ids name other processes or none.
    let is_root =
        |process: &&Process| process.pid == terminal.pid && process.parent == terminal.server_pid;
    let Some(root) = processes.iter().find(is_root) else {
        return Found::NoAgent(Program::Other);
    };
    let family = family(root, processes);
    agent(&family).unwrap_or_else(|| Found::NoAgent(without_agent(&family, &terminal.command)))
}

/// `root` and its living descendants, parents first. What a killed agent left behind has lost its parent.
fn family<'a>(root: &'a Process, processes: &'a [Process]) -> Vec<&'a Process> {
    let mut family = vec![root];
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process| process.pid) {
        family.extend(
            processes
                .iter()
                .filter(|process| process.parent == parent && !process.has_ended()),
        );
        next += 1;
    }
    family
}

/// The outermost agent, or the program of the same name that it is only a script to start.
fn agent<'a>(family: &[&'a Process]) -> Option<Found<'a>> {
    let mut agents: Vec<_> = family
        .iter()
        .filter(|process| !is_headless(process))
        .filter_map(|process| Some((runtime_of(script(process).or(program(process))?)?, *process)))
        .collect();
    agents.sort_by_key(|(_, process)| !process.is_in_foreground());
    let (runtime, outermost) = *agents.first()?;
    let mut same = agents
        .iter()
        .filter(|(other, process)| *other == runtime && process.group == outermost.group);
    let inner = same.find(|(_, process)| script(process).is_none());
    Some(Found::Agent(
        runtime,
        inner.map_or(outermost, |(_, process)| process),
    ))
}

fn without_agent(family: &[&Process], start_command: &str) -> Program {
    let in_front: Vec<_> = family
        .iter()
        .filter(|process| process.is_in_foreground())
        .collect();
    let [leader, others @ ..] = &in_front[..] else {
        return Program::Other;
    };
    let only_waits =
        |process: &Process| process.is_asleep() && (is_shell(process) || name(process) == "sleep");
    let all_wait = in_front.iter().all(|process| only_waits(process));
    let is_alone = is_shell(leader) && all_wait && others.is_empty();
    let mut words = start_command.split(|c: char| c.is_whitespace() || "\"'\\;&|()".contains(c));
    match (is_alone, is_interactive(leader)) {
        (true, true) => Program::Shell,
        (true, false) => Program::Launcher,
        (false, false) if !all_wait => Program::Other,
        _ if words.any(|word| runtime_of(word).is_some()) => Program::Launcher,
        _ => Program::BusyShell,
    }
}

fn runtime_of(path: &str) -> Option<Runtime> {
    let name = base_name(path);
    let mut installed = ["/claude/versions/", "/claude-code/cli."].into_iter();
    if matches!(name, "claude" | "claude.exe") || installed.any(|part| path.contains(part)) {
        return Some(Runtime::Claude);
    }
    let is_build = name.starts_with("codex-x86_64") || name.starts_with("codex-aarch64");
    (is_build || matches!(name, "codex" | "codex.js")).then_some(Runtime::Codex)
}

/// It draws no screen, so the pane belongs to whatever started it.
fn is_headless(process: &Process) -> bool {
    let mut args = process
        .args
        .iter()
        .skip(1 + usize::from(script(process).is_some()));
    let is_codex = runtime_of(script(process).or(program(process)).unwrap_or_default())
        == Some(Runtime::Codex);
    if is_codex {
        args.next()
            .is_some_and(|first| matches!(first.as_str(), "exec" | "app-server" | "mcp-server"))
    } else {
        args.any(|arg| arg == "-p" || arg == "--print")
    }
}

/// The file that an interpreter or a shell runs.
fn script(process: &Process) -> Option<&str> {
    let interprets = INTERPRETERS
        .iter()
        .any(|known| name(process).to_lowercase().starts_with(known));
    let runs_file = interprets || (is_shell(process) && !has_inline_command(process));
    let operand = process
        .args
        .iter()
        .skip(1)
        .find(|arg| !arg.starts_with('-'));
    operand.filter(|_| runs_file).map(String::as_str)
}

fn is_interactive(process: &Process) -> bool {
    is_shell(process) && !has_inline_command(process) && script(process).is_none()
}

fn has_inline_command(shell: &Process) -> bool {
    let mut flags = shell
        .args
        .iter()
        .skip(1)
        .take_while(|arg| arg.starts_with('-'));
    flags.any(|flag| !flag.starts_with("--") && flag.contains('c'))
}

fn is_shell(process: &Process) -> bool {
    SHELLS.contains(&name(process))
}

/// A login shell's name starts with a dash.
fn name(process: &Process) -> &str {
    base_name(program(process).unwrap_or_default()).trim_start_matches('-')
}

fn program(process: &Process) -> Option<&str> {
    process.args.first().map(String::as_str)
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
