//! One line of JSON and an exit code.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

/// The exit code of a command.
#[derive(Clone, Copy)]
pub enum Exit {
    Yes = 0,
    No = 1,
    BadUsage = 2,
    CannotTell = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Prints `verdict` and `reason`, then the keys of `rest`.
pub fn answer(
    verdict: impl Serialize,
    reason: impl Serialize,
    rest: impl Serialize,
    exit: Exit,
) -> io::Result<Exit> {
    #[derive(Serialize)]
    struct Line<V, R, T> {
        verdict: V,
        reason: R,
        #[serde(flatten)]
        rest: T,
    }
    print(
        &Line {
            verdict,
            reason,
            rest,
        },
        exit,
    )
}

pub fn print(answer: &impl Serialize, exit: Exit) -> io::Result<Exit> {
    let mut line = serde_json::to_vec(answer)?;
    line.push(b'\n');
    io::stdout().write_all(&line)?;
    Ok(exit)
}

/// A fault of our own says nothing about what is watched, so it is never a definite no.
pub fn failure(error: &io::Error) -> Exit {
    let _ = answer(
        "unknown",
        "error",
        json!({"error": error.to_string()}),
        Exit::CannotTell,
    );
    complain(error)
}

/// Bad usage that clap cannot see.
pub fn bad_usage(message: impl Display) -> Exit {
    complain(&message);
    Exit::BadUsage
}

pub fn complain(message: &impl Display) -> Exit {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "input-watch: {message}");
    Exit::CannotTell
}
