//! `input-watch watch`

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::core::Core;
use super::options::Seconds;
use super::reply::{self, Exit};
use super::stop::Stop;
use crate::cards::Cards;
use crate::supervisor::Supervisor;
use crate::{atomic, lock};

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
    /// File no cards for a blocked or signed-out core
    #[arg(long)]
    no_chat_escalation: bool,

    // Launch lines of core-input-watch.py carry these. This program only observes, so they have no effect.
    #[arg(long = "no-auto-answer", hide = true)]
    _no_auto_answer: bool,
    #[arg(long = "retry-cmd", hide = true)]
    _retry_cmd: Option<OsString>,
    #[arg(long, hide = true)]
    helper_receipt_dir: Option<OsString>,
}

pub fn run(args: &Args) -> io::Result<Exit> {
    let stop = Stop::on_signals()?;
    if args.helper_receipt_dir.is_some() {
        reply::complain(&"--helper-receipt-dir is ignored: a receipt is valid only from Python");
    }
    if args.once {
        return watch(args, &stop);
    }
    let lock = args.out.with_added_extension("lock");
    match lock::try_take(&lock)? {
        Some(_held) => watch(args, &stop),
        None => {
            reply::complain(&format!("another watcher keeps {}", args.out.display()));
            Ok(Exit::Yes)
        }
    }
}

fn watch(args: &Args, stop: &Stop) -> io::Result<Exit> {
    let core = &args.core;
    let (state_dir, heartbeat) = (args.out.with_file_name(""), heartbeat_file(&args.out));
    let usual = if args.once {
        1
    } else {
        Supervisor::DEFAULT_STABLE
    };
    let mut supervisor = Supervisor::new(args.stable.unwrap_or(usual));
    let mut cards =
        (!args.no_chat_escalation).then(|| Cards::new(&state_dir, &core.session, core.seat()));
    let (mut written, mut cards_failing) = (None, false);
    while !stop.is_requested() {
        let seen = core.observe(&stop.flag);
        let finding = core.judge(&mut supervisor, seen, &state_dir, &stop.flag);
        // A probe that was cut short saw nothing.
        if stop.is_requested() {
            break;
        }
        if written.as_ref() != Some(&finding.report) {
            let record = serde_json::to_string(&core.record(&finding.report))?;
            atomic::replace(&args.out, &record, atomic::SHARED)?;
            written = Some(finding.report.clone());
        }
        let now = core.server.clock.now();
        // The state file matters more than a card, so a failure is told once and tried again.
        let failure = cards
            .as_mut()
            .and_then(|cards| cards.update(&finding, now).err());
        if let Some(error) = failure.as_ref().filter(|_| !cards_failing) {
            reply::complain(error);
        }
        cards_failing = failure.is_some();
        atomic::replace(&heartbeat, &(now as u64).to_string(), atomic::SHARED)?;
        if args.once {
            break;
        }
        stop.sleep(args.interval.0)?;
    }
    Ok(Exit::Yes)
}

/// Named after the output file, so that no worker's watcher vouches for the core's.
fn heartbeat_file(out: &Path) -> PathBuf {
    let is_json = out.extension().is_some_and(|extension| extension == "json");
    let mut name = if is_json {
        out.with_extension("")
    } else {
        out.to_owned()
    }
    .into_os_string();
    name.push("-heartbeat");
    name.into()
}
