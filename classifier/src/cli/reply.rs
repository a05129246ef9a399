//! One line of JSON and an exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

/// The exit code of a command. Bad usage, 2, is clap's.
#[derive(Clone, Copy)]
pub enum Exit {
    Yes = 0,
    No = 1,
    CannotTell = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub fn print(answer: &impl Serialize, exit: Exit) -> io::Result<Exit> {
    let mut line = serde_json::to_vec(answer)?;
    line.push(b'\n');
    io::stdout().write_all(&line)?;
    Ok(exit)
}

/// A fault of our own says nothing about what is watched, so it is never a definite no.
pub fn failure(error: &io::Error) -> Exit {
    // With both streams closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "input-watch: {error}");
    let _ = print(&json!({"verdict": "unknown", "reason": "error", "error": error.to_string()}), Exit::CannotTell);
    Exit::CannotTell
}
