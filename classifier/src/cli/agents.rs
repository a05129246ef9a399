//! `input-watch agents`

use std::io::{self, Read};

use serde_json::json;

use super::options::{Server, optional};
use super::reply::{self, Exit};
use crate::agents::{self, Liveness, Row};

const MAX_INPUT_BYTES: u64 = 16 << 20;

// Rows that bring their own `pane`, or are outside tmux, need no server.
#[derive(clap::Args)]
#[command(mut_arg("socket", optional))]
pub struct Args {
    #[command(flatten)]
    server: Server,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let mut json = Vec::new();
    if io::stdin()
        .take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut json)? as u64
        > MAX_INPUT_BYTES
    {
        return Ok(reply::bad_usage("stdin holds more than 16 MiB"));
    }
    let mut rows: Vec<Row> =
        match serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json)) {
            Ok(rows) => rows,
            Err(error) => {
                return Ok(reply::bad_usage(format!(
                    "stdin is not a JSON array of agent rows: {error}"
                )));
            }
        };
    if let Some(row) = rows.iter().find(|row| row.needs_probe()) {
        if !args.server.is_named() {
            return Ok(reply::bad_usage(format!(
                "pane {} must be probed: give --socket or --workspace",
                row.pane_id
            )));
        }
        agents::probe_panes(&mut rows, &args.server.tmux());
    }

    let agents = agents::classify(&rows);
    let (verdict, reason, exit) = match agents.values().map(|agent| agent.liveness).max() {
        None => (Liveness::Alive, "no_agents", Exit::Yes),
        Some(Liveness::Alive) => (Liveness::Alive, "all_alive", Exit::Yes),
        Some(Liveness::Dead) => (Liveness::Dead, "some_dead", Exit::No),
        Some(Liveness::Unknown) => (Liveness::Unknown, "some_unknown", Exit::CannotTell),
    };
    reply::answer(verdict, reason, json!({"agents": agents}), exit)
}
