//! The end of what the agent printed, which `tasks ID` shows.

use std::io::{self, Write};

use gateway_bridge_core::text::escapes;
use gateway_bridge_core::wire::ids::LocalId;

use crate::os::files;
use crate::workspace::Workspace;
use crate::workspace::stderr::{self, Stderr};

const REASON_LINES: usize = 3;
const REASON_BYTES: usize = 340;

/// Moves what was kept during a run to where `tasks ID` looks, with `more` after it. It blocks, and a fault is only logged.
pub fn keep(workspace: &Workspace, id: &LocalId, more: &str) {
    let keep = || -> io::Result<()> {
        let (running, kept) = (workspace.running_stderr_file(id), workspace.stderr_file(id));
        let said = format!(
            "{}\n{}",
            stderr::read(&running)?.0.trim_end(),
            more.trim_end()
        );
        if !said.trim().is_empty() {
            // A task that waits for the agent is tried again and again.
            if kept
                .metadata()
                .is_ok_and(|found| found.len() > Stderr::LIMIT)
            {
                files::remove_if_present(&kept)?;
            }
            writeln!(stderr::create(&kept)?, "{}", said.trim_matches('\n'))?;
        }
        files::remove_if_present(&running)
    };
    if let Err(error) = keep() {
        tracing::warn!("cannot keep what the agent printed for {id}: {error}");
    }
}

/// At most the last `bytes` of a text.
pub fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// The end of a text, without a terminal's escape codes, which could split a secret.
pub fn plain_end(text: &str) -> String {
    let end = end_of(text.trim_end(), Stderr::LIMIT as usize);
    escapes::strip(end).into_owned()
}

pub fn last_lines(text: &str) -> String {
    let lines = text.rsplit(['\n', '\r']).map(str::trim);
    let mut last: Vec<_> = (lines.filter(|line| !line.is_empty()).take(REASON_LINES)).collect();
    last.reverse();
    let last = last.join("\n");
    match end_of(&last, REASON_BYTES) {
        end if end.len() < last.len() => format!("…{end}"),
        _ => last,
    }
}
