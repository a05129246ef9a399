//! `input-watch socket`

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde_json::json;

use super::options::{Clock, Host};
use super::reply::{self, Exit};
use crate::heartbeat::{self, Socket};

#[derive(clap::Args)]
pub struct Args {
    /// The workspace
    #[arg(long, value_name = "DIR")]
    workspace: PathBuf,
    #[command(flatten)]
    host: Host,
    /// Print the path alone
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    clock: Clock,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let Socket { path, source } =
        heartbeat::find_socket(&args.host.heartbeat_file(&args.workspace), args.clock.now());
    if args.plain {
        io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
        return Ok(Exit::Yes);
    }
    reply::answer(
        "resolved",
        source,
        json!({"socket": path.to_string_lossy(), "source": source}),
        Exit::Yes,
    )
}
