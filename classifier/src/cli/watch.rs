//! `input-watch watch`

use std::io;
use std::path::PathBuf;

use super::atomic;
use super::options::Seconds;
use super::reply::Exit;
use super::state::Core;
use super::stop::Stop;
use crate::supervisor::Debounce;

#[derive(clap::Args)]
pub struct Args {
    /// The core-supervisor.json to write. gateway-status.json and core-status.json are read from beside it
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    #[command(flatten)]
    core: Core,
    /// The pause between ticks
    #[arg(long, value_name = "SECONDS", default_value = "3")]
    interval: Seconds,
    /// Ticks that must show the same dialog before it is reported [default: 2, or 1 with --once]
    #[arg(long, value_name = "TICKS")]
    stable: Option<u32>,
    /// Exit after one tick
    #[arg(long)]
    once: bool,

    // Launch lines of core-input-watch.py carry these. This program only observes, so they have no effect.
    #[arg(long = "no-auto-answer", hide = true)]
    _no_auto_answer: bool,
    #[arg(long = "no-chat-escalation", hide = true)]
    _no_chat_escalation: bool,
    #[arg(long = "seat", hide = true)]
    _seat: Option<String>,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let stop = Stop::on_signals()?;
    let state_dir = args.out.with_file_name("");
    let mut debounce = Debounce::new(args.stable.unwrap_or(if args.once {
        1
    } else {
        Debounce::DEFAULT_STABLE
    }));
    let mut written = None;
    while !stop.is_requested() {
        let report = debounce.settle(args.core.judge(&state_dir, &stop.flag));
        // A probe that was cut short saw nothing.
        if stop.is_requested() {
            break;
        }
        if written.as_ref() != Some(&report) {
            atomic::replace(
                &args.out,
                &serde_json::to_string(&args.core.record(&report))?,
            )?;
            written = Some(report);
        }
        let whole_seconds = args.core.server.clock.now() as u64;
        atomic::replace(
            &state_dir.join("core-supervisor-heartbeat"),
            &whole_seconds.to_string(),
        )?;
        if args.once {
            break;
        }
        stop.sleep(args.interval.0)?;
    }
    Ok(Exit::Yes)
}
