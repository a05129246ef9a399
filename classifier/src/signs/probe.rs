//! Gathers one tick's signs.

use super::program::{self, Found};
use super::system::System;
use super::values::{Program, Signs};
use super::{claude, codex};
use crate::process::Patience;
use crate::screen::Runtime;
use crate::tmux::Terminal;

/// The signs of the pane with this `terminal`, and which agent runs there, if one does.
pub fn read(terminal: &Terminal, patience: &Patience) -> (Signs, Option<Runtime>) {
    let system = System(patience);
    let processes = system.processes(terminal);
    let (signs, runtime) = match program::find(&processes, terminal) {
        Found::NoAgent(program) => (
            Signs {
                program,
                ..Signs::default()
            },
            None,
        ),
        Found::Agent(runtime, agent) => {
            let records = match runtime {
                Runtime::Claude => claude::read(&system, agent),
                Runtime::Codex => codex::read(&system, agent, &terminal.title),
            };
            let program = if agent.is_stopped() {
                Program::StoppedAgent
            } else {
                Program::Agent
            };
            (Signs { program, ..records }, Some(runtime))
        }
    };
    (
        Signs {
            pane_pid: terminal.pid,
            ..signs
        },
        runtime,
    )
}
