//! The daemon's log: standard error, and a capped file if no supervisor keeps one.

mod capped;
mod sink;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use self::capped::CappedFile;
use self::sink::Sink;
use crate::config::LogSettings;
use crate::workspace::Workspace;

/// As the Python bridge has it.
const FILE_CAP: u64 = 5 << 20;

/// The process's log. Writing to it never blocks.
pub struct Log {
    stderr: Sink,
    file: OnceLock<Sink>,
    json: bool,
    is_file_only: AtomicBool,
}

impl Log {
    /// Starts to log to standard error. Call it once.
    pub fn start(settings: &LogSettings) -> Arc<Self> {
        let json = settings.json;
        let log = Arc::new(Self {
            stderr: Sink::start(io::stderr(), json),
            file: OnceLock::new(),
            json,
            is_file_only: AtomicBool::new(false),
        });
        // A library may log a URL or a header. Only this program's lines are known to hold no secret.
        let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), LevelFilter::TRACE);
        let filtered = tracing_subscriber::registry()
            .with(own)
            .with(settings.levels.clone());
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(log.clone())
            .log_internal_errors(false);
        if json {
            filtered
                .with(lines.json().flatten_event(true).with_target(false))
                .init();
        } else {
            filtered.with(lines.with_target(false)).init();
        }
        log
    }

    /// Copies every later line to the workspace's log file. Only the holder of the lock may, since it rotates the file.
    pub fn copy_to_file(&self, workspace: &Workspace) {
        self.file.get_or_init(|| {
            Sink::start(
                CappedFile {
                    path: workspace.log_file(),
                    cap: FILE_CAP,
                },
                self.json,
            )
        });
    }

    /// Sends later lines to the file alone if there is one, or to standard error as well.
    pub fn set_file_only(&self, is_file_only: bool) {
        self.is_file_only
            .store(is_file_only && self.file.get().is_some(), Ordering::Relaxed);
    }

    /// Waits until every line is written, or `patience` has passed.
    pub fn finish(&self, patience: Duration) {
        let deadline = Instant::now() + patience;
        self.sinks().for_each(|sink| sink.drain(deadline));
    }

    fn sinks(&self) -> impl Iterator<Item = &Sink> {
        self.file.get().into_iter().chain([&self.stderr])
    }
}

/// The formatter hands over each event in one call.
impl Write for &Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A line break in a path or an error must not forge a second event.
        let line = String::from_utf8_lossy(event)
            .trim_end()
            .replace(gateway_bridge_core::text::display::steers, " ")
            + "\n";
        let count = if self.is_file_only.load(Ordering::Relaxed) {
            1
        } else {
            2
        };
        self.sinks()
            .take(count)
            .for_each(|sink| sink.push(line.clone()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
